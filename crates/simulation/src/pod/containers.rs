//! The status that a kubelet would give each container.

use coracle_api::Items;
use coracle_api::core::v1::{
    Container, ContainerStateDraft, ContainerStatus, ContainerStatusDraft, Pod, PodStatusDraft, VolumeMount,
    VolumeMountStatusDraft,
};
use coracle_object::{ToText, text};
use foldhash::HashMap;
use jiff::Timestamp;

use crate::RUNTIME;
use crate::digest::digest_of;

/// How far a pod's containers have come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Waiting,
    Running,
    Done,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Init,
    Lasting,
    Ephemeral,
}

struct Moment<'a> {
    pod: Pod<'a>,
    stage: Stage,
    now: Timestamp,
}

pub(super) fn report(status: &mut PodStatusDraft, pod: Pod<'_>, stage: Stage, now: Timestamp) {
    let (moment, spec, old) = (Moment { pod, stage, now }, pod.spec(), pod.status());
    let init =
        spec.init_containers().iter().map(|one| (one, if one.is_sidecar() { Role::Lasting } else { Role::Init }));
    status.init_container_statuses().set(moment.statuses(init, old.init_container_statuses()));

    // A kubelet lists these by name, and init containers as they run.
    let mut ordinary: Vec<_> = spec.containers().iter().map(|one| (one, Role::Lasting)).collect();
    ordinary.sort_by_key(|(container, _)| *container.name());
    status.container_statuses().set(moment.statuses(ordinary.into_iter(), old.container_statuses()));

    let ephemeral = spec.ephemeral_containers().iter().map(|one| (one.cast(), Role::Ephemeral));
    status.ephemeral_container_statuses().set(moment.statuses(ephemeral, old.ephemeral_container_statuses()));
}

impl<'a> Moment<'a> {
    fn statuses(
        &self,
        containers: impl Iterator<Item = (Container<'a>, Role)>,
        old: Items<'a, ContainerStatus<'a>>,
    ) -> Vec<ContainerStatusDraft> {
        let old: HashMap<_, _> = old.iter().map(|status| (*status.name(), status)).collect();
        let old = |container: Container<'_>| old.get(*container.name()).copied().unwrap_or_else(ContainerStatus::blank);
        containers.map(|(container, role)| self.status(container, role, old(container))).collect()
    }

    fn status(&self, container: Container<'_>, role: Role, old: ContainerStatus<'_>) -> ContainerStatusDraft {
        let mut status = old.to_draft();
        let is_restarted = role == Role::Lasting && self.stage == Stage::Running;
        if old.state().terminated().is_some() && !is_restarted {
            return status;
        }
        status.name().set(container.name());
        status.volume_mounts().set(Vec::from_iter(container.volume_mounts().iter().map(mount)));
        if role != Role::Ephemeral {
            status.allocated_resources().set(container.resources().requests());
            status.resources().edit().requests().set(container.resources().requests());
            status.resources().edit().limits().set(container.resources().limits());
        }

        if self.stage == Stage::Waiting {
            let reason =
                if self.pod.spec().init_containers().is_empty() { "ContainerCreating" } else { "PodInitializing" };
            *status.state() = ContainerStateDraft::build(|state| state.waiting().edit().reason().set(reason));
            status.image().set(container.image());
        } else if old.state().running().is_none() || is_restarted && old.image() != *container.image() {
            self.start(container, &mut status);
        }
        if self.stage == Stage::Done || self.stage == Stage::Running && role == Role::Init {
            *status.state() = self.ended(status.view());
        }
        let (is_running, has_ended) =
            (status.view().state().running().is_some(), status.view().state().terminated().is_some());
        status.started().set(is_running);
        status.ready().set(match role {
            Role::Init => has_ended,
            Role::Lasting => is_running,
            Role::Ephemeral => false,
        });
        status
    }

    fn start(&self, container: Container<'_>, status: &mut ContainerStatusDraft) {
        let state = status.view().state();
        if state.running().is_some() || state.terminated().is_some() {
            let restarts = status.view().restart_count().saturating_add(1);
            *status.last_state() = if state.running().is_some() { self.ended(status.view()) } else { state.to_draft() };
            status.restart_count().set(restarts);
        }
        let (image, run) = (*container.image(), status.view().restart_count().to_smolstr());
        let id = digest_of(&[&self.pod.metadata().uid(), &container.name(), &run]);
        status.container_id().set(text!("{RUNTIME}{id}"));
        status.image().set(image);
        status.image_id().set(if image.contains('@') { image.into() } else { text!("sha256:{}", digest_of(&[image])) });
        *status.state() = ContainerStateDraft::build(|state| state.running().edit().started_at().set(self.now));
    }

    /// The state of a running container once it has exited.
    fn ended(&self, running: ContainerStatus<'_>) -> ContainerStateDraft {
        ContainerStateDraft::build(|state| {
            let end = state.terminated().edit();
            end.reason().set("Completed");
            end.container_id().set(running.container_id());
            end.started_at().set(running.state().running().or_blank().started_at());
            end.finished_at().set(self.now);
        })
    }
}

fn mount(mount: VolumeMount<'_>) -> VolumeMountStatusDraft {
    VolumeMountStatusDraft::build(|status| {
        status.name().set(mount.name());
        status.mount_path().set(mount.mount_path());
        status.read_only().set(mount.read_only());
        let is_recursive = matches!(*mount.recursive_read_only(), Some("Enabled" | "IfPossible"));
        status.recursive_read_only().set(mount.read_only().then_some(if is_recursive {
            "Enabled"
        } else {
            "Disabled"
        }));
    })
}
