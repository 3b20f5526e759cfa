//! The secrets that a pod or a volume refers to.

use coracle_api::core::v1::{Container, LocalObjectReference, PersistentVolumeSpec, PodSpec, SecretReference, Volume};

/// All that a node must read to run the pod. A name may come more than once.
pub fn of_pod(spec: PodSpec<'_>) -> impl Iterator<Item = &str> {
    let for_images = spec.image_pull_secrets().iter().map(|secret| *secret.name());
    let mounted = spec.volumes().iter().flat_map(of_volume);
    for_images.chain(spec.all_containers().flat_map(of_container)).chain(mounted).filter(|name| !name.is_empty())
}

/// Those that its environment comes from.
pub fn of_container(container: Container<'_>) -> impl Iterator<Item = &str> {
    let whole = container.env_from().iter().filter_map(|source| Some(*source.secret_ref().get()?.name()));
    let keys = container.env().iter().filter_map(|variable| *variable.value_from().or_blank().secret_key_ref());
    whole.chain(keys.map(|key| *key.name()))
}

fn of_volume(volume: Volume<'_>) -> impl Iterator<Item = &str> {
    let credentials: [Option<LocalObjectReference<'_>>; _] = [
        *volume.cephfs().or_blank().secret_ref(),
        *volume.cinder().or_blank().secret_ref(),
        *volume.csi().or_blank().node_publish_secret_ref(),
        *volume.flex_volume().or_blank().secret_ref(),
        *volume.iscsi().or_blank().secret_ref(),
        *volume.rbd().or_blank().secret_ref(),
        *volume.scale_io().or_blank().secret_ref(),
        *volume.storageos().or_blank().secret_ref(),
    ];
    let projected = volume.projected().or_blank().sources().iter().map(|source| *source.secret().or_blank().name());
    let named = [*volume.secret().or_blank().secret_name(), *volume.azure_file().or_blank().secret_name()];
    credentials.into_iter().flatten().map(|secret| *secret.name()).chain(projected).chain(named)
}

/// The namespace and name of each that a node needs to mount the volume. Those of a driver's controller are left out.
pub fn to_mount<'a>(volume: PersistentVolumeSpec<'a>) -> impl Iterator<Item = [&'a str; 2]> {
    let (csi, azure) = (volume.csi().or_blank(), volume.azure_file().or_blank());
    let named = |secret: SecretReference<'a>| [*secret.namespace(), *secret.name()];
    let in_stated_namespace = [
        csi.node_expand_secret_ref().or_blank(),
        csi.node_publish_secret_ref().or_blank(),
        csi.node_stage_secret_ref().or_blank(),
        volume.cinder().or_blank().secret_ref().or_blank(),
        volume.storageos().or_blank().secret_ref().or_blank().cast(),
    ];
    let beside_claim_by_default = [
        [azure.secret_namespace().unwrap_or_default(), *azure.secret_name()],
        named(volume.cephfs().or_blank().secret_ref().or_blank()),
        named(volume.flex_volume().or_blank().secret_ref().or_blank()),
        named(volume.iscsi().or_blank().secret_ref().or_blank()),
        named(volume.rbd().or_blank().secret_ref().or_blank()),
        named(volume.scale_io().or_blank().secret_ref().or_blank()),
    ];
    let of_claim = *volume.claim_ref().or_blank().namespace();
    let defaulted =
        beside_claim_by_default.map(|[stated, name]| [if stated.is_empty() { of_claim } else { stated }, name]);
    in_stated_namespace.map(named).into_iter().chain(defaulted).filter(|secret| !secret.contains(&""))
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodSpecDraft;

    #[test]
    fn secrets_are_found_wherever_a_pod_names_them() {
        let spec = "
            imagePullSecrets: [{name: a}, {}]
            initContainers: [{envFrom: [{secretRef: {name: b}}, {configMapRef: {name: x}}]}]
            ephemeralContainers: [{env: [{value: x}, {valueFrom: {secretKeyRef: {name: c}}}]}]
            volumes:
              - secret: {secretName: d}
              - projected: {sources: [{configMap: {name: x}}, {secret: {name: e}}]}
              - csi: {nodePublishSecretRef: {name: f}}";
        assert_eq!(super::of_pod(PodSpecDraft::from_yaml(spec).unwrap().view()).collect::<String>(), "abcdef");
    }
}
