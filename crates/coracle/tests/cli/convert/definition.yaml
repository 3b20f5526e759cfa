apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: sites.example.com
spec:
  group: example.com
  version: v1
  names: {kind: Site, plural: sites}
  validation:
    openAPIV3Schema:
      properties:
        metadata: {type: object}
        spec:
          properties:
            size: {type: integer, minimum: 1}
            tags: {type: array}
            pages: {type: array, items: {type: object, properties: {path: {type: string}}}}
            owners: {type: object, additionalProperties: {type: object}}
            port:
              anyOf: [{type: integer}, {type: string}]
              x-kubernetes-int-or-string: true
