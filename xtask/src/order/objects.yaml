apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Thing, plural: things, shortNames: [th], categories: [all]}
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
              host: {type: string, pattern: '^(?i)(\*\.)?[^\x{00}-\x{20}/]+?(\.[a-z]{2,})*$', default: example.com}
              scheme: {type: string, pattern: '(GET|PUT)( |-)http[s2]?', default: GET http, enum: [GET http]}
              link: {type: string, format: uri, default: "https://example.com/a%20b"}
              labels:
                type: object
                maxProperties: 8
                additionalProperties: {type: object, properties: {namespace: {type: string}, a-b: {type: string}}}
                x-kubernetes-validations: [{rule: "self.all(key, key != '')"}]
              share: {type: number, maximum: 0.5}
              source: {type: object, oneOf: [{required: [url]}, {not: {required: [url]}}], properties: {url: {type: string}}}
              ports:
                type: array
                maxItems: 8
                default: [{name: http, wait: 1s, since: "2020-01-01T00:00:00Z"}]
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-validations:
                - rule: "self.size() + 1 > 1 ? self[0].name in ['http', 'https'] : {'a': 1}['a'] == 1"
                - rule: "self.all(a, a.name.matches('^h') && self.exists_one(b, a.name == b.name))"
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, maxLength: 15, enum: [http, https]}
                    since: {type: string, format: date-time}
                    wait: {type: string, maxLength: 15, x-kubernetes-validations: [{rule: "duration(self) >= duration('1ms')"}]}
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
