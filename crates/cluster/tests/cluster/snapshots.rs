//! Saving a cluster, and getting it back.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use coracle_cluster::Cluster;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{MAPS, administrator, bare, code, create, json, send, until, watch};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const THINGS: &str = "/apis/a.example/v1/things";

fn definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"metadata": {"name": "things.a.example"}, "spec": {
        "group": "a.example", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}

async fn furnished() -> (Cluster, kube::Client) {
    let cluster = Cluster::builder().start().await.unwrap();
    let client = administrator(&cluster).await;
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"replicas": 4, "selector": {"matchLabels": {"a": "b"}}, "template": template});
    create(&client, DEPLOYMENTS, json!({"metadata": {"name": "web"}, "spec": spec})).await;
    create(&client, DEFINITIONS, definition()).await;
    cluster.advance(Duration::from_secs(60)).await.unwrap();
    create(&client, THINGS, json!({"apiVersion": "a.example/v1", "kind": "Thing", "metadata": {"name": "t"}, "x": 1}))
        .await;
    (cluster, client)
}

/// But for resource versions, which a restore moves forward.
async fn contents(cluster: &Cluster) -> Vec<Value> {
    cluster.advance(Duration::ZERO).await.unwrap();
    let (client, mut all) = (administrator(cluster).await, Vec::new());
    for collection in
        ["/api/v1/pods", "/api/v1/nodes", "/api/v1/services", "/apis/apps/v1/replicasets", DEPLOYMENTS, THINGS]
    {
        let mut list = json(&send(&client, &format!("GET {collection}"), &[], "").await);
        all.append(list["items"].as_array_mut().unwrap());
    }
    all.iter_mut().for_each(|object| object["metadata"]["resourceVersion"] = Value::Null);
    all
}

fn write_lines(file: &Path, lines: &[Value]) {
    let mut out = flate2::write::GzEncoder::new(std::fs::File::create(file).unwrap(), Default::default());
    lines.iter().for_each(|line| writeln!(out, "{line}").unwrap());
    out.finish().unwrap();
}

#[tokio::test]
async fn a_restore_brings_back_just_what_was_saved_and_makes_watchers_list_again() {
    let ((cluster, client), folder) = (furnished().await, tempfile::tempdir().unwrap());
    let (file, saved) = (folder.path().join("a"), contents(&cluster).await);
    cluster.save_snapshot(&file).await.unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    for gone in [format!("{DEPLOYMENTS}/web"), format!("{DEFINITIONS}/things.a.example")] {
        assert_eq!(code(&client, &format!("DELETE {gone}"), &[]).await, 200);
    }
    cluster.advance(Duration::from_secs(7200)).await.unwrap();
    let (mut events, then) = (watch(&client, "/api/v1/secrets").await, cluster.now());
    let later = create(&client, MAPS, json!({"metadata": {"name": "later"}})).await;

    assert_eq!(cluster.restore_snapshot(&file).await.unwrap(), [""; 0]);
    assert_eq!(events.next().await.unwrap().unwrap()["object"]["code"], 410);
    assert!(contents(&cluster).await == saved && cluster.now() < then);
    assert_eq!(code(&client, &format!("GET {MAPS}/later"), &[]).await, 404);
    let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let web = until(&client, DEPLOYMENTS, "web", |_| true).await;
    assert!(version(&web) > version(&later));
    let resumed = send(&client, &format!("GET {MAPS}?watch&resourceVersion={}", version(&later)), &[], "").await;
    assert_eq!(json(&resumed)["object"]["code"], 410);

    let more = json!({"spec": {"replicas": 5}}).to_string();
    send(&client, &format!("PATCH {DEPLOYMENTS}/web"), &[("content-type", "application/merge-patch+json")], more).await;
    until(&client, DEPLOYMENTS, "web", |web| web["status"]["readyReplicas"] == 5).await;
}

#[tokio::test]
async fn a_cluster_starts_from_a_snapshot_in_a_new_folder_and_in_no_other() {
    let ((cluster, _), folder) = (furnished().await, tempfile::tempdir().unwrap());
    let (file, saved) = (folder.path().join("a"), contents(&cluster).await);
    cluster.save_snapshot(&file).await.unwrap();
    let kept = Cluster::builder().data_dir(folder.path().join("data"));
    for builder in [kept.clone().snapshot(&file), kept.clone()] {
        let twin = builder.start().await.unwrap();
        assert_eq!(contents(&twin).await, saved);
        twin.shutdown().await;
    }
    assert!(kept.snapshot(&file).start().await.err().unwrap().to_string().contains("already holds a cluster"));
}

#[tokio::test]
async fn a_cluster_takes_the_service_ranges_of_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a");
    let original = bare().service_cluster_ip_range("fd00:1::/112,172.20.0.0/24").start().await.unwrap();
    original.save_snapshot(&file).await.unwrap();
    let twin = bare().snapshot(&file).start().await.unwrap();
    let spec = json!({"ipFamilyPolicy": "RequireDualStack", "ports": [{"port": 80}]});
    let service = json!({"metadata": {"name": "a"}, "spec": spec});
    let service = create(&administrator(&twin).await, "/api/v1/namespaces/default/services", service).await;
    assert_eq!(service["spec"]["ipFamilies"], json!(["IPv6", "IPv4"]));
}

#[tokio::test]
async fn a_save_follows_a_link_and_names_a_missing_folder() {
    let (cluster, folder) = (bare().start().await.unwrap(), tempfile::tempdir().unwrap());
    let [file, link, astray] = ["file", "link", "absent/file"].map(|name| folder.path().join(name));
    std::fs::write(&file, "").unwrap();
    std::os::unix::fs::symlink("file", &link).unwrap();
    cluster.save_snapshot(&link).await.unwrap();
    assert!(link.is_symlink() && cluster.restore_snapshot(&file).await.is_ok());
    assert!(cluster.save_snapshot(astray).await.unwrap_err().to_string().ends_with("its folder does not exist"));
}

#[tokio::test]
async fn a_snapshot_that_an_editor_has_saved_is_read() {
    let (cluster, folder) = (bare().start().await.unwrap(), tempfile::tempdir().unwrap());
    let (file, heading) =
        (folder.path().join("a"), r#"{"coracleSnapshot":1,"origin":"coracle","clockLeadMilliseconds":0}"#);
    let mut out = flate2::write::GzEncoder::new(std::fs::File::create(&file).unwrap(), Default::default());
    write!(out, "{heading}\r\n\r\n{}\r\n\r\n", json!({"note": "edited"})).unwrap();
    out.finish().unwrap();
    assert_eq!(cluster.restore_snapshot(&file).await.unwrap(), ["edited"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_is_of_one_moment_while_writes_go_on() {
    let (cluster, folder) = (bare().start().await.unwrap(), tempfile::tempdir().unwrap());
    let (client, file) = (administrator(&cluster).await, folder.path().join("a"));
    let writer = client.clone();
    let writes = tokio::spawn(async move {
        for number in 0.. {
            for collection in [MAPS, "/api/v1/namespaces/default/secrets"] {
                create(&writer, collection, json!({"metadata": {"name": format!("racer-{number}")}})).await;
            }
        }
    });
    until(&client, MAPS, "racer-3", |_| true).await;
    for _ in 0..5 {
        cluster.save_snapshot(&file).await.unwrap();
        let mut text = String::new();
        flate2::read::GzDecoder::new(std::fs::File::open(&file).unwrap()).read_to_string(&mut text).unwrap();
        let count = |kind| text.lines().filter(|line| line.contains(kind) && line.contains("racer-")).count();
        assert!([0, 1].contains(&(count("\"ConfigMap\"") - count("\"Secret\""))));
    }
    writes.abort();
}

#[tokio::test]
async fn a_file_that_is_cut_changed_foreign_or_newer_changes_nothing() {
    let (cluster, folder) = (bare().start().await.unwrap(), tempfile::tempdir().unwrap());
    let file = folder.path().join("a");
    cluster.save_snapshot(&file).await.unwrap();
    let (whole, before) = (std::fs::read(&file).unwrap(), cluster.registry().store().revision());
    let refusal = async || cluster.restore_snapshot(&file).await.unwrap_err().to_string();

    let mut random = fastrand::Rng::with_seed(1);
    for at in (0..6).map(|_| random.usize(10..whole.len())).chain([whole.len() - 8, whole.len() - 1]) {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        for bytes in [&whole[..at], &changed] {
            std::fs::write(&file, bytes).unwrap();
            let why = refusal().await;
            assert!(why.contains("damaged") || why.contains("not a snapshot"), "{why}");
        }
    }
    let heading = |version| json!({"coracleSnapshot": version, "origin": "coracle", "clockLeadMilliseconds": 0});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "uid": "u"}});
    for (lines, hint) in [
        (vec![heading(2)], "format 2"),
        (vec![heading(1), node.clone(), node.clone()], "line 3: it comes twice"),
        (vec![heading(1), json!({"apiVersion": "v1", "kind": "Node"})], "line 2: it needs a name"),
        (vec![node], "not a snapshot"),
    ] {
        write_lines(&file, &lines);
        assert!(refusal().await.contains(hint), "{hint}");
    }
    assert_eq!(cluster.registry().store().revision(), before);
    assert!(cluster.save_snapshot(&file).await.unwrap_err().to_string().contains("is already there"));
}

#[tokio::test]
async fn a_role_that_may_get_every_url_cannot_read_or_replace_every_object() {
    let cluster = bare().start().await.unwrap();
    let (client, roles) = (administrator(&cluster).await, "/apis/rbac.authorization.k8s.io/v1/clusterroles");
    let role = json!({"metadata": {"name": "urls"}, "rules": [{"nonResourceURLs": ["*"], "verbs": ["*"]}]});
    let binding = json!({"metadata": {"name": "urls"}, "subjects": [{"kind": "User", "name": "ann"}],
        "roleRef": {"kind": "ClusterRole", "name": "urls"}});
    create(&client, roles, role).await;
    create(&client, &roles.replace("roles", "rolebindings"), binding).await;
    for (line, wanted) in
        [("GET /coracle/v1/clock", 200), ("GET /coracle/v1/snapshot", 403), ("PUT /coracle/v1/snapshot", 403)]
    {
        assert_eq!(code(&client, line, &[("impersonate-user", "ann")]).await, wanted, "{line}");
    }
}

#[tokio::test]
async fn a_copy_of_another_cluster_stands_still_and_calls_no_one() {
    let object = |api_version: &str, kind: &str, name: &str, mut rest: Value| {
        (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
        (rest["metadata"]["name"], rest["metadata"]["uid"]) = (name.into(), name.into());
        rest
    };
    let pod = |name, ready, policy| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "unread", "uid": "unread"});
        let container = json!({"name": "c", "image": "docker.io/library/i:latest", "state": {"running": {}}});
        object(
            "v1",
            "Pod",
            name,
            json!({
            "metadata": {"namespace": "default", "ownerReferences": [owner]},
            "spec": {"nodeName": "n", "restartPolicy": policy, "containers": [{"name": "c", "image": "i"}]},
            "status": {"phase": "Running", "containerStatuses": [container], "conditions": [{"type": "Ready", "status": ready}]}}),
        )
    };
    let mut converted = definition();
    let webhook = json!({"clientConfig": {"url": "https://127.0.0.1:1"}, "conversionReviewVersions": ["v1"]});
    converted["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a");
    write_lines(
        &file,
        &[
            json!({"coracleSnapshot": 1, "origin": "copy", "clockLeadMilliseconds": 0}),
            json!({"note": "could not read replicasets.apps"}),
            object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "things.a.example", converted),
            object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "hook", json!({})),
            object(
                "apiregistration.k8s.io/v1",
                "APIService",
                "v1.b.example",
                json!({"spec": {"service": {"name": "s"}}}),
            ),
            object("policy/v1beta1", "PodSecurityPolicy", "old", json!({})),
            object("v1", "Node", "n", json!({"status": {"capacity": {"cpu": "4"}, "allocatable": {"cpu": "3"}}})),
            pod("batch", "True", "Never"),
            pod("unready", "False", "Always"),
        ],
    );

    let cluster = Cluster::builder().nodes(0).start().await.unwrap();
    let notes = cluster.restore_snapshot(&file).await.unwrap();
    let hints = ["replicasets", "PodSecurityPolicy", "conversion webhook", "Configuration hook", "v1.b.example"];
    assert!(notes.len() == 5 && notes.iter().zip(hints).all(|(note, hint)| note.contains(hint)), "{notes:?}");
    cluster.advance(Duration::from_secs(3600)).await.unwrap();
    let client = administrator(&cluster).await;
    let node = until(&client, "/api/v1/nodes", "n", |_| true).await;
    assert!(node["metadata"]["labels"].is_null() && node["status"]["allocatable"]["cpu"] == "3", "{node}");
    for (name, is_ready) in [("batch", true), ("unready", false)] {
        let status =
            json(&send(&client, &format!("GET /api/v1/namespaces/default/pods/{name}"), &[], "").await)["status"]
                .take();
        let container = &status["containerStatuses"][0];
        assert!(
            status["phase"] == "Running" && container["restartCount"] == 0 && container["ready"] == is_ready,
            "{status}"
        );
    }
}
