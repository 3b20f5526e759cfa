//! How fast each owner may make pods, which follows from how its last plans went.

mod outcomes;
mod turnover;

use coracle_api::Shape;
use coracle_api::core::v1::shape::Pod;
use coracle_api::meta::v1::ObjectMeta;
use coracle_control::{Action, Name, Notice, Outcome, Plan, Queue};
use coracle_registry::Objects;
use foldhash::HashMap;
use jiff::Timestamp;

pub(crate) use self::outcomes::{Failure, notices};
use self::turnover::Turnover;
use crate::BURST;

/// A status is stale as soon as the pods beside it are made or deleted, so it is left out until batches are this large.
const BATCH_WORTH_A_STATUS: usize = 64;

#[derive(Clone)]
pub(crate) struct Pace {
    /// How many pods it may make at once. This doubles with each success, so a template that is refused costs one try.
    pub(crate) batch: usize,
    pub(crate) failure: Option<Failure>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { batch: 1, failure: None }
    }
}

impl Pace {
    /// Whether a status is worth writing beside these actions.
    pub(crate) fn is_status_due(&self, plan: &Plan) -> bool {
        !plan.actions.iter().any(is_paced) || self.failure.is_some() || self.batch >= BATCH_WORTH_A_STATUS
    }

    /// The plan, due again in a second if it was allowed no pods.
    pub(crate) fn resumed(&self, plan: Plan, now: Timestamp) -> Plan {
        let resume_at = (self.batch == 0).then(|| coracle_clock::after(now, 1));
        Plan { again_at: plan.again_at.into_iter().chain(resume_at).min(), ..plan }
    }
}

fn is_paced(action: &Action) -> bool {
    matches!(action, Action::Create { .. } | Action::Delete { .. })
}

#[derive(Default)]
pub(crate) struct Paces {
    /// Of the owners that are in the middle of making or deleting.
    paces: HashMap<Name, Pace>,
    turnovers: HashMap<Name, Turnover>,
}

impl Paces {
    /// `size` is how many pods the owner wants.
    pub(crate) fn of(&mut self, key: &Name, owner: ObjectMeta<'_>, size: i32, now: Timestamp) -> Pace {
        let pace = self.paces.get(key).cloned().unwrap_or_default();
        let allowance = self.turnovers.entry(key.clone()).or_default().allowance(*owner.generation(), size, now);
        Pace { batch: pace.batch.min(allowance), ..pace }
    }

    pub(crate) fn forget(&mut self, key: &Name) {
        self.turnovers.remove(key);
    }

    /// Learns how a plan went, and gives the Events that its owner gets for it.
    pub(crate) fn finished<O: Shape>(
        &mut self,
        key: &Name,
        owners: &Objects<O>,
        outcomes: &[(Action, Outcome)],
        queue: &mut Queue<Name>,
    ) -> Vec<Notice> {
        let before = self.paces.remove(key).unwrap_or_default();
        if !outcomes.iter().any(|(action, _)| is_paced(action)) {
            return Vec::new();
        }
        let failure = outcomes.iter().find_map(|(action, outcome)| Failure::of(action, outcome));
        if failure.is_some() && before.failure.is_none() {
            // Its status should say so now, and not after the pause.
            queue.add(key.clone());
        }
        let (mut batch, turnover) = (BURST.min(before.batch * 2), self.turnovers.entry(key.clone()).or_default());
        for (action, outcome) in outcomes {
            match (action, outcome) {
                (Action::Create { .. }, Err(_)) => batch = 1,
                (Action::Create { kind, .. }, Ok(_)) if kind.is::<Pod>() => turnover.made += 1,
                _ => {}
            }
        }
        self.paces.insert(key.clone(), Pace { batch, failure });
        notices(key, owners, outcomes)
    }
}
