//! What is asked of pods everywhere.

use jiff::Timestamp;

use crate::Items;
use crate::core::v1::{
    Container, ContainerDraft, ContainerStatus, ContainerStatusDraft, PodDraft, PodSpec, PodSpecDraft, PodStatus,
    PodStatusDraft,
};

impl<'a> PodSpec<'a> {
    /// Init containers, then the ordinary ones, then ephemeral ones.
    pub fn all_containers(self) -> impl Iterator<Item = Container<'a>> + Clone {
        let ephemeral = self.ephemeral_containers().iter().map(|container| container.cast());
        self.init_containers().iter().chain(self.containers().iter()).chain(ephemeral)
    }

    pub fn is_for_windows(self) -> bool {
        self.os().is_some_and(|os| os.name() == "windows")
    }
}

impl PodSpecDraft {
    /// Visits each of [`PodSpec::all_containers`].
    pub fn for_each_container(&mut self, mut visit: impl FnMut(&mut ContainerDraft)) {
        self.init_containers().iter_mut().for_each(&mut visit);
        self.containers().iter_mut().for_each(&mut visit);
        self.ephemeral_containers().iter_mut().for_each(|container| visit(container.cast()));
    }
}

impl Container<'_> {
    /// Whether this init container goes on running beside the ordinary ones.
    pub fn is_sidecar(self) -> bool {
        self.restart_policy() == Some("Always")
    }
}

impl<'a> PodStatus<'a> {
    /// In the order of [`PodSpec::all_containers`].
    pub fn all_containers(self) -> impl Iterator<Item = ContainerStatus<'a>> {
        let lists = [self.init_container_statuses(), self.container_statuses(), self.ephemeral_container_statuses()];
        lists.into_iter().flat_map(Items::iter)
    }

    /// Whether the pod will never run again.
    pub fn is_finished(self) -> bool {
        matches!(*self.phase(), "Succeeded" | "Failed")
    }
}

impl PodStatusDraft {
    /// Visits each of [`PodStatus::all_containers`].
    pub fn for_each_container(&mut self, mut visit: impl FnMut(&mut ContainerStatusDraft)) {
        self.init_container_statuses().iter_mut().for_each(&mut visit);
        self.container_statuses().iter_mut().for_each(&mut visit);
        self.ephemeral_container_statuses().iter_mut().for_each(visit);
    }
}

impl PodDraft {
    /// Adds or revises a condition, as of the pod's present generation. Its time moves only if its status changes.
    pub fn set_condition(&mut self, type_: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let (generation, status) = (*self.view().metadata().generation(), if holds { "True" } else { "False" });
        let known = self.view().status().conditions().iter().position(|condition| condition.type_() == type_);
        let condition = self.status().conditions().at_or_appended(known);
        if condition.view().status() != status {
            condition.last_transition_time().set(now);
        }
        condition.type_().set(type_);
        condition.status().set(status);
        condition.reason().set(reason);
        condition.message().set(message);
        condition.observed_generation().set(generation);
    }
}
