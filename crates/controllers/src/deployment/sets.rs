//! A Deployment's ReplicaSets. Edits gather here, so that a plan writes each set once.

use coracle_api::Shape;
use coracle_api::apps::v1::{Deployment, ReplicaSet, ReplicaSetDraft, shape};
use coracle_control::{Action, Notice, Plan, owner_reference};
use coracle_registry::Stored;
use coracle_store::Object;
use itertools::Itertools;

use super::revision::{self, DESIRED_REPLICAS, HASH_LABEL, MAX_REPLICAS, REVISION};
use super::sizing::{Bounds, Resizes, Size, Sizes};
use crate::template_hash;

const MAX_NAME_BYTES: usize = 253;

pub(super) struct Set {
    pub(super) stored: Stored<shape::ReplicaSet>,
    original: ReplicaSetDraft,
    edited: ReplicaSetDraft,
}

impl Set {
    pub(super) fn view(&self) -> ReplicaSet<'_> {
        self.edited.view()
    }

    pub(super) fn revision(&self) -> i64 {
        revision::number(self.view().metadata(), REVISION).unwrap_or(0)
    }

    /// Whether its controller has seen that it wants no pods, and counts none.
    pub(super) fn is_empty(&self) -> bool {
        let (set, status) = (self.view(), self.view().status());
        replicas(set) == 0 && status.replicas() == 0 && status.observed_generation() >= set.metadata().generation()
    }
}

pub(super) fn replicas(set: ReplicaSet<'_>) -> i64 {
    set.spec().replicas().unwrap_or(1).into()
}

pub(super) struct Sets<'a> {
    deployment: Deployment<'a>,
    pub(super) bounds: Bounds,
    /// Oldest first.
    pub(super) all: Vec<Set>,
    /// The oldest that has the Deployment's template.
    current: Option<usize>,
}

impl<'a> Sets<'a> {
    /// The current set gains the latest revision, and all else that it takes from the Deployment.
    pub(super) fn new(deployment: Deployment<'a>, stored: Vec<Stored<shape::ReplicaSet>>) -> Self {
        let decoded = stored.into_iter().map(|stored| {
            let original = stored.decode();
            Set { stored, edited: original.clone(), original }
        });
        let age = |set: &Set| (*set.view().metadata().creation_timestamp(), set.stored.name().to_owned());
        let all = decoded.sorted_by_cached_key(age).collect_vec();
        let template = revision::without_hash(deployment.spec().template());
        let current = all.iter().position(|set| revision::without_hash(set.view().spec().template()) == template);

        let mut sets = Self { deployment, bounds: Bounds::of(deployment.spec()), all, current };
        if let Some(at) = current {
            let revision = sets.next_revision();
            inherit(&mut sets.all[at].edited, deployment, revision);
        }
        sets
    }

    pub(super) fn current(&self) -> Option<&Set> {
        self.all.get(self.current?)
    }

    pub(super) fn old(&self) -> impl Iterator<Item = &Set> {
        self.all.iter().enumerate().filter(|(at, _)| Some(*at) != self.current).map(|(_, set)| set)
    }

    fn next_revision(&self) -> i64 {
        self.old().map(Set::revision).max().unwrap_or(0).saturating_add(1)
    }

    pub(super) fn sizes(&self) -> Sizes {
        let size = |set: ReplicaSet<'_>| Size {
            replicas: replicas(set),
            available: replicas(set).min(set.status().available_replicas().get().into()),
            former_replicas: revision::number(set.metadata(), DESIRED_REPLICAS),
            former_ceiling: revision::number(set.metadata(), MAX_REPLICAS),
        };
        Sizes { bounds: self.bounds, sets: self.all.iter().map(Set::view).map(size).collect(), current: self.current }
    }

    pub(super) fn resize(&mut self, resizes: Resizes) {
        resizes.into_iter().for_each(|(at, replicas)| resize(&mut self.all[at].edited, replicas, self.bounds));
    }

    /// A set for the Deployment's template.
    pub(super) fn make_current(&self, replicas: i64) -> ReplicaSetDraft {
        let (owner, spec) = (self.deployment.metadata(), self.deployment.spec());
        let hash = template_hash::hash(spec.template(), *self.deployment.status().collision_count());
        let mut template = spec.template().to_draft();
        template.metadata().labels().insert(HASH_LABEL, hash.as_str());
        let mut selector = spec.selector().or_blank().to_draft();
        selector.match_labels().insert(HASH_LABEL, hash.as_str());
        let stem = &owner.name()[..owner.name().floor_char_boundary(MAX_NAME_BYTES - 1 - hash.len())];

        let mut set = ReplicaSetDraft::new();
        set.metadata().namespace().set(owner.namespace());
        // A cut may fall after a dot, which a hyphen may not follow.
        set.metadata().name().set(format!("{}-{hash}", stem.trim_end_matches('.')));
        set.metadata().labels().set(template.view().metadata().labels());
        set.metadata().owner_references().push(owner_reference::<shape::Deployment>(owner));
        set.spec().selector().set(selector);
        *set.spec().template() = template;
        inherit(&mut set, self.deployment, self.next_revision());
        resize(&mut set, replicas, self.bounds);
        set
    }

    /// Writes the sets that have been edited.
    pub(super) fn updates(&self, deployment: &Object) -> Plan {
        let mut plan = Plan::default();
        for set in self.all.iter().filter(|set| set.edited != set.original) {
            write(&mut plan, Action::update, set.edited.clone(), replicas(set.original.view()), deployment);
        }
        plan
    }

    /// Deletes the oldest revisions that are past the Deployment's limit, as far as they are empty.
    pub(super) fn prune(&self) -> impl Iterator<Item = Action> {
        let limit = self.deployment.spec().revision_history_limit().and_then(|limit| limit.try_into().ok());
        let history = self.old().filter(|set| !set.stored.is_being_deleted()).sorted_by_key(|set| set.revision());
        let surplus = history.rev().skip(limit.unwrap_or(usize::MAX)).filter(|set| set.is_empty());
        surplus.map(|set| Action::delete::<shape::ReplicaSet>(&set.stored))
    }
}

/// Adds a write of `set` to the plan, with an Event if that changes its size from `former`.
pub(super) fn write(
    plan: &mut Plan,
    action: fn(ReplicaSetDraft) -> Action,
    set: ReplicaSetDraft,
    former: i64,
    deployment: &Object,
) {
    let (name, size) = (set.view().metadata().name(), replicas(set.view()));
    if size == former {
        return plan.actions.push(action(set));
    }
    let message =
        format!("Scaled {} replica set {name} from {former} to {size}", if size > former { "up" } else { "down" });
    plan.announce(action(set), Notice::normal(shape::Deployment::TYPE, deployment, "ScalingReplicaSet", message));
}

fn inherit(set: &mut ReplicaSetDraft, deployment: Deployment<'_>, revision: i64) {
    revision::share_annotations(deployment.metadata(), set.metadata());
    revision::promote(set.metadata(), revision);
    set.spec().min_ready_seconds().set(deployment.spec().min_ready_seconds());
}

fn resize(set: &mut ReplicaSetDraft, replicas: i64, bounds: Bounds) {
    set.spec().replicas().set(i32::try_from(replicas).unwrap_or(i32::MAX));
    set.metadata().annotations().insert(DESIRED_REPLICAS, bounds.replicas.to_string());
    set.metadata().annotations().insert(MAX_REPLICAS, bounds.ceiling.to_string());
}
