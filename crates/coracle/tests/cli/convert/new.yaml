# The shop.
apiVersion: apps/v1 # old
kind: Deployment
metadata:
  labels:
    app: web
  name: web
spec:
  replicas: 2
  progressDeadlineSeconds: 2147483647
  revisionHistoryLimit: 2147483647
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 1
  # What runs.
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: "nginx:1.29"} # pinned
---
# Needs no change.
{apiVersion: v1,   kind: ConfigMap, metadata: {name: 'a'}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
spec:
  # the fallback
  defaultBackend:
    service:
      name: other
      port:
        name: http
  rules:
    - http:
        paths:
          - path: /
            pathType: ImplementationSpecific
            backend:
              service:
                name: web
                port:
                  number: 80
