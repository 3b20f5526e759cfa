//! Reads of a cluster that has pods.

use super::*;

fn shop() -> Desk {
    let desk = Desk::new(&[]);
    let log = r#"coracle.sim/logs: "start\nping\nping\nping\n\e[31merror: one\e[0m\n\e]0;title\aend\u202e", coracle.sim/cpu: 250m"#;
    desk.given(&(deployment("web", 2, log, "", "") + &service("web", "web")));
    desk.advance("0");
    desk
}

#[test]
fn with_no_command_it_shows_the_state_and_the_worst_problems_briefly() {
    let desk = shop();
    assert_says(desk.text(""), &["nodes: 3/3 ready", "pods: 2/2 healthy", "problems: 0"]);
    desk.given(&String::from_iter(
        (0..20).map(|at| deployment(&format!("bad-{at}"), 1, "coracle.sim/image-pull: fail", "", "")),
    ));
    desk.advance("0");
    desk.json("scale deploy/web --replicas 1");
    let text = desk.text("");
    assert_says(&text, &["problems: 20", "worst[3]", "ImagePull", "pendingPlans: 1", "coracle agent diagnose -A"]);
    assert!(text.len() < 800, "{text}");
    assert_eq!(desk.json("get pods --unhealthy --count")["pods"], 20);
    // On a slow machine, the pull has had time to back off.
    let sick = desk.json("get pods --unhealthy --limit 2")["pods"].take();
    assert!(
        matches!(column(&sick, "status")[..], [a, b] if a.contains("ImagePull") && b.contains("ImagePull")),
        "{sick}"
    );
}

#[test]
fn rows_can_be_projected_sorted_and_spelled_as_kubectl_does() {
    let desk = shop();
    assert_eq!(
        desk.text("get deploy --fields ready,spec.strategy.type"),
        "deployments[1]{name,ready,spec.strategy.type}:\n  web,2/2,RollingUpdate\n"
    );
    assert_eq!(desk.json("get deploy --fields ready,spec.replica")["emptyFields"], json!(["spec.replica"]));
    assert_eq!(desk.text("get svc/web deploy/web -o name"), "service/web\ndeployment/web\n");
    assert_eq!(
        desk.text(r#"get nodes -o 'jsonpath={range .items[*]}{.metadata.name}{"}\n"}{end}'"#),
        "node-1}\nnode-2}\nnode-3}\n"
    );
    assert_eq!(
        desk.json("get nodes -o custom-columns=CPU:.status.capacity.cpu")["nodes"][0],
        json!({"name": "node-1", "CPU": "32"})
    );
    assert_eq!(column(&desk.json("get svc --sort-by spec.ports[0].port")["services"], "name"), ["web", "kubernetes"]);
    assert_says(desk.text("get pods -o wide"), &["{name,ready,status,restarts,age,ip,node}"]);
    assert!(!desk.text("get deploy web -o yaml").contains("managedFields"));
    assert_eq!(desk.text("get jobs -l a=b"), "jobs: []\ntotal: 0\nsearched: jobs -n default -l a=b\n");
    assert_eq!(desk.json("top pods")["pods"][0]["millicores"], 250);
    assert_eq!(desk.json("top nodes --limit 1")["total"], 3);
    let tree = desk.json("tree deploy/web");
    assert_eq!(Vec::from_iter(list(&tree["tree"]).iter().map(|row| row["depth"].as_i64().unwrap())), [0, 1, 2, 2]);
    assert_eq!(desk.json(&format!("tree {}", string(&tree["tree"][2]["object"])))["owners"][1], "deployment/web");
    assert_says(desk.text("events --for deploy/web"), &["ScalingReplicaSet"]);
    assert_says(desk.text("describe node node-1"), &["requested:", "allocatable:"]);
}

#[test]
fn long_values_are_cut_and_say_how_to_get_the_rest() {
    let desk = Desk::new(&[]);
    desk.given(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: long}}, data: {{a: {}}}}}",
        "é".repeat(20_000)
    ));
    assert_says(desk.text("get cm long"), &["<cut from 40000 bytes>", "add --full"]);
    for form in ["--full", "-o json", "-o yaml", "-o jsonpath={.data.a}"] {
        let text = desk.text(&format!("get cm long {form}"));
        assert!(text.len() <= 16384 && text.contains("raise --max-bytes"), "{form}");
        assert!(desk.text(&format!("get cm long {form} --max-bytes 50000")).contains(&"é".repeat(20_000)), "{form}");
    }
    desk.home.write("cut.yaml", desk.text("get cm long -o yaml"));
    assert_eq!(desk.code("apply -f cut.yaml"), "INPUT_INVALID");
}

#[test]
fn logs_are_folded_searched_and_stripped_of_control_sequences() {
    let desk = shop();
    let pod = string(&desk.json("get pods")["pods"][0]["name"]).to_owned();
    let rows = "logs[4]{times,line}:\n  1,start\n  3,ping\n  1,\"error: one\"\n  1,end\n";
    assert_eq!(desk.text(&format!("logs {pod}")), format!("pod: {pod}\ncontainer: main\n{rows}"));
    for target in ["deploy/web", "svc/web", "-l app=web --tail -1"] {
        assert_eq!(column(&desk.json(&format!("logs {target} --grep ^err"))["logs"], "line"), ["error: one"; 2]);
    }
    assert!(
        !desk.text(&format!("get pod {pod} -o jsonpath={{.metadata.annotations.*}}")).contains(['\x1b', '\u{202e}'])
    );
    let followed = desk.json(&format!("logs {pod} -f --until ping --timeout 1m"));
    assert_says(&followed["next"], &["--since-time"]);
    assert_eq!(desk.failure(&format!("logs {pod} -f --until never --timeout 200ms"))["matched"], false);
    assert_eq!(desk.code(&format!("logs {pod} --previous")), "BAD_REQUEST");
}

#[test]
fn waits_end_at_their_goal_or_their_deadline_and_a_watch_can_be_resumed() {
    let desk = shop();
    let cursor = desk.json("watch deploy/web --timeout 100ms")["cursor"].take();
    let plan = desk.json("set image deploy/web main=nginx:2");
    assert_eq!(desk.json(&(confirm(&plan) + " --wait"))["settled"], true);
    assert_eq!(desk.json("rollout status deploy/web")["rollout"], "complete");
    let resumed = desk.json(&format!("watch deploy/web --resume {} --until nginx:2 --timeout 1m", string(&cursor)));
    assert_eq!(column(&resumed["changes"], "change"), ["MODIFIED"]);
    assert_eq!(column(&desk.json("rollout history deploy/web")["revisions"], "images"), ["nginx:2", "nginx:1"]);
    desk.change("rollout undo deploy/web");
    desk.json("wait deploy/web --for 'jsonpath={.status.observedGeneration}=3' --timeout 1m");
    assert_eq!(desk.json("get deploy web")["deployments"][0]["images"], "nginx:1");
    assert_eq!(desk.json("wait nodes --all --for condition=Ready")["objects"], 3);
    assert_says(
        desk.failure("wait node/node-1 --for condition=Ready=false --timeout 100ms"),
        &["UPSTREAM_TIMEOUT", "node/node-1 (Ready)"],
    );
}

#[test]
fn an_error_has_a_code_and_a_command_that_leads_on() {
    let desk = Desk::new(&[]);
    for (line, code, fix) in [
        ("get pods --token=abc", "USAGE", "help get"),
        ("get pods --server https://127.0.0.1:1", "USAGE", "help get"),
        ("rollout status", "USAGE", "help rollout status"),
        ("get pods --dry-run", "USAGE", "help"),
        ("get gizmos", "USAGE", "api-resources"),
        ("get pod absent -n shop", "RESOURCE_NOT_FOUND", "get pods -n shop"),
        ("get pod ..", "EFFECT_UNCLASSIFIED", "help"),
        ("get pod a/exec", "USAGE", "help"),
        ("raw /api/v1/nodes/node-1/proxy", "EFFECT_UNCLASSIFIED", "help"),
        ("raw /api/v1/namespaces/default/pods/a/exec?command=id", "READ_ONLY", "auth status"),
        ("raw /coracle/v1/snapshot", "EFFECT_UNCLASSIFIED", "help"),
        ("apply -f absent.yaml", "INPUT_NOT_FOUND", "help"),
        ("confirm ../key --digest a", "REQUEST_NOT_FOUND", "plans"),
    ] {
        let error = desk.failure(line)["error"].take();
        assert_eq!((string(&error["code"]), string(&error["fix"])), (code, &*format!("coracle agent {fix}")), "{line}");
    }
    desk.home.run(env!("CARGO_BIN_EXE_coracle"), "fault add --status 503 --resource pods");
    let error = desk.failure("get pods")["error"].take();
    assert_eq!(
        [&error["code"], &error["upstreamStatus"], &error["retryable"]],
        [&json!("API_UNAVAILABLE"), &json!(503), &json!(true)]
    );
}

#[test]
fn what_is_newer_than_our_own_clock_has_no_age_yet() {
    let desk = Desk::new(&[]);
    desk.advance("3h");
    desk.change("create configmap late");
    assert_eq!(column(&desk.json("get configmaps --field-selector metadata.name=late")["configmaps"], "age"), ["0s"]);
}
