//! Replays every write, and checks what must hold at each one.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::apps::v1::{self as apps, shape::Deployment, shape::ReplicaSet};
use coracle_api::batch::v1::{self as batch, shape::Job};
use coracle_api::core::v1::{self as core, shape::Pod};
use coracle_api::{Draft, IntOrText, Shape, View};
use coracle_registry::Registry;
use coracle_store::{Change, Revision};

use super::mischief::NODE_CPUS;

const TRACKING: &str = "batch.kubernetes.io/job-tracking";

type Uid = String;

#[derive(Default)]
pub(super) struct Referee {
    revision: Revision,
    pods: BTreeMap<Uid, Draft<Pod>>,
    sets: BTreeMap<Uid, Draft<ReplicaSet>>,
    deployments: BTreeMap<Uid, Draft<Deployment>>,
    jobs: BTreeMap<Uid, Draft<Job>>,
    /// Deployments that were resized or lost something since the cluster last settled, by name. Their controller may
    /// have acted on what was true just before.
    disturbed: BTreeSet<String>,
    /// The pods of each Job that ended or were deleted while it tracked them, and whether each succeeded.
    ended: BTreeMap<Uid, BTreeMap<Uid, bool>>,
}

/// An object before and after a write.
struct Write<S: Shape>([Option<Draft<S>>; 2]);

impl<S: Shape> Write<S> {
    /// Also brings `known` up to date, if the change is to its kind.
    fn of(change: &Change, registry: &Registry, known: &mut BTreeMap<Uid, Draft<S>>) -> Option<Self> {
        let [_, new] = registry.objects::<S>().sides(change)?;
        let (uid, new) = (change.sides().next()?.uid(), new.map(|new| new.decode()));
        let old = known.remove(uid);
        known.extend(new.clone().map(|new| (uid.into(), new)));
        Some(Self([old, new]))
    }

    fn sides(&self) -> [Option<View<'_, S>>; 2] {
        self.0.each_ref().map(|side| side.as_ref().map(Draft::view))
    }
}

impl Referee {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { revision: registry.store().revision(), ..Self::default() }
    }

    /// Nothing may be writing.
    pub(super) fn review(&mut self, registry: &Registry) {
        let catalog = registry.catalog();
        let kinds = [catalog.of::<Pod>(), catalog.of::<ReplicaSet>(), catalog.of::<Deployment>(), catalog.of::<Job>()];
        let since = |collection| registry.store().changes_since(collection, self.revision).unwrap();
        let mut changes: Vec<Change> = kinds.iter().map(|kind| kind.collection).flat_map(since).collect();
        changes.sort_by_key(|change| change.revision);
        for change in &changes {
            if let Some(write) = Write::of(change, registry, &mut self.pods) {
                self.check_room(write.sides());
                self.check_availability(write.sides());
                self.note_end(write.sides());
            } else if let Some(write) = Write::of(change, registry, &mut self.sets) {
                self.check_surge(write.sides());
            } else if let Some(write) = Write::of(change, registry, &mut self.deployments) {
                self.note_resize(write.sides());
            } else if let Some(write) = Write::of(change, registry, &mut self.jobs) {
                self.note_failure(write.sides());
                self.check_counts(write.sides());
            }
        }
        self.revision = registry.store().revision();
    }

    pub(super) fn settled(&mut self) {
        // A resize in the middle of a rollout is shared out in proportion, and bounds apply again once it has ended.
        let is_rolling =
            |name: &String| self.sets_of(name).filter(|set| set.spec().replicas().get() > Some(0)).count() > 1;
        self.disturbed = self.disturbed.iter().filter(|name| is_rolling(name)).cloned().collect();
    }

    fn check_room(&self, [old, new]: [Option<core::Pod<'_>>; 2]) {
        let node = new.map_or("", |pod| *pod.spec().node_name());
        if node.is_empty() || old.is_some_and(|pod| !pod.spec().node_name().is_empty()) || !new.is_some_and(has_cpu) {
            return;
        }
        let residents = self.pods.values().map(Draft::view).filter(|pod| pod.spec().node_name() == node);
        let used = residents.filter(|pod| has_cpu(*pod) && !pod.status().is_finished()).count();
        assert!(used <= NODE_CPUS, "{node} has pods that ask for {used} CPUs");
    }

    fn check_availability(&mut self, [old, new]: [Option<core::Pod<'_>>; 2]) {
        let Some(old) = old.filter(|old| is_serving(*old) && !new.is_some_and(is_serving)) else { return };
        let app = old.metadata().labels().text("app").unwrap_or_default();
        let Some((deployment, _, unavailable)) = self.undisturbed(app) else { return };

        let set = old.metadata().controller().and_then(|owner| self.sets.get(*owner.uid())).map(Draft::view);
        let siblings = self.pods.values().map(Draft::view).filter(|pod| {
            !pod.metadata().is_being_deleted()
                && pod.metadata().controller().map(|it| *it.uid()) == set.map(|set| *set.metadata().uid())
        });
        let is_scaled_down = new.is_some_and(|pod| pod.metadata().is_being_deleted())
            && set.is_some_and(|set| set.spec().replicas().get() <= Some(siblings.count() as i32));
        if !is_scaled_down {
            self.disturbed.insert(app.into());
            return;
        }
        let ours = self.pods.values().map(Draft::view).filter(|pod| pod.metadata().labels().text("app") == Some(app));
        let (left, wanted) = (ours.filter(|pod| is_serving(*pod)).count() as i32, replicas(deployment));
        assert!(left >= wanted - unavailable, "{app} is down to {left} of {wanted} pods");
    }

    fn check_surge(&mut self, [old, new]: [Option<apps::ReplicaSet<'_>>; 2]) {
        let app = old.or(new).unwrap().metadata().labels().text("app").unwrap();
        let size = |set: Option<apps::ReplicaSet<'_>>| set.and_then(|set| set.spec().replicas().get()).unwrap_or(0);
        if new.is_none_or(|set| set.metadata().is_being_deleted()) {
            self.disturbed.insert(app.into());
        } else if let Some((deployment, surge, _)) = self.undisturbed(app).filter(|_| size(new) > size(old)) {
            let (total, wanted) = (self.sets_of(app).map(|set| size(Some(set))).sum::<i32>(), replicas(deployment));
            assert!(total <= wanted + surge, "{app} asks for {total} pods, for {wanted} replicas");
        }
    }

    fn note_resize(&mut self, [old, new]: [Option<apps::Deployment<'_>>; 2]) {
        if old.map(replicas) != new.filter(|new| !new.metadata().is_being_deleted()).map(replicas) {
            self.disturbed.insert(old.or(new).unwrap().metadata().name().to_string());
        }
    }

    /// The Deployment, its surge, and how many of its pods may be unavailable.
    fn undisturbed(&self, name: &str) -> Option<(apps::Deployment<'_>, i32, i32)> {
        let mut all = self.deployments.values().map(Draft::view);
        let deployment = all.find(|each| each.metadata().name() == name && !self.disturbed.contains(name))?;
        let rolling = deployment.spec().strategy().rolling_update().or_blank();
        let [Some(IntOrText::Int(surge)), Some(IntOrText::Int(unavailable))] =
            [rolling.max_surge().get(), rolling.max_unavailable().get()]
        else {
            unreachable!("both are given as numbers")
        };
        Some((deployment, surge, unavailable))
    }

    fn sets_of(&self, app: &str) -> impl Iterator<Item = apps::ReplicaSet<'_>> {
        let live = self.sets.values().map(Draft::view).filter(|set| !set.metadata().is_being_deleted());
        live.filter(move |set| set.metadata().labels().text("app") == Some(app))
    }

    fn note_end(&mut self, [_, new]: [Option<core::Pod<'_>>; 2]) {
        let Some(pod) = new.filter(|pod| pod.metadata().finalizers().contains(TRACKING)) else { return };
        if let Some(job) = pod.metadata().controller()
            && (pod.status().is_finished() || pod.metadata().is_being_deleted())
        {
            let ended = self.ended.entry(job.uid().to_string()).or_default();
            ended.insert(pod.metadata().uid().to_string(), pod.status().phase() == "Succeeded");
        }
    }

    /// A Job that has failed counts the pods that it still tracks as failures, even before it has deleted them.
    fn note_failure(&mut self, [_, new]: [Option<batch::Job<'_>>; 2]) {
        let Some(job) = new.filter(|job| job.status().conditions().is_true("FailureTarget")) else { return };
        let uid = *job.metadata().uid();
        for pod in self.pods.values().map(|pod| pod.view().metadata()) {
            if pod.finalizers().contains(TRACKING) && pod.controller().is_some_and(|owner| owner.uid() == uid) {
                self.ended.entry(uid.into()).or_default().entry(pod.uid().to_string()).or_default();
            }
        }
    }

    fn check_counts(&self, sides: [Option<batch::Job<'_>>; 2]) {
        let [Some(old), Some(new)] = sides else { return };
        let ([succeeded, failed], before, [successes, ends]) = (counts(new), counts(old), self.seen(new));
        assert!(succeeded >= before[0] && failed >= before[1], "a count went back: {:?}", new.status());
        assert!(succeeded <= successes && succeeded + failed <= ends, "{ends} pods ended: {:?}", new.status());
    }

    /// Every Job has finished, and has counted each of its pods once.
    pub(super) fn check_final_counts(&self, registry: &Registry) {
        for job in registry.objects::<Job>().all().iter().map(|job| job.view()) {
            let ([succeeded, failed], conditions) = (counts(job), job.status().conditions());
            assert_eq!(succeeded + failed, self.seen(job)[1], "{job:?}");
            match (conditions.is_true("Complete"), conditions.is_true("Failed")) {
                (true, false) => assert!(Some(succeeded) >= job.spec().completions().get(), "{job:?}"),
                (false, true) => assert!(Some(failed) > job.spec().backoff_limit().get(), "{job:?}"),
                _ => panic!("it has not finished: {job:?}"),
            }
        }
    }

    /// How many of its pods succeeded, and how many ended in any way.
    fn seen(&self, job: batch::Job<'_>) -> [i32; 2] {
        let ended = self.ended.get(*job.metadata().uid()).into_iter().flat_map(BTreeMap::values);
        [ended.clone().filter(|succeeded| **succeeded).count(), ended.count()].map(|count| count as i32)
    }
}

fn counts(job: batch::Job<'_>) -> [i32; 2] {
    [*job.status().succeeded(), *job.status().failed()]
}

fn replicas(deployment: apps::Deployment<'_>) -> i32 {
    deployment.spec().replicas().get().unwrap()
}

fn has_cpu(pod: core::Pod<'_>) -> bool {
    pod.metadata().labels().text("app") != Some("daemon")
}

pub(super) fn is_serving(pod: core::Pod<'_>) -> bool {
    pod.status().conditions().is_true("Ready") && !pod.status().is_finished() && !pod.metadata().is_being_deleted()
}
