//! Removes each Event an hour after it was last written. Upstream leaves this to etcd's leases.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::core::v1::shape::Event;
use coracle_clock::Clock;
use coracle_control::{Action, Controller, Identity, Name, Plan, Queue};
use coracle_kinds::Type;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId, Object, Revision};
use jiff::Timestamp;

use crate::BURST;

const LIFETIME_SECONDS: i64 = 3600;

/// The time of a write is not stored, so Events that are there at the start count from then.
pub fn event_expiry(registry: &Registry) -> impl Controller + use<> {
    EventExpiry { events: registry.objects(), clock: registry.clock().clone(), schedule: Schedule::new() }
}

/// Every Event and when it is due. The order of writes is also the order in which they fall due.
type Schedule = BTreeMap<Revision, (Arc<Object>, Timestamp)>;

struct EventExpiry {
    events: Objects<Event>,
    clock: Clock,
    schedule: Schedule,
}

impl EventExpiry {
    fn enter(&mut self, event: &Arc<Object>, queue: &mut Queue<()>) {
        let due = coracle_clock::after(self.clock.now(), LIFETIME_SECONDS);
        self.schedule.insert(event.revision(), (event.clone(), due));
        queue.add_at((), due);
    }
}

impl Controller for EventExpiry {
    type Key = ();

    fn identity(&self) -> Identity {
        Identity::controller("event-expiry")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.events.collection()]
    }

    fn start(&mut self, queue: &mut Queue<()>) {
        self.schedule.clear();
        self.events.all().iter().for_each(|event| self.enter(event.object(), queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<()>) {
        if let Some(old) = &change.old {
            self.schedule.remove(&old.revision());
        }
        if let Some(new) = &change.new {
            self.enter(new, queue);
        }
    }

    fn plan(&mut self, (): &(), now: Timestamp) -> Plan {
        plan(&self.schedule, now)
    }
}

fn plan(schedule: &Schedule, now: Timestamp) -> Plan {
    let expired = schedule.iter().take(BURST).take_while(|(_, (_, due))| *due <= now);
    let actions: Vec<_> = expired
        .map(|(revision, (event, _))| Action::Expire {
            kind: Type::of::<Event>(),
            name: Name::of(event),
            revision: *revision,
        })
        .collect();
    let again_at = schedule.values().nth(actions.len()).map(|(_, due)| *due);
    Plan { actions, again_at, ..Plan::default() }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago};

    #[test]
    fn those_that_are_due_go_a_burst_at_a_time() {
        let event = stored::<Event>("metadata: {name: a}").object().clone();
        for (ages, expired, next) in [
            (vec![], 0, None),
            (vec![-5], 0, Some(-5)),
            (vec![9, 0, -1, -7], 2, Some(-1)),
            (vec![3; 501], 500, Some(3)),
        ] {
            let plan = plan(&(1..).zip(ages.iter().map(|age| (event.clone(), ago(*age)))).collect(), NOW);
            assert_eq!((plan.actions.len(), plan.again_at), (expired, next.map(ago)));
        }
    }
}
