use coracle_api::core::v1::shape::Pod;
use coracle_api::policy::v1::shape::PodDisruptionBudget;
use coracle_api::policy::v1::{EvictionDraft, PodDisruptionBudgetDraft};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Oddities, Status, json, yaml};
use coracle_registry::Patch;
use futures_util::future::join_all;

use crate::{Api, code};

const READY: &str = "phase: Running, conditions: [{type: Ready, status: 'True'}]";
const UNREADY: &str = "phase: Running";

fn status_patch(fields: &str) -> String {
    let patch = yaml::parse(format!("status: {{{fields}}}").as_bytes(), &mut Oddities::default()).unwrap();
    String::from_utf8(json::to_vec(&patch)).unwrap()
}

async fn add_pod(api: &Api, name: &str, status: &str) {
    let pod = format!("{{metadata: {{name: {name}}}, spec: {{nodeName: m, containers: [{{name: c, image: i}}]}}}}");
    api.create::<Pod>(&pod).await.unwrap();
    api.patch::<Pod>(&format!("{name}/status"), Patch::MERGE, &status_patch(status)).await.unwrap();
}

async fn add_budget(api: &Api, name: &str, spec: &str, status: &str) -> PodDisruptionBudgetDraft {
    api.create::<PodDisruptionBudget>(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}")).await.unwrap();
    api.patch(&format!("{name}/status"), Patch::MERGE, &status_patch(status)).await.unwrap()
}

/// A ready pod `p`, under a budget `b` that covers every pod.
async fn allowing(disruptions: i32) -> (Api, PodDisruptionBudgetDraft) {
    let api = Api::new().await;
    add_pod(&api, "p", READY).await;
    let status = format!("observedGeneration: 1, disruptionsAllowed: {disruptions}");
    let budget = add_budget(&api, "b", "selector: {}", &status).await;
    (api, budget)
}

async fn evict(api: &Api, name: &str, options: &str) -> Result<(), Status> {
    let body = EvictionDraft::from_yaml(&format!("{{metadata: {{name: {name}}}, deleteOptions: {{{options}}}}}"));
    api.registry.create(&api.request::<Pod>(&format!("{name}/eviction")), body.unwrap().into_map()).await.map(drop)
}

#[tokio::test]
async fn an_eviction_spends_the_budget_and_says_why_the_pod_goes() {
    let (api, _) = allowing(1).await;
    let version = api.get::<Pod>("p").unwrap().view().metadata().resource_version().to_string();
    evict(&api, "p", &format!("gracePeriodSeconds: 7, preconditions: {{resourceVersion: '{version}'}}")).await.unwrap();

    let (pod, budget) = (api.get::<Pod>("p").unwrap(), api.get::<PodDisruptionBudget>("b").unwrap());
    assert_eq!(pod.view().metadata().deletion_grace_period_seconds(), Some(7));
    assert_eq!(pod.view().status().conditions().of_type("DisruptionTarget").unwrap().reason(), "EvictionByEvictionAPI");
    let status = budget.view().status();
    assert_eq!((*status.disruptions_allowed(), status.disrupted_pods().contains_key("p")), (0, true));
    assert_eq!(status.conditions().of_type("DisruptionAllowed").unwrap().reason(), "InsufficientPods");

    add_pod(&api, "q", READY).await;
    let refusal = evict(&api, "q", "").await.unwrap_err();
    assert_eq!((refusal.code, refusal.has_cause("DisruptionBudget")), (429, true));
    assert_eq!(code(evict(&api, "p", "gracePeriodSeconds: 0").await), 200);
    assert_eq!(code(evict(&api, "p", "").await), 404);
}

#[tokio::test]
async fn a_budget_protects_only_pods_that_are_or_may_become_useful() {
    let (all, always) = ("selector: {}", "selector: {}, unhealthyPodEvictionPolicy: AlwaysAllow");
    let crowded = (0..=2000).map(|pod| format!("p{pod}: '2020-01-01T00:00:00Z', ")).collect::<String>();
    for (pod, spec, status, want) in [
        ("phase: Pending", all, "", 200),
        ("phase: Failed", all, "", 200),
        (READY, "", "", 200),
        (READY, "selector: {matchLabels: {a: b}}", "", 200),
        (READY, always, "currentHealthy: 1, desiredHealthy: 1", 429),
        (UNREADY, always, "desiredHealthy: 1", 200),
        (UNREADY, all, "currentHealthy: 1, desiredHealthy: 1", 200),
        (UNREADY, all, "desiredHealthy: 1", 429),
        (UNREADY, all, "", 429),
        (READY, all, &format!("disruptionsAllowed: 1, disruptedPods: {{{crowded}}}"), 403),
    ] {
        let api = Api::new().await;
        add_pod(&api, "p", pod).await;
        let budget = add_budget(&api, "b", spec, &format!("observedGeneration: 1, {status}")).await;
        assert_eq!(code(evict(&api, "p", "").await), want, "for {pod} under {spec}");
        assert_eq!(api.get("b"), Some(budget));
    }
}

#[tokio::test]
async fn a_budget_that_is_stale_or_not_alone_allows_nothing() {
    let api = Api::new().await;
    add_pod(&api, "p", READY).await;
    add_budget(&api, "b", "selector: {}", "disruptionsAllowed: 1").await;
    let refusal = evict(&api, "p", "").await.unwrap_err();
    assert_eq!((refusal.code, refusal.details.unwrap().retry_after_seconds), (429, 10));
    add_budget(&api, "c", "selector: {}", "").await;
    assert_eq!(code(evict(&api, "p", "").await), 500);
}

#[tokio::test]
async fn a_dry_run_or_a_bad_delete_changes_nothing() {
    let (api, budget) = allowing(1).await;
    let (pod, rehearsal) = (api.get::<Pod>("p"), Api { is_dry_run: true, ..api.clone() });
    for (api, options, want) in [
        (&rehearsal, "", 200),
        (&api, "dryRun: [All]", 200),
        (&rehearsal, "dryRun: [All, All]", 500),
        (&api, "dryRun: [Some]", 422),
        (&api, "propagationPolicy: Later", 422),
        (&api, "ignoreStoreReadErrorWithClusterBreakingPotential: true", 422),
        (&api, "preconditions: {uid: other}", 409),
        (&api, "preconditions: {resourceVersion: '1'}", 409),
    ] {
        assert_eq!(code(evict(api, "p", options).await), want, "for {options}");
    }
    assert_eq!((api.get("p"), api.get("b")), (pod, Some(budget)));
}

#[tokio::test]
async fn evictions_at_once_spend_exactly_what_is_allowed() {
    let (api, _) = allowing(25).await;
    let names: Vec<_> = (0..40).map(|pod| format!("p{pod}")).collect();
    join_all(names.iter().map(|name| add_pod(&api, name, READY))).await;
    let mut codes = join_all(names.iter().map(async |name| code(evict(&api, name, "").await))).await;
    codes.sort_unstable();
    assert_eq!(codes, [[200; 25].as_slice(), &[429; 15]].concat());
    assert_eq!(api.get::<PodDisruptionBudget>("b").unwrap().view().status().disrupted_pods().len(), 25);
}

#[tokio::test]
async fn the_body_may_be_of_the_beta_version() {
    let api = Api::new().await;
    let accepts =
        |api_version| api.request::<Pod>("p/eviction").endpoint.accepts(TypeMeta { api_version, kind: "Eviction" });
    assert_eq!(["policy/v1", "policy/v1beta1", "v1"].map(accepts), [true, true, false]);
}
