//! Fields whose feature gates are off in Kubernetes 1.34. Like upstream, we drop them without a word.

use std::collections::HashSet;

use coracle_api::core::v1::{ContainerDraft, PodSpecDraft};
use coracle_object::Text;

pub(crate) fn drop_gated_fields(spec: &mut PodSpecDraft) {
    spec.hostname_override().clear();
    drop_image_volumes(spec);
    for projected in spec.volumes().iter_mut().filter_map(|volume| volume.projected().existing()) {
        for source in projected.sources().iter_mut() {
            source.cluster_trust_bundle().clear();
            source.pod_certificate().clear();
        }
    }
    // The only restart policy that a container may have is the one that makes an init container a sidecar.
    for container in spec.init_containers().iter_mut().filter(|container| !container.view().is_sidecar()) {
        container.restart_policy().clear();
    }
    spec.containers().iter_mut().for_each(|container| container.restart_policy().clear());
    spec.ephemeral_containers().iter_mut().for_each(|container| container.restart_policy().clear());
    spec.for_each_container(drop_from_container);
}

fn drop_from_container(container: &mut ContainerDraft) {
    container.restart_policy_rules().clear();
    for source in container.env().iter_mut().filter_map(|variable| variable.value_from().existing()) {
        source.file_key_ref().clear();
    }
    match *container.view().lifecycle() {
        Some(hooks) if hooks.stop_signal().is_none() => {}
        Some(hooks) if hooks.post_start().is_some() || hooks.pre_stop().is_some() => {
            container.lifecycle().edit().stop_signal().clear();
        }
        _ => container.lifecycle().clear(),
    }
}

fn drop_image_volumes(spec: &mut PodSpecDraft) {
    let volumes = spec.view().volumes().iter().filter(|volume| volume.image().is_some());
    let dropped: HashSet<Text> = volumes.map(|volume| Text::new(*volume.name())).collect();
    if !dropped.is_empty() {
        spec.volumes().retain(|volume| volume.image().is_none());
        spec.for_each_container(|container| container.volume_mounts().retain(|mount| !dropped.contains(*mount.name())));
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{create, with_spec};

    #[test]
    fn gated_fields_are_dropped() {
        for (spec, path, want) in [
            ("hostnameOverride: a", "hostnameOverride", "null"),
            ("containers: [{restartPolicy: Always}]", "containers.0.restartPolicy", "null"),
            ("initContainers: [{restartPolicy: Never}]", "initContainers.0.restartPolicy", "null"),
            ("initContainers: [{restartPolicy: Always}]", "initContainers.0.restartPolicy", r#""Always""#),
            ("containers: [{lifecycle: {stopSignal: SIGINT}}]", "containers.0.lifecycle", "null"),
            (
                "containers: [{lifecycle: {stopSignal: SIGINT, preStop: {}}}]",
                "containers.0.lifecycle",
                r#"{"preStop":{}}"#,
            ),
            ("containers: [{env: [{valueFrom: {fileKeyRef: {}}}]}]", "containers.0.env.0.valueFrom", "{}"),
            ("volumes: [{projected: {sources: [{podCertificate: {}}]}}]", "volumes.0.projected.sources", "[{}]"),
            (
                "volumes: [{name: v, image: {}}], containers: [{volumeMounts: [{name: v}, {name: w}]}]",
                "containers.0.volumeMounts",
                r#"[{"name":"w"}]"#,
            ),
        ] {
            assert_eq!(create(&with_spec(spec)).at(&format!("spec.{path}")), want, "for {spec}");
        }
    }
}
