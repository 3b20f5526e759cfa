apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aesgcm: {keys: [{name: test, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}
  - identity: {}
