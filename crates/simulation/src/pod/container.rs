//! The life of one container. Its status is all the state there is, so a restart of the cluster loses nothing.

use coracle_api::core::v1::{
    Container, ContainerStateDraft, ContainerStatus, ContainerStatusDraft, Pod, VolumeMount, VolumeMountStatusDraft,
};
use coracle_clock::after;
use coracle_object::{ToText, text};
use jiff::Timestamp;

use super::resize::{Room, needs_restart};
use super::scene::{Findings, Scene};
use crate::RUNTIME;
use crate::digest::digest_of;
use crate::script::{Conduct, FOREVER, Seconds};

const FIRST_PAUSE: Seconds = 10;
const LONGEST_PAUSE: Seconds = 300;
/// A container that ran for this long is restarted at once.
const STEADY_RUN: Seconds = 600;
const BACKING_OFF: &str = "CrashLoopBackOff";
const KILLED: u8 = 137;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Init,
    Sidecar,
    Ordinary,
    Ephemeral,
}

/// What the pod wants of a container.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Its turn has not come, but if it has started it goes on.
    Hold,
    Run,
    /// It may take its time, within the grace period of a deletion.
    Stop,
    Halt,
}

pub(super) struct Life<'a> {
    pub(super) pod: Pod<'a>,
    pub(super) scene: &'a Scene<'a>,
    pub(super) spec: Container<'a>,
    pub(super) role: Role,
    pub(super) status: ContainerStatusDraft,
}

impl Life<'_> {
    /// Takes every step that is due.
    pub(super) fn advance(&mut self, order: Order, findings: &mut Findings) {
        while self.step(order, findings) {}
        let is_running = self.is_running();
        if self.exit_code().is_none() {
            self.allocate();
        }
        let is_ready = match self.role {
            Role::Init => self.exit_code() == Some(0),
            Role::Sidecar | Role::Ordinary => is_running && self.is_ready(findings),
            Role::Ephemeral => false,
        };
        self.status.name().set(self.spec.name());
        self.status.started().set(is_running);
        self.status.ready().set(is_ready);
    }

    pub(super) fn is_running(&self) -> bool {
        self.view().state().running().is_some()
    }

    pub(super) fn has_ever_started(&self) -> bool {
        self.is_running() || self.exit_code().is_some() || self.view().last_state().terminated().is_some()
    }

    /// Set once it has ended for good, since one that is to be restarted is waiting.
    pub(super) fn exit_code(&self) -> Option<i32> {
        self.view().state().terminated().map(|end| *end.exit_code())
    }

    fn view(&self) -> ContainerStatus<'_> {
        self.status.view()
    }

    fn cue<T>(&self, setting: fn(&Conduct) -> Option<T>) -> Option<T> {
        self.scene.cues.of_container(&self.spec.name(), setting)
    }

    /// For what is said of a pod's work, which its ordinary containers do.
    fn work_cue<T>(&self, setting: fn(&Conduct) -> Option<T>) -> Option<T> {
        match self.role {
            Role::Ordinary => self.cue(setting),
            _ => self.scene.cues.only_of(&self.spec.name(), setting),
        }
    }

    /// Says whether the state changed to one that may lead further.
    fn step(&mut self, order: Order, findings: &mut Findings) -> bool {
        let is_stopping = matches!(order, Order::Stop | Order::Halt);
        if self.is_running() {
            return self.step_running(order, findings);
        }
        match self.exit_code() {
            Some(code) if !is_stopping && self.restarts_after(code) => self.await_restart(BACKING_OFF),
            Some(_) => return false,
            None if is_stopping && self.has_ever_started() => {
                *self.status.state() = std::mem::take(self.status.last_state());
            }
            None => match self.obstacle(if is_stopping { Order::Hold } else { order }, findings) {
                Some((reason, message)) => {
                    self.wait(reason, &message);
                    return false;
                }
                None => self.start(),
            },
        }
        true
    }

    fn step_running(&mut self, order: Order, findings: &mut Findings) -> bool {
        let (now, code) = (self.scene.now, self.work_cue(|cues| cues.exit_code));
        let is_service = match self.role {
            Role::Init => false,
            Role::Ordinary => self.pod.spec().restart_policy() == "Always",
            Role::Sidecar | Role::Ephemeral => true,
        };
        let usual_run = if is_service && code.is_none() { FOREVER } else { 0 };
        let run = self.work_cue(|cues| cues.run_for).unwrap_or(usual_run);
        if findings.has_come(after(self.started_at(), run), now) {
            self.end(code.unwrap_or(0));
            return true;
        }
        match order {
            Order::Halt => self.end(0),
            Order::Stop => match self.stops_at() {
                (time, code) if findings.has_come(time, now) => self.end(code),
                _ => return false,
            },
            _ if self.is_outdated() => {
                self.end(0);
                self.await_restart("ContainerCreating");
            }
            _ => return false,
        }
        true
    }

    fn started_at(&self) -> Timestamp {
        self.view().state().running().or_blank().started_at().unwrap_or(self.scene.now)
    }

    /// When a container of a deleted pod ends, and with what code.
    fn stops_at(&self) -> (Timestamp, u8) {
        let metadata = self.pod.metadata();
        let deadline = metadata.deletion_timestamp().unwrap_or(self.scene.now);
        let grace = metadata.deletion_grace_period_seconds().unwrap_or(0);
        match self.cue(|cues| cues.stop_delay).unwrap_or(0) {
            0 => (self.scene.now, 0),
            delay if delay > grace => (deadline, KILLED),
            delay => (after(deadline, delay - grace), 0),
        }
    }

    fn is_outdated(&self) -> bool {
        self.view().image() != *self.spec.image()
            || self.scene.room == Room::Enough && needs_restart(self.spec, self.view())
    }

    fn restarts_after(&self, code: i32) -> bool {
        match (self.role, *self.pod.spec().restart_policy()) {
            (Role::Sidecar, _) | (Role::Ordinary, "Always") => true,
            (Role::Ephemeral, _) | (_, "Never") => false,
            _ => code != 0,
        }
    }

    fn is_ready(&self, findings: &mut Findings) -> bool {
        let delay = self.work_cue(|cues| cues.ready_after).unwrap_or(0);
        if delay == FOREVER {
            let message = format!("Readiness probe failed: coracle.sim/ready is false for {}", self.spec.name());
            findings.troubles.push(("Unhealthy", message));
        }
        findings.has_come(after(self.started_at(), delay), self.scene.now)
    }

    /// The reason and message of what keeps it from starting.
    fn obstacle(&self, order: Order, findings: &mut Findings) -> Option<(&'static str, String)> {
        let (now, name, image) = (self.scene.now, *self.spec.name(), *self.spec.image());
        let pod_start = self.pod.status().start_time().unwrap_or(now);
        let first_try = after(pod_start, self.cue(|cues| cues.start_delay).unwrap_or(0));
        if !self.has_ever_started() && (order == Order::Hold || !findings.has_come(first_try, now)) {
            let has_init = !self.pod.spec().init_containers().is_empty();
            return Some((if has_init { "PodInitializing" } else { "ContainerCreating" }, String::new()));
        }
        if let Some((pause, _)) = self.back_off().filter(|(_, until)| !findings.has_come(*until, now)) {
            findings.troubles.push(("BackOff", format!("Back-off restarting failed container {name}")));
            return Some((BACKING_OFF, format!("back-off {pause}s restarting failed container={name}")));
        }
        if self.cue(|cues| cues.fails_to_pull) == Some(true) {
            let message = format!("Failed to pull image {image:?}: coracle.sim/image-pull says so");
            findings.troubles.push(("Failed", message.clone()));
            if self.spec.image_pull_policy() == "Never" {
                return Some(("ErrImageNeverPull", message));
            }
            let is_backing_off = findings.has_come(after(first_try, FIRST_PAUSE), now);
            return Some((if is_backing_off { "ImagePullBackOff" } else { "ErrImagePull" }, message));
        }
        if self.cue(|cues| cues.ignores_missing_config) == Some(true) {
            return None;
        }
        let lack = findings.lacks.push_mut((self.scene.lack_in_environment)(self.spec)?);
        findings.troubles.push(("Failed", format!("Error: {}", lack.message)));
        Some(("CreateContainerConfigError", lack.message.clone()))
    }

    /// The pause before a restart, and when it is over. The first restart has none, and a new image cuts it short.
    fn back_off(&self) -> Option<(Seconds, Timestamp)> {
        let (status, last) = (self.view(), (*self.view().last_state().terminated())?);
        let (began, ended, restarts) = ((*last.started_at())?, (*last.finished_at())?, *status.restart_count());
        let applies = status.state().waiting().or_blank().reason() == BACKING_OFF
            && status.image() == *self.spec.image()
            && restarts != 0
            && ended < after(began, STEADY_RUN);
        let pause = (FIRST_PAUSE << (restarts.clamp(1, 16) - 1)).min(LONGEST_PAUSE);
        applies.then(|| (pause, after(ended, pause)))
    }

    fn await_restart(&mut self, reason: &str) {
        *self.status.last_state() = std::mem::take(self.status.state());
        self.status.state().waiting().edit().reason().set(reason);
    }

    fn wait(&mut self, reason: &str, message: &str) {
        self.status.image().set(self.spec.image());
        *self.status.state() = ContainerStateDraft::build(|state| {
            state.waiting().edit().reason().set(reason);
            state.waiting().edit().message().set(message);
        });
    }

    fn start(&mut self) {
        let restarts = self.view().restart_count().saturating_add(self.has_ever_started().into());
        let (image, now) = (*self.spec.image(), self.scene.now);
        let id = digest_of(&[&self.pod.metadata().uid(), &self.spec.name(), &restarts.to_smolstr()]);
        self.allocate();
        let status = &mut self.status;
        status.restart_count().set(restarts);
        status.container_id().set(text!("{RUNTIME}{id}"));
        status.image().set(image);
        status.image_id().set(if image.contains('@') { image.into() } else { text!("sha256:{}", digest_of(&[image])) });
        *status.state() = ContainerStateDraft::build(|state| state.running().edit().started_at().set(now));
    }

    fn end(&mut self, code: u8) {
        *self.status.state() = ContainerStateDraft::build(|state| {
            let end = state.terminated().edit();
            end.exit_code().set(i32::from(code));
            end.reason().set(if code == 0 { "Completed" } else { "Error" });
            end.container_id().set(self.view().container_id());
            end.started_at().set(self.started_at());
            end.finished_at().set(self.scene.now);
        });
    }

    /// It keeps what it has while a resize cannot be granted.
    fn allocate(&mut self) {
        let (is_new, resources) = (self.view().resources().is_none(), self.spec.resources());
        if self.view().volume_mounts().is_empty() {
            self.status.volume_mounts().set(Vec::from_iter(self.spec.volume_mounts().iter().map(mount)));
        }
        if self.role != Role::Ephemeral && (is_new || self.scene.room == Room::Enough) {
            self.status.allocated_resources().set(resources.requests());
            self.status.resources().edit().requests().set(resources.requests());
            self.status.resources().edit().limits().set(resources.limits());
        }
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
