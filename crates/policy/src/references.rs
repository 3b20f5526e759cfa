//! The objects of its own namespace that a pod refers to.

use coracle_api::core::v1::{Pod, PodSpec};
use coracle_object::{Text, text};

use crate::secrets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referent {
    ServiceAccount,
    Secret,
    ConfigMap,
    VolumeClaim,
    DeviceClaim,
}

/// All that a node must read to run the pod. One may come more than once.
pub fn of_pod(pod: Pod<'_>) -> impl Iterator<Item = (Referent, Text)> {
    let spec = pod.spec();
    let named = [(Referent::ServiceAccount, *spec.service_account_name())].into_iter();
    let named = named.chain(secrets::of_pod(spec).map(|name| (Referent::Secret, name)));
    let named = named.chain(config_maps(spec).map(|name| (Referent::ConfigMap, name)));
    let named = named.chain(device_claims(pod).map(|name| (Referent::DeviceClaim, name)));
    let named = named.filter(|(_, name)| !name.is_empty()).map(|(referent, name)| (referent, name.into()));
    named.chain(volume_claims(pod).map(|name| (Referent::VolumeClaim, name)))
}

/// An ephemeral volume's is named for the pod and the volume.
pub fn volume_claims(pod: Pod<'_>) -> impl Iterator<Item = Text> {
    pod.spec().volumes().iter().filter_map(move |volume| match *volume.persistent_volume_claim() {
        Some(source) => Some(Text::new(*source.claim_name())),
        None => volume.ephemeral().map(|_| text!("{}-{}", pod.metadata().name(), volume.name())),
    })
}

fn config_maps(spec: PodSpec<'_>) -> impl Iterator<Item = &str> {
    let in_environment = spec.all_containers().flat_map(|container| {
        let whole = container.env_from().iter().map(|source| *source.config_map_ref().or_blank().name());
        let sources = container.env().iter().map(|variable| variable.value_from().or_blank());
        whole.chain(sources.map(|source| *source.config_map_key_ref().or_blank().name()))
    });
    in_environment.chain(spec.volumes().iter().flat_map(|volume| {
        let projected = volume.projected().or_blank().sources().iter();
        projected.map(|source| *source.config_map().or_blank().name()).chain([*volume.config_map().or_blank().name()])
    }))
}

/// The name of one that was made from a template is in the status.
fn device_claims(pod: Pod<'_>) -> impl Iterator<Item = &str> {
    let named = pod.spec().resource_claims().iter().filter_map(|claim| *claim.resource_claim_name());
    let made = pod.status().resource_claim_statuses().iter().filter_map(|claim| *claim.resource_claim_name());
    named.chain(made).chain([*pod.status().extended_resource_claim_status().or_blank().resource_claim_name()])
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodDraft;

    #[test]
    fn every_way_to_name_an_object_is_found() {
        let pod = "
            metadata: {name: p}
            spec:
              serviceAccountName: a
              containers: [{envFrom: [{configMapRef: {name: b}}], env: [{valueFrom: {configMapKeyRef: {name: c}}}]}]
              resourceClaims: [{name: x, resourceClaimName: f}, {name: t, resourceClaimTemplateName: x}]
              volumes:
                - configMap: {name: d}
                - projected: {sources: [{configMap: {name: e}}, {secret: {name: s}}]}
                - persistentVolumeClaim: {claimName: h}
                - {name: i, ephemeral: {}}
            status: {resourceClaimStatuses: [{name: t, resourceClaimName: g}]}";
        let pod = PodDraft::from_yaml(pod).unwrap();
        assert_eq!(
            super::of_pod(pod.view()).map(|(referent, name)| format!("{referent:?}:{name} ")).collect::<String>(),
            "ServiceAccount:a Secret:s ConfigMap:b ConfigMap:c ConfigMap:d ConfigMap:e DeviceClaim:f DeviceClaim:g \
             VolumeClaim:h VolumeClaim:p-i "
        );
    }
}
