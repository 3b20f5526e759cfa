//! The order in which a pod's containers start and stop, and the phase that comes of it.

use coracle_api::Items;
use coracle_api::core::v1::{Container, ContainerStatus, Pod, PodStatusDraft};
use foldhash::HashMap;

use super::container::{Life, Order, Role};
use super::scene::{Findings, Scene};

/// How far a pod has come.
pub(super) struct Progress {
    pub(super) phase: &'static str,
    /// The names of the init containers that are not yet done with.
    pub(super) uninitialized: Vec<String>,
    pub(super) unready: Vec<String>,
}

/// `stop` is the order for a pod that is deleted or overdue.
pub(super) fn report(
    status: &mut PodStatusDraft,
    pod: Pod<'_>,
    scene: &Scene<'_>,
    stop: Option<Order>,
    findings: &mut Findings,
) -> Progress {
    let (spec, old) = (pod.spec(), pod.status());
    let init_role = |one: Container<'_>| if one.is_sidecar() { Role::Sidecar } else { Role::Init };
    let mut init = lives(pod, scene, spec.init_containers().iter(), old.init_container_statuses(), init_role);
    let mut ordinary = lives(pod, scene, spec.containers().iter(), old.container_statuses(), |_| Role::Ordinary);
    let debuggers = spec.ephemeral_containers().iter().map(|one| one.cast());
    let mut ephemeral = lives(pod, scene, debuggers, old.ephemeral_container_statuses(), |_| Role::Ephemeral);

    let has_sandbox = scene.address.is_some();
    let order = |is_its_turn: bool| if is_its_turn && has_sandbox { Order::Run } else { Order::Hold };
    let mut is_next_free = true;
    for life in &mut init {
        // A sidecar outlives the containers that it serves.
        let stop = stop.filter(|_| life.role == Role::Init || !life.is_running());
        life.advance(stop.unwrap_or(order(is_next_free)), findings);
        is_next_free &= has_made_way(life);
    }
    let is_initialized = is_next_free || ordinary.iter().any(Life::has_ever_started);
    ordinary.iter_mut().for_each(|life| life.advance(stop.unwrap_or(order(is_initialized)), findings));
    ephemeral.iter_mut().for_each(|life| life.advance(stop.unwrap_or(order(true)), findings));

    let steps = || init.iter().filter(|life| life.role == Role::Init);
    let has_failed_early = steps().any(|life| life.exit_code().is_some_and(|code| code != 0));
    let is_work_over = match stop {
        Some(_) => !steps().chain(&ordinary).any(Life::is_running),
        None => has_failed_early || ordinary.iter().all(|life| life.exit_code().is_some()),
    };
    if is_work_over {
        let helpers = init.iter_mut().chain(&mut ephemeral).filter(|life| life.role != Role::Init);
        helpers.for_each(|life| life.advance(stop.unwrap_or(Order::Halt), findings));
    }
    let phase = if is_work_over && !init.iter().chain(&ephemeral).any(Life::is_running) {
        if ordinary.iter().all(|life| life.exit_code() == Some(0)) { "Succeeded" } else { "Failed" }
    } else if ordinary.iter().all(Life::has_ever_started) {
        "Running"
    } else {
        "Pending"
    };

    let name = |life: &Life<'_>| life.spec.name().to_string();
    let uninitialized = init.iter().filter(|life| !is_initialized && !has_made_way(life)).map(name).collect();
    let lasting = init.iter().filter(|life| life.role == Role::Sidecar).chain(&ordinary);
    let unready = lasting.filter(|life| !*life.status.view().ready()).map(name).collect();

    // A kubelet lists these by name, and init containers as they run.
    ordinary.sort_by_key(|life| *life.spec.name());
    let statuses = |lives: Vec<Life<'_>>| Vec::from_iter(lives.into_iter().map(|life| life.status));
    status.init_container_statuses().set(statuses(init));
    status.container_statuses().set(statuses(ordinary));
    status.ephemeral_container_statuses().set(statuses(ephemeral));
    Progress { phase, uninitialized, unready }
}

fn has_made_way(init: &Life<'_>) -> bool {
    if init.role == Role::Sidecar { init.is_running() } else { init.exit_code() == Some(0) }
}

fn lives<'a>(
    pod: Pod<'a>,
    scene: &'a Scene<'a>,
    containers: impl Iterator<Item = Container<'a>>,
    old: Items<'a, ContainerStatus<'a>>,
    role: fn(Container<'_>) -> Role,
) -> Vec<Life<'a>> {
    let old: HashMap<_, _> = old.iter().map(|status| (*status.name(), status)).collect();
    let life = |spec: Container<'a>| {
        let status = old.get(*spec.name()).map(|status| status.to_draft()).unwrap_or_default();
        Life { pod, scene, spec, role: role(spec), status }
    };
    containers.map(life).collect()
}
