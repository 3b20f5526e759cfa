//! The three sorts of container.

use coracle_api::core::v1::{Container, EphemeralContainer, PodSpec};
use coracle_object::names;

use super::volumes::Volumes;
use super::{env, mounts, ports, probes, resources, security};
use crate::Problems;
use crate::seen::Seen;

/// What a container may refer to.
pub(super) struct Surroundings<'a, 'r> {
    pub(super) spec: PodSpec<'a>,
    pub(super) volumes: &'r Volumes<'a>,
    pub(super) claims: &'r Seen<&'a str>,
}

pub(super) fn validate_containers(pod: &Surroundings<'_, '_>, problems: &mut Problems) {
    let (spec, mut names) = (pod.spec, Seen::new());
    problems.require(spec.containers()).each(|container, problems| {
        validate_container(container, pod, problems);
        probes::validate_probes_and_hooks(container, spec, problems);
        if !names.insert(*container.name()) {
            problems.duplicate(container.name());
        }
    });
    for container in spec.init_containers().iter() {
        validate_container(container, pod, problems);
        if container.is_sidecar() {
            probes::validate_probes_and_hooks(container, spec, problems);
        } else {
            forbid_probes_and_hooks(container, "is for an init container only if it is a sidecar", problems);
        }
        let name = container.name();
        if names.contains(*name) {
            problems.duplicate(name);
        } else if !name.is_empty() {
            names.insert(*name);
        }
    }
    if !spec.ephemeral_containers().is_empty() {
        validate_ephemeral_containers(pod, problems);
    }
}

fn validate_container<'a>(container: Container<'a>, pod: &Surroundings<'a, '_>, problems: &mut Problems) {
    problems.require(container.name()).check(names::dns_label);
    problems.require(container.image());
    problems.require(container.image_pull_policy()).one_of(&["Always", "IfNotPresent", "Never"]);
    problems.require(container.termination_message_policy()).one_of(&["File", "FallbackToLogsOnError"]);
    ports::validate_ports(container, problems);
    env::validate_environment(container, problems);
    mounts::validate_mounts_and_devices(container, pod.volumes, problems);
    resources::validate_container_resources(container, pod, problems);
    security::validate_container_security(container, pod.spec, problems);
}

/// A template's image may be padded, so that something else can fill it in. A pod's may not.
pub(crate) fn validate_image(container: Container<'_>, problems: &mut Problems) {
    problems.always(container.image()).must(|image| image == image.trim(), "may not begin or end with white space");
}

fn forbid_probes_and_hooks(container: Container<'_>, detail: &str, problems: &mut Problems) {
    problems.forbid(container.lifecycle(), detail);
    for probe in [container.liveness_probe(), container.readiness_probe(), container.startup_probe()] {
        problems.forbid(probe, detail);
    }
}

fn validate_ephemeral_containers(pod: &Surroundings<'_, '_>, problems: &mut Problems) {
    let lasting = pod.spec.init_containers().iter().chain(pod.spec.containers().iter());
    let (targets, mut names): (Seen<_>, _) = (lasting.map(|container| *container.name()).collect(), Seen::new());
    for container in pod.spec.ephemeral_containers().iter() {
        validate_container(container.cast(), pod, problems);
        validate_image(container.cast(), problems);
        forbid_lasting_fields(container, problems);
        if targets.contains(*container.name()) || !names.insert(*container.name()) {
            problems.duplicate(container.name());
        }
        let target = container.target_container_name();
        if !target.is_empty() && !targets.contains(*target) {
            problems.not_found(target);
        }
    }
}

/// An ephemeral container is added to a running pod, and may change nothing about it.
fn forbid_lasting_fields(container: EphemeralContainer<'_>, problems: &mut Problems) {
    const DETAIL: &str = "is not for an ephemeral container";
    forbid_probes_and_hooks(container.cast(), DETAIL, problems);
    // These are refused even if they are empty.
    let given = [
        (container.ports().place(), container.ports().is_given()),
        (container.resize_policy().place(), container.resize_policy().is_given()),
        (container.resources().place(), !container.resources().as_map().is_empty()),
    ];
    for (place, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
        problems.forbidden(place, DETAIL);
    }
    for mount in container.volume_mounts().iter() {
        problems.forbid(mount.sub_path(), DETAIL);
        problems.forbid(mount.sub_path_expr(), DETAIL);
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges_containers, judges_specs};

    #[test]
    fn a_container_needs_a_name_and_an_image() {
        judges_containers(&[
            ("name: '', image: ''", &["Required _.name", "Required _.image"]),
            ("name: a.b, imagePullPolicy: a", &["Invalid _.name", "NotSupported _.imagePullPolicy"]),
            ("terminationMessagePolicy: a", &["NotSupported _.terminationMessagePolicy"]),
        ]);
    }

    #[test]
    fn names_are_shared_and_only_sidecars_are_probed() {
        judges_specs(&[
            ("containers: []", &["Required _.containers"]),
            ("containers: [{name: a, image: b}, {name: a, image: b}]", &["Duplicate _.containers[1].name"]),
            ("initContainers: [{name: a, image: b}]", &["Duplicate _.initContainers[0].name"]),
            (
                "initContainers: [{name: b, image: b, startupProbe: {}}]",
                &["Forbidden _.initContainers[0].startupProbe"],
            ),
            (
                "initContainers: [{name: b, image: b, startupProbe: {}, restartPolicy: Always}]",
                &["Required _.initContainers[0].startupProbe"],
            ),
        ]);
    }
}
