//! Delta xDS.

use coracle_mesh::Type;
use coracle_mesh::wire::Metadata;
use coracle_mesh::wire::discovery::{ErrorDetail, Node, Request};
use serde_json::json;
use tonic::Code;

use crate::proxy::{Proxy, outline};
use crate::{Bed, builder, pod};

const WEB: &str =
    "{kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80}]}}";

fn asking(subscribe: &[&str], unsubscribe: &[&str]) -> Request {
    let [subscribe, unsubscribe] =
        [subscribe, unsubscribe].map(|names| names.iter().map(|it| it.to_string()).collect());
    Request { subscribe, unsubscribe, ..Request::default() }
}

#[tokio::test]
async fn both_types_are_answered_even_when_empty_and_policies_come_first() {
    let bed = Bed::new().await;
    let mut proxy = Proxy::new(&bed.connect().await).await;
    // One that names all of a large cluster's addresses is slow to send its first request.
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    proxy.stream.subscribe(&Default::default());
    assert_eq!(proxy.step().await, "Authorization");
    assert!(proxy.step().await.contains(" +kubernetes.svc"));
}

#[tokio::test]
async fn a_change_to_a_pod_behind_a_service_is_one_resource() {
    let bed = Bed::of(builder().controllers("endpointslice,endpoint")).await;
    bed.apply("{kind: Node, metadata: {name: m}}").await;
    bed.apply(WEB).await;
    let web = |host| pod(host, &format!("name: p{host}, labels: {{app: web}}"), "nodeName: m");
    for host in 1..4 {
        bed.apply(&web(host)).await;
    }
    let mut proxy = bed.proxy().await;
    bed.apply(&web(2).replace("'True'", "'False'")).await;
    bed.apply(&web(1).replace("name: p1", "name: p1, annotations: {unseen: x}")).await;
    bed.apply(&web(3).replace("Running", "Failed")).await;
    assert_eq!([proxy.step().await, proxy.step().await], ["Address +p2", "Address -p3"]);
}

#[tokio::test]
async fn a_policy_arrives_before_the_workloads_that_name_it_and_leaves_after_them() {
    let bed = Bed::new().await;
    bed.apply(&pod(1, "name: p, labels: {app: web}", "")).await;
    let mut proxy = bed.proxy().await;
    bed.apply("{kind: AuthorizationPolicy, metadata: {name: a}, spec: {selector: {matchLabels: {app: web}}}}").await;
    assert_eq!([proxy.step().await, proxy.step().await], ["Authorization +a", "Address +p"]);
    assert_eq!(proxy.workload("default/p").policies, ["default/a"]);
    bed.delete("AuthorizationPolicy", "a").await;
    assert_eq!([proxy.step().await, proxy.step().await], ["Address +p", "Authorization -a"]);
}

#[tokio::test]
async fn a_proxy_that_reconnects_after_a_restart_is_sent_only_what_differs() {
    let folder = tempfile::tempdir().unwrap();
    let bed = Bed::of(builder().data_dir(folder.path())).await;
    for (host, name) in [(1, "same"), (2, "changed"), (3, "gone"), (4, "unversioned")] {
        bed.apply(&pod(host, &format!("name: {name}"), "")).await;
    }
    let mut known = bed.proxy().await.versions();
    bed.cluster.shutdown().await;

    let bed = Bed::of(builder().data_dir(folder.path())).await;
    bed.apply(&pod(2, "name: changed, labels: {version: v2}", "")).await;
    bed.delete("Pod", "gone").await;
    known[0].insert("Kubernetes//Pod/default/unversioned".into(), String::new());
    let mut proxy = Proxy::new(&bed.connect().await).await;
    proxy.stream.subscribe(&known);
    assert_eq!([proxy.step().await, proxy.step().await], ["Authorization", "Address +changed +unversioned -gone"]);
}

#[tokio::test]
async fn on_demand_a_proxy_gets_its_node_and_what_it_asks_for_until_it_unsubscribes() {
    let bed = Bed::new().await;
    bed.apply(&pod(1, "name: local", "nodeName: m")).await;
    bed.apply(&pod(2, "name: behind, labels: {app: web}", "")).await;
    bed.apply(&pod(3, "name: other", "")).await;
    let mut proxy = Proxy::new(&bed.connect().await).await;
    let node = Some(Node { id: "z".into(), metadata: Some(Metadata::with("NODE_NAME", "m")) });
    proxy.stream.send(Type::Address, Request { node, ..asking(&["*"], &["*"]) });
    assert_eq!(proxy.step().await, "Address +local");

    // The address itself is given as removed, since that is what wakes ztunnel.
    proxy.stream.send(Type::Address, asking(&["/10.0.0.3", "/10.96.0.80"], &[]));
    assert_eq!(proxy.step().await, "Address +other -10.0.0.3 -10.96.0.80");
    bed.apply(&pod(4, "name: unasked", "")).await;
    bed.apply(WEB).await;
    assert_eq!(proxy.step().await, "Address +behind +web.svc");
    bed.apply(&pod(2, "name: behind", "")).await;
    assert_eq!(proxy.step().await, "Address +behind");

    proxy.stream.send(Type::Address, asking(&["nothing"], &["/10.0.0.3"]));
    assert_eq!(proxy.step().await, "Address -nothing");
    bed.delete("Pod", "other").await;
    bed.delete("Pod", "unasked").await;
    bed.apply(&pod(1, "name: local", "nodeName: m").replace("Running", "Failed")).await;
    assert_eq!(proxy.step().await, "Address -local");
    proxy.stream.send(Type::Address, asking(&["*"], &[]));
    assert!(proxy.step().await.contains(" +kubernetes.svc"));
}

#[tokio::test]
async fn a_refusal_is_reported_and_what_was_refused_is_not_sent_again() {
    let bed = Bed::new().await;
    let mut proxy = bed.proxy().await;
    let before = bed.report_when(|report| report["proxies"][0]["addresses"]["state"] == "Acknowledged").await;
    bed.apply(&pod(1, "name: odd", "")).await;
    let (response, error) = (proxy.stream.receive().await.unwrap(), Some(ErrorDetail { message: "odd: no".into() }));
    proxy.stream.send(Type::Address, Request { nonce: response.nonce, error, ..Request::default() });
    let report = bed.report_when(|report| report["proxies"][0]["addresses"]["refusals"] == 1).await;
    let wanted = json!({
        "state": "Refused", "onDemand": false, "refusals": 1, "lastRefusal": "odd: no",
        "sent": report["addresses"]["version"], "acknowledged": before["addresses"]["version"],
    });
    assert_eq!(report["proxies"][0]["addresses"], wanted);
    assert_eq!(report["proxies"][0]["identity"], "cluster.local/ns/istio-system/sa/ztunnel");

    bed.apply(&pod(2, "name: next", "")).await;
    assert_eq!(proxy.step().await, "Address +next");
    drop(proxy);
    bed.report_when(|report| report["proxies"] == json!([])).await;
}

#[tokio::test]
async fn a_proxy_that_stops_answering_is_owed_only_the_latest_and_holds_up_no_other() {
    let bed = Bed::new().await;
    let versioned = |version| pod(1, &format!("name: p, labels: {{version: v{version}}}"), "");
    bed.apply(&versioned(0)).await;
    let (mut slow, mut quick) = (bed.proxy().await, bed.proxy().await);
    for version in 1..=100 {
        bed.apply(&versioned(version)).await;
        quick.step().await;
    }
    assert_eq!(quick.workload("default/p").canonical_revision, "v100");
    let mut responses = 0;
    while slow.workload("default/p").canonical_revision != "v100" {
        slow.step().await;
        responses += 1;
    }
    assert!(responses <= 33, "{responses}");
}

#[tokio::test]
async fn a_proxy_that_repeats_itself_is_not_answered_again() {
    let bed = Bed::new().await;
    let mut proxy = bed.proxy().await;
    for _ in 0..1000 {
        proxy.stream.send(Type::Address, Request { nonce: "2".into(), ..asking(&["*"], &[]) });
    }
    proxy.stream.send(Type::Address, asking(&["last"], &[]));
    assert_eq!(proxy.step().await, "Address -last");
}

#[tokio::test]
async fn what_is_past_a_limit_or_not_served_ends_the_stream_with_its_cause() {
    let bed = Bed::new().await;
    let connection = bed.connect().await;
    let long = |mebibytes: usize| Request {
        type_url: Type::Address.url().into(),
        ..asking(&[&"x".repeat(mebibytes << 20)], &[])
    };
    let cluster =
        Request { type_url: "type.googleapis.com/envoy.config.cluster.v3.Cluster".into(), ..Request::default() };
    for (request, cause) in [(cluster, "v3.Cluster"), (long(17), "over 16 MiB"), (long(33), "over 32 MiB")] {
        let mut stream = connection.discover().await.unwrap();
        stream.send_as_it_is(request);
        let status = stream.receive().await.map(|response| outline(&response)).unwrap_err();
        assert!(status.message().contains(cause), "{status}");
    }
    let mut streams = Vec::new();
    while streams.len() < 8 {
        streams.push(connection.discover().await.unwrap());
    }
    assert_eq!(connection.discover().await.err().unwrap().code(), Code::ResourceExhausted);
    assert_eq!(bed.report()["refusals"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_stream_ends_once_its_token_is_no_longer_good() {
    let bed = Bed::new().await;
    let mut proxy = bed.proxy().await;
    bed.delete("ServiceAccount", "istio-system/ztunnel").await;
    bed.apply(&pod(1, "name: secret", "")).await;
    assert_eq!(proxy.stream.receive().await.err().unwrap().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_proxy_follows_a_snapshot_that_is_restored_under_it() {
    let (bed, file) = (Bed::new().await, tempfile::NamedTempFile::new().unwrap());
    bed.apply(&pod(1, "name: kept", "")).await;
    bed.apply(&pod(2, "name: back", "")).await;
    let mut proxy = bed.proxy().await;
    bed.cluster.save_snapshot(file.path()).await.unwrap();
    bed.delete("Pod", "back").await;
    bed.apply(&pod(3, "name: later", "")).await;
    proxy.catch_up(&bed).await;

    bed.cluster.restore_snapshot(file.path()).await.unwrap();
    assert_eq!(proxy.step().await, "Address +back -later");
    bed.apply("{kind: AuthorizationPolicy, metadata: {name: a}}").await;
    assert_eq!(proxy.step().await, "Authorization +a");
}
