use std::sync::Arc;
use std::time::Duration;

use coracle_cluster::Cluster;
use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::Api;
use serde_json::json;

use crate::{MAPS, administrator, bare, create, json, send, watch};

#[tokio::test]
async fn a_data_folder_keeps_the_objects_and_old_credentials() {
    let folder = tempfile::tempdir().unwrap();
    let first = bare().data_dir(folder.path()).start().await.unwrap();
    let (client, address) = (administrator(&first).await, first.url().trim_start_matches("https://").parse().unwrap());
    let made = json(&send(&client, &format!("POST {MAPS}"), &[], r#"{"metadata": {"name": "a"}}"#).await);
    let (old_config, in_use) =
        (crate::config(&first).await, bare().data_dir(folder.path()).start().await.err().unwrap());
    assert!(in_use.to_string().contains("is in use by another coracle"));
    first.shutdown().await;

    let _second = bare().data_dir(folder.path()).listen(address).start().await.unwrap();
    assert_eq!(json(&send(&old_config.try_into().unwrap(), &format!("GET {MAPS}/a"), &[], "").await), made);
}

#[tokio::test]
async fn the_default_account_is_there_at_the_start_if_its_controller_runs() {
    for (controllers, count) in [("serviceaccount", 1), ("none", 0)] {
        let cluster = bare().controllers(controllers).start().await.unwrap();
        let store = cluster.registry().store();
        assert_eq!(store.snapshot(store.collection("serviceaccounts")).count(Some("default")), count);
    }
}

#[tokio::test]
async fn a_damaged_authority_is_refused_and_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    bare().data_dir(folder.path()).start().await.unwrap().shutdown().await;
    let file = folder.path().join("authority.pem");
    let whole = std::fs::read_to_string(&file).unwrap();
    for damaged in [String::new(), whole[..whole.len() / 2].to_owned(), whole.replacen("MA", "MB", 1)] {
        std::fs::write(&file, &damaged).unwrap();
        assert!(bare().data_dir(folder.path()).start().await.err().unwrap().to_string().contains("is damaged"));
        assert_eq!(std::fs::read_to_string(&file).unwrap(), damaged);
    }
}

#[tokio::test]
async fn shutting_down_ends_watches_cleanly() {
    let cluster = bare().start().await.unwrap();
    let maps: Api<ConfigMap> = Api::default_namespaced(administrator(&cluster).await);
    let version = maps.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut watch = maps.watch(&Default::default(), &version).await.unwrap().boxed();
    cluster.shutdown().await;
    assert!(watch.try_next().await.unwrap().is_none());
}

#[tokio::test]
async fn simulated_nodes_are_there_from_the_start_up_to_a_limit() {
    let cluster = bare().nodes(2).start().await.unwrap();
    let nodes = Api::<Node>::all(administrator(&cluster).await).list(&Default::default()).await.unwrap();
    assert_eq!(Vec::from_iter(nodes.into_iter().filter_map(|node| node.metadata.name)), ["node-1", "node-2"]);
    assert!(bare().nodes(10_001).start().await.err().unwrap().to_string().contains("at most 10000"));
}

#[tokio::test]
async fn dropping_it_frees_its_port_its_folder_its_tasks_and_its_objects() {
    let (folder, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Handle::current());
    let cluster = Cluster::builder().data_dir(folder.path()).start().await.unwrap();
    let (client, address) = (administrator(&cluster).await, cluster.url().trim_start_matches("https://").to_owned());
    let (open_watch, registry) = (watch(&client, MAPS).await, Arc::downgrade(cluster.registry()));
    let pod = json!({"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    create(&client, "/api/v1/namespaces/default/pods", pod).await;
    cluster.advance(Duration::from_secs(60)).await.unwrap();
    let pods = cluster.registry().store().collection("pods");
    let pod = Arc::downgrade(&cluster.registry().store().get(pods, "default", "p").unwrap());

    drop(cluster);
    open_watch.count().await;
    drop(client);
    let all_ended = async {
        while runtime.metrics().num_alive_tasks() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), all_ended).await.unwrap();
    assert_eq!((registry.strong_count(), pod.strong_count()), (0, 0));
    bare().data_dir(folder.path()).listen(address.parse().unwrap()).start().await.unwrap();
}
