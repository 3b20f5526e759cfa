//! What each kind asks of the metadata of an update.

use coracle_api::Shape;
use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler;
use coracle_api::core::v1::shape::ConfigMap;
use coracle_api::events::v1::shape::Event;
use coracle_api::networking::v1::shape::{Ingress, ServiceCIDR};
use coracle_api::resource::v1::shape::ResourceSlice;
use coracle_api::scheduling::v1::shape::PriorityClass;
use coracle_api::storage::v1::shape::{CSIDriver, VolumeAttachment};

use crate::shorthand::at;
use crate::{Api, code};

/// The answers to a finalizer with no domain, and to a `generateName` that no name could come of.
async fn answers<S: Shape>(path: &str, fields: &str) -> [u16; 2] {
    let api = Api::new().await;
    api.make::<S>("a", fields).await.unwrap();
    let finalizer = code(api.merge::<S>(path, "metadata: {finalizers: [plain]}").await);
    [finalizer, code(api.merge::<S>(path, "metadata: {generateName: Bad_}").await)]
}

#[tokio::test]
async fn some_kinds_check_only_finalizers_again_and_some_the_name_too() {
    let scaler = "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}";
    let event = "eventTime: '2020-01-01T00:00:00.000000Z', reportingController: c, reportingInstance: i, action: a, \
                 reason: r, type: Normal";
    let slice = "spec: {driver: d, allNodes: true, pool: {name: p, resourceSliceCount: 1}}";
    assert_eq!(answers::<HorizontalPodAutoscaler>("a", scaler).await, [422, 200]);
    assert_eq!(answers::<HorizontalPodAutoscaler>("a/status", scaler).await, [422, 200]);
    assert_eq!(answers::<Event>("a", event).await, [422, 200]);
    assert_eq!(answers::<ServiceCIDR>("a", "spec: {cidrs: [192.0.2.0/24]}").await, [422, 200]);
    assert_eq!(answers::<PriorityClass>("a", "").await, [422, 200]);
    assert_eq!(answers::<CSIDriver>("a", "").await, [422, 200]);
    assert_eq!(answers::<ResourceSlice>("a", slice).await, [422, 200]);

    let ingress = "spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}";
    let attachment = "spec: {attacher: a, nodeName: node, source: {persistentVolumeName: v}}";
    assert_eq!(answers::<Ingress>("a", ingress).await, [422, 422]);
    assert_eq!(answers::<VolumeAttachment>("a", attachment).await, [422, 422]);
    assert_eq!(answers::<VolumeAttachment>("a/status", attachment).await, [200, 422]);
}

#[tokio::test]
async fn a_dry_run_gives_back_whatever_version_it_was_sent() {
    let api = Api { is_dry_run: true, ..Api::new().await };
    for version in ["7", "seven"] {
        let made = api.make::<ConfigMap>("a", &format!("metadata: {{resourceVersion: '{version}'}}")).await.unwrap();
        assert_eq!(at(&made, "metadata.resourceVersion"), version);
    }
}
