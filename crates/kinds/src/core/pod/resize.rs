//! The subresource that changes the CPU and memory of running containers.

use coracle_api::Items;
use coracle_api::core::v1::{Container, ContainerDraft, Pod, PodDraft, PodSpec, shape};
use coracle_merge::Scope;
use coracle_policy::resources::QosClass;

use super::{revert, settle_spec, validate_any_pod};
use crate::shared::pod::MIRROR;
use crate::shared::resources::Amounts;
use crate::{Context, Problems, Update};

type Containers<'a> = Items<'a, Container<'a>>;

pub(super) struct Resize;

impl Update<shape::Pod> for Resize {
    /// Upstream makes a writer the owner of all that it sent, even of what `prepare` then throws away.
    const SCOPE: Scope = Scope::ALL;

    /// Containers that do not line up with the old ones are left as they came, to be refused.
    fn prepare(&self, pod: &mut PodDraft, old: Pod<'_>, _: &Context<'_>) {
        let sent = pod.clone();
        let lists = lists(sent.view().spec(), old.spec());
        if lists.iter().all(|(new, old)| new.len() == old.len()) {
            let [containers, init_containers] = lists.map(|(new, old)| resized(new, old));
            revert(pod, old);
            pod.spec().containers().set(containers);
            pod.spec().init_containers().set(init_containers);
        }
        settle_spec(pod, old);
    }

    fn validate(&self, pod: Pod<'_>, old: Pod<'_>, problems: &mut Problems) {
        if let Some(sort) = unresizable_sort(pod, old) {
            return problems.forbidden(pod.place().key(""), format_args!("{sort} cannot be resized"));
        }
        validate_any_pod(pod, Some(old), problems);
        let spec = pod.spec();
        let class = Some(*old.status().qos_class()).filter(|class| !class.is_empty());
        if QosClass::of(spec).name() != class.unwrap_or_else(|| QosClass::of(old.spec()).name()) {
            problems.invalid(spec.place(), "Pod QOS Class may not change as a result of resizing");
        }
        // A kubelet that can resize reports the resources of what it runs.
        let running = old.status().container_statuses().iter().find(|status| status.state().running().is_some());
        if running.is_some_and(|status| status.resources().is_none()) {
            problems.forbidden(spec.place(), "the pod's node cannot resize it");
        }

        let (lists, problems_before) = (lists(spec, old.spec()), problems.len());
        lists.iter().for_each(|(new, old)| refuse_reordering(*new, *old, problems));
        if problems.len() > problems_before {
            return;
        }
        for (container, old) in spec.containers().iter().zip(old.spec().containers().iter()) {
            validate_new_size(container, old, spec, problems);
        }
        for (container, old) in spec.init_containers().iter().zip(old.spec().init_containers().iter()) {
            if old.is_sidecar() {
                validate_new_size(container, old, spec, problems);
            } else if container != old {
                problems.forbidden(spec.place(), "of init containers, only sidecars can be resized");
            }
        }
    }
}

fn lists<'a>(spec: PodSpec<'a>, old: PodSpec<'a>) -> [(Containers<'a>, Containers<'a>); 2] {
    [(spec.containers(), old.containers()), (spec.init_containers(), old.init_containers())]
}

fn resized(new: Containers<'_>, old: Containers<'_>) -> Vec<ContainerDraft> {
    let pairs = new.iter().zip(old.iter());
    if pairs.clone().any(|(new, old)| new.name() != old.name()) {
        return new.iter().map(Container::to_draft).collect();
    }
    let resize = |(new, old): (Container<'_>, Container<'_>)| {
        let mut container = old.to_draft();
        container.resources().assign(new.resources());
        container.resize_policy().set(new.resize_policy());
        container
    };
    pairs.map(resize).collect()
}

fn unresizable_sort(pod: Pod<'_>, old: Pod<'_>) -> Option<&'static str> {
    let has_own_resources = |pod: Pod<'_>| {
        pod.spec().resources().is_some_and(|resources| resources.limits().len() + resources.requests().len() > 0)
    };
    let sorts = [
        (has_own_resources(pod) || has_own_resources(old), "pods with pod-level resources"),
        (old.metadata().annotations().contains_key(MIRROR), "static pods"),
        (old.spec().is_for_windows(), "windows pods"),
    ];
    sorts.into_iter().find_map(|(applies, sort)| applies.then_some(sort))
}

fn refuse_reordering(new: Containers<'_>, old: Containers<'_>, problems: &mut Problems) {
    if new.len() != old.len() {
        return problems.forbidden(new, "a resize must list as many containers as the pod has");
    }
    for (container, _) in new.iter().zip(old.iter()).filter(|(new, old)| new.name() != old.name()) {
        problems.forbidden(container.name(), "a resize must list the pod's containers by name, in their order");
    }
}

fn validate_new_size<'a>(container: Container<'a>, old: Container<'a>, spec: PodSpec<'a>, problems: &mut Problems) {
    let (resources, before) = (container.resources(), old.resources());
    let bounds = [(resources.requests(), before.requests()), (resources.limits(), before.limits())];
    for (amounts, before) in bounds {
        if before.keys().any(|name| !amounts.contains_key(name)) {
            problems.forbidden(amounts, "a resource that was set cannot be removed");
        }
    }
    let fixed = |amounts: Amounts<'a>| amounts.iter().filter(|(name, _)| !matches!(*name, "cpu" | "memory"));
    // Upstream lets anything into a list that was empty, and takes claims for a change even if they stay the same.
    let is_kept = bounds.iter().all(|(amounts, before)| before.is_empty() || fixed(*amounts).eq(fixed(*before)));
    if !is_kept || !before.claims().is_empty() || container.resize_policy() != old.resize_policy() {
        problems.forbidden(spec.place(), "only cpu and memory resources are mutable");
    }
}

#[cfg(test)]
mod tests {
    use crate::core::pod::Pods;
    use crate::shared::pod::testing::{with_container, with_spec};
    use crate::testing::{Outcome, Trial};

    const SMALL: &str = "resources: {requests: {cpu: 1, ephemeral-storage: 1}}";
    const LARGE: &str = "resources: {requests: {cpu: 2, memory: 1, ephemeral-storage: 1}}";

    fn resize(old: &str, new: &str) -> Outcome {
        Trial::of(Pods).update_subresource("resize", old, new)
    }

    #[test]
    fn it_writes_nothing_but_resources() {
        let resized = resize(&with_container(SMALL), &with_container(&format!("tty: true, {LARGE}")));
        assert_eq!(resized.problems, [""; 0]);
        let paths = ["spec.containers.0.resources.requests.cpu", "spec.containers.0.tty", "metadata.generation"];
        assert_eq!(paths.map(|path| resized.at(path)), [r#""2""#, "null", "1"]);
    }

    #[test]
    fn only_cpu_and_memory_change_and_within_the_class() {
        for (new, problems) in [
            ("resources: {requests: {cpu: 1, ephemeral-storage: 2}}", &["Forbidden spec"][..]),
            (
                "resources: {requests: {memory: 1, ephemeral-storage: 1}}",
                &["Forbidden spec.containers[0].resources.requests"],
            ),
            ("resources: {requests: {ephemeral-storage: 1}, limits: {cpu: 1, memory: 1}}", &["Invalid spec"]),
            (&format!("name: c, {SMALL}"), &["Forbidden spec.containers[0].name"]),
        ] {
            assert_eq!(resize(&with_container(SMALL), &with_container(new)).problems, problems, "for {new}");
        }
    }

    #[test]
    fn of_init_containers_only_a_sidecar_can_be_resized() {
        for (policy, problems) in [("restartPolicy: Always,", &[][..]), ("", &["Forbidden spec"])] {
            let pod = |size| with_spec(&format!("initContainers: [{{name: c, image: d, {policy} {size}}}]"));
            assert_eq!(resize(&pod(SMALL), &pod(LARGE)).problems, problems);
        }
    }

    #[test]
    fn some_pods_cannot_be_resized_at_all() {
        let on_old_node = format!("status: {{containerStatuses: [{{state: {{running: {{}}}}}}]}}\n{}", with_spec(""));
        for (pod, problem) in [
            (with_spec("os: {name: windows}"), "Forbidden []"),
            (with_spec("resources: {requests: {cpu: 1}}"), "Forbidden []"),
            (on_old_node, "Forbidden spec"),
        ] {
            assert_eq!(resize(&pod, &pod).problems, [problem]);
        }
    }
}
