//! The subresource that `kubectl debug` adds containers through.

use std::collections::HashMap;

use coracle_api::core::v1::{Pod, PodDraft, shape};
use coracle_merge::Scope;

use super::{revert, settle_spec, validate_any_pod};
use crate::shared::pod::MIRROR;
use crate::{Context, Problems, Update};

pub(super) struct EphemeralContainers;

impl Update<shape::Pod> for EphemeralContainers {
    /// Upstream makes a writer the owner of all that it sent, even of what `prepare` then throws away.
    const SCOPE: Scope = Scope::ALL;

    fn prepare(&self, pod: &mut PodDraft, old: Pod<'_>, _: &Context<'_>) {
        let sent = pod.clone();
        revert(pod, old);
        pod.spec().ephemeral_containers().set(sent.view().spec().ephemeral_containers());
        settle_spec(pod, old);
    }

    fn validate(&self, pod: Pod<'_>, old: Pod<'_>, problems: &mut Problems) {
        if old.metadata().annotations().contains_key(MIRROR) {
            return problems.forbidden(pod.place().key(""), "a static pod takes no ephemeral containers");
        }
        validate_any_pod(pod, Some(old), problems);
        let containers = pod.spec().ephemeral_containers();
        let by_name: HashMap<_, _> = containers.iter().map(|container| (*container.name(), container)).collect();
        for old in old.spec().ephemeral_containers().iter().filter(|old| by_name.get(*old.name()) != Some(old)) {
            problems.forbidden(containers, format_args!("{:?} may not be changed or removed", old.name()));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::core::pod::Pods;
    use crate::shared::pod::testing::with_spec;
    use crate::testing::{Outcome, Trial};

    fn write(containers: &str) -> Outcome {
        let old = with_spec("volumes: [{name: v}], ephemeralContainers: [{name: old, image: b}]");
        let new = format!("{{metadata: {{labels: {{a: b}}}}, spec: {{ephemeralContainers: [{containers}]}}}}");
        Trial::of(Pods).update_subresource("ephemeralcontainers", &old, &new)
    }

    #[test]
    fn it_writes_nothing_but_its_list() {
        let written = write("{name: new, image: b, targetContainerName: a}, {name: old, image: b}");
        assert_eq!(written.problems, [""; 0]);
        let read = ["metadata.labels", "metadata.generation", "spec.containers.0.name"].map(|path| written.at(path));
        assert_eq!(read, ["null", "1", r#""a""#]);
    }

    #[test]
    fn a_container_is_added_for_good_and_takes_nothing_from_the_pod() {
        assert_eq!(write("").problems, ["Forbidden spec.ephemeralContainers"]);
        assert_eq!(write("{name: old, image: c}").problems, ["Forbidden spec.ephemeralContainers"]);
        for (fields, problem) in [
            ("name: a", "Duplicate _.name"),
            ("name: c, targetContainerName: old", "NotFound _.targetContainerName"),
            ("name: c, ports: []", "Forbidden _.ports"),
            ("name: c, resources: {limits: {cpu: 1}}", "Forbidden _.resources"),
            ("name: c, lifecycle: {}", "Forbidden _.lifecycle"),
            ("name: c, volumeMounts: [{name: v, mountPath: /v, subPath: a}]", "Forbidden _.volumeMounts[0].subPath"),
        ] {
            let problems = write(&format!("{{name: old, image: b}}, {{image: b, {fields}}}")).problems;
            assert_eq!(problems, [problem.replace('_', "spec.ephemeralContainers[1]")]);
        }
    }
}
