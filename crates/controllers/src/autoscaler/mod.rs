//! Scales anything that has a `scale` subresource, by what its pods use or by other metrics.
//!
//! Each turn has up to three steps: a survey reads the scale and asks for metrics, a plan changes the scale, and a
//! last plan writes the status, which tells how that went.

mod demand;
mod history;
mod metric;
mod plan;
mod readings;
mod replicas;
mod survey;

use std::sync::{Arc, OnceLock};

use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler as Autoscaler;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use futures_util::future::BoxFuture;
use history::History;
use jiff::Timestamp;
use plan::{Selection, Verdict};
pub use survey::MetricsApis;
use survey::{Survey, Surveyor};

use crate::selections::Selections;

/// Metrics cannot be watched.
const PERIOD_SECONDS: i64 = 15;

pub fn autoscalers(registry: &Arc<Registry>, apis: Arc<dyn MetricsApis>) -> impl Controller + use<> {
    let (selections, (histories, steps)) = (Selections::new(registry), Default::default());
    let surveyor = Surveyor { registry: registry.clone(), apis };
    Autoscalers { autoscalers: registry.objects(), surveyor, selections, histories, steps }
}

fn identity() -> Identity {
    Identity::controller("horizontal-pod-autoscaler")
}

struct Autoscalers {
    autoscalers: Objects<Autoscaler>,
    surveyor: Surveyor,
    selections: Selections,
    histories: HashMap<Name, History>,
    steps: HashMap<Name, Step>,
}

enum Step {
    Surveyed(Arc<OnceLock<Survey>>),
    Rescaled(Box<Verdict>, Result<(), String>),
}

impl Autoscalers {
    fn judge(&mut self, autoscaler: &Stored<Autoscaler>, survey: &Survey, now: Timestamp) -> Verdict {
        let (key, selector) = (Name::of(autoscaler), survey.target.as_ref().ok().and_then(|it| it.selector().ok()));
        self.selections.set(&key, selector);
        let pods = self.selections.selected_by(&key);
        let holders = pods.iter().flat_map(|pod| self.selections.holders_of(pod));
        let rivals = holders.map(|holder| holder.name).filter(|name| *name != key.name).collect();
        let selection = Selection { pods, rivals };
        let readings = readings::of_each_metric(&self.surveyor.registry, survey, &selection.pods);
        plan::judge(autoscaler, &survey.target, &selection, &readings, self.histories.entry(key).or_default(), now)
    }
}

impl Controller for Autoscalers {
    type Key = Name;

    fn identity(&self) -> Identity {
        identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.autoscalers.collection(), self.selections.pods.collection()]
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.autoscalers.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.selections.clear();
        queue.extend(self.autoscalers.all().iter().map(|autoscaler| Name::of(autoscaler)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        match self.autoscalers.sides(change) {
            Some([Some(old), Some(new)]) if old.view().spec() == new.view().spec() => {}
            Some([old, new]) => {
                if let Some(gone) = old.filter(|_| new.is_none()) {
                    self.histories.remove(&Name::of(&gone));
                }
                queue.extend(change.sides().map(|autoscaler| Name::of(autoscaler)));
            }
            // A change of pods waits for the next turn.
            None => drop(self.selections.observe(change, |_| ())),
        }
    }

    fn inquire(&mut self, key: &Name) -> Option<BoxFuture<'static, ()>> {
        let autoscaler = self.autoscalers.get(&key.namespace, &key.name)?;
        let is_current = |survey: &Survey| survey.spec.view() == autoscaler.view().spec();
        match self.steps.get(key) {
            Some(Step::Surveyed(survey)) if survey.get().is_some_and(is_current) => return None,
            Some(Step::Rescaled(..)) => return None,
            _ => {}
        }
        let (surveyor, survey) = (self.surveyor.clone(), Arc::new(OnceLock::new()));
        self.steps.insert(key.clone(), Step::Surveyed(survey.clone()));
        Some(Box::pin(async move { drop(survey.set(surveyor.survey(&autoscaler).await)) }))
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let step = self.steps.remove(key);
        let Some(autoscaler) = self.autoscalers.get(&key.namespace, &key.name) else {
            self.histories.remove(key);
            self.selections.set(key, None);
            return Plan::default();
        };
        let mut verdict = match step {
            Some(Step::Surveyed(ref survey)) if let Some(survey) = survey.get() => self.judge(&autoscaler, survey, now),
            Some(Step::Rescaled(mut verdict, outcome)) => {
                verdict.rescaled(outcome, self.histories.entry(key.clone()).or_default(), now);
                *verdict
            }
            // It was made a moment ago.
            _ => return Plan { again_at: Some(now), ..Plan::default() },
        };
        if let Some(rescale) = verdict.take_rescale() {
            self.steps.insert(key.clone(), Step::Rescaled(Box::new(verdict), Ok(())));
            return Plan { again_at: Some(now), ..Plan::from_iter([rescale]) };
        }
        Plan { again_at: Some(coracle_clock::after(now, PERIOD_SECONDS)), ..verdict.report(&autoscaler) }
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        if let (Some(Step::Rescaled(_, outcome)), [(_, Err(status))]) = (self.steps.get_mut(key), outcomes) {
            *outcome = Err(status.message.clone());
            queue.add(key.clone());
        }
        Vec::new()
    }
}
