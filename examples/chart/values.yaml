image: nginx:1.29
replicas: 2
greeting: Hello
# Above 0, an autoscaler may add pods up to this many.
mostReplicas: 0
