//! Which pods a Job that is under way should lose, and which it should gain.

use std::cmp::Reverse;

use coracle_api::batch::v1::{Job, JobSpec, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_api::core::v1::{ContainerDraft, PodDraft};
use coracle_control::{Action, Plan};
use coracle_registry::Stored;
use foldhash::HashSet;
use itertools::Itertools;
use jiff::Timestamp;

use super::attempt::{FAILURE_COUNT, IGNORED_FAILURE_COUNT, INDEX, Stage, TRACKING, attempt};
use super::backoff::retry_index_at;
use super::failure_policy::{Ruling, ruling, waits_for_stop};
use super::tally::{Tally, index_of, is_indexed};
use crate::pods;

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

/// What is kept of a `generateName`.
const PREFIX_BYTES: usize = 58;

/// How many pods should be active.
fn wanted(spec: JobSpec<'_>, tally: &Tally<'_>) -> usize {
    let parallelism = i64::from(spec.parallelism().unwrap_or(1));
    let wanted = match *spec.completions() {
        _ if spec.suspend() == Some(true) => 0,
        Some(completions) => parallelism.min(i64::from(completions) - tally.succeeded),
        None if tally.succeeded > 0 => return tally.at_stage(Stage::Active).count(),
        None => parallelism,
    };
    usize::try_from(wanted).unwrap_or(0)
}

/// The active pods that have no index of their own, and beyond those that are wanted, the ones that have done least.
pub(super) fn surplus<'a>(spec: JobSpec<'_>, tally: &Tally<'a>) -> Vec<&'a Stored<Pod>> {
    let (wanted, mut active) = (wanted(spec, tally), tally.at_stage(Stage::Active).collect_vec());
    let has_own_index = |taken: &mut HashSet<i32>, pod| {
        !is_indexed(spec) || index_of(spec, pod).is_some_and(|index| taken.insert(index))
    };
    let mut taken = HashSet::default();
    if active.len() <= wanted && active.iter().all(|pod| has_own_index(&mut taken, pod)) {
        return Vec::new();
    }
    active.sort_by_cached_key(|pod| {
        let summary = pods::summary(pod);
        // One that has been released was chosen by the last plan.
        let progress = (attempt(pod).is_tracked, !pod.node().is_empty(), summary.phase, summary.is_ready());
        let ready_since = summary.available_at(1);
        (Reverse(progress), ready_since, summary.restarts, summary.created)
    });
    taken.clear();
    let (mut kept, mut surplus): (Vec<_>, Vec<_>) = active.into_iter().partition(|pod| has_own_index(&mut taken, pod));
    surplus.extend(kept.drain(wanted.min(kept.len())..));
    surplus
}

/// Up to `batch` new pods. `retry_at` is when the Job's own back-off ends.
pub(super) fn recruits(
    job: Job<'_>,
    tally: &Tally<'_>,
    batch: usize,
    retry_at: Option<Timestamp>,
    now: Timestamp,
) -> Plan {
    let spec = job.spec();
    let stopping = tally.at_stage(Stage::Terminating).filter(|_| waits_for_stop(spec));
    let present = tally.at_stage(Stage::Active).chain(stopping).collect_vec();
    let lacking = wanted(spec, tally).saturating_sub(present.len());
    if lacking == 0 {
        return Plan::default();
    }
    if let again_at @ Some(_) = retry_at.filter(|time| *time > now && spec.backoff_limit_per_index().is_none()) {
        return Plan { again_at, ..Plan::default() };
    }
    if !is_indexed(spec) {
        return std::iter::repeat_n(Action::create(new_pod(job)), lacking.min(batch)).collect();
    }

    let mut taken = tally.completed_indexes.union(&tally.failed_indexes);
    present.iter().filter_map(|pod| index_of(spec, pod)).for_each(|index| taken.insert(index));
    let mut plan = Plan::default();
    for index in taken.missing(spec.completions().unwrap_or(0)).take(lacking) {
        let failed = tally.held.get(&index).copied();
        match failed.map(|pod| retry_index_at(attempt(pod))).filter(|time| *time > now) {
            Some(time) => plan.again_at = plan.again_at.into_iter().chain([time]).min(),
            None if plan.actions.len() < batch => plan.actions.push(Action::create(indexed_pod(job, index, failed))),
            None => break,
        }
    }
    plan
}

fn new_pod(job: Job<'_>) -> PodDraft {
    let mut pod = pods::pod_from::<shape::Job>(job.spec().template(), job.metadata());
    if !pod.view().metadata().finalizers().contains(TRACKING) {
        pod.metadata().finalizers().push(TRACKING);
    }
    pod
}

/// `failed` is the pod that it replaces.
fn indexed_pod(job: Job<'_>, index: i32, failed: Option<&Stored<Pod>>) -> PodDraft {
    let (mut pod, name, suffix) = (new_pod(job), *job.metadata().name(), format!("-{index}-"));
    let stem = &name[..name.floor_char_boundary(PREFIX_BYTES - suffix.len())];
    pod.metadata().generate_name().set(format!("{}{suffix}", stem.trim_end_matches('.')));
    pod.metadata().labels().insert(INDEX, index.to_string());
    pod.metadata().annotations().insert(INDEX, index.to_string());
    pod.spec().hostname().set(format!("{name}-{index}"));
    pod.spec().for_each_container(tell_index);

    if job.spec().backoff_limit_per_index().is_some() {
        let [counted, ignored] = failed.map(attempt).map_or([0, 0], |failed| {
            let ([counted, ignored], ruling) = (failed.earlier_failures, ruling(job.spec(), &failed.end));
            if ruling == Ruling::Ignore {
                [counted, ignored.saturating_add(1)]
            } else {
                [counted.saturating_add(1), ignored]
            }
        });
        pod.metadata().annotations().insert(FAILURE_COUNT, counted.to_string());
        if ignored > 0 {
            pod.metadata().annotations().insert(IGNORED_FAILURE_COUNT, ignored.to_string());
        }
    }
    pod
}

fn tell_index(container: &mut ContainerDraft) {
    if !container.view().env().iter().any(|variable| variable.name() == INDEX_VARIABLE) {
        let variable = container.env().append();
        variable.name().set(INDEX_VARIABLE);
        variable.value_from().edit().field_ref().edit().field_path().set(format!("metadata.labels['{INDEX}']"));
    }
}
