use std::collections::BTreeMap;
use std::ops::Range;

use coracle_api::Shape;
use coracle_api::apps::v1::{StatefulSet, shape};
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_control::{Action, Notice, Plan};
use coracle_registry::Stored;
use coracle_store::{Header, Object};
use foldhash::HashSet;
use jiff::Timestamp;

use super::{identity, status, storage};
use crate::BURST;
use crate::claims::{Claim, claim_if};
use crate::history::{self, History, REVISION_LABEL, Revision};
use crate::pace::Pace;
use crate::pods::{self, Phase};

/// What a plan may need to know beyond the set and its pods.
pub(super) struct Surroundings<'a> {
    pub(super) history: &'a History,
    pub(super) pace: &'a Pace,
    /// Of any pod in the namespace.
    pub(super) is_pod_name_taken: &'a dyn Fn(&str) -> bool,
    pub(super) volume_claim: &'a dyn Fn(&str) -> Option<Stored<PersistentVolumeClaim>>,
}

pub(super) fn plan(
    stored: &Object,
    set: StatefulSet<'_>,
    candidates: Vec<Stored<Pod>>,
    surroundings: &Surroundings<'_>,
    now: Timestamp,
) -> Plan {
    let ordinal = |pod: &Header| Some(identity::split(pod.name()).filter(|(stem, _)| *stem == stored.name())?.1);
    let pods = match claim_if(set, candidates, |pod, is_selected| is_selected && ordinal(pod).is_some()) {
        Claim::Settled(pods) => pods.into_iter().filter_map(|pod| Some((ordinal(&pod)?, pod))).collect(),
        Claim::Pending(changes) => return Plan::from_iter(changes),
    };
    let History { latest, earlier } = surroundings.history;
    let is_current = |revision: &&Revision| set.status().current_revision() == revision.name();
    let current = earlier.iter().find(is_current).unwrap_or(latest);
    let ordinals = identity::ordinals(set.spec());
    let members = Members { stored, set, pods, ordinals, current, surroundings, now };

    let mut plan = if stored.is_being_deleted() { Plan::default() } else { members.next_steps() };
    if plan.actions.is_empty() {
        plan.actions = members.prune();
    }
    if surroundings.pace.is_status_due(&plan) {
        let status = status::status(set, members.pods.values(), [current.name(), latest.name()], now);
        if status.view() != set.status() {
            let mut updated = set.to_draft();
            *updated.status() = status;
            plan.actions.push(Action::update_status(updated));
        }
    }
    let available_at = |pod| pods::summary(pod).available_at(*set.spec().min_ready_seconds());
    plan.again_at = members.pods.values().filter_map(available_at).filter(|time| *time > now).min();
    plan
}

struct Members<'a> {
    stored: &'a Object,
    set: StatefulSet<'a>,
    /// By ordinal.
    pods: BTreeMap<i64, Stored<Pod>>,
    ordinals: Range<i64>,
    /// The revision that the set is moving from.
    current: &'a Revision,
    surroundings: &'a Surroundings<'a>,
    now: Timestamp,
}

impl Members<'_> {
    fn is_healthy(&self, pod: &Stored<Pod>) -> bool {
        !pod.is_being_deleted()
            && pods::summary(pod).is_available(*self.set.spec().min_ready_seconds(), self.now)
            && pods::summary(pod).phase == Phase::Running
    }

    fn is_healthy_at(&self, ordinal: i64) -> bool {
        self.pods.get(&ordinal).is_some_and(|pod| self.is_healthy(pod))
    }

    /// Missing pods come first, then those that are scaled away, and last those that are out of date.
    fn next_steps(&self) -> Plan {
        let (mut plan, is_ordered) = (Plan::default(), self.set.spec().pod_management_policy() != "Parallel");
        let blocker = if is_ordered { self.ordinals.clone().find(|at| !self.is_healthy_at(*at)) } else { None };
        let reach = self.ordinals.start..blocker.map_or(self.ordinals.end, |ordinal| ordinal + 1);

        for (ordinal, pod) in self.pods.range(reach.clone()).filter(|(_, pod)| !pod.is_being_deleted()) {
            if plan.actions.len() < BURST {
                self.tend(*ordinal, pod, &mut plan);
            }
        }
        let vacant = reach.filter(|ordinal| !self.pods.contains_key(ordinal));
        let mut room = self.surroundings.pace.batch;
        for ordinal in vacant {
            if room == 0 || plan.actions.len() >= BURST {
                break;
            }
            room -= usize::from(self.fill(ordinal, &mut plan));
        }

        if blocker.is_none() {
            let has_surplus = self.shrink(is_ordered, &mut plan);
            if plan.actions.is_empty() && !(has_surplus && is_ordered) {
                plan.actions.extend(self.outdated().map(|pod| Action::delete::<Pod>(pod)));
            }
        }
        plan
    }

    fn tend(&self, ordinal: i64, pod: &Stored<Pod>, plan: &mut Plan) {
        match pods::summary(pod).phase {
            Phase::Finished => return plan.actions.push(Action::delete::<Pod>(pod)),
            Phase::Pending => drop(self.provide_claims(pod.name(), plan)),
            Phase::Running | Phase::Unknown => {}
        }
        let mut updates = identity::relabel(pod, ordinal).into_iter().chain(self.reassign_claims(pod, false));
        if let Some(update) = updates.next() {
            let message = format!("Updated pod: {}", pod.name());
            plan.announce(update, Notice::normal(shape::StatefulSet::TYPE, self.stored, "SuccessfulUpdate", message));
        }
        plan.actions.extend(updates);
    }

    /// Makes a pod's claims, or the pod once they are there. Says whether it could do either.
    fn fill(&self, ordinal: i64, plan: &mut Plan) -> bool {
        let (name, before) = (identity::pod_name(self.set, ordinal), plan.actions.len());
        if !(self.surroundings.is_pod_name_taken)(&name) && self.provide_claims(&name, plan) {
            let revision = if ordinal < self.partition() { self.current } else { &self.surroundings.history.latest };
            let template = history::template(revision).unwrap_or(self.set.spec().template());
            plan.actions.push(Action::create(identity::new_pod(self.set, ordinal, template, revision.name())));
        }
        plan.actions.len() > before
    }

    /// The first ordinal whose new pod has the latest revision. Unless one is stated, it follows the rollout down.
    fn partition(&self) -> i64 {
        let strategy = self.set.spec().update_strategy();
        let is_current = |pod: &&Stored<Pod>| !pod.is_being_deleted() && self.is_of(pod, self.current);
        let kept = match *strategy.rolling_update() {
            Some(rolling) => rolling.partition().unwrap_or(0).into(),
            None if strategy.type_() == "RollingUpdate" && !self.is_latest_current() => {
                self.pods.values().filter(is_current).count() as i64
            }
            None => 0,
        };
        self.ordinals.start + kept
    }

    fn is_latest_current(&self) -> bool {
        self.current.name() == self.surroundings.history.latest.name()
    }

    fn is_of(&self, pod: &Header, revision: &Revision) -> bool {
        pod.label(REVISION_LABEL) == Some(revision.name())
    }

    /// Makes those that are missing, and says whether all are fit for the pod already.
    fn provide_claims(&self, pod: &str, plan: &mut Plan) -> bool {
        let mut are_fit = true;
        for template in self.set.spec().volume_claim_templates().iter() {
            match (self.surroundings.volume_claim)(&identity::claim_name(template, pod)) {
                None => plan.actions.push(storage::new_claim(self.set, template, pod)),
                Some(claim) if storage::is_doomed(self.set, &claim, pod) => {}
                Some(claim) if claim.is_being_deleted() => {
                    let message = format!("The pod {pod} waits, since its claim {} is being deleted.", claim.name());
                    plan.notices.push(Notice::warning(shape::StatefulSet::TYPE, self.stored, "FailedCreate", message));
                }
                Some(_) => continue,
            }
            are_fit = false;
        }
        are_fit
    }

    fn reassign_claims(&self, pod: &Stored<Pod>, is_scaled_away: bool) -> Vec<Action> {
        let templates = self.set.spec().volume_claim_templates().iter();
        let claims =
            templates.filter_map(|each| (self.surroundings.volume_claim)(&identity::claim_name(each, pod.name())));
        claims.filter_map(|claim| storage::reassign(self.set, &claim, pod, is_scaled_away)).collect()
    }

    /// Deletes the pods that are scaled away, once their claims have the right owners. Says whether there are any.
    fn shrink(&self, is_ordered: bool, plan: &mut Plan) -> bool {
        let surplus = self.pods.range(..self.ordinals.start).chain(self.pods.range(self.ordinals.end..));
        let surplus = surplus.map(|(_, pod)| pod);
        let Some(last) = surplus.clone().next_back() else { return false };
        let mut updates = surplus.clone().flat_map(|pod| self.reassign_claims(pod, true)).take(BURST).peekable();
        if updates.peek().is_some() {
            plan.actions.extend(updates);
            return true;
        }
        // A pod that is not healthy must not leave while one before it is not either.
        let must_wait =
            is_ordered && !self.is_healthy(last) && surplus.clone().rev().skip(1).any(|pod| !self.is_healthy(pod));
        let leaving = surplus.rev().take(if is_ordered { usize::from(!must_wait) } else { usize::MAX });
        let leaving = leaving.filter(|pod| !pod.is_being_deleted()).take(BURST);
        plan.actions.extend(leaving.map(|pod| Action::delete::<Pod>(pod)));
        true
    }

    /// The last pod that is out of date, if all after it are up to date and healthy.
    fn outdated(&self) -> Option<&Stored<Pod>> {
        let (strategy, latest) = (self.set.spec().update_strategy(), &self.surroundings.history.latest);
        let first = self.ordinals.start + i64::from(strategy.rolling_update().or_blank().partition().unwrap_or(0));
        let is_done = |pod: &&Stored<Pod>| self.is_of(pod, latest) && self.is_healthy(pod);
        let pod = (first..self.ordinals.end)
            .rev()
            .map(|at| self.pods.get(&at))
            .find(|pod| !pod.is_some_and(|pod| is_done(&pod)))??;
        (strategy.type_() == "RollingUpdate" && !self.is_of(pod, latest) && !pod.is_being_deleted()).then_some(pod)
    }

    /// The limit counts only the revisions that are not in use.
    fn prune(&self) -> Vec<Action> {
        let (earlier, limit) = (&self.surroundings.history.earlier, *self.set.spec().revision_history_limit());
        if limit.is_none_or(|limit| earlier.len() as i64 <= limit.into()) {
            return Vec::new();
        }
        let in_use = self.pods.values().filter_map(|pod| pod.label(REVISION_LABEL));
        let in_use: HashSet<&str> = in_use.chain([self.current.name()]).collect();
        let unused = earlier.iter().filter(|revision| !in_use.contains(revision.name()));
        history::prune(unused.clone(), unused.count(), limit)
    }
}

#[cfg(test)]
mod tests;
