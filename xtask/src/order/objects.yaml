apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size]
            x-kubernetes-validations:
            - rule: "self.size > 0 && (!has(self.tags) || self.tags.all(tag, tag.matches('^[a-z]+$')))"
            properties:
              size: {type: integer, format: int32, minimum: 0}
              colour: {type: string, pattern: '^(red|[0-9a-f]{6})$', default: red}
              tags: {type: array, maxItems: 8, x-kubernetes-list-type: set, items: {type: string, maxLength: 63}}
---
apiVersion: v1
kind: Node
metadata: {name: outside, labels: {kubernetes.io/hostname: outside}}
status:
  capacity: {cpu: "4", memory: 8Gi, pods: "0"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {a: b}
