# The shop.
apiVersion: extensions/v1beta1 # old
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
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
apiVersion: networking.k8s.io/v1beta1
kind: Ingress
metadata:
  name: web
spec:
  backend:
    serviceName: other # the fallback
    servicePort: http
  rules:
    - http:
        paths:
          - path: /
            backend:
              serviceName: web
              servicePort: 80
