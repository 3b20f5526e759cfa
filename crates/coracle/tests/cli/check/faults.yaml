# Each comment after a field is what must be said at its line.
apiVersion: v1
kind: ConfigMap
metadata:
  name: broken
   labels: {} # error: mapping values
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: "3" # error: spec.replicas: expected an integer
  minReadySeconds: -1 # error: spec.minReadySeconds: Invalid value
  selector:
    matchLabels: {app.kubernetes.io/version: "1"}
  template:
    metadata:
      labels:
        app.kubernetes.io/version: 1 # error: expected a string
    spec:
      containers:
      - name: Web # error: spec.template.spec.containers[0].name: Invalid value
        image: nginx
        prots: [] # error: unknown field
        args: {a: b} # error: expected an array
        resources:
          limits:
            memory: 1Gi
            example.com/gpu: 500m # error: limits[example.com/gpu]
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {generateName: once-}
  spec:
    serviceAccountName: runner # note: ServiceAccount "runner"
    priorityClassName: high # note: PriorityClass "high"
    priority: 1000
    runtimeClassName: gvisor # note: RuntimeClass "gvisor"
    containers:
    - name: a
      image: a
      env:
      - {name: A, value: a}
      - {name: A, value: b} # warning: hides previous definition
- apiVersion: v1
  kind: Pod
  metadata: {generateName: once-}
  spec: {containers: [{name: a, image: a}]}
- 5 # error: expected an object
---
apiVersion: v1
kind: Secret
metadata:
  name: twice
  namespace: elsewhere # note: Namespace "elsewhere"
stringData:
  a: b
  a: c # warning: duplicate field
---
apiVersion: v1
kind: Secret
metadata:
  name: twice # warning: repeats the one at faults.yaml:58
  namespace: elsewhere
stringData: {a: c}
---
apiVersion: v1
kind: Secret
metadata:
  name: twice # error: defined differently at faults.yaml:58
  namespace: elsewhere
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: -a # error: metadata.name: Invalid value
  namespace: Not_A_Name # error: metadata.namespace: Invalid value
---
apiVersion: extensions/v1beta1 # error: `coracle convert` rewrites it to networking.k8s.io/v1
kind: Ingress
---
apiVersion: policy/v1beta1 # error: it has no successor
kind: PodSecurityPolicy
---
apiVersion: example.org/v1
kind: Stranger # error: --skip-unknown-kinds
