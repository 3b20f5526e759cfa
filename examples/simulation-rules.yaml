# For `coracle up --simulation-rules`. Of the rules that pick a pod and have a setting, the first wins.
- image: postgres
  start-delay: 20s
  memory: 512Mi
  logs: |
    database system is ready to accept connections
- selector: app.kubernetes.io/component=backup
  run-for: 2m
  exit-code: 1
# With neither an image nor a selector, a rule picks every pod.
- missing-config: ignore
