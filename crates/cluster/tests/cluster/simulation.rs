use futures_util::{AsyncBufReadExt, StreamExt};
use serde_json::json;

use crate::{administrator, bare, code, create, json, send, until};

const PODS: &str = "/api/v1/namespaces/default/pods";
const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";

#[tokio::test]
async fn metrics_are_served_only_while_some_node_is_simulated() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let codes = async || {
        let is_listed = client.list_api_groups().await.unwrap().groups.iter().any(|it| it.name == "metrics.k8s.io");
        (
            is_listed,
            code(&client, &format!("GET {METRICS}"), &[]).await,
            code(&client, &format!("GET {METRICS}/pods"), &[]).await,
        )
    };
    assert_eq!(codes().await, (false, 404, 404));
    create(&client, "/api/v1/nodes", json!({"metadata": {"name": "n", "annotations": {"coracle.sim/node": "true"}}}))
        .await;
    assert_eq!(codes().await, (true, 200, 200));
    for (line, expected) in
        [("GET pods?watch", 405), ("DELETE nodes/n", 405), ("GET nodes/m", 404), ("GET pods/p", 404)]
    {
        assert_eq!(code(&client, &line.replace(' ', &format!(" {METRICS}/")), &[]).await, expected, "{line}");
    }
}

#[tokio::test]
async fn a_simulated_pod_has_a_log_and_metrics_but_nothing_to_exec() {
    let cluster = bare().nodes(1).controllers("serviceaccount").start().await.unwrap();
    let client = administrator(&cluster).await;
    let annotations = json!({"coracle.sim/logs": "one\ntwo", "coracle.sim/cpu": "250m", "coracle.sim/redy": "true"});
    let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1", "memory": "8Mi"}}});
    let pod = json!({"metadata": {"name": "p", "annotations": annotations}, "spec": {"nodeName": "node-1", "containers": [container]}});
    let created = send(&client, &format!("POST {PODS}"), &[], pod.to_string()).await;
    assert!(created.headers()["warning"].to_str().unwrap().contains("coracle.sim/redy is ignored"));
    until(&client, PODS, "p", |pod| pod["status"]["phase"] == "Running").await;

    let get = async |path: &str| send(&client, &format!("GET {path}"), &[], "").await;
    let usage = json!({"cpu": "250m", "memory": "8Mi"});
    assert_eq!(
        json(&get(&format!("{METRICS}/namespaces/default/pods/p")).await)["containers"],
        json!([{"name": "c", "usage": usage}])
    );
    assert_eq!(json(&get(&format!("{METRICS}/nodes")).await)["items"][0]["usage"], usage);
    assert_eq!(json(&get(&format!("{METRICS}/pods?labelSelector=a")).await)["items"], json!([]));

    assert_eq!(get(&format!("{PODS}/p/log?tailLines=1")).await.body(), "two\n");
    for (query, expected) in [("previous", 400), ("container=d", 400), ("tailLines=-1", 422)] {
        assert_eq!(get(&format!("{PODS}/p/log?{query}")).await.status(), expected);
    }
    assert!(
        json(&get(&format!("{PODS}/p/exec?command=sh")).await)["message"].as_str().unwrap().contains("is simulated")
    );

    let follow = http::Request::get(format!("{PODS}/p/log?follow")).body(Vec::new()).unwrap();
    let mut lines = Box::pin(client.request_stream(follow).await.unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().await.unwrap(), "one");
    send(&client, &format!("DELETE {PODS}/p"), &[], "").await;
    assert_eq!(lines.collect::<Vec<_>>().await, ["two"]);
}
