//! Runs pods until enough have succeeded, or too many have failed.

mod attempt;
mod backoff;
mod expiry;
mod failure_policy;
mod indexes;
mod orphans;
mod plan;
mod staffing;
mod summary;
mod tally;
mod verdict;

use std::collections::BTreeSet;

use coracle_api::batch::v1::{Job, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_registry::{Registry, Stored};
use coracle_store::{Change, CollectionId, Header};
use foldhash::HashMap;
use jiff::Timestamp;

use self::attempt::{TRACKING, attempt};
use self::backoff::Streak;
pub use self::expiry::job_expiry;
pub use self::orphans::job_orphans;
pub(crate) use self::summary::{JobSummary, SCHEDULED_AT};
use crate::claims::{Claimant, Claims, controller_of, is_controlled_by};
use crate::pace::Paces;

const ACCOUNT: &str = "job-controller";

/// The `managedBy` that means this controller.
const MANAGER: &str = "kubernetes.io/job-controller";

impl Claimant for shape::Job {
    const FINALIZER: Option<&str> = Some(TRACKING);

    fn selector(job: Job<'_>) -> Option<LabelSelector> {
        job.spec().selector().get()?.parse().ok().filter(|_| is_ours(job) && !summary::is_finished(job.status()))
    }
}

fn is_ours(job: Job<'_>) -> bool {
    job.spec().managed_by().is_none_or(|manager| manager == MANAGER)
}

pub fn jobs(registry: &Registry) -> impl Controller + use<> {
    Jobs { claims: Claims::new(registry), paces: Paces::default(), runs: HashMap::default() }
}

struct Jobs {
    claims: Claims<shape::Job, Pod>,
    paces: Paces,
    runs: HashMap<Name, Run>,
}

/// What is remembered of a Job that is under way.
struct Run {
    uid: Text,
    /// Its pods that are not known to be closed, so that a plan costs nothing for those that are.
    open: BTreeSet<Text>,
    streak: Streak,
}

impl Run {
    fn new(job: &Header, pods: &[Stored<Pod>]) -> Self {
        let open = pods.iter().map(|pod| pod.name().into()).collect();
        Self { uid: job.uid().into(), open, streak: Streak::default() }
    }
}

impl Controller for Jobs {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller(ACCOUNT)
    }

    fn follows(&self) -> Vec<CollectionId> {
        self.claims.collections()
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.claims.owners.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        (self.paces, self.runs) = Default::default();
        self.claims.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        self.claims.observe(change, queue, |old, new| attempt(old) != attempt(new));
        if let Some(pod) = &change.new
            && let Some(run) = controller_of::<shape::Job>(pod).and_then(|job| self.runs.get_mut(&job))
        {
            run.open.insert(pod.name().into());
        }
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let (run, found) = (self.runs.remove(key), self.claims.owners.get(&key.namespace, &key.name));
        let found = found.map(|stored| (stored.decode(), stored)).filter(|(job, _)| is_ours(job.view()));
        let Some((job, stored)) = found else {
            self.paces.forget(key);
            return Plan::default();
        };
        let (job, spec) = (job.view(), job.view().spec());
        let run = run.filter(|run| run.uid == stored.uid());
        let mut run = run.unwrap_or_else(|| Run::new(&stored, &self.claims.controlled_by(&stored)));

        let mut candidates = self.claims.strays_for(&stored);
        let selector = shape::Job::selector(job);
        let is_selected = |pod: &Header| selector.as_ref().is_none_or(|it| it.matches(|key| pod.label(key)));
        run.open.retain(|name| {
            let pod = self.claims.dependents.get(&key.namespace, name).filter(|pod| is_controlled_by(pod, &stored));
            let open = pod.filter(|pod| !attempt(pod).is_closed() || !is_selected(pod));
            open.map(|pod| candidates.push(pod)).is_some()
        });

        let size = spec.completions().get().max(*spec.parallelism()).unwrap_or(1);
        let pace = self.paces.of(key, job.metadata(), size, now);
        let plan = plan::plan(&stored, job, candidates, &mut run.streak, &pace, now);
        if summary::is_finished(job.status()) && plan.actions.is_empty() {
            self.paces.forget(key);
        } else {
            self.runs.insert(key.clone(), run);
        }
        pace.resumed(plan, now)
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        self.paces.finished(key, &self.claims.owners, outcomes, queue)
    }
}
