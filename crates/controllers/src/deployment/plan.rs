use coracle_api::Shape;
use coracle_api::apps::v1::{Deployment, shape};
use coracle_control::{Action, Notice, Plan};
use coracle_registry::Stored;
use coracle_store::{Header, Object};
use itertools::Itertools;
use jiff::Timestamp;

use super::revision::{self, HASH_LABEL, REVISION, ROLLBACK_TO};
use super::sets::{self, Set, Sets};
use super::sizing::Resizes;
use super::status::{self, Creation};
use crate::claims::{Claim, Claimant, claim};

/// What a plan may need to know beyond the Deployment and its sets.
pub(super) struct Surroundings<'a> {
    /// Of any ReplicaSet in the namespace.
    pub(super) is_name_taken: &'a dyn Fn(&str) -> bool,
    /// Of a set. Unlike its status, this counts the pods that are being deleted.
    pub(super) has_running_pods: &'a dyn Fn(&Header) -> bool,
    pub(super) creation: Option<&'a Creation>,
}

enum Step {
    Resize(Resizes),
    /// Make the current set, at this size.
    Create(i64),
    RollBack(i64),
}

const WAIT: Step = Step::Resize(Vec::new());

/// A write to a set brings another plan at once, so the status waits for a plan that has no such write to make.
pub(super) fn plan(
    stored: &Stored<shape::Deployment>,
    candidates: Vec<Stored<shape::ReplicaSet>>,
    surroundings: &Surroundings<'_>,
    now: Timestamp,
) -> Plan {
    let decoded = stored.decode();
    let deployment = decoded.view();
    let mut sets = match claim(deployment, candidates) {
        Claim::Settled(sets) => Sets::new(deployment, sets),
        Claim::Pending(changes) => return Plan::from_iter(changes),
    };

    match next_step(deployment, &sets, surroundings) {
        Step::Resize(resizes) => {
            sets.resize(resizes);
            let mut plan = sets.updates(stored);
            if plan.actions.is_empty() {
                let made = surroundings.creation.filter(|creation| matches!(creation, Creation::Made(_)));
                report(deployment, &sets, made, now, &mut plan);
                plan.actions.extend(may_prune(deployment).then(|| sets.prune()).into_iter().flatten());
            }
            plan
        }
        Step::Create(replicas) => create(stored, deployment, &sets, replicas, surroundings, now),
        Step::RollBack(revision) => match sets.updates(stored) {
            plan if plan.actions.is_empty() => roll_back(stored, deployment, &sets, revision),
            plan => plan,
        },
    }
}

fn next_step(deployment: Deployment<'_>, sets: &Sets<'_>, surroundings: &Surroundings<'_>) -> Step {
    let (sizes, running) = (sets.sizes(), deployment.status().replicas().get().into());
    if deployment.metadata().is_being_deleted() {
        return WAIT;
    }
    if *deployment.spec().paused() {
        return Step::Resize(sizes.rescale(running));
    }
    if let Some(revision) = revision::number(deployment.metadata(), ROLLBACK_TO) {
        // The template that is given up is a revision too, though it need never run.
        return if sizes.current.is_some() { Step::RollBack(revision) } else { Step::Create(0) };
    }
    if sizes.is_rescaled()
        && let resizes @ [_, ..] = &sizes.rescale(running)[..]
    {
        return Step::Resize(resizes.to_vec());
    }
    let has_stopped = |set: &Set| set.is_empty() && !(surroundings.has_running_pods)(&set.stored);
    if !sizes.bounds.is_rolling && !sets.old().all(has_stopped) {
        return Step::Resize(sizes.empty_old_sets());
    }
    match sizes.current {
        Some(current) => Step::Resize(sizes.roll(current)),
        None => Step::Create(sizes.room_for_current()),
    }
}

fn create(
    stored: &Object,
    deployment: Deployment<'_>,
    sets: &Sets<'_>,
    replicas: i64,
    surroundings: &Surroundings<'_>,
    now: Timestamp,
) -> Plan {
    let (set, mut plan) = (sets.make_current(replicas), Plan::default());
    let metadata = set.view().metadata();
    if (surroundings.is_name_taken)(&metadata.name()) {
        return count_collision(deployment);
    }
    if shape::Deployment::selector(deployment).is_none_or(|selector| !selector.matches_map(metadata.labels().as_map()))
    {
        // It would release each set that it made, and make another, without end.
        let refusal = Creation::Refused(format!("its selector may not depend on the label {HASH_LABEL}"));
        report(deployment, sets, Some(&refusal), now, &mut plan);
        return plan;
    }
    sets::write(&mut plan, Action::create, set, 0, stored);
    if let refusal @ Some(Creation::Refused(_)) = surroundings.creation {
        report(deployment, sets, refusal, now, &mut plan);
    }
    plan
}

fn may_prune(deployment: Deployment<'_>) -> bool {
    let metadata = deployment.metadata();
    let is_at_rest = *deployment.spec().paused() || status::is_complete(deployment, deployment.status());
    is_at_rest && !metadata.is_being_deleted() && !metadata.annotations().contains_key(ROLLBACK_TO)
}

/// The revision annotation goes with the status, where it starts no new generation.
fn report(deployment: Deployment<'_>, sets: &Sets<'_>, creation: Option<&Creation>, now: Timestamp, plan: &mut Plan) {
    let mut updated = deployment.to_draft();
    (*updated.status(), plan.again_at) = status::status(deployment, sets, creation, now);
    if let Some(current) = sets.current() {
        updated.metadata().annotations().insert(REVISION, current.revision().to_string());
    }
    if updated.view() != deployment {
        plan.actions.push(Action::update_status(updated));
    }
}

/// The count goes into the hash, so the next plan tries another name.
fn count_collision(deployment: Deployment<'_>) -> Plan {
    let mut updated = deployment.to_draft();
    updated.status().collision_count().set(deployment.status().collision_count().unwrap_or(0).saturating_add(1));
    Plan::from_iter([Action::update_status(updated)])
}

/// Serves the annotation that older clients ask by, where 0 is the revision before this. kubectl edits the template.
fn roll_back(stored: &Object, deployment: Deployment<'_>, sets: &Sets<'_>, revision: i64) -> Plan {
    let previous = || sets.all.iter().map(Set::revision).sorted().nth_back(1).unwrap_or(0);
    let revision = if revision == 0 { previous() } else { revision };
    let target = sets.all.iter().find(|set| revision > 0 && set.revision() == revision).map(Set::view);
    let kind = shape::Deployment::TYPE;

    let mut updated = deployment.to_draft();
    updated.metadata().annotations().remove(ROLLBACK_TO);
    let notice = match target.map(|set| (set, revision::without_hash(set.spec().template()))) {
        None => Notice::warning(kind, stored, "DeploymentRollbackRevisionNotFound", "There is no such revision."),
        Some((_, template)) if template == revision::without_hash(deployment.spec().template()) => {
            let message = format!("Revision {revision} has the template that is already in use.");
            Notice::warning(kind, stored, "DeploymentRollbackTemplateUnchanged", message)
        }
        Some((set, template)) => {
            *updated.spec().template() = template;
            updated.metadata().annotations().retain(|key| !revision::is_shared(key));
            revision::share_annotations(set.metadata(), updated.metadata());
            Notice::normal(kind, stored, "DeploymentRollback", format!("Rolled back to revision {revision}."))
        }
    };
    let mut plan = Plan::default();
    plan.announce(Action::update(updated), notice);
    plan
}

#[cfg(test)]
mod tests;
