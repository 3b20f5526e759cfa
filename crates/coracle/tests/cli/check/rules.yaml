# Each comment after a field is what must be said at its line. What sets the rules comes last.
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: strict}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template: # error: its pods would be refused: violates PodSecurity "baseline:latest"
        spec: {hostPID: true, restartPolicy: Never, containers: [{name: a, image: a}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: metered}
spec:
  selector: {matchLabels: {a: b}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  template: # error: must specify limits.memory
    metadata: {labels: {a: b}}
    spec: {containers: [{name: a, image: a, volumeMounts: [{name: data, mountPath: /data}]}]}
---
apiVersion: example.com/v2
kind: Site
metadata: {name: invalid}
spec:
  size: 0 # error: spec.size: Invalid value
  colour: red # error: unknown field
---
apiVersion: example.com/v2 # error: too large # error: has no owner
kind: Site
metadata: {name: large}
spec: {size: 9}
---
apiVersion: example.com/v2
kind: Site
metadata: {name: good, labels: {owner: a}}
spec: {size: 2}
---
apiVersion: v1
kind: Namespace
metadata: {name: strict, labels: {owner: a, pod-security.kubernetes.io/enforce: baseline}}
---
apiVersion: v1 # error: has no owner
kind: Namespace
metadata: {name: metered}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: memory, namespace: metered}
spec: {hard: {limits.memory: 1Gi}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: house}
spec:
  policyName: house
  paramRef: {name: house, namespace: default, parameterNotFoundAction: Deny}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: house}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [namespaces, sites]}]
  validations:
  - {expression: "object.kind != 'Site' || object.spec.size <= int(params.data.most)", message: too large}
  - {expression: "has(object.metadata.labels) && 'owner' in object.metadata.labels", message: has no owner}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mistyped}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  validations:
  - expression: object.spec.replicaz > 1 # warning: replicaz
---
apiVersion: v1
kind: ConfigMap
metadata: {name: house}
data: {most: "5"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: other
  namespace: assumed # note: taken to exist
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: everything}
webhooks: # note: not called
- name: all.example.com
  clientConfig: {url: "https://WEBHOOK/"}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
  sideEffects: None
  admissionReviewVersions: [v1]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sites.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
  conversion: # note: not called
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://WEBHOOK/"}}
  versions:
  - name: v1
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        type: object
        properties: {spec: {type: object, properties: {size: {type: integer, minimum: 1}}}}
  - {name: v2, served: true, storage: false, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flaws.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Flaw, plural: flaws}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {} # error: spec.versions[0].schema.openAPIV3Schema.properties[spec].type
