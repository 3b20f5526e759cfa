//! `coracle node`, and kubectl against what simulation gives.

use crate::Home;

const CORACLE: &str = env!("CARGO_BIN_EXE_coracle");

#[test]
fn a_flag_that_the_cluster_refuses_adds_nothing() {
    let home = Home::new();
    let refusal = |line: &str| {
        let output = home.command(CORACLE).args(line.split(' ')).output().unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal("node add 1").contains("cannot find the cluster"));
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    assert!(refusal("node add 2 --zones a,b/c").contains("cannot add node-5"));
    assert!(refusal("node add 1 --taint a:Never").contains("NoSchedule"));
    assert!(refusal("node add 1 --device a.b=1 --device-attribute 1=2").contains("attributes"));
    let added = "deviceclass.resource.k8s.io/a.b created\nnode/node-4 created\nnode/node-5 created\n";
    assert_eq!(home.run(CORACLE, "node add 2 --device a.b=1"), added);
    drop(cluster);
    assert!(refusal("node add 1").contains("cannot reach the cluster at https://127.0.0.1"));
}

#[test]
fn flags_that_real_nodes_could_not_work_under_are_refused() {
    let home = Home::new();
    for (flags, why) in [
        (&["--joinable"][..], "no pod or node could reach the API at 127.0.0.1"),
        (&["--joinable", "--cluster-cidr", "10.0.0.0/16,fd00::/48"], "--cluster-cidr must be one IPv4 range"),
        (&["--node-name", "a"], "needs --local-node"),
        (&["--joinable", "--listen", "10.96.0.9:0"], "10.96.0.9 is in the Services' range"),
        (&["--joinable", "--listen", "10.128.0.9:0"], "10.128.0.9 is in the pods' range"),
        (&["--joinable", "--listen", "192.0.2.1:0", "--cluster-cidr", "10.0.0.0/8"], "overlaps the pods' range"),
    ] {
        assert!(home.refusal(flags).contains(why), "{flags:?}");
    }
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    assert!(home.coracle("node token", "").2.contains("takes no real nodes"));
    assert!(home.coracle("node token --ttl 169h", "").2.contains("at most 168h"));
}

#[test]
fn a_fault_in_the_rules_file_stops_the_start() {
    let home = Home::new();
    home.write("rules.yaml", "- image: a\n  ready: true\n- run-for: 5\n");
    let refusal = home.refusal(&["--ephemeral", "--simulation-rules", "rules.yaml"]);
    assert!(refusal.contains("rules.yaml: the rule at line 3: run-for must be a duration"), "{refusal}");
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn added_nodes_take_pods_that_can_be_measured_and_autoscaled() {
    let home = Home::new();
    home.write("rules.yaml", "- {image: app, cpu: 150m, logs: hello}");
    let mut cluster =
        home.up(&["--ephemeral", "--kubeconfig", "config", "--nodes", "0", "--simulation-rules", "rules.yaml"]);
    cluster.after("is ready at");
    home.run(
        CORACLE,
        "node add 2 --cpu 4 --memory 8Gi --pods 9 --label a=b --taint c=d:PreferNoSchedule --zones east,west \
         --resource e.f/gpu=2 --device g.h=2 --device-attribute cores=7 --device-capacity memory=1Gi",
    );
    home.kubectl("wait --for=condition=Ready nodes --all --timeout=60s");
    let described =
        home.kubectl("get nodes -l a=b,topology.kubernetes.io/zone=west -o jsonpath={..allocatable}{..taints[0].key}");
    assert_eq!(described, r#"{"cpu":"4","e.f/gpu":"2","ephemeral-storage":"512Gi","memory":"8Gi","pods":"9"}c"#);
    assert_eq!(home.kubectl("get resourceslices -o jsonpath={..cores.int}"), "7 7 7 7");

    let selector = "{cel: {expression: \"device.attributes['g.h'].cores == 7\"}}";
    let request = format!("{{name: r, exactly: {{deviceClassName: g.h, count: 2, selectors: [{selector}]}}}}");
    let claim = format!("metadata: {{name: both}}\nspec: {{devices: {{requests: [{request}]}}}}");
    home.write("claim.yaml", format!("apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\n{claim}"));
    home.kubectl("create -f claim.yaml");
    let claims = r#"{"spec":{"resourceClaims":[{"name":"c","resourceClaimName":"both"}]}}"#;
    home.kubectl(&format!("run user --image=other --overrides={claims}"));
    home.kubectl("wait --for=condition=Ready pod/user --timeout=60s");
    assert_eq!(home.kubectl("get resourceclaim both -o jsonpath={..results[*].device}"), "device-0 device-1");
    assert_eq!(home.kubectl("get storageclasses -o name"), "storageclass.storage.k8s.io/standard\n");

    home.kubectl("create deployment web --image=app");
    home.kubectl("set resources deployment web --requests=cpu=100m");
    home.kubectl("rollout status deployment/web --timeout=60s");
    assert_eq!(home.kubectl("logs deployment/web"), "hello\n");
    assert!(home.kubectl("top pods").contains("150m") && home.kubectl("top nodes").contains("3%"));
    home.kubectl("autoscale deployment web --max=3 --cpu=50%");
    home.kubectl("wait --for=jsonpath={.status.readyReplicas}=3 deployment/web --timeout=60s");
    assert!(home.kubectl("get hpa").contains("150%/50%"));
}
