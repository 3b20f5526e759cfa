//! ResourceQuota admission.

use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod, ResourceQuota, Secret, Service};
use futures_util::future::join_all;

use crate::Api;
use crate::shorthand::{assert_refused, at, claim, pod, pod_with};

impl Api {
    /// As its controller would leave it while nothing is used.
    async fn quota(&self, name: &str, hard: &str, scopes: &str) {
        self.make::<ResourceQuota>(name, &format!("spec: {{hard: {{{hard}}}, scopes: [{scopes}]}}")).await.unwrap();
        let none =
            Vec::from_iter(hard.split(',').map(|limit| format!("{}: 0", limit.split_once(':').unwrap().0))).join(",");
        self.merge::<ResourceQuota>(
            &format!("{name}/status"),
            &format!("status: {{hard: {{{hard}}}, used: {{{none}}}}}"),
        )
        .await
        .unwrap();
    }

    fn used(&self, name: &str) -> String {
        at(&self.get::<ResourceQuota>(name).unwrap(), "status.used")
    }
}

#[tokio::test]
async fn a_write_is_charged_to_every_quota_or_to_none() {
    let api = Api::new().await;
    api.quota("a", "pods: 9", "").await;
    api.quota("b", "requests.cpu: 1", "").await;
    api.make::<Pod>("a", &pod_with("requests: {cpu: 600m}")).await.unwrap();
    let exceeded = "exceeded quota: b, requested: requests.cpu=500m, used: requests.cpu=600m, limited: requests.cpu=1";
    assert_refused(api.make::<Pod>("b", &pod_with("requests: {cpu: 500m}")).await, 403, exceeded);
    assert_refused(api.make::<Pod>("b", &pod("")).await, 403, "failed quota: b: must specify requests.cpu for: c");
    Api { is_dry_run: true, ..api.clone() }.make::<Pod>("b", &pod_with("requests: {cpu: 400m}")).await.unwrap();
    assert_eq!([api.used("a"), api.used("b")], ["{pods:1}", "{requests.cpu:600m}"]);
}

#[tokio::test]
async fn a_quota_that_has_not_been_counted_admits_nothing_that_it_limits() {
    let api = Api::new().await;
    api.make::<ResourceQuota>("q", "spec: {hard: {secrets: 1}}").await.unwrap();
    api.merge::<ResourceQuota>("q/status", "status: {hard: {secrets: 1}}").await.unwrap();
    assert_refused(api.make::<Secret>("a", "").await, 403, "status unknown for quota: q");
    api.make::<Pod>("a", &pod("")).await.unwrap();
}

#[tokio::test]
async fn an_update_pays_for_what_it_adds() {
    let api = Api::new().await;
    api.quota("all", "cpu: 3, requests.storage: 2, services.nodeports: 1", "").await;
    api.quota("timed", "pods: 1", "Terminating").await;
    api.make::<Pod>("a", &pod_with("requests: {cpu: 1}")).await.unwrap();
    api.merge::<Pod>("a/resize", &pod_with("requests: {cpu: 3}")).await.unwrap();
    assert_refused(api.merge::<Pod>("a/resize", &pod_with("requests: {cpu: 4}")).await, 403, "requested: cpu=1,");
    assert_eq!(api.used("timed"), "{pods:0}");
    api.merge::<Pod>("a", "spec: {activeDeadlineSeconds: 9}").await.unwrap();
    assert_eq!(api.used("timed"), "{pods:1}");

    api.make::<Service>("a", "spec: {ports: [{port: 80}]}").await.unwrap();
    api.merge::<Service>("a", "spec: {type: NodePort}").await.unwrap();
    api.merge::<Service>("a", "spec: {type: LoadBalancer}").await.unwrap();
    api.make::<PersistentVolumeClaim>("a", &claim("1", "")).await.unwrap();
    api.merge::<PersistentVolumeClaim>("a/status", "status: {allocatedResources: {storage: 5}}").await.unwrap();
    assert_eq!(api.used("all"), "{cpu:3,requests.storage:5,services.nodeports:1}");
}

#[tokio::test]
async fn creates_that_are_awaited_together_share_one_status_write() {
    let (api, plain) = (Api::new().await, pod(""));
    api.quota("q", "pods: 200", "").await;
    let (before, names) = (api.registry.store().revision(), Vec::from_iter((0..256).map(|n| format!("p{n}"))));
    let made = join_all(names.iter().map(|name| api.make::<Pod>(name, &plain))).await;
    assert_eq!((made.iter().flatten().count(), api.used("q")), (200, "{pods:200}".into()));
    assert_eq!(api.registry.store().revision() - before, 200 + 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_creates_fill_a_quota_exactly_while_others_write_to_it() {
    let api = Api::new().await;
    api.quota("a", "secrets: 50", "").await;
    api.quota("b", "count/secrets: 99", "").await;
    let writer = |writer| {
        let api = api.clone();
        tokio::spawn(async move {
            for round in 0..10 {
                api.merge::<ResourceQuota>("b", &format!("metadata: {{labels: {{by: w{writer}-{round}}}}}"))
                    .await
                    .unwrap();
                let made = api.make::<Secret>(&format!("s{writer}-{round}"), "").await;
                assert!(made.err().is_none_or(|refusal| refusal.message.contains("exceeded quota: a")));
            }
        })
    };
    join_all((0..8).map(writer)).await.into_iter().for_each(Result::unwrap);
    assert_eq!(api.registry.objects::<Secret>().all().len(), 50);
    assert_eq!([api.used("a"), api.used("b")], ["{secrets:50}", "{count/secrets:50}"]);
}
