//! What `kubectl get pods` shows.

use std::collections::HashMap;

use coracle_api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition, shape};
use jiff::Timestamp;

use super::sidecar_names;
use crate::table::{Column, age, or_none};

pub(super) fn all() -> Vec<Column<shape::Pod>> {
    vec![
        Column::name(),
        Column::text("Ready", "How many of its containers are ready.", ready),
        Column::text("Status", "What it is doing, in a word.", status),
        Column::timed("Restarts", "How often its containers have restarted, and when one last did.", restarts),
        Column::age(),
        Column::text("IP", "Its first address.", |pod: Pod<'_>| or_none(*pod.status().pod_ip())).wide(),
        Column::text("Node", "The node that it is bound to.", |pod: Pod<'_>| or_none(*pod.spec().node_name())).wide(),
        Column::text("Nominated Node", "Where room is being made for it.", |pod: Pod<'_>| {
            or_none(*pod.status().nominated_node_name())
        })
        .wide(),
        Column::text("Readiness Gates", "How many of its readiness gates are passed.", readiness_gates).wide(),
    ]
}

/// How far a pod's init containers have got.
struct Startup<'a> {
    /// Those that have had their turn, and whether each is a sidecar.
    reached: Vec<(ContainerStatus<'a>, bool)>,
    /// The last of them has yet to succeed or, as a sidecar, to start.
    is_blocked: bool,
    /// The ordinary containers are what counts. They still do when a sidecar is down later on.
    is_over: bool,
}

impl<'a> Startup<'a> {
    fn of(pod: Pod<'a>) -> Self {
        let (sidecars, mut reached, mut is_blocked) = (sidecar_names(pod), Vec::new(), false);
        for container in pod.status().init_container_statuses().iter() {
            let is_sidecar = sidecars.contains(*container.name());
            reached.push((container, is_sidecar));
            is_blocked = !(has_succeeded(container) || is_sidecar && container.started() == Some(true));
            if is_blocked {
                break;
            }
        }
        let initialized = conditions(pod).find(|condition| condition.type_() == "Initialized");
        Self { reached, is_blocked, is_over: !is_blocked || initialized.is_some_and(is_true) }
    }

    fn ordinary_containers(&self, pod: Pod<'a>) -> impl Iterator<Item = ContainerStatus<'a>> + Clone + use<'a> {
        pod.status().container_statuses().iter().take(if self.is_over { usize::MAX } else { 0 })
    }

    fn blockage(&self, pod: Pod<'_>) -> Option<String> {
        let (container, _) = self.reached.last().filter(|_| self.is_blocked)?;
        let waiting = Some(waiting_reason(*container)).filter(|reason| !matches!(*reason, "" | "PodInitializing"));
        let reason = container.state().terminated().map(ending).or(waiting.map(str::to_owned));
        let progress = || format!("{}/{}", self.reached.len() - 1, pod.spec().init_containers().len());
        Some(format!("Init:{}", reason.unwrap_or_else(progress)))
    }
}

fn ready(pod: Pod<'_>) -> String {
    let startup = Startup::of(pod);
    let passed = &startup.reached[..startup.reached.len() - usize::from(startup.is_blocked)];
    let sidecars = passed.iter().filter(|(container, _)| *container.ready() && !has_succeeded(*container)).count();
    let ordinary = startup.ordinary_containers(pod).filter(|container| is_serving(*container)).count();
    let all =
        pod.spec().containers().len() + pod.spec().init_containers().iter().filter(|one| one.is_sidecar()).count();
    format!("{}/{all}", sidecars + ordinary)
}

fn status(pod: Pod<'_>) -> String {
    let status = pod.status();
    if pod.metadata().is_being_deleted() && status.reason() == "NodeLost" {
        return "Unknown".to_owned();
    }
    if pod.metadata().is_being_deleted() && !status.is_finished() {
        return "Terminating".to_owned();
    }
    let of_pod = || match *status.reason() {
        _ if conditions(pod).any(|one| one.type_() == "PodScheduled" && one.reason() == "SchedulingGated") => {
            "SchedulingGated"
        }
        "" => *status.phase(),
        reason => reason,
    };
    let startup = Startup::of(pod);
    let mut containers = startup.ordinary_containers(pod);
    let reason = containers.clone().find_map(trouble).or_else(|| startup.blockage(pod));
    let reason = reason.unwrap_or_else(|| of_pod().to_owned());
    if reason == "Completed" && containers.any(is_serving) {
        let is_ready = conditions(pod).any(|condition| condition.type_() == "Ready" && is_true(condition));
        return if is_ready { "Running" } else { "NotReady" }.to_owned();
    }
    reason
}

fn restarts(pod: Pod<'_>, now: Timestamp) -> String {
    let startup = Startup::of(pod);
    let init = startup.reached.iter().filter(|(_, is_sidecar)| *is_sidecar || !startup.is_over);
    let counted = init.map(|(container, _)| *container).chain(startup.ordinary_containers(pod));
    let count: i64 = counted.clone().map(|container| i64::from(*container.restart_count())).sum();
    match counted.filter_map(|container| *(*container.last_state().terminated())?.finished_at()).max() {
        Some(last) if count != 0 => format!("{count} ({} ago)", age(Some(last), now)),
        _ => count.to_string(),
    }
}

fn readiness_gates(pod: Pod<'_>) -> String {
    let gates = pod.spec().readiness_gates();
    if gates.is_empty() {
        return or_none("");
    }
    // Of conditions with one type, the first counts.
    let verdicts: HashMap<_, _> = conditions(pod).rev().map(|one| (*one.type_(), is_true(one))).collect();
    let passed = gates.iter().filter(|gate| verdicts.get(*gate.condition_type()) == Some(&true)).count();
    format!("{passed}/{}", gates.len())
}

fn conditions(pod: Pod<'_>) -> impl DoubleEndedIterator<Item = PodCondition<'_>> {
    pod.status().conditions().iter()
}

fn is_true(condition: PodCondition<'_>) -> bool {
    condition.status() == "True"
}

fn has_succeeded(container: ContainerStatus<'_>) -> bool {
    container.state().terminated().is_some_and(|end| end.exit_code() == 0)
}

fn is_serving(container: ContainerStatus<'_>) -> bool {
    *container.ready() && container.state().running().is_some() && trouble(container).is_none()
}

fn waiting_reason(container: ContainerStatus<'_>) -> &str {
    *container.state().waiting().or_blank().reason()
}

/// Why a container is not running, if it says.
fn trouble(container: ContainerStatus<'_>) -> Option<String> {
    match waiting_reason(container) {
        "" => container.state().terminated().map(ending),
        reason => Some(reason.to_owned()),
    }
}

fn ending(end: ContainerStateTerminated<'_>) -> String {
    match (*end.reason(), *end.signal()) {
        ("", 0) => format!("ExitCode:{}", end.exit_code()),
        ("", signal) => format!("Signal:{signal}"),
        (reason, _) => reason.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use crate::core::pod::Pods;
    use crate::testing::Trial;

    #[test]
    fn a_row_sums_up_the_containers() {
        let spec = "spec: {initContainers: [{name: i}, {name: s, restartPolicy: Always}], containers: [{}, {}]}";
        for (status, want) in [
            ("phase: Pending", "0/3 | Pending | 0"),
            ("phase: Failed, reason: Evicted", "0/3 | Evicted | 0"),
            ("conditions: [{type: PodScheduled, reason: SchedulingGated}]", "0/3 | SchedulingGated | 0"),
            ("initContainerStatuses: [DONE, {name: s}], containerStatuses: [UP]", "0/3 | Init:1/2 | 2"),
            ("initContainerStatuses: [{state: {terminated: {exitCode: 1, signal: 9}}}]", "0/3 | Init:Signal:9 | 0"),
            ("initContainerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]", "0/3 | Init:ErrImagePull | 0"),
            (
                "phase: Running, initContainerStatuses: [DONE, SIDECAR], containerStatuses: [UP, UP]",
                "3/3 | Running | 1 (80s ago)",
            ),
            (
                "containerStatuses: [{state: {terminated: {exitCode: 3}}}, {state: {waiting: {reason: A}}}]",
                "0/3 | ExitCode:3 | 0",
            ),
            ("containerStatuses: [{state: {terminated: {reason: Completed}}}, UP]", "1/3 | NotReady | 0"),
            (
                "conditions: [{type: Initialized, status: 'True'}], initContainerStatuses: [DONE, {name: s}], containerStatuses: [UP]",
                "1/3 | Init:1/2 | 0",
            ),
        ] {
            let restarted = "restartCount: 1, lastState: {terminated: {finishedAt: '2023-11-14T22:12:00Z'}}";
            let status = status
                .replace("DONE", "{name: i, restartCount: 2, state: {terminated: {}}}")
                .replace("SIDECAR", &format!("{{name: s, started: true, ready: true, {restarted}}}"))
                .replace("UP", "{ready: true, state: {running: {}}}");
            let row = Trial::of(Pods).row(&format!("{spec}\nstatus: {{{status}}}"));
            assert_eq!(row, format!("a | {want} | <unknown> | <none> | <none> | <none> | <none>"));
        }
    }

    #[test]
    fn a_wide_row_says_where_a_pod_is() {
        let pod = "
            metadata: {deletionTimestamp: '2023-11-14T22:12:00Z'}
            spec: {nodeName: m, readinessGates: [{conditionType: a}, {conditionType: b}]}
            status: {podIP: 10.0.0.1, nominatedNodeName: o, conditions: [{type: a, status: 'True'}]}";
        assert_eq!(Trial::of(Pods).row(pod), "a | 0/0 | Terminating | 0 | <unknown> | 10.0.0.1 | m | o | 1/2");
    }
}
