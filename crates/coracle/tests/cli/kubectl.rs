//! The stock client against the binary.

use rustix::process::Signal;

use crate::{EXAMPLE, Home, Running};

impl Home {
    /// The image of each pod, once the Deployment has rolled out and its old pods have gone.
    fn rolled_out_images(&self) -> String {
        self.kubectl("rollout status deployment/web --timeout=60s");
        let going = self.kubectl("get pods -o jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}");
        going
            .split_whitespace()
            .for_each(|pod| drop(self.kubectl(&format!("wait --for=delete --timeout=60s pod/{pod}"))));
        self.kubectl("get pods -o jsonpath={.items[*].spec.containers[0].image}")
    }
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn a_deployment_lives_its_whole_life_and_outlasts_a_kill() {
    let home = Home::new();
    home.write("web.yaml", std::fs::read(EXAMPLE).unwrap());
    let mut cluster = home.up(&["--data-dir", "data", "--kubeconfig", "config"]);
    let address = cluster.after("is ready at https://");

    let mut watch = Running::start(home.command("kubectl").args(["get", "deployments", "--watch"]));
    assert_eq!(home.kubectl("apply -f web.yaml"), "deployment.apps/web created\nservice/web created\n");
    watch.after("3/3");
    assert_eq!(home.kubectl("apply -f web.yaml"), "deployment.apps/web unchanged\nservice/web unchanged\n");
    assert!(home.kubectl("get service web").contains("10.96."));
    assert_eq!(home.kubectl("get pods -o wide").matches("1/1     Running").count(), 3);
    assert!(home.kubectl("describe deployment web").contains("Scaled up replica set web-"));
    assert!(home.kubectl("describe service web").contains("app=web"));
    assert!(home.kubectl("explain deployment.spec.strategy").contains("rollingUpdate"));

    home.kubectl("scale deployment web --replicas=2");
    watch.after("2/2");
    home.kubectl("set image deployment/web web=nginx:2");
    assert_eq!(home.rolled_out_images(), "nginx:2 nginx:2");
    home.kubectl("rollout undo deployment/web");
    assert_eq!(home.rolled_out_images(), "nginx:1.29 nginx:1.29");

    let before = home.kubectl("get pods,services,replicasets -o yaml");
    cluster.stop(Signal::KILL);
    let mut cluster = home.up(&["--data-dir", "data", "--kubeconfig", "unused", "--listen", &address]);
    cluster.after("is ready at");
    assert_eq!(home.kubectl("get pods,services,replicasets -o yaml"), before);

    home.kubectl("delete -f web.yaml --cascade=foreground --timeout=60s");
    assert_eq!(home.kubectl("get deployments,replicasets,pods,services -o name"), "service/kubernetes\n");
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn stateful_and_daemon_sets_roll_back_and_a_cron_job_runs_by_hand() {
    let home = Home::new();
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    for (kind, replicas) in [("StatefulSet", "replicas: 3,"), ("DaemonSet", "")] {
        let manifest = format!(
            "apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: web}}\nspec: {{{replicas} \
             selector: {{matchLabels: {{app: {kind}}}}}, \
             template: {{metadata: {{labels: {{app: {kind}}}}}, spec: {{containers: [{{name: c, image: one}}]}}}}}}"
        );
        home.write("set.yaml", manifest);
        for (change, image) in [("apply", "one"), ("set image c=two", "two"), ("rollout undo", "one")] {
            home.kubectl(&format!("{change} -f set.yaml"));
            home.kubectl("rollout status -f set.yaml --timeout=60s");
            let images = format!("get pods -l app={kind} -o jsonpath={{.items[*].spec.containers[0].image}}");
            assert_eq!(home.kubectl(&images), [image; 3].join(" "), "{kind} {change}");
        }
        assert!(home.kubectl("rollout history -f set.yaml --revision=2").contains("two"));
        assert!(home.kubectl("rollout undo -f set.yaml --to-revision=3").contains("skipped rollback"));
    }

    home.kubectl("create cronjob yearly --image=i --schedule=@yearly");
    home.kubectl("create job now --from=cronjob/yearly");
    home.kubectl("wait --for=condition=Complete job/now --timeout=60s");
    home.kubectl("delete cronjob yearly --cascade=foreground --timeout=60s");
    assert_eq!(home.kubectl("get jobs,pods -l job-name -o name"), "");
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn deleting_a_namespace_takes_all_that_is_in_it() {
    let home = Home::new();
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    home.kubectl("create namespace team");
    home.kubectl("-n team create deployment web --image=app --replicas=5");
    home.kubectl("-n team rollout status deployment/web --timeout=60s");
    home.kubectl("delete namespace team --timeout=60s");
    assert_eq!(home.kubectl("-n team get deployments,pods,serviceaccounts,events -o name"), "");
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn pods_are_measured_autoscaled_and_drained() {
    let home = Home::new();
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    home.kubectl("annotate namespace default coracle.sim/cpu=300m");
    home.kubectl("create deployment web --image=app");
    home.kubectl("set resources deployment web --requests=cpu=100m");
    assert_eq!(home.rolled_out_images(), "app");
    assert!(home.kubectl("top pods").contains("300m"));
    assert!(home.kubectl("top nodes").contains("300m"));

    home.kubectl("autoscale deployment web --cpu=100% --max=3");
    home.kubectl("wait deployment/web --for=jsonpath={.status.readyReplicas}=3 --timeout=60s");
    home.kubectl("create poddisruptionbudget web --selector=app=web --max-unavailable=1");
    home.kubectl("drain node-1 node-2 --timeout=60s");
    assert_eq!(home.rolled_out_images(), "app app app");
    assert_eq!(home.kubectl("get pods -o jsonpath={.items[*].spec.nodeName}"), "node-3 node-3 node-3");
}
