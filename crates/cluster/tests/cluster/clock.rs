//! Time that a test moves.

use std::time::Duration;

use coracle_cluster::Cluster;
use serde_json::{Value, json};

use crate::{administrator, bare, code, create, json, send};

const HOUR: Duration = Duration::from_secs(3600);
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";

async fn items(client: &kube::Client, collection: &str) -> Vec<Value> {
    serde_json::from_value(json(&send(client, &format!("GET {collection}"), &[], "").await)["items"].take()).unwrap()
}

fn job(run_for: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
    json!({"template": {"metadata": {"annotations": {"coracle.sim/run-for": run_for}}, "spec": pod}})
}

#[tokio::test]
async fn an_hourly_cron_job_runs_three_times_in_three_hours_on_healthy_nodes() {
    let cluster = Cluster::builder().start().await.unwrap();
    let client = administrator(&cluster).await;
    let spec = json!({"schedule": "@every 1h", "successfulJobsHistoryLimit": 9, "jobTemplate": {"spec": job("0")}});
    create(&client, &JOBS.replace("jobs", "cronjobs"), json!({"metadata": {"name": "a"}, "spec": spec})).await;
    cluster.advance(Duration::ZERO).await.unwrap();
    let store = cluster.registry().store();
    let (nodes, leases) = (store.collection("nodes"), store.collection("leases.coordination.k8s.io"));
    let before = store.revision();

    cluster.advance(3 * HOUR).await.unwrap();
    let jobs = items(&client, JOBS).await;
    assert_eq!(jobs.iter().map(|job| &job["status"]["succeeded"]).collect::<Vec<_>>(), [1, 1, 1]);
    assert!(store.last_change(nodes) <= before);
    assert!(store.changes_since(leases, before).unwrap().len() < 30, "there is no need for 3,240 renewals");
}

#[tokio::test]
async fn deadlines_and_lifetimes_follow_in_order_and_a_silent_node_is_still_missed() {
    let cluster = Cluster::builder().nodes(1).start().await.unwrap();
    let client = administrator(&cluster).await;
    let mut spec = job("forever");
    (spec["activeDeadlineSeconds"], spec["ttlSecondsAfterFinished"]) = (3000.into(), 3000.into());
    create(&client, JOBS, json!({"metadata": {"name": "a"}, "spec": spec})).await;
    cluster.advance(HOUR).await.unwrap();
    assert_eq!(items(&client, JOBS).await[0]["status"]["conditions"][0]["reason"], "DeadlineExceeded");

    let down = json!({"metadata": {"annotations": {"coracle.sim/down": "true"}}}).to_string();
    send(&client, "PATCH /api/v1/nodes/node-1", &[("content-type", "application/merge-patch+json")], down).await;
    cluster.advance(HOUR).await.unwrap();
    assert_eq!(items(&client, JOBS).await.len(), 0);
    assert_eq!(items(&client, "/api/v1/nodes").await[0]["status"]["conditions"][3]["status"], "Unknown");
}

#[tokio::test]
async fn tokens_expire_by_the_clusters_time_and_certificates_do_not() {
    let cluster = Cluster::builder().nodes(0).start().await.unwrap();
    let client = administrator(&cluster).await;
    let made = create(&client, "/api/v1/namespaces/default/serviceaccounts/default/token", json!({})).await;
    let review = async || {
        let review = json!({"spec": {"token": made["status"]["token"]}});
        create(&client, "/apis/authentication.k8s.io/v1/tokenreviews", review).await["status"]["authenticated"] == true
    };
    assert!(review().await);
    cluster.advance(2 * HOUR).await.unwrap();
    assert!(!review().await);
    cluster.advance(20 * 365 * 24 * HOUR).await.unwrap();
    assert_eq!(code(&administrator(&cluster).await, "GET /api/v1/nodes", &[]).await, 200);
    assert!(cluster.advance(Duration::MAX).await.unwrap_err().to_string().contains("100 years"));
}

#[tokio::test]
async fn a_restart_does_not_take_time_back_and_controls_can_be_off() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = bare().data_dir(folder.path()).start().await.unwrap();
    cluster.advance(HOUR).await.unwrap();
    let then = cluster.now();
    cluster.shutdown().await;

    let cluster = bare().data_dir(folder.path()).test_controls(false).start().await.unwrap();
    assert!(cluster.now() >= then && cluster.advance(HOUR).await.is_err());
    let client = administrator(&cluster).await;
    let lines =
        ["GET /coracle/v1/clock", "POST /coracle/v1/clock", "GET /coracle/v1/faults", "POST /coracle/v1/faults"];
    for (line, wanted) in lines.into_iter().zip([200, 403, 403, 403]) {
        assert_eq!(code(&client, line, &[]).await, wanted, "{line}");
    }
}
