//! Failures that a test asks for.

use std::time::Duration;

use coracle_cluster::{Cluster, Fault};
use futures_util::{FutureExt, StreamExt};
use serde_json::json;

use crate::{MAPS, administrator, bare, code, create, send, watch};

fn named(name: &str) -> serde_json::Value {
    json!({"metadata": {"name": name}})
}

#[tokio::test]
async fn a_refusal_strikes_only_what_it_picks_and_only_so_often() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let fault = cluster.add_fault(Fault::status(503).verb("create").resource("cm").name("b").times(2)).unwrap();
    let mut codes = Vec::new();
    for name in ["a", "b", "b", "b"] {
        codes.push(send(&client, &format!("POST {MAPS}"), &[], named(name).to_string()).await.status().as_u16());
    }
    assert_eq!((codes, fault.hits()), (vec![201, 503, 503, 201], 2));
}

#[tokio::test]
async fn controllers_and_the_controls_themselves_are_spared() {
    let cluster = Cluster::builder().start().await.unwrap();
    let client = administrator(&cluster).await;
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    cluster.add_fault(Fault::status(500).resource("pods/*")).unwrap();
    let owners = "/api/v1/namespaces/default/replicationcontrollers";
    create(&client, owners, json!({"metadata": {"name": "a"}, "spec": {"template": template}})).await;
    crate::until(&client, owners, "a", |owner| owner["status"]["readyReplicas"] == 1).await;

    cluster.add_fault(Fault::status(500)).unwrap();
    assert_eq!(code(&client, "GET /api/v1/nodes", &[]).await, 500);
    assert_eq!(code(&client, "DELETE /coracle/v1/faults", &[]).await, 200);
    assert_eq!(code(&client, "GET /api/v1/pods", &[]).await, 200);
}

#[tokio::test]
async fn the_same_seed_strikes_the_same_requests() {
    let cluster = bare().start().await.unwrap();
    let (client, mut runs) = (administrator(&cluster).await, [const { Vec::new() }; 3]);
    for (seed, codes) in [7, 7, 8].into_iter().zip(&mut runs) {
        cluster.add_fault(Fault::status(500).probability(0.5, seed)).unwrap();
        for _ in 0..24 {
            codes.push(code(&client, "GET /api/v1/nodes", &[]).await);
        }
        cluster.clear_faults();
    }
    assert!(runs[0] == runs[1] && runs[0] != runs[2] && runs[0].contains(&200) && runs[0].contains(&500), "{runs:?}");
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_has_landed_and_one_that_is_delayed_has_not() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let post = |name| client.send(http::Request::post(MAPS).body(named(name).to_string().into_bytes().into()).unwrap());
    cluster.add_fault(Fault::lose_reply().times(1)).unwrap();
    assert!(post("lost").await.is_err());
    assert_eq!(code(&client, &format!("GET {MAPS}/lost"), &[]).await, 200);

    cluster.add_fault(Fault::delay(Duration::from_secs(3600)).verb("create")).unwrap();
    let late = send(&client, &format!("POST {MAPS}?timeout=50ms"), &[], named("late").to_string()).await;
    assert_eq!((late.status().as_u16(), code(&client, &format!("GET {MAPS}/late"), &[]).await), (504, 404));
}

#[tokio::test]
async fn open_watches_are_dropped_expired_and_held_back() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;

    let mut events = watch(&client, MAPS).await;
    cluster.add_fault(Fault::drop_watch().times(1)).unwrap();
    assert!(events.next().await.unwrap().is_none());

    let mut events = watch(&client, MAPS).await;
    cluster.add_fault(Fault::expire_watch().resource("configmaps").times(1)).unwrap();
    assert_eq!(events.next().await.unwrap().unwrap()["object"]["code"], 410);
    assert!(events.next().await.is_none());

    let mut held = watch(&client, MAPS).await;
    let lag = cluster.add_fault(Fault::lag_watch(Duration::from_secs(3600)).times(1)).unwrap();
    create(&client, MAPS, named("a")).await;
    crate::until(&client, MAPS, "a", |_| true).await;
    assert!(lag.hits() == 1 && held.next().now_or_never().is_none());
    cluster.clear_faults();
    assert_eq!(held.next().await.unwrap().unwrap()["object"]["metadata"]["name"], "a");
}
