//! The secrets that a pod refers to.

use coracle_api::core::v1::{Container, LocalObjectReference, PodSpec, Volume};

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
