//! Follows Services and the pods that they select.

use coracle_api::core::v1::{Service, ServiceDraft, shape};
use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_control::{Name, Plan, Queue};
use coracle_object::selector::{LabelSelector, Operator, Requirement};
use coracle_object::time::{self, Precision};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use itertools::{EitherOrBoth, Itertools};
use jiff::{SignedDuration, Timestamp};

use super::backend::Backend;
use super::{HEADLESS, TRIGGER_TIME};
use crate::selections::Selections;

/// A plan reads every pod of its Service. One with this many then rests, so that its changes are taken together.
const MANY_PODS: usize = 1000;
const REST_PER_POD: SignedDuration = SignedDuration::from_micros(100);

pub(super) struct Services {
    pub(super) objects: Objects<shape::Service>,
    pub(super) selections: Selections,
    /// Of every Service that has been planned for. It outlasts a new start, which must not miss that one has gone.
    last_plans: HashMap<Name, LastPlan>,
}

#[derive(Default)]
struct LastPlan {
    created: Option<Timestamp>,
    /// When each pod last became ready or unready, in order.
    transitions: Vec<Timestamp>,
    rests_until: Option<Timestamp>,
}

pub(super) enum Survey {
    Gone,
    /// It selects nothing, or is resting.
    Passed(Plan),
    Due(Selected),
}

pub(super) struct Selected {
    pub(super) stored: Stored<shape::Service>,
    pub(super) service: ServiceDraft,
    pub(super) pods: Vec<Stored<shape::Pod>>,
    /// The time of the earliest event that the last plan did not know of.
    pub(super) triggered: Option<Timestamp>,
}

fn selector(service: Service<'_>) -> Option<LabelSelector> {
    let labels = service.spec().selector();
    let equal = labels.iter().map(|(key, value)| Requirement::new(key, Operator::Equals, vec![value.get().into()]));
    equal.collect::<Result<_, _>>().ok().filter(|_| !labels.is_empty() && service.spec().type_() != "ExternalName")
}

impl Services {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { objects: registry.objects(), selections: Selections::new(registry), last_plans: HashMap::default() }
    }

    pub(super) fn collections(&self) -> impl Iterator<Item = CollectionId> {
        self.selections.collection().into_iter().chain([self.objects.collection()])
    }

    pub(super) fn start(&mut self, queue: &mut Queue<Name>) {
        self.selections.clear();
        for service in self.objects.all() {
            self.selections.set(&Name::of(&service), selector(service.decode().view()));
            queue.add(Name::of(&service));
        }
        queue.extend(self.last_plans.keys().cloned());
    }

    pub(super) fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let services = change.sides().filter(|object| object.collection() == self.objects.collection());
        queue.extend(services.map(|service| Name::of(service)));
        let standing = |pod: &Stored<_>| Backend::behind(pod).map(|it| (it.clone(), pod.is_being_deleted()));
        queue.extend(self.selections.observe(change, standing));
    }

    pub(super) fn survey(&mut self, name: &Name, now: Timestamp) -> Survey {
        let Some(stored) = self.objects.get(&name.namespace, &name.name) else {
            self.selections.set(name, None);
            self.last_plans.remove(name);
            return Survey::Gone;
        };
        let (service, last) = (stored.decode(), self.last_plans.entry(name.clone()).or_default());
        let selector = selector(service.view());
        let again_at = last.rests_until.filter(|until| *until > now);
        let is_passed = selector.is_none() || again_at.is_some();
        self.selections.set(name, selector);
        if is_passed {
            return Survey::Passed(Plan { again_at, ..Plan::default() });
        }

        let (pods, created) = (self.selections.selected_by(name), *service.view().metadata().creation_timestamp());
        let transitions = pods.iter().filter_map(|pod| Backend::behind(pod)?.readiness_changed).sorted().collect_vec();
        let mut both = transitions.iter().merge_join_by(&last.transitions, Ord::cmp);
        let triggered = if last.created == created { both.find_map(EitherOrBoth::just_left).copied() } else { created };
        let rest = (pods.len() >= MANY_PODS).then(|| REST_PER_POD.saturating_mul(pods.len() as i32));
        *last = LastPlan { created, transitions, rests_until: rest.and_then(|rest| now.checked_add(rest).ok()) };
        Survey::Due(Selected { stored, service, pods, triggered })
    }
}

impl Selected {
    /// Gives what is published for the Service the Service's own labels, and says whether it is headless.
    pub(super) fn label(&self, metadata: &mut ObjectMetaDraft) {
        metadata.labels().set(self.service.view().metadata().labels());
        match *self.service.view().spec().cluster_ip() {
            "" | "None" => metadata.labels().insert(HEADLESS, ""),
            _ => metadata.labels().remove(HEADLESS),
        }
    }

    /// For what is about to be written in any case. Proxies measure their own delay by this.
    pub(super) fn stamp(&self, metadata: &mut ObjectMetaDraft) {
        match self.triggered {
            Some(time) => metadata.annotations().insert(TRIGGER_TIME, time::format(time, Precision::Second)),
            None => metadata.annotations().remove(TRIGGER_TIME),
        }
    }
}
