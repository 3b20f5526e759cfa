//! `coracle report`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

use serde_json::{Value, json};

use crate::Home;

const PODS: &str = "
apiVersion: v1
kind: PodList
items:
- metadata: {name: staged}
  spec:
    nodeName: node-1
    initContainers:
    - {name: sidecar, image: a, restartPolicy: Always, resources: {requests: {cpu: 100m}}}
    - {name: setup, image: a, resources: {requests: {cpu: 2}}}
    containers: [{name: a, image: a, resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}}]
- metadata: {name: pooled}
  spec: {nodeName: node-1, resources: {requests: {cpu: 500m}}, containers: [{name: a, image: a}]}
- metadata: {name: huge}
  spec: {containers: [{name: a, image: a, resources: {limits: {example.com/gpu: 2}}}]}
";

#[test]
fn requests_are_counted_as_the_scheduler_counts_them() {
    let home = Home::new();
    home.write("pods.yaml", PODS);
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config", "--apply", "pods.yaml"]);
    cluster.after("pod/huge is waiting");
    let report: Value = serde_json::from_str(&home.coracle("report -o json", "").1).unwrap();
    let first = &report["nodes"][0]["resources"];
    assert_eq!(
        [&first["cpu"]["requested"], &first["memory"]["limits"], &first["pods"]["requested"]],
        [2600, 1 << 30, 2]
    );
    assert_eq!(report["resources"]["example.com/gpu"]["unscheduled"], 2);
    assert_eq!(report["pending"].as_array().unwrap().len(), 1);
    assert!(report["pending"][0]["message"].as_str().unwrap().contains("3 Insufficient example.com/gpu"), "{report}");

    let (status, tables, _) = home.coracle("report", "");
    let row = |start| tables.lines().find(|line| line.starts_with(start)).unwrap();
    assert!(status == 0 && row("https://").ends_with("3 of 3 nodes ready; 2 pods placed, 1 unscheduled"), "{tables}");
    assert!(row("node-1").contains(" 2.6/") && row("default/huge").contains("Unschedulable"), "{tables}");
}

/// Another's cluster, which speaks only JSON. It gives these replies in turn, and then the requests that it had.
fn stranger(home: &Home, replies: Vec<(u16, Value)>) -> JoinHandle<Vec<String>> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    home.write("config", config.to_string());
    let answer = move |(code, body): (u16, Value)| {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        write!(stream, "HTTP/1.1 {code} \r\nConnection: close\r\n\r\n{body}").unwrap();
        head[0].replace(" HTTP/1.1", "")
    };
    std::thread::spawn(move || replies.into_iter().map(answer).collect())
}

const HOSTILE: &str = "</script><!--<img src=x>\u{1b}[2J\tend";

fn pages() -> Vec<(u16, Value)> {
    let node = |name: &str, cordoned: bool| {
        json!({
            "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": "east"}},
            "spec": {"unschedulable": cordoned, "taints": [{"key": "k", "effect": "NoSchedule"}], "later": 1},
            "status": {"capacity": {"cpu": "5"}, "allocatable": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": "True"}]},
        })
    };
    let pod = |name: &str, node: &str, status: Value| {
        let spec = json!({"nodeName": node, "overhead": {"cpu": "250m"}, "containers": [{"resources": {"requests": {"cpu": "1"}}}]});
        json!({"metadata": {"namespace": "n", "name": name, "creationTimestamp": "2025-01-01T00:00:00Z"}, "spec": spec, "status": status})
    };
    let waiting = |name: &str, reason: &str| json!([{"name": name, "state": {"waiting": {"reason": reason, "message": HOSTILE}}}]);
    let pulling = json!({
        "phase": "Pending", "initContainerStatuses": waiting("i", "ErrImagePull"), "containerStatuses": waiting("c", "PodInitializing"),
    });
    let ended = [pod("done", "a", json!({"phase": "Succeeded"})), pod("lost", "z", json!({"phase": "Running"}))];
    vec![
        (200, json!({"kind": "NodeList", "items": [node("a", false), node("b", true)]})),
        (200, json!({"kind": "PodList", "metadata": {"continue": "x+y="}, "items": [pod("pulling", "a", pulling)]})),
        (410, json!({"kind": "Status", "metadata": {"continue": "anew"}})),
        (200, json!({"kind": "PodList", "items": ended})),
    ]
}

#[test]
fn any_cluster_is_read_by_pages_and_only_read() {
    let home = Home::new();
    let server = stranger(&home, pages());
    let (status, out, log) = home.coracle("report -o json", "");
    assert_eq!((status, &*log), (0, ""));
    let pods = ["", "&continue=x%2By%3D", "&continue=anew"].map(|rest| format!("GET /api/v1/pods?limit=500{rest}"));
    assert_eq!(server.join().unwrap(), [&["GET /api/v1/nodes?limit=500".to_owned()], &pods[..]].concat());

    let report: Value = serde_json::from_str(&out).unwrap();
    assert_eq!(report["pods"], json!({"placed": 1, "unscheduled": 0, "onMissingNodes": 1, "finished": 1}));
    assert_eq!(
        report["resources"]["cpu"],
        json!({"capacity": 10000, "allocatable": 8000, "requested": 1250, "limits": 0, "largestFree": 2750, "unscheduled": 0})
    );
    let zone = &report["zones"][0];
    assert_eq!(json!([zone["name"], zone["nodes"], zone["resources"]["cpu"]["allocatable"]]), json!(["east", 2, 8000]));
    let cpu = json!({"capacity": 5000, "allocatable": 4000, "requested": 0, "limits": 0});
    assert_eq!(
        report["nodes"][1],
        json!({"name": "b", "zone": "east", "ready": true, "cordoned": true, "taints": ["k:NoSchedule"], "resources": {"cpu": cpu}})
    );
    let pending = json!({
        "namespace": "n", "name": "pulling", "node": "a", "created": "2025-01-01T00:00:00Z",
        "reason": "ErrImagePull", "message": format!("container i: {HOSTILE}"), "requests": {"cpu": 1250},
    });
    assert_eq!(report["pending"], json!([pending]));
}

#[test]
fn object_text_stays_text() {
    let home = Home::new();
    stranger(&home, [pages(), pages()].concat());
    assert!(home.coracle("report", "").1.ends_with("container i: </script><!--<img src=x>\\u{1b}[2J\\tend\n"));
    assert_eq!(home.coracle("report --html page.html", ""), (0, String::new(), String::new()));
    let page = std::fs::read_to_string(home.path("page.html")).unwrap();
    let (data, _) = page.split_once(r#"type="application/json">"#).unwrap().1.split_once('<').unwrap();
    assert_eq!(serde_json::from_str::<Value>(data).unwrap()["causes"][0]["message"], format!("container i: {HOSTILE}"));
}

#[test]
fn a_refusal_is_passed_on() {
    let home = Home::new();
    stranger(&home, vec![(403, json!({"kind": "Status", "message": "nodes is forbidden"})), (200, json!({}))]);
    for phrase in ["cannot list nodes: nodes is forbidden\n", "the reply is not a list\n"] {
        let (status, out, log) = home.coracle("report", "");
        assert!(status == 1 && out.is_empty() && log.ends_with(phrase), "{log}");
    }
}
