//! What a first start makes, and what later ones put back.

use std::time::Duration;

use coracle_api::AnyObjectDraft;
use coracle_api::core::v1::shape::{ConfigMap, Namespace, Service};
use coracle_api::networking::v1::shape::{IPAddress, ServiceCIDR};
use coracle_api::rbac::v1::shape::{ClusterRole, ClusterRoleBinding};
use coracle_object::Map;
use coracle_policy::User;
use coracle_policy::rbac::{Access, Target};
use coracle_registry::{Request, Settings};

use crate::Api;
use crate::disk::Disk;
use crate::services::with_ranges;
use crate::shorthand::at;

#[tokio::test]
async fn a_first_start_takes_one_batch_and_the_next_writes_nothing() {
    let disk = Disk::new();
    let api = disk.start(Settings::default()).await;
    // The sequencer's thread may come up while the batch is being queued.
    assert!((1..=2).contains(&disk.syncs()));
    assert_eq!(api.registry.objects::<Namespace>().all().len(), 4);
    assert!(
        api.registry
            .decide(&User::anonymous(), &Access { verb: "get", target: Target::Path("/version") })
            .await
            .is_allowed()
    );
    assert_eq!(at(&api.get::<ServiceCIDR>("kubernetes").unwrap(), "status.conditions.0.status"), "True");
    assert_eq!(at(&api.get::<IPAddress>("10.96.0.1").unwrap(), "spec.parentRef.name"), "kubernetes");
    drop(api);
    disk.start(Settings::default()).await;
    assert_eq!(disk.syncs(), 0);
}

#[tokio::test]
async fn each_initial_object_is_what_the_whole_pipeline_would_make_of_it() {
    let (api, mut count) = (Api::bare().await, 0);
    for served in api.catalog.stored() {
        for stored in api.registry.store().snapshot(served.collection).iter(None) {
            let object = served.decode(stored).unwrap();
            let request = Request::new(served, stored.namespace(), stored.name(), &api.user, "test");
            let updated = api.registry.update(&request, object.clone()).await.unwrap().reply;
            assert_eq!(updated.object().unwrap().revision(), stored.revision(), "{stored:?}");

            // A create looks for the name last, once all else has passed.
            let mut again: Map = object;
            AnyObjectDraft::over(&mut again).metadata().resource_version().clear();
            let refusal = api.registry.create(&Request { is_dry_run: true, ..request }, again).await.err().unwrap();
            assert_eq!(refusal.code, 409, "{refusal}");
            count += 1;
        }
    }
    assert!(count > 130);
}

#[tokio::test]
async fn a_later_start_puts_back_what_is_missing_and_keeps_what_was_added() {
    let api = Api::bare().await;
    let (basic, extra) = ("system:basic-user", "{apiGroups: [x], resources: [x], verbs: [x]}");
    let partial = "{apiGroups: [authorization.k8s.io], resources: ['*'], verbs: [create]}";
    api.merge::<ClusterRole>(basic, &format!("metadata: {{labels: null}}, rules: [{extra}, {partial}]")).await.unwrap();
    api.merge::<ClusterRole>("view", "aggregationRule: null").await.unwrap();
    api.merge::<ClusterRoleBinding>("cluster-admin", "subjects: [{kind: User, name: me}]").await.unwrap();
    api.delete::<ClusterRole>("system:discovery", "{}").await.unwrap();
    api.delete::<Service>("kubernetes", "{}").await.unwrap();
    api.delete::<ClusterRoleBinding>(basic, "{}").await.unwrap();
    api.make::<ClusterRoleBinding>(basic, "roleRef: {kind: ClusterRole, name: view}").await.unwrap();
    api.registry.bootstrap().await.unwrap();

    let role = api.get::<ClusterRole>(basic).unwrap();
    assert_eq!(
        [at(&role, "rules.0.verbs"), at(&role, "rules.2.resources"), at(&role, "rules.3")],
        ["[x]", "[selfsubjectreviews]", "null"]
    );
    assert_eq!(at(&role, "metadata.labels"), "{kubernetes.io/bootstrapping:rbac-defaults}");
    assert!(api.get::<ClusterRole>("view").unwrap().view().aggregation_rule().is_some());
    let admins = api.get::<ClusterRoleBinding>("cluster-admin").unwrap();
    assert_eq!([at(&admins, "subjects.0.name"), at(&admins, "subjects.1.name")], ["me", "system:masters"]);
    assert_eq!(at(&api.get::<ClusterRoleBinding>(basic).unwrap(), "roleRef.name"), basic);
    assert!(api.get::<ClusterRole>("system:discovery").is_some() && api.get::<IPAddress>("10.96.0.1").is_some());

    let revision = api.registry.store().revision();
    api.registry.bootstrap().await.unwrap();
    assert_eq!(api.registry.store().revision(), revision);
}

#[tokio::test]
async fn an_object_can_ask_to_be_left_alone() {
    let (api, pinned) =
        (Api::bare().await, "metadata: {annotations: {rbac.authorization.kubernetes.io/autoupdate: 'false'}}");
    api.merge::<ClusterRole>("system:discovery", &format!("{pinned}, rules: null")).await.unwrap();
    api.merge::<ClusterRoleBinding>("system:discovery", &format!("{pinned}, subjects: null")).await.unwrap();
    let revision = api.registry.store().revision();
    api.registry.bootstrap().await.unwrap();
    assert_eq!(api.registry.store().revision(), revision);
}

#[tokio::test]
async fn a_cluster_keeps_its_service_range_and_can_gain_a_second() {
    let (disk, dual) = (Disk::new(), "10.0.0.0/24,fd00::/112");
    for (given, kept) in [("10.0.0.0/24", "10.0.0.0/24"), ("10.1.0.0/24", "10.0.0.0/24"), (dual, dual)] {
        let api = disk.start(with_ranges(given)).await;
        assert_eq!(at(&api.get::<ServiceCIDR>("kubernetes").unwrap(), "spec.cidrs"), format!("[{kept}]"));
    }
}

#[tokio::test]
async fn the_day_on_which_legacy_tokens_were_first_tracked_is_kept() {
    let api = Api::bare().await;
    api.registry.clock().advance(Duration::from_hours(72)).await;
    api.registry.bootstrap().await.unwrap();
    let maps = api.registry.objects::<ConfigMap>();
    let tracking = maps.get("kube-system", "kube-apiserver-legacy-service-account-token-tracking").unwrap();
    assert_eq!(at(&tracking.decode(), "data.since"), "2023-11-14");
}
