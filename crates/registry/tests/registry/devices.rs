use coracle_api::core::v1::shape::Namespace;
use coracle_api::resource::v1::shape::{ResourceClaim, ResourceClaimTemplate};
use coracle_object::Status;
use coracle_registry::Patch;

use crate::Api;

const SPEC: &str = "{devices: {requests: [{name: r, exactly: {deviceClassName: c, adminAccess: true}}]}}";
const GRANT: &str = r#"{"status": {"allocation": {"devices": {"results":
    [{"request": "r", "driver": "d", "pool": "p", "device": "e", "adminAccess": true}]}}}}"#;

async fn label(api: &Api, value: &str) {
    let patch = format!(r#"{{"metadata": {{"labels": {{"resource.kubernetes.io/admin-access": "{value}"}}}}}}"#);
    api.patch::<Namespace>("default", Patch::MERGE, &patch).await.unwrap();
}

#[track_caller]
fn assert_forbids<T: std::fmt::Debug>(outcome: Result<T, Status>, path: &str) {
    let refusal = outcome.unwrap_err();
    assert!(refusal.code == 422 && refusal.message.contains(&format!(": {path}: Forbidden")), "{refusal}");
}

#[tokio::test]
async fn admin_access_is_asked_for_and_granted_only_in_a_labelled_namespace() {
    let (api, claim) = (Api::new().await, format!("{{metadata: {{name: a}}, spec: {SPEC}}}"));
    let template = format!("{{metadata: {{name: a}}, spec: {{spec: {SPEC}}}}}");
    assert_forbids(api.create::<ResourceClaim>(&claim).await, "spec.devices.requests[0].adminAccess");
    assert_forbids(api.create::<ResourceClaimTemplate>(&template).await, "spec.devices.requests[0].adminAccess");
    label(&api, "true").await;
    api.create::<ResourceClaim>(&claim).await.unwrap();
    api.create::<ResourceClaimTemplate>(&template).await.unwrap();

    label(&api, "false").await;
    let grant = || api.patch::<ResourceClaim>("a/status", Patch::MERGE, GRANT);
    assert_forbids(grant().await, "status.allocation.devices.results[0].adminAccess");
    label(&api, "true").await;
    grant().await.unwrap();
    label(&api, "false").await;
    grant().await.unwrap();
}
