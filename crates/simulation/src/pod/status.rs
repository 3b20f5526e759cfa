//! The status that a kubelet would give a pod.

use std::net::IpAddr;

use coracle_api::core::v1::{HostIPDraft, Pod, PodDraft, PodIPDraft};
use coracle_object::ToText;
use foldhash::HashSet;
use jiff::Timestamp;

use super::containers::{self, Stage};

/// Brings the status of a pod that has not ended up to date. If it was, nothing changes.
pub(super) fn report(pod: &mut PodDraft, host: IpAddr, address: Option<IpAddr>, now: Timestamp) {
    let old = pod.clone();
    let (old, status) = (old.view(), pod.status());
    status.start_time().or(now);
    let is_overdue = deadline(old).is_some_and(|deadline| deadline <= now);
    let has_run = old.status().phase() == "Running";
    let is_stopped = is_overdue || old.metadata().is_being_deleted();
    let (stage, phase) = match address {
        _ if is_stopped && !has_run => (Stage::Waiting, "Failed"),
        _ if is_overdue => (Stage::Done, "Failed"),
        _ if is_stopped => (Stage::Done, "Succeeded"),
        None => (Stage::Waiting, "Pending"),
        Some(_) if old.spec().restart_policy() == "Always" => (Stage::Running, "Running"),
        Some(_) => (Stage::Done, "Succeeded"),
    };
    status.phase().set(phase);
    status.reason().set(is_overdue.then_some("DeadlineExceeded"));
    status.message().set(is_overdue.then_some("The pod ran for longer than its activeDeadlineSeconds"));
    status.observed_generation().set(old.metadata().generation());
    status.host_ip().set(host.to_smolstr());
    status.host_ips().set([HostIPDraft::build(|entry| entry.ip().set(host.to_smolstr()))]);
    status.pod_ip().set(address.map(|address| address.to_smolstr()));
    status.pod_ips().set(address.map(|address| [PodIPDraft::build(|entry| entry.ip().set(address.to_smolstr()))]));
    containers::report(status, old, stage, now);
    report_conditions(pod, old, stage, now);
}

/// When a pod that has started must stop.
pub(super) fn deadline(pod: Pod<'_>) -> Option<Timestamp> {
    Some(coracle_clock::after((*pod.status().start_time())?, (*pod.spec().active_deadline_seconds())?))
}

fn report_conditions(pod: &mut PodDraft, old: Pod<'_>, stage: Stage, now: Timestamp) {
    let (is_running, is_first) = (stage == Stage::Running, old.status().start_time().is_none());
    let reason = match *pod.view().status().phase() {
        "Succeeded" => "PodCompleted",
        "Failed" => "PodFailed",
        "Pending" => "ContainersNotReady",
        _ => "",
    };
    let is_initialized = stage != Stage::Waiting || old.spec().init_containers().is_empty();
    let initialized_reason = match reason {
        _ if !is_initialized => "ContainersNotInitialized",
        "PodCompleted" => reason,
        _ => "",
    };
    if is_first {
        pod.status().conditions().remove_type("PodScheduled");
    }
    pod.set_condition("PodReadyToStartContainers", is_running, "", "", now);
    pod.set_condition("Initialized", is_initialized, initialized_reason, "", now);
    match closed_gates(old).filter(|_| is_running) {
        Some(gates) => pod.set_condition(
            "Ready",
            false,
            "ReadinessGatesNotReady",
            &format!("these readiness gates are not True: {gates}"),
            now,
        ),
        None => pod.set_condition("Ready", is_running, reason, "", now),
    }
    pod.set_condition("ContainersReady", is_running, reason, "", now);
    if is_first {
        // A kubelet lists this one last, though it came first.
        pod.status().conditions().extend(old.status().conditions().of_type("PodScheduled"));
    }
    pod.set_condition("PodScheduled", true, "", "", now);
}

fn closed_gates(pod: Pod<'_>) -> Option<String> {
    let gates = pod.spec().readiness_gates();
    gates.first()?;
    let holding = pod.status().conditions().iter().filter(|condition| condition.status() == "True");
    let open: HashSet<_> = holding.map(|condition| *condition.type_()).collect();
    let closed: Vec<_> = gates.iter().map(|gate| *gate.condition_type()).filter(|gate| !open.contains(gate)).collect();
    (!closed.is_empty()).then(|| closed.join(", "))
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::ContainerStatus;

    use super::*;

    const SPEC: &str =
        "initContainers: [{name: init}, {name: side, restartPolicy: Always}], containers: [{name: app, image: a}]";

    fn reported(mut pod: PodDraft, address: &str, second: i64) -> PodDraft {
        let report = |pod: &mut PodDraft, second| {
            report(pod, [10, 0, 0, 1].into(), address.parse().ok(), Timestamp::constant(second, 0))
        };
        report(&mut pod, second);
        if !pod.view().status().is_finished() {
            let mut again = pod.clone();
            report(&mut again, second + 1);
            assert_eq!(again, pod);
        }
        pod
    }

    fn started(policy: &str, more: &str, address: &str) -> PodDraft {
        reported(
            PodDraft::from_yaml(&format!("spec: {{restartPolicy: {policy}, {SPEC}, {more}}}")).unwrap(),
            address,
            100,
        )
    }

    /// The phase, the conditions' statuses and reasons, and then the containers' states, starred if they are ready.
    fn outline(pod: &PodDraft) -> String {
        let status = pod.view().status();
        let conditions =
            status.conditions().iter().map(|condition| format!("{}{}", &condition.status()[..1], condition.reason()));
        let state = |container: ContainerStatus<'_>| {
            let state = container.state().as_map().keys().next().unwrap();
            format!("{state}{}", if *container.ready() { "*" } else { "" })
        };
        Vec::from_iter(
            [status.phase().to_string()].into_iter().chain(conditions).chain(status.all_containers().map(state)),
        )
        .join(" ")
    }

    #[test]
    fn a_pod_gets_as_far_as_it_can_in_one_step() {
        let gated = "readinessGates: [{conditionType: a}]";
        let done = "Succeeded F TPodCompleted FPodCompleted FPodCompleted T terminated* terminated terminated";
        for (policy, more, address, expected) in [
            ("Always", "", "10.0.0.2", "Running T T T T T terminated* running* running*"),
            ("Always", gated, "10.0.0.2", "Running T T FReadinessGatesNotReady T T terminated* running* running*"),
            ("Never", gated, "10.0.0.2", done),
            ("OnFailure", "", "10.0.0.2", done),
            (
                "Never",
                "",
                "",
                "Pending F FContainersNotInitialized FContainersNotReady FContainersNotReady T waiting waiting waiting",
            ),
        ] {
            assert_eq!(outline(&started(policy, more, address)), expected);
        }
    }

    #[test]
    fn a_pod_ends_when_it_is_deleted_or_overdue() {
        for (address, is_deleted, expected) in [
            (
                "10.0.0.2",
                true,
                "Succeeded F TPodCompleted FPodCompleted FPodCompleted T terminated* terminated terminated",
            ),
            ("10.0.0.2", false, "Failed F T FPodFailed FPodFailed T terminated* terminated terminated"),
            ("", true, "Failed F FContainersNotInitialized FPodFailed FPodFailed T waiting waiting waiting"),
        ] {
            let mut pod = started("Always", "activeDeadlineSeconds: 50", address);
            pod.metadata().deletion_timestamp().set(is_deleted.then_some(Timestamp::constant(1, 0)));
            assert_eq!(outline(&reported(pod, address, if is_deleted { 110 } else { 150 })), expected);
        }
    }

    #[test]
    fn a_new_image_restarts_only_a_container_that_is_running() {
        let before = started("Always", "", "10.0.0.2");
        let mut pod = before.clone();
        pod.spec().for_each_container(|container| {
            if !container.view().is_sidecar() {
                container.image().set("b");
            }
        });
        let pod = reported(pod, "10.0.0.2", 200);
        assert_eq!(pod.view().status().init_container_statuses(), before.view().status().init_container_statuses());
        let [old, new] = [&before, &pod].map(|pod| pod.view().status().container_statuses().first().unwrap());
        let (last, running) = (new.last_state().terminated().or_blank(), new.state().running().or_blank());
        assert_eq!((*new.image(), *new.restart_count(), *last.container_id()), ("b", 1, *old.container_id()));
        assert_eq!(
            [last.started_at(), last.finished_at(), running.started_at()].map(|time| time.unwrap().as_second()),
            [100, 200, 200]
        );
        assert!(new.container_id() != *old.container_id() && new.image_id() != *old.image_id());
    }
}
