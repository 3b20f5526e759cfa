//! Real containers on two machines. `cargo xtask e2e` installs what they run.

mod certificates;
mod joining;
mod lab;
mod mesh;
mod outages;
mod policies;
mod probe;
mod sessions;
mod streams;
mod workloads;

/// A Deployment of two pods that serve their names, on different nodes if they can, and its Service.
const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor,
         labelSelector: {matchLabels: {app: web}}}
      tolerations:
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}
      containers:
      - name: web
        image: localhost/busybox:1
        command: [sh, -c, 'echo "web on $NODE" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
        env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}
"#;

/// A pod that only sleeps. `spec` and `container` are further fields.
fn pod(metadata: &str, spec: &str, container: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{{metadata}}}, spec: {{terminationGracePeriodSeconds: 1,
  containers: [{{name: main, image: 'localhost/busybox:1', {container}}}], {spec}}}}}\n"
    )
}

impl lab::Lab {
    /// Starts [`WEB`], and a pod `client-NODE` on each node.
    fn deploy_web(&self) {
        self.until("kubectl get nodes -o jsonpath='[{..taints}]'", "[]");
        let clients = ["n1", "n2"].map(|node| pod(&format!("name: client-{node}"), &format!("nodeName: {node}"), ""));
        self.apply(&format!("{WEB}{}", clients.concat()));
        self.kubectl("rollout status deployment/web --timeout 2m");
        self.kubectl("wait pods --all --for condition=Ready --timeout 2m");
    }

    /// Runs a shell command in a pod until what it prints holds `expected`.
    #[track_caller]
    fn until_in(&self, pod: &str, line: &str, expected: &str) -> String {
        self.until(&format!("kubectl exec {pod} -- timeout 5 sh -c '{line}'"), expected)
    }
}
