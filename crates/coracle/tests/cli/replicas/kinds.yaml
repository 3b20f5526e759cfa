# An object of each stored kind that a new cluster has none of, and of each that is stored in a form of its own.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
- {apiVersion: v1, kind: ConfigMap, metadata: &x {name: x, labels: {a: b}}, data: {a: "<é>"}, binaryData: {b: AP8=}}
- {apiVersion: v1, kind: Secret, metadata: *x, stringData: {a: b}}
- {apiVersion: v1, kind: Node, metadata: *x, spec: {podCIDR: 10.1.0.0/24}, status: {capacity: {cpu: 1500m}}}
- {apiVersion: v1, kind: Pod, metadata: *x, spec: &pod {containers: [{name: c, image: i, ports: [{containerPort: 1}]}]}}
- {apiVersion: v1, kind: PodTemplate, metadata: *x, template: &template {metadata: {labels: {c: d}}, spec: *pod}}
- {apiVersion: v1, kind: ReplicationController, metadata: *x, spec: {replicas: 0, template: *template}}
- {apiVersion: v1, kind: Service, metadata: *x, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 1}]}}
- {apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: a.test}}
- {apiVersion: v1, kind: Endpoints, metadata: *x, subsets: [{addresses: [{ip: 10.1.0.1}], ports: [{port: 1}]}]}
- {apiVersion: v1, kind: Event, metadata: *x, involvedObject: {kind: Pod, namespace: default, name: x}, reason: R}
- {apiVersion: v1, kind: LimitRange, metadata: {name: x, namespace: kube-public}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: x, namespace: kube-public}, spec: {hard: {pods: 1}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: *x, spec: {capacity: &size {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: *x, spec: {resources: {requests: *size}, accessModes: [ReadWriteOnce]}}
- {apiVersion: apps/v1, kind: Deployment, metadata: *x, spec: &workload {selector: &selector {matchLabels: {c: d}}, template: *template}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: *x, spec: *workload}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: *x, spec: *workload}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: *x, spec: *workload}
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: *x, revision: 1, data: {a: b}}
- {apiVersion: batch/v1, kind: Job, metadata: *x, spec: &job {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
- {apiVersion: batch/v1, kind: CronJob, metadata: *x, spec: {schedule: "@yearly", jobTemplate: {spec: *job}}}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: *x, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: *x, spec: {minAvailable: 50%, selector: *selector}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: *x, spec: {renewTime: "2020-01-02T03:04:05.678901Z"}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: *x, addressType: IPv4, endpoints: [{addresses: [10.1.0.1]}]}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: *x, spec: {defaultBackend: {service: {name: x, port: {number: 1}}}}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: *x, spec: {controller: a.test/c}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: *x, spec: {podSelector: {}, ingress: [{}]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: *x, handler: h}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: *x, provisioner: a.test}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: *x, spec: {}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: *x, spec: {drivers: [{name: x, nodeID: x}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: *x, storageClassName: x, capacity: 1Gi}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: *x, spec: {attacher: x, nodeName: x, source: {persistentVolumeName: x}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: *x, driverName: x, parameters: {a: b}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: *x, spec: {selectors: [{cel: {expression: "true"}}]}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: *x, spec: &claim {devices: {requests: [{name: r, exactly: {deviceClassName: x}}]}}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: *x, spec: {spec: *claim}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: *x
  spec: {driver: a.test, nodeName: x, pool: {name: p, resourceSliceCount: 1}, devices: [{name: d, attributes: {a: {int: 1}}}]}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: *x
  spec:
    signerName: a.test/s
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTE1EOENBUUF3RERFS01BZ0dBMVVFQXd3QmVEQXFNQVVHQXl0bGNBTWhBRis1WWFtbGNXeEM2VU42ZXNnWAptUGU2SndwMUdmNi8xcGU0VkQ4RGlDTDFvQUF3QlFZREsyVndBMEVBQ0dna2hPWDVhZjd5MDZINit4K05GK2d2CjhlM2hadUphMGV4S0V2d2Y5T3c4L0UxY3E5bHA5QndhaXdiUlRUOVc5UzNYQllOY3llNjZ0cjVaWWVCN0N3PT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: *x
  webhooks: &webhooks [{name: a.b.test, clientConfig: {url: "https://127.0.0.1:9"}, sideEffects: None, admissionReviewVersions: [v1]}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: *x, webhooks: *webhooks}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: *x
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [b.test], apiVersions: [v1], resources: [none], operations: [CREATE]}]}
    validations: [{expression: "true"}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: *x, spec: {policyName: x, validationActions: [Warn]}}
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: FlowSchema
  metadata: *x
  spec: {priorityLevelConfiguration: {name: missing}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.a.test}
  spec:
    group: a.test
    scope: Namespaced
    names: {plural: widgets, kind: Widget}
    versions:
    - name: v1
      served: true
      storage: true
      schema: &schema {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {size: {type: integer, default: 3}}}}
      subresources: {status: {}}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .size}]
      selectableFields: [{jsonPath: .size}]
    - {name: v2, served: true, storage: false, schema: *schema, subresources: {status: {}}, selectableFields: [{jsonPath: .size}]}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: gadgets.a.test}
  spec:
    group: a.test
    scope: Cluster
    names: {plural: gadgets, kind: Gadget}
    conversion: {strategy: Webhook, webhook: {clientConfig: {url: "https://127.0.0.1:9"}, conversionReviewVersions: [v1]}}
    versions: [{name: v1, served: true, storage: true, schema: *schema, additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .size}]}]
# It loses its kind's name to the one above, and so has the conditions that say so.
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: rivals.a.test}
  spec: {group: a.test, scope: Cluster, names: {plural: rivals, kind: Gadget}, versions: [{name: v1, served: true, storage: true, schema: *schema}]}
