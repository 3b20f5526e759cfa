//! Pods that have their node, and keep their room on it while their claims are seen to.

use coracle_api::AnyObject;
use coracle_api::core::v1::shape::Pod;
use coracle_api::resource::v1::shape::ResourceClaim;
use coracle_control::{Action, Links, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Reason;
use coracle_registry::Stored;
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{Scheduler, Work, writes};
use crate::decision::Seat;
use crate::news::{Subject, Tidings};

/// How long a pod waits for its volumes before it gives up its node.
const PATIENCE_SECONDS: i64 = 600;

/// What one claim needs next.
pub(crate) enum Step {
    Write(Action),
    Wait,
    Done,
}

#[derive(Default)]
pub(super) struct Holds {
    by_pod: HashMap<Name, Hold>,
    waiting_for: Links<Subject, Name>,
    /// The ResourceClaims that some plan is writing. Their other pods wait for that, and do not race it.
    being_written: HashSet<Name>,
}

struct Hold {
    pod: Stored<Pod>,
    seat: Seat,
    deadline: Timestamp,
    /// Whether the first write for each of its volumes has been made.
    has_asked: bool,
    /// Why its last plan gave up.
    failure: Option<String>,
}

impl Hold {
    fn subjects(&self) -> impl Iterator<Item = Subject> {
        let claims = self.seat.volumes.iter().map(|choice| Subject::Claim(choice.claim.clone()));
        let volumes = self.seat.volumes.iter().filter_map(|choice| choice.volume.clone()).map(Subject::Volume);
        claims.chain(volumes).chain(self.seat.devices.iter().map(|choice| Subject::DeviceClaim(choice.claim.clone())))
    }
}

impl Holds {
    pub(super) fn has(&self, pod: &Stored<Pod>) -> bool {
        !self.by_pod.is_empty() && self.by_pod.contains_key(&Name::of(pod))
    }

    pub(super) fn wake(&self, subject: &Subject, queue: &mut Queue<Work>) {
        queue.extend(self.waiting_for.of(subject).cloned().map(Work::Prepare));
    }

    pub(super) fn wake_on(&self, node: &str, queue: &mut Queue<Work>) {
        let there = self.by_pod.iter().filter(|(_, hold)| hold.seat.node == node);
        queue.extend(there.map(|(pod, _)| Work::Prepare(pod.clone())));
    }
}

impl Scheduler {
    /// The pod is counted into the cluster already.
    pub(super) fn hold(&mut self, pod: Stored<Pod>, seat: Seat, now: Timestamp) {
        seat.volumes.iter().for_each(|choice| self.storage.earmark(choice));
        seat.devices.iter().for_each(|choice| self.inventory.earmark(choice, &pod));
        let (name, deadline) = (Name::of(&pod), coracle_clock::after(now, PATIENCE_SECONDS));
        let hold = Hold { pod, seat, deadline, has_asked: false, failure: None };
        self.holds.waiting_for.relink(&name, [], hold.subjects());
        self.unqueued.push(Work::Prepare(name.clone()));
        self.holds.by_pod.insert(name, hold);
    }

    /// Gives up all that is kept for a pod. If it was bound, it is about to be counted in again as a resident.
    pub(super) fn release(&mut self, name: &Name, is_bound: bool) -> Option<Stored<Pod>> {
        let (hold, mut tidings) = (self.holds.by_pod.remove(name)?, Tidings::default());
        self.holds.waiting_for.relink(name, hold.subjects(), []);
        hold.seat.volumes.iter().for_each(|choice| self.storage.release(choice, &mut tidings));
        hold.seat.devices.iter().for_each(|choice| self.inventory.release(choice, &hold.pod, &mut tidings));
        self.count_out(&hold.pod, &hold.seat.node, is_bound);
        // Only now can it be preempted.
        tidings.nodes.push(hold.seat.node);
        self.report_tidings(tidings);
        Some(hold.pod)
    }

    pub(super) fn prepare(&mut self, name: &Name, now: Timestamp) -> Plan {
        let Some(hold) = self.holds.by_pod.get_mut(name) else { return Plan::default() };
        let steps =
            self.cluster.nodes.named(&hold.seat.node).ok_or_else(|| "its node is gone".to_owned()).and_then(|node| {
                let (site, Seat { volumes, devices, .. }) = (&node.offer.site, &hold.seat);
                let volumes = volumes.iter().map(|choice| choice.step(site, hold.has_asked, &self.storage));
                let devices = devices.iter().map(|choice| match self.holds.being_written.contains(&choice.claim) {
                    true => Ok(Step::Wait),
                    false => choice.step(site, hold.pod.uid(), &self.inventory),
                });
                volumes.chain(devices).collect::<Result<Vec<_>, _>>()
            });
        let mut plan = Plan::default();
        match steps {
            Ok(steps) if steps.iter().all(|step| matches!(step, Step::Done)) => {
                writes::bind(&hold.pod, &hold.seat.node, &mut plan)
            }
            Ok(_) if now >= hold.deadline => hold.failure = Some(format!("its claims took over {PATIENCE_SECONDS} s")),
            Ok(steps) => {
                plan.actions.extend(
                    steps.into_iter().filter_map(|step| if let Step::Write(write) = step { Some(write) } else { None }),
                );
                self.holds.being_written.extend(plan.actions.iter().filter_map(written_device_claim));
                plan.again_at = Some(hold.deadline);
            }
            Err(why) => hold.failure = Some(why),
        }
        plan
    }

    /// A pod whose bind succeeded is released when that is observed.
    pub(super) fn prepared(
        &mut self,
        name: &Name,
        outcomes: &[(Action, Outcome)],
        queue: &mut Queue<Work>,
    ) -> Option<Notice> {
        for claim in outcomes.iter().filter_map(|(action, _)| written_device_claim(action)) {
            self.holds.being_written.remove(&claim);
            self.holds.wake(&Subject::DeviceClaim(claim), queue);
        }
        let hold = self.holds.by_pod.get_mut(name)?;
        let mut refusals = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        hold.has_asked |= refusals.clone().next().is_none();
        let refusal = refusals.find(|status| !matches!(status.reason, Reason::Conflict | Reason::NotFound));
        let why = hold.failure.take().or(refusal.map(ToString::to_string))?;
        let pod = self.release(name, false)?;
        self.pause(&pod, queue);
        Some(writes::failure(&pod, format!("Binding rejected: {why}")))
    }
}

fn written_device_claim(action: &Action) -> Option<Name> {
    let Action::Update { kind, object, .. } = action else { return None };
    let metadata = AnyObject::of(object).metadata();
    kind.is::<ResourceClaim>().then(|| Name::new(&metadata.namespace(), &metadata.name()))
}
