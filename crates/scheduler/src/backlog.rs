//! The pods that wait for a node, in groups by template.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::core::v1::shape::Pod;
use coracle_object::Text;
use coracle_registry::Stored;
use foldhash::HashMap;
use jiff::Timestamp;

use crate::pod::{Applicant, Template};
use crate::refusal::Verdict;

/// Groups go by priority, and then in the order in which they came.
type Turn = (Reverse<i32>, u64);

/// The pods of a group go by age, and then by name.
type Seniority = (Option<Timestamp>, Text);

#[derive(Default)]
pub(crate) struct Backlog {
    groups: HashMap<Arc<Template>, Group>,
    /// The groups that are worth a try. Each of the others has a verdict.
    due: BTreeMap<Turn, Arc<Template>>,
    turns_given: u64,
}

pub(crate) struct Group {
    pub(crate) template: Arc<Template>,
    turn: Turn,
    pods: BTreeMap<Seniority, Stored<Pod>>,
    /// Why the last try left pods over.
    verdict: Option<Verdict>,
    /// Those whose status does not give that verdict yet.
    untold: BTreeSet<Seniority>,
}

fn seniority(pod: &Stored<Pod>) -> Seniority {
    (pod.summary::<Applicant>().created, pod.name().into())
}

pub(crate) fn template_of(pod: &Stored<Pod>) -> Option<&Arc<Template>> {
    pod.node().is_empty().then(|| pod.summary::<Applicant>().template.as_ref())?
}

impl Backlog {
    pub(crate) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub(crate) fn has_resting(&self) -> bool {
        self.groups.len() > self.due.len()
    }

    /// Adds a pod or a newer revision of one, if it is this scheduler's to place.
    pub(crate) fn insert(&mut self, pod: &Stored<Pod>) {
        let Some(template) = template_of(pod) else { return };
        let group = self.groups.entry(template.clone()).or_insert_with(|| {
            self.turns_given += 1;
            let (turn, (pods, untold)) = ((Reverse(template.footprint.priority), self.turns_given), Default::default());
            Group { template: template.clone(), turn, pods, verdict: None, untold }
        });
        group.pods.insert(seniority(pod), pod.clone());
        if let Some(verdict) = &group.verdict {
            if is_told(pod, verdict) {
                return;
            }
            group.untold.insert(seniority(pod));
        }
        self.due.insert(group.turn, group.template.clone());
    }

    pub(crate) fn remove(&mut self, pod: &Stored<Pod>) {
        let Some(template) = template_of(pod) else { return };
        let Some(group) = self.groups.get_mut(template) else { return };
        group.pods.remove(&seniority(pod));
        group.untold.remove(&seniority(pod));
        if group.pods.is_empty() {
            self.due.remove(&group.turn);
            self.groups.remove(template);
        }
    }

    /// Makes due those groups that did not fit and now might.
    pub(crate) fn wake(&mut self, could_fit: impl Fn(&Template, &Verdict) -> bool) {
        for group in self.groups.values() {
            if group.verdict.as_ref().is_some_and(|verdict| could_fit(&group.template, verdict)) {
                self.due.insert(group.turn, group.template.clone());
            }
        }
    }

    /// Takes out the group whose turn it is, to be given to [`Backlog::put_back`].
    pub(crate) fn take_next(&mut self) -> Option<Group> {
        self.groups.remove(&self.due.pop_first()?.1)
    }

    /// A group that is not done with goes behind its equals, so that one that keeps growing starves none of them.
    pub(crate) fn put_back(&mut self, mut group: Group) {
        if group.pods.is_empty() {
            return;
        }
        if group.verdict.is_none() || !group.untold.is_empty() {
            self.turns_given += 1;
            group.turn.1 = self.turns_given;
            self.due.insert(group.turn, group.template.clone());
        }
        self.groups.insert(group.template.clone(), group);
    }
}

impl Group {
    pub(crate) fn size(&self) -> usize {
        self.pods.len()
    }

    pub(crate) fn oldest(&self) -> Option<&Stored<Pod>> {
        self.pods.values().next()
    }

    pub(crate) fn take_oldest(&mut self) -> Option<Stored<Pod>> {
        let (seniority, pod) = self.pods.pop_first()?;
        self.untold.remove(&seniority);
        Some(pod)
    }

    /// Records how a try ended: with a verdict, if it ran out of room.
    pub(crate) fn judge(&mut self, verdict: Option<Verdict>) {
        if verdict != self.verdict {
            let untold =
                |verdict| self.pods.iter().filter(move |(_, pod)| !is_told(pod, verdict)).map(|(key, _)| key.clone());
            self.untold = verdict.iter().flat_map(untold).collect();
            self.verdict = verdict;
        }
    }

    /// A pod that has yet to be told why it waits, and what to tell it. It stays in the group.
    pub(crate) fn next_untold(&mut self) -> Option<(&Stored<Pod>, &Verdict)> {
        Some((self.pods.get(&self.untold.pop_first()?)?, self.verdict.as_ref()?))
    }
}

/// Telling a pod also ends its nomination.
fn is_told(pod: &Stored<Pod>, verdict: &Verdict) -> bool {
    let Applicant { template, told, .. } = pod.summary();
    let is_nominated = template.as_ref().is_some_and(|template| template.nomination.is_some());
    verdict.reason.is_none() || told.as_ref() == Some(&verdict.message) && !is_nominated
}
