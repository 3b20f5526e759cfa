//! Default classes, and the plugins that guard storage.

use std::time::Duration;

use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim as Claim};
use coracle_api::networking::v1::shape::{Ingress, IngressClass};
use coracle_api::storage::v1::shape::{StorageClass, VolumeAttributesClass};

use crate::Api;
use crate::shorthand::{assert_refused, at, claim};

#[tokio::test]
async fn a_claim_that_names_no_class_gets_the_newest_default() {
    let api = Api::new().await;
    assert_eq!(at(&api.make::<Claim>("early", &claim("1", "")).await.unwrap(), "spec.storageClassName"), "null");
    let default = "provisioner: p, metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}";
    api.make::<StorageClass>("a", default).await.unwrap();
    api.registry.clock().advance(Duration::from_secs(1)).await;
    for (name, fields) in [("b", "provisioner: p"), ("d", default), ("c", default)] {
        api.make::<StorageClass>(name, fields).await.unwrap();
    }
    let annotated =
        format!("metadata: {{annotations: {{volume.beta.kubernetes.io/storage-class: x}}}}, {}", claim("1", ""));
    for (name, fields, class) in
        [("a", claim("1", ""), "c"), ("b", claim("1", "storageClassName: ''"), ""), ("c", annotated, "null")]
    {
        assert_eq!(at(&api.make::<Claim>(name, &fields).await.unwrap(), "spec.storageClassName"), class);
    }
}

#[tokio::test]
async fn an_ingress_that_names_no_class_gets_the_default() {
    let api = Api::new().await;
    let default =
        "metadata: {annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}, spec: {controller: a.b/c}";
    api.make::<IngressClass>("usual", default).await.unwrap();
    for (name, annotations, spec, class) in [
        ("a", "", "", "usual"),
        ("b", "", "ingressClassName: x", "x"),
        ("c", "kubernetes.io/ingress.class: x", "", "null"),
    ] {
        let fields = format!("metadata: {{annotations: {{{annotations}}}}}, spec: {{rules: [{{host: h}}], {spec}}}");
        assert_eq!(at(&api.make::<Ingress>(name, &fields).await.unwrap(), "spec.ingressClassName"), class);
    }
}

#[tokio::test]
async fn storage_is_made_with_one_finalizer() {
    let api = Api::new().await;
    let given = format!("metadata: {{finalizers: [kubernetes.io/pvc-protection]}}, {}", claim("1", ""));
    let volume = "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, hostPath: {path: /a}}";
    let finalizers = [
        at(&api.make::<Claim>("a", &claim("1", "")).await.unwrap(), "metadata.finalizers"),
        at(&api.make::<Claim>("b", &given).await.unwrap(), "metadata.finalizers"),
        at(&api.make::<PersistentVolume>("a", volume).await.unwrap(), "metadata.finalizers"),
        at(
            &api.make::<VolumeAttributesClass>("a", "driverName: d, parameters: {a: b}").await.unwrap(),
            "metadata.finalizers",
        ),
    ];
    assert_eq!(finalizers, ["pvc", "pvc", "pv", "vac"].map(|kind| format!("[kubernetes.io/{kind}-protection]")));
}

#[tokio::test]
async fn a_claim_grows_only_if_its_class_allows() {
    let (api, larger) = (Api::new().await, "spec: {resources: {requests: {storage: 2}}}");
    api.make::<StorageClass>("s", "provisioner: p").await.unwrap();
    api.make::<Claim>("a", &claim("1", "storageClassName: s")).await.unwrap();
    api.merge::<Claim>("a/status", "status: {phase: Bound}").await.unwrap();
    assert_refused(api.merge::<Claim>("a", larger).await, 403, "allowVolumeExpansion");
    api.merge::<StorageClass>("s", "allowVolumeExpansion: true").await.unwrap();
    api.merge::<Claim>("a", larger).await.unwrap();
}
