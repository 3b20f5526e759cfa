//! What one namespace's objects of one resource use. They are read once, and after that only as they change.

use std::sync::Arc;

use coracle_api::core::v1::{Pod, shape};
use coracle_object::Text;
use coracle_policy::quota::{Consumer, Counted, Total, overdue_after};
use coracle_registry::Served;
use coracle_store::{Change, Object, Revision, Snapshot, Store};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

pub(super) struct Tally {
    served: Arc<Served>,
    counted: Counted,
    /// Every change up to here is in the total, as is each that has been observed since. `None` until the objects have been read.
    revision: Option<Revision>,
    /// It takes no account of time.
    total: Total,
    leaving: HashMap<Text, Leaving>,
}

/// A deleted pod, which in time stops counting even if it never goes.
#[derive(PartialEq)]
struct Leaving {
    last_moment: Timestamp,
    before: Consumer,
    after: Consumer,
}

impl Tally {
    pub(super) fn new(served: Arc<Served>, counted: Counted) -> Self {
        Self { served, counted, revision: None, total: Total::default(), leaving: HashMap::default() }
    }

    fn measure(&self, object: &Object) -> Option<(Consumer, Option<Leaving>)> {
        let decoded = self.served.decode(object).ok()?;
        let measure = |time| self.counted.measure(&decoded, time);
        let last_moment = self.served.is::<shape::Pod>().then(|| overdue_after(Pod::of(&decoded))).flatten();
        let leaving =
            |last_moment| Leaving { last_moment, before: measure(last_moment), after: measure(Timestamp::MAX) };
        Some((measure(Timestamp::MIN), last_moment.map(leaving)))
    }

    /// Says whether that makes any difference.
    fn replace(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) -> bool {
        let [was, is] = [old, new].map(|side| self.measure(side?));
        let Some(object) = new.or(old).filter(|_| was != is) else { return false };
        if let Some((consumer, _)) = was {
            self.total.remove(&consumer);
            self.leaving.remove(object.name());
        }
        if let Some((consumer, leaving)) = is {
            self.total.add(&consumer);
            self.leaving.extend(leaving.map(|leaving| (object.name().into(), leaving)));
        }
        true
    }

    /// Says whether quotas that count this need another plan.
    pub(super) fn observe(&mut self, change: &Change) -> bool {
        if self.counted.measure_many(0).is_some() {
            return change.old.is_none() || change.new.is_none();
        } else if self.revision.is_none_or(|revision| change.revision <= revision) {
            // It was taken in ahead of time, by a plan that may have been for another quota.
            return true;
        }
        self.replace(change.old.as_ref(), change.new.as_ref())
    }

    /// Brings the total up to the present, which may lie past what has been `observed`, and gives the objects it is of.
    pub(super) fn catch_up(&mut self, store: &Store, namespace: &str, observed: Revision) -> Snapshot {
        let snapshot = store.snapshot(self.served.collection);
        let missed = |revision: Revision| store.changes_since(self.served.collection, revision.max(observed)).ok();
        if let Some(all) = self.counted.measure_many(snapshot.count(Some(namespace))) {
            self.total = Total::default();
            self.total.add(&all);
        } else if let Some(missed) = self.revision.and_then(missed) {
            let is_here = |change: &&Change| change.sides().all(|object| object.namespace() == namespace);
            for change in missed.iter().take_while(|change| change.revision <= snapshot.revision()).filter(is_here) {
                self.replace(change.old.as_ref(), change.new.as_ref());
            }
        } else {
            (self.total, self.leaving) = Default::default();
            for object in snapshot.iter(Some(namespace)) {
                self.replace(None, Some(object));
            }
        }
        self.revision = Some(snapshot.revision());
        snapshot
    }

    /// What is used at `now`, and when that next falls by itself.
    pub(super) fn at(&self, now: Timestamp) -> (Total, Option<Timestamp>) {
        let mut total = self.total.clone();
        for overdue in self.leaving.values().filter(|leaving| leaving.last_moment < now) {
            total.remove(&overdue.before);
            total.add(&overdue.after);
        }
        let next = self.leaving.values().map(|leaving| leaving.last_moment).filter(|last| *last >= now).min();
        (total, next.and_then(|last| last.checked_add(SignedDuration::from_nanos(1)).ok()))
    }
}
