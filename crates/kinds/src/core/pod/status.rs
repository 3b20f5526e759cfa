//! What a kubelet reports of a pod.

use std::collections::HashMap;

use coracle_api::Items;
use coracle_api::core::v1::{ContainerStatus, Pod, PodDraft, PodIP, PodStatus, PodStatusDraft, shape};
use coracle_merge::Scope;
use coracle_object::{Problem, ProblemKind, names};

use super::{sidecar_names, update};
use crate::seen::Seen;
use crate::shared::metadata::validate_finalizers;
use crate::shared::network::{legacy_ip, warn_ip};
use crate::shared::pod::{IDS, validate_pod_annotations};
use crate::{Context, Problems, Update, Warnings};

type Statuses<'a> = Items<'a, ContainerStatus<'a>>;

pub(super) struct Status;

impl Update<shape::Pod> for Status {
    const SCOPE: Scope = Scope::Except(&["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"]);

    fn prepare(&self, pod: &mut PodDraft, old: Pod<'_>, _: &Context<'_>) {
        pod.spec().assign(old.spec());
        pod.metadata().deletion_timestamp().set(old.metadata().deletion_timestamp());
        pod.metadata().owner_references().set(old.metadata().owner_references());
        let status = pod.status();
        keep_what_older_clients_drop(status, old.status());
        // These are behind feature gates that are off.
        status.extended_resource_claim_status().clear();
        status.for_each_container(|container| container.allocated_resources_status().clear());
    }

    fn validate(&self, pod: Pod<'_>, old: Pod<'_>, problems: &mut Problems) {
        validate_finalizers(pod.metadata(), problems);
        validate_pod_annotations(pod.metadata().annotations(), pod.spec(), problems);
        update::refuse_annotation_changes(pod, old, problems);

        let status = pod.status();
        problems.always(status.observed_generation()).non_negative();
        problems.optional(status.nominated_node_name()).check(names::dns_subdomain);
        problems.immutable(status.qos_class(), old.status().qos_class());
        for condition in status.conditions().iter() {
            problems.always(condition.observed_generation()).non_negative();
            // Upstream spells this path with a capital.
            problems.always(condition.type_().at(condition.place().child("Type"))).check(names::qualified_name);
        }
        validate_addresses(status, problems);
        validate_claims(pod, problems);
        validate_users(pod, problems);
        refuse_revivals(pod, old, problems);
    }

    fn warn(&self, pod: Pod<'_>, _: Pod<'_>, warnings: &mut Warnings) {
        pod.status().pod_ips().iter().for_each(|entry| warn_ip(entry.ip(), warnings));
        pod.status().host_ips().iter().for_each(|entry| warn_ip(entry.ip(), warnings));
    }
}

fn keep_what_older_clients_drop(status: &mut PodStatusDraft, old: PodStatus<'_>) {
    status.qos_class().or(old.qos_class());
    status.observed_generation().or(old.observed_generation());
    if status.view().conditions().iter().all(|condition| condition.observed_generation() != 0) {
        return;
    }
    // Conditions of one type are paired off in order.
    let mut generations: HashMap<&str, Vec<i64>> = HashMap::new();
    for condition in old.conditions().iter().rev() {
        generations.entry(*condition.type_()).or_default().push(*condition.observed_generation());
    }
    for condition in status.conditions().iter_mut() {
        let generation = generations.get_mut(*condition.view().type_()).and_then(Vec::pop);
        condition.observed_generation().or(generation);
    }
}

fn validate_addresses(status: PodStatus<'_>, problems: &mut Problems) {
    validate_address_list(status.pod_ips().iter(), problems);
    validate_address_list(status.host_ips().iter().map(|entry| entry.cast()), problems);
    if let Some(first) = status.host_ips().first() {
        problems.always(first.ip()).must(|ip| status.host_ip() == ip, "must be equal to `hostIP`");
    }
}

fn validate_address_list<'a>(entries: impl ExactSizeIterator<Item = PodIP<'a>> + Clone, problems: &mut Problems) {
    for entry in entries.clone() {
        // Upstream leaves `ip` out of this path.
        problems.always(entry.ip().at(entry.place())).check(legacy_ip);
    }
    let Some(list) = entries.clone().nth(1).map(|second| second.place().parent()) else { return };
    let families: Result<Vec<_>, _> = entries.map(|entry| legacy_ip(&entry.ip()).map(|ip| ip.is_ipv4())).collect();
    if let Err(flaw) = &families {
        // Upstream counts this as a fault of its own.
        problems.push(Problem { kind: ProblemKind::Internal, ..Problem::required(list.to_string(), flaw.clone()) });
    }
    if !matches!(families.as_deref(), Ok([true, false] | [false, true])) {
        problems.invalid(list, "holds at most one IPv4 and one IPv6 address");
    }
}

fn validate_claims(pod: Pod<'_>, problems: &mut Problems) {
    let claims: Seen<_> = pod.spec().resource_claims().iter().map(|claim| *claim.name()).collect();
    let statuses = pod.status().resource_claim_statuses().iter();
    problems.unique(statuses.clone().map(|status| status.name()));
    for status in statuses {
        problems.always(status.name()).must(|name| claims.contains(name), "must be a name in `spec.resourceClaims`");
        // Upstream reports this at `name` too.
        problems.optional(status.resource_claim_name().at(status.name().place())).check(names::dns_subdomain);
    }
}

fn validate_users(pod: Pod<'_>, problems: &mut Problems) {
    let users = pod.status().all_containers().filter_map(|container| *(*container.user())?.linux());
    for user in users {
        if pod.spec().is_for_windows() {
            problems.forbidden(user, "is not for a Windows pod");
            continue;
        }
        for id in [user.uid(), user.gid()].into_iter().chain(user.supplemental_groups().iter()) {
            problems.always(id).within(IDS);
        }
    }
}

/// A container that has ended stays so, unless it is one that gets restarted.
fn refuse_revivals<'a>(pod: Pod<'a>, old: Pod<'a>, problems: &mut Problems) {
    let mut refuse = |statuses: Statuses<'a>, old: Statuses<'a>, restarts: &dyn Fn(&'a str, i32) -> bool| {
        let alive = statuses.iter().filter(|status| status.state().terminated().is_none());
        let alive: Seen<_> = alive.map(|status| *status.name()).collect();
        for (index, old) in old.iter().enumerate().filter(|(_, old)| alive.contains(*old.name())) {
            if old.state().terminated().is_some_and(|end| !restarts(*old.name(), *end.exit_code())) {
                let state = statuses.place().index(index).child("state");
                problems.forbidden(state, "a container that has ended for good cannot start again");
            }
        }
    };
    let (status, before, sidecars) = (pod.status(), old.status(), sidecar_names(old));
    let by_policy = |code| match *old.spec().restart_policy() {
        "OnFailure" => code != 0,
        policy => policy == "Always",
    };
    refuse(status.container_statuses(), before.container_statuses(), &|_, code| by_policy(code));
    let by_policy_or_as_sidecar = |name, code| by_policy(code) || sidecars.contains(name);
    refuse(status.init_container_statuses(), before.init_container_statuses(), &by_policy_or_as_sidecar);
    refuse(status.ephemeral_container_statuses(), before.ephemeral_container_statuses(), &|_, _| false);
}

#[cfg(test)]
mod tests {
    use crate::core::pod::Pods;
    use crate::testing::Trial;

    #[test]
    fn a_report_is_checked_against_the_pod() {
        Trial::of(Pods).judges_statuses(
            "{spec: {resourceClaims: [{name: c}]}, status: {qosClass: Burstable}}",
            &[
                ("status: {podIPs: [{ip: 10.0.0.1}, {ip: '::1'}], resourceClaimStatuses: [{name: c}]}", &[]),
                (
                    "status: {qosClass: Guaranteed, nominatedNodeName: A}",
                    &["Invalid status.nominatedNodeName", "Invalid status.qosClass"],
                ),
                (
                    "status: {conditions: [{type: '!', observedGeneration: -1}]}",
                    &["Invalid status.conditions[0].Type", "Invalid status.conditions[0].observedGeneration"],
                ),
                ("status: {podIPs: [{ip: 10.0.0.1}, {ip: 10.0.0.2}]}", &["Invalid status.podIPs"]),
                (
                    "status: {podIPs: [{ip: 10.0.0.1}, {}]}",
                    &["Internal status.podIPs", "Invalid status.podIPs", "Invalid status.podIPs[1]"],
                ),
                ("status: {hostIPs: [{ip: 10.0.0.1}]}", &["Invalid status.hostIPs[0].ip"]),
                ("status: {resourceClaimStatuses: [{name: d}]}", &["Invalid status.resourceClaimStatuses[0].name"]),
                (
                    "status: {containerStatuses: [{user: {linux: {uid: -1}}}]}",
                    &["Invalid status.containerStatuses[0].user.linux.uid"],
                ),
            ],
        );
    }

    #[test]
    fn a_container_runs_again_only_if_its_policy_restarts_it() {
        for (policy, list, name, code, may_restart) in [
            ("Always", "containerStatuses", "a", 0, true),
            ("OnFailure", "containerStatuses", "a", 1, true),
            ("OnFailure", "containerStatuses", "a", 0, false),
            ("Never", "initContainerStatuses", "a", 1, false),
            ("Never", "initContainerStatuses", "sidecar", 0, true),
            ("Always", "ephemeralContainerStatuses", "a", 1, false),
        ] {
            let status = |state| format!("status: {{{list}: [{{name: {name}, state: {{{state}}}}}]}}");
            let spec = format!(
                "spec: {{restartPolicy: {policy}, initContainers: [{{name: sidecar, restartPolicy: Always}}]}}"
            );
            let old = format!("{spec}\n{}", status(format!("terminated: {{exitCode: {code}}}")));
            let problems = Trial::of(Pods).update_subresource("status", &old, &status("running: {}".into())).problems;
            assert_eq!(problems, Vec::from_iter((!may_restart).then(|| format!("Forbidden status.{list}[0].state"))));
        }
    }

    #[test]
    fn what_an_older_client_leaves_out_is_kept() {
        let old = "
            spec: {nodeName: m}
            status:
              qosClass: Burstable
              observedGeneration: 2
              conditions: [{type: A, observedGeneration: 1}, {type: A, observedGeneration: 2}]";
        let new = "status: {podIP: 010.0.0.1, conditions: [{type: B}, {type: A, observedGeneration: 5}, {type: A}]}";
        let written = Trial::of(Pods).update_subresource("status", old, new);
        let paths = ["spec.nodeName", "status.qosClass", "status.observedGeneration"];
        assert_eq!(paths.map(|path| written.at(path)), [r#""m""#, r#""Burstable""#, "2"]);
        let generations = [0, 1, 2].map(|at| written.at(&format!("status.conditions.{at}.observedGeneration")));
        assert_eq!(generations, ["null", "5", "2"]);
        assert_eq!(written.warnings.len(), 1);
    }
}
