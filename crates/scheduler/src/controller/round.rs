//! One round of placing: its plan, and what is left to do when that has finished.

use coracle_api::core::v1::shape::Pod;
use coracle_api::policy::v1::shape::PodDisruptionBudget;
use coracle_control::{Action, Name, Notice, Outcome, Plan, Queue};
use coracle_object::{Reason, Text};
use coracle_registry::Stored;
use jiff::Timestamp;

use super::{Scheduler, Work, writes};
use crate::backlog::Group;
use crate::decision::{Decision, Question};
use crate::preemption::{Budgets, Preemption};
use crate::refusal::Verdict;
use crate::surroundings::Surroundings;

/// How many pods one round binds or turns down. A more urgent pod that comes meanwhile waits for no more than these.
const ROUND: usize = 256;

/// What one action of a round is for.
pub(super) struct Attempt {
    pub(super) pod: Stored<Pod>,
    /// Where it is counted in, if this is a bind.
    pub(super) node: Option<Text>,
    /// What follows, if this is a nomination.
    preemption: Option<Preemption>,
}

struct Round {
    plan: Plan,
    attempts: Vec<Attempt>,
    now: Timestamp,
}

impl Round {
    fn room(&self) -> usize {
        ROUND.saturating_sub(self.attempts.len())
    }

    fn turn_down(&mut self, pod: &Stored<Pod>, verdict: &Verdict, preemption: Option<Preemption>) {
        writes::turn_down(pod, verdict, preemption.as_ref().map(|it| &it.node), self.now, &mut self.plan);
        self.attempts.push(Attempt { pod: pod.clone(), node: None, preemption });
    }
}

impl Scheduler {
    pub(super) fn place(&mut self, lane: usize, now: Timestamp) -> Plan {
        if let Some(news) = self.news.take() {
            self.backlog.wake(|template, verdict| {
                let surroundings = || Surroundings::of(template, &self.registry, &self.storage, &self.inventory);
                news.could_help(template, verdict, &self.cluster, surroundings)
            });
        }
        let registry = self.registry.clone();
        let fetch = |namespace: &str| registry.objects::<PodDisruptionBudget>().in_namespace(namespace);
        let (mut round, mut budgets) =
            (Round { plan: Plan::default(), attempts: Vec::new(), now }, Budgets::new(&fetch));
        // A try that writes nothing still uses up some of the round, which must not run on without end.
        for _ in 0..ROUND {
            let Some(mut group) = (round.room() > 0).then(|| self.backlog.take_next()).flatten() else { break };
            let decision = self.decide(&group, round.room(), &mut budgets);
            self.carry_out(decision, &mut group, &mut round);
            self.backlog.put_back(group);
        }
        self.lanes.insert(lane, round.attempts);
        round.plan
    }

    fn decide(&mut self, group: &Group, room: usize, budgets: &mut Budgets<'_>) -> Decision {
        let question = Question {
            template: &group.template,
            surroundings: &Surroundings::of(&group.template, &self.registry, &self.storage, &self.inventory),
            count: group.size().min(room),
            oldest_uid: group.oldest().map_or("", |pod| pod.uid()),
            is_victim: &|pod| self.evictions.get(&Name::of(pod)).is_some_and(|eviction| eviction.is_of(pod)),
        };
        self.nominees.counted_in(&group.template, &mut self.cluster, |cluster| question.decide(cluster, budgets))
    }

    fn carry_out(&mut self, mut decision: Decision, group: &mut Group, round: &mut Round) {
        for (seat, pod) in decision.seats.into_iter().zip(std::iter::from_fn(|| group.take_oldest())) {
            self.end_nomination(&pod);
            if seat.volumes.is_empty() && seat.devices.is_empty() {
                writes::bind(&pod, &seat.node, &mut round.plan);
                round.attempts.push(Attempt { pod, node: Some(seat.node), preemption: None });
            } else {
                self.hold(pod, seat, round.now);
            }
        }
        let nominated = group.template.nomination.as_ref().map(|nomination| nomination.node.clone());
        for (preemption, verdict) in decision.preemptions {
            if let Some(pod) = group.oldest().filter(|_| nominated.as_ref() == Some(&preemption.node)) {
                // Its status already says so, and it can rest until they have gone.
                self.make_way(pod, preemption);
                decision.verdict = Some(Verdict { reason: None, ..verdict });
            } else if let Some(pod) = group.take_oldest() {
                self.end_nomination(&pod);
                self.nominees.insert(&pod, &preemption.node);
                round.turn_down(&pod, &verdict, Some(preemption));
            }
        }
        if let Some((deallocation, pod)) = decision.deallocation.zip(group.oldest()) {
            round.plan.actions.push(deallocation);
            round.attempts.push(Attempt { pod: pod.clone(), node: None, preemption: None });
        }
        group.judge(decision.verdict);
        while round.room() > 0
            && let Some((pod, verdict)) = group.next_untold()
        {
            round.turn_down(pod, verdict, None);
        }
    }

    pub(super) fn placed(
        &mut self,
        lane: usize,
        outcomes: &[(Action, Outcome)],
        queue: &mut Queue<Work>,
    ) -> Vec<Notice> {
        let (attempts, mut notices) = (self.lanes.remove(&lane).unwrap_or_default(), Vec::new());
        for (Attempt { pod, node, preemption }, (_, outcome)) in attempts.into_iter().zip(outcomes) {
            if let Some(node) = node {
                self.detoured.remove(pod.uid());
                self.count_out(&pod, &node, outcome.is_ok());
                let refusal = outcome.as_ref().err().filter(|status| status.reason != Reason::NotFound);
                notices.extend(refusal.map(|status| writes::failure(&pod, format!("Binding rejected: {status}"))));
            }
            match (outcome, preemption) {
                (Ok(_), Some(preemption)) => self.make_way(&pod, preemption),
                (Ok(_), None) => {}
                (Err(_), preemption) => {
                    preemption.iter().for_each(|_| self.end_nomination(&pod));
                    self.pause(&pod, queue);
                }
            }
        }
        notices
    }
}
