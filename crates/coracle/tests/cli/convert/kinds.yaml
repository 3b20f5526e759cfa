# Pairs: an old object, and what it becomes. TEMPLATE stands for a pod template with the label a=b.
{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: a, labels: {c: d}}, spec: {rollbackTo: {revision: 3}, TEMPLATE}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, labels: {c: d}, annotations: {deprecated.deployment.rollback.to: "3"}},
  spec: {revisionHistoryLimit: 2, selector: {matchLabels: {a: b}}, TEMPLATE}}
---
{apiVersion: extensions/v1beta1, kind: Deployment, metadata: {name: b, labels: {}},
  spec: {revisionHistoryLimit: 0, progressDeadlineSeconds: 9, strategy: {type: Recreate}, selector: null, TEMPLATE}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: b, labels: {a: b}},
  spec: {revisionHistoryLimit: 0, progressDeadlineSeconds: 9, strategy: {type: Recreate}, selector: {matchLabels: {a: b}}, TEMPLATE}}
---
{apiVersion: extensions/v1beta1, kind: DaemonSet, metadata: {name: a}, spec: {templateGeneration: 4, TEMPLATE}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a, labels: {a: b}, annotations: {deprecated.daemonset.template.generation: "4"}},
  spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {a: b}}, TEMPLATE}}
---
{apiVersion: apps/v1beta1, kind: StatefulSet, metadata: {name: a}, spec: {TEMPLATE}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a, labels: {a: b}},
  spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {a: b}}, TEMPLATE}}
---
{apiVersion: apps/v1beta2, kind: StatefulSet, metadata: {name: b}, spec: {selector: {matchLabels: {a: b}}, TEMPLATE}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: b}, spec: {selector: {matchLabels: {a: b}}, TEMPLATE}}
---
{apiVersion: extensions/v1beta1, kind: ReplicaSetList, items: [
  {metadata: {name: a, ownerReferences: [{apiVersion: extensions/v1beta1, kind: Deployment, name: a, uid: u}]}, spec: {TEMPLATE}}]}
---
{apiVersion: apps/v1, kind: ReplicaSet, spec: {selector: {matchLabels: {a: b}}, TEMPLATE},
  metadata: {name: a, labels: {a: b}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: a, uid: u}]}}
---
{apiVersion: batch/v2alpha1, kind: CronJob, metadata: {name: a}, spec: {schedule: "@daily", failedJobsHistoryLimit: 0,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: "@daily", failedJobsHistoryLimit: 0, successfulJobsHistoryLimit: 2147483647,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata:
  name: a
  annotations: {autoscaling.alpha.kubernetes.io/behavior: '{"ScaleUp": null, "ScaleDown": {"SelectPolicy": "Disabled"}}'}
spec:
  scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment, name: a}
  maxReplicas: 3
  metrics:
  - {type: Resource, resource: {name: cpu, targetAverageUtilization: 50}}
  - {type: Pods, pods: {metricName: q, selector: {matchLabels: {a: b}}, targetAverageValue: 1k}}
  - {type: Object, object: {metricName: q, target: {apiVersion: extensions/v1beta1, kind: Ingress, name: a}, targetValue: 2}}
  - {type: External, external: {metricName: q, metricSelector: {matchLabels: {a: b}}, targetAverageValue: 3}}
status: {currentMetrics: [{type: Pods, pods: {metricName: q, currentAverageValue: 4}}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: a}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}
  maxReplicas: 3
  behavior: {scaleDown: {selectPolicy: Disabled}}
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
  - {type: Pods, pods: {metric: {name: q, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 1k}}}
  - {type: Object, object: {metric: {name: q}, describedObject: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: a}, target: {type: Value, value: 2}}}
  - {type: External, external: {metric: {name: q, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 3}}}
status: {currentMetrics: [{type: Pods, pods: {metric: {name: q}, current: {averageValue: 4}}}]}
---
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: 1, selector: {matchLabels: {}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: 1,
  selector: {matchExpressions: [{key: pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match, operator: Exists}]}}}
---
{apiVersion: rbac.authorization.k8s.io/v1alpha1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: a},
  subjects: [{kind: User, name: "*"}, {apiVersion: v1, kind: ServiceAccount, name: a}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: a},
  subjects: [{kind: Group, name: "system:authenticated"}, {kind: ServiceAccount, name: a}]}
---
{apiVersion: node.k8s.io/v1alpha1, kind: RuntimeClass, metadata: {name: a}, spec: {runtimeHandler: h, overhead: {podFixed: {cpu: 1}}}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: a}, handler: h, overhead: {podFixed: {cpu: 1}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1beta1, kind: PriorityLevelConfiguration, metadata: {name: a},
  spec: {type: Limited, limited: {assuredConcurrencyShares: 0, limitResponse: {type: Reject}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: a},
  spec: {type: Limited, limited: {nominalConcurrencyShares: 30, limitResponse: {type: Reject}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: PriorityLevelConfiguration, spec: {type: Limited, limited: {limitResponse: {type: Reject}}},
  metadata: {name: b, annotations: {flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares: ""}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: b, annotations: {}},
  spec: {type: Limited, limited: {nominalConcurrencyShares: 0, limitResponse: {type: Reject}}}}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: ValidatingWebhookConfiguration, metadata: {name: a},
  webhooks: [{name: a.example.com, sideEffects: None, clientConfig: {service: {namespace: a, name: a}}}]}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a},
  webhooks: [{name: a.example.com, sideEffects: None, clientConfig: {service: {namespace: a, name: a}},
    admissionReviewVersions: [v1beta1], failurePolicy: Ignore, matchPolicy: Exact, timeoutSeconds: 30}]}
---
{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, metadata: {name: as.example.com},
  spec: {group: example.com, version: v1, names: {kind: A, plural: as}, subresources: {status: {}},
    additionalPrinterColumns: [{name: Size, type: integer, JSONPath: .spec.size}]}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: A, plural: as}, versions: [
    {name: v1, served: true, storage: true, subresources: {status: {}},
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}],
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, metadata: {name: bs.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: B, plural: bs}, preserveUnknownFields: false,
    version: v1, versions: [{name: v1, served: true, storage: true}, {name: v2, served: true, storage: false}],
    validation: {openAPIV3Schema: {type: object}},
    conversion: {strategy: Webhook, webhookClientConfig: {service: {namespace: a, name: a}}}}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: bs.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: B, plural: bs}, versions: [
      {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
      {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}],
    conversion: {strategy: Webhook,
      webhook: {clientConfig: {service: {namespace: a, name: a}}, conversionReviewVersions: [v1beta1]}}}}
---
{apiVersion: discovery.k8s.io/v1beta1, kind: EndpointSlice, metadata: {name: a}, addressType: IPv4,
  endpoints: [{addresses: [10.0.0.1], topology: {kubernetes.io/hostname: a, topology.kubernetes.io/zone: z}}]}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: a}, addressType: IPv4,
  endpoints: [{addresses: [10.0.0.1], nodeName: a, zone: z}]}
---
{apiVersion: events.k8s.io/v1beta1, kind: Event, metadata: {name: a}, eventTime: "2020-01-01T00:00:00.000000Z",
  type: Normal, action: A, reason: A, reportingController: a, reportingInstance: a, regarding: {namespace: default}}
---
{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: a}, eventTime: "2020-01-01T00:00:00.000000Z",
  type: Normal, action: A, reason: A, reportingController: a, reportingInstance: a, regarding: {namespace: default}}
