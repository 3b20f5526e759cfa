use coracle_api::core::v1::ContainerStatus;

use super::*;
use crate::script::Cues;

const SPEC: &str =
    "initContainers: [{name: init}, {name: side, restartPolicy: Always}], containers: [{name: app, image: a}]";

fn report_at(pod: &mut PodDraft, address: &str, second: i64) -> Option<i64> {
    let (now, host, address) = (Timestamp::constant(second, 0), [10, 0, 0, 1].into(), address.parse().ok());
    let (cues, room) = (&Cues::of(pod.view()), Room::Enough);
    let scene = Scene { now, host, ranges: &[], address, cues, room, lack_in_environment: &|_| None };
    report(pod, &scene).next_change.map(Timestamp::as_second)
}

fn reported(mut pod: PodDraft, address: &str, second: i64) -> PodDraft {
    let report = |pod: &mut PodDraft, second| {
        report_at(pod, address, second);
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
    reported(PodDraft::from_yaml(&format!("spec: {{restartPolicy: {policy}, {SPEC}, {more}}}")).unwrap(), address, 100)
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
    Vec::from_iter([status.phase().to_string()].into_iter().chain(conditions).chain(status.all_containers().map(state)))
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
        ("10.0.0.2", true, "Succeeded F TPodCompleted FPodCompleted FPodCompleted T terminated* terminated terminated"),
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

/// Each status of a pod until second 1000: the time, the phase, and each container's state and restarts.
fn story(policy: &str, settings: &str, deleted_at: Option<i64>) -> Vec<String> {
    let mut pod = PodDraft::from_yaml(&format!("spec: {{restartPolicy: {policy}, {SPEC}}}")).unwrap();
    for (key, value) in settings.split(' ').filter_map(|setting| setting.split_once('=')) {
        pod.metadata().annotations().insert(&format!("coracle.sim/{key}"), value);
    }
    let state = |container: ContainerStatus<'_>| {
        let (state, restarts) = (container.state(), "+".repeat(*container.restart_count() as usize));
        let end = state.terminated().map(|end| format!("exit{}", end.exit_code()));
        let running = if *container.ready() { "ready" } else { "running" };
        end.or(state.waiting().map(|waiting| waiting.reason().to_string())).unwrap_or(running.into()) + &restarts
    };
    let (mut lines, mut next) = (Vec::new(), Some(0));
    while let Some(second) = next.filter(|second| *second < 1000) {
        if deleted_at == Some(second) {
            pod.metadata().deletion_timestamp().set(Timestamp::constant(second + 30, 0));
            pod.metadata().deletion_grace_period_seconds().set(30);
        }
        next = report_at(&mut pod, "10.0.0.2", second).into_iter().chain(deleted_at.filter(|at| *at > second)).min();
        let status = pod.view().status();
        lines.push(format!(
            "{second} {} {}",
            status.phase(),
            Vec::from_iter(status.all_containers().map(state)).join(" ")
        ));
    }
    lines
}

#[test]
fn containers_take_their_turns_and_their_time() {
    assert_eq!(
        story("Never", "start-delay=5s run-for.init=3s ready=2s run-for=1m exit-code=4", None),
        [
            "0 Pending PodInitializing PodInitializing PodInitializing",
            "5 Pending running PodInitializing PodInitializing",
            "8 Running exit0 ready running",
            "10 Running exit0 ready ready",
            "68 Failed exit0 exit0 exit4",
        ]
    );
    assert_eq!(story("OnFailure", "run-for=forever", None), ["0 Running exit0 ready ready"]);
    assert_eq!(story("Always", "ready=false", None), ["0 Running exit0 ready running"]);
    assert_eq!(story("Never", "exit-code.init=1", None), ["0 Failed exit1 PodInitializing PodInitializing"]);
    assert_eq!(
        story("Always", "image-pull.app=fail", None),
        ["0 Pending exit0 ready ErrImagePull", "10 Pending exit0 ready ImagePullBackOff"]
    );
}

#[test]
fn the_pause_before_a_restart_doubles_up_to_five_minutes() {
    for (policy, settings, expected) in [
        ("Always", "exit-code=0", "Running exit0 ready CrashLoopBackOff++"),
        ("OnFailure", "exit-code=1", "Running exit0 ready CrashLoopBackOff++"),
        ("Always", "exit-code.init=1", "Pending CrashLoopBackOff++ PodInitializing PodInitializing"),
        ("Never", "exit-code.side=1", "Pending exit0 CrashLoopBackOff++ PodInitializing"),
    ] {
        let story = story(policy, settings, None);
        let times = Vec::from_iter(story.iter().map(|line| line.split(' ').next().unwrap())).join(" ");
        assert_eq!((&*times, &story[1][3..]), ("0 10 30 70 150 310 610 910", expected));
    }
    let steady = story("Always", "run-for=200s", None);
    assert_eq!(
        steady[1..4],
        [
            "200 Running exit0 ready ready+",
            "400 Running exit0 ready CrashLoopBackOff+",
            "410 Running exit0 ready ready++"
        ]
    );
}

#[test]
fn a_slow_stop_is_cut_short_by_the_grace_period_and_sidecars_go_last() {
    for (settings, expected) in [
        ("stop-delay.app=10s", &["100 Running exit0 ready ready", "110 Succeeded exit0 exit0 exit0"][..]),
        ("stop-delay=1m", &["100 Running exit0 ready ready", "130 Failed exit0 exit137 exit137"]),
        ("stop-delay.side=5s", &["100 Running exit0 ready exit0", "105 Succeeded exit0 exit0 exit0"]),
        ("exit-code=2", &["100 Failed exit0 exit0 exit2++++"]),
    ] {
        let story = story("Always", settings, Some(100));
        assert_eq!(&story[story.len() - expected.len()..], expected, "{settings}");
    }
}
