//! Counts each of a Job's pods exactly once, whichever writes fail and whenever the cluster restarts.
//!
//! A pod that has ended goes through three plans. The first enters it in the status as uncounted, the second takes off
//! its finalizer, and the third moves it to a count. An indexed Job's successes need only their indexes.

use std::collections::BTreeMap;

use coracle_api::batch::v1::{Job, JobSpec, JobStatusDraft};
use coracle_api::core::v1::shape::Pod;
use coracle_registry::Stored;
use foldhash::HashSet;

use super::attempt::{Stage, attempt};
use super::failure_policy::{Ruling, has_failed, ruling};
use super::indexes::Indexes;
use super::verdict::Verdict;
use crate::BURST;

/// How things stand once all the pods that have ended are counted.
pub(super) struct Tally<'a> {
    job: Job<'a>,
    pub(super) pods: &'a [Stored<Pod>],
    pub(super) succeeded: i64,
    pub(super) failed: i64,
    pub(super) completed_indexes: Indexes,
    pub(super) failed_indexes: Indexes,
    /// Why the failure policy fails the whole Job, if it does.
    pub(super) fatal: Option<String>,
    /// The last failed pod of each index that awaits another. It is held, as the only record of the index's failures.
    pub(super) held: BTreeMap<i32, &'a Stored<Pod>>,
    /// The uids that the stored status has as uncounted.
    entered: HashSet<&'a str>,
}

pub(super) fn is_indexed(spec: JobSpec<'_>) -> bool {
    spec.completion_mode() == Some("Indexed")
}

/// The pod's index, if that is one of the Job's.
pub(super) fn index_of(spec: JobSpec<'_>, pod: &Stored<Pod>) -> Option<i32> {
    attempt(pod).index.filter(|index| is_indexed(spec) && Some(*index) < *spec.completions())
}

fn can_count(spec: JobSpec<'_>, pod: &Stored<Pod>) -> bool {
    !is_indexed(spec) || index_of(spec, pod).is_some()
}

impl<'a> Tally<'a> {
    pub(super) fn new(job: Job<'a>, pods: &'a [Stored<Pod>]) -> Self {
        let (spec, status) = (job.spec(), job.status());
        let (uncounted, completions) = (status.uncounted_terminated_pods().or_blank(), spec.completions().unwrap_or(0));
        let mut tally = Self {
            job,
            pods,
            succeeded: i64::from(*status.succeeded()) + uncounted.succeeded().len() as i64,
            failed: i64::from(*status.failed()) + uncounted.failed().len() as i64,
            completed_indexes: Indexes::parse(&status.completed_indexes(), completions),
            failed_indexes: Indexes::parse(status.failed_indexes().unwrap_or_default(), completions),
            fatal: None,
            held: BTreeMap::new(),
            entered: uncounted.succeeded().texts().chain(uncounted.failed().texts()).collect(),
        };
        for pod in tally.tracked().filter(|pod| can_count(spec, pod)) {
            if !tally.entered.contains(pod.uid()) {
                tally.add(pod);
            }
        }
        if is_indexed(spec) {
            tally.succeeded = tally.completed_indexes.count().into();
        }
        if spec.backoff_limit_per_index().is_some() {
            tally.hold_last_failures();
        }
        tally
    }

    fn tracked(&self) -> impl Iterator<Item = &'a Stored<Pod>> + use<'a> {
        self.pods.iter().filter(|pod| attempt(pod).is_tracked)
    }

    pub(super) fn at_stage(&self, stage: Stage) -> impl Iterator<Item = &'a Stored<Pod>> + use<'a> {
        self.pods.iter().filter(move |pod| attempt(pod).stage == stage)
    }

    /// An index that has succeeded or failed stays so.
    fn is_open(&self, index: i32) -> bool {
        !self.completed_indexes.contains(index) && !self.failed_indexes.contains(index)
    }

    fn add(&mut self, stored: &Stored<Pod>) {
        let (spec, pod) = (self.job.spec(), attempt(stored));
        let index = index_of(spec, stored).filter(|index| self.is_open(*index));
        if pod.stage == Stage::Succeeded {
            self.succeeded += 1;
            index.into_iter().for_each(|index| self.completed_indexes.insert(index));
        } else if has_failed(spec, pod) {
            let ruling = ruling(spec, &pod.end);
            let is_last_try = |limit| ruling == Ruling::FailIndex || pod.earlier_failures[0] >= limit;
            if ruling != Ruling::Ignore {
                self.failed += 1;
                let lost = index.filter(|_| spec.backoff_limit_per_index().is_some_and(is_last_try));
                lost.into_iter().for_each(|index| self.failed_indexes.insert(index));
            }
            if let Ruling::FailJob(why) = ruling {
                self.fatal.get_or_insert_with(|| format!("The pod {} {why}.", stored.name()));
            }
        }
    }

    fn hold_last_failures(&mut self) {
        let spec = self.job.spec();
        let busy: HashSet<i32> = self.at_stage(Stage::Active).filter_map(|pod| index_of(spec, pod)).collect();
        let lateness = |pod| (attempt(pod).earlier_failures.map(i64::from).iter().sum::<i64>(), attempt(pod).end.at);
        for pod in self.tracked().filter(|pod| has_failed(spec, attempt(pod))) {
            if let Some(index) = index_of(spec, pod).filter(|index| self.is_open(*index) && !busy.contains(index))
                && self.held.get(&index).is_none_or(|held| lateness(held) <= lateness(pod))
            {
                self.held.insert(index, pod);
            }
        }
    }

    /// Brings the counts in `status` up to date, and gives the pods that the stored status has all that it needs of.
    pub(super) fn settle(&self, verdict: Option<&Verdict>, status: &mut JobStatusDraft) -> Vec<&'a Stored<Pod>> {
        let (spec, before) = (self.job.spec(), self.job.status());
        let tracked: HashSet<&str> = self.tracked().map(|pod| pod.uid()).collect();
        let uncounted = before.uncounted_terminated_pods().or_blank();
        let [(mut succeeded, successes), (mut failed, failures)] = [uncounted.succeeded(), uncounted.failed()]
            .map(|uids| uids.texts().partition::<Vec<&str>, _>(|uid| tracked.contains(uid)));
        status.succeeded().set(before.succeeded().saturating_add(successes.len() as i32));
        status.failed().set(before.failed().saturating_add(failures.len() as i32));

        let completed_before = Indexes::parse(&before.completed_indexes(), i32::MAX);
        let (is_over, mut settled) = (verdict.is_some() || self.job.metadata().is_being_deleted(), Vec::new());
        for stored in self.tracked() {
            let (pod, index) = (attempt(stored), index_of(spec, stored));
            let is_held = index.and_then(|index| self.held.get(&index)).is_some_and(|held| held.uid() == stored.uid());
            let has_succeeded = pod.stage == Stage::Succeeded;
            // The pods that a failed Job cuts short have failed too.
            let has_failed = has_failed(spec, pod) || verdict.is_some_and(|verdict| !verdict.is_success);
            let has_room = succeeded.len() + failed.len() < BURST;
            match index {
                _ if self.entered.contains(stored.uid()) => settled.push(stored),
                _ if !is_over && (is_held || !has_succeeded && !has_failed) => {}
                _ if !can_count(spec, stored) => settled.push(stored),
                Some(index) if has_succeeded => {
                    let is_known = completed_before.contains(index) || self.failed_indexes.contains(index);
                    settled.extend(is_known.then_some(stored));
                }
                None if has_succeeded => succeeded.extend(has_room.then(|| stored.uid())),
                _ if has_failed && ruling(spec, &pod.end) != Ruling::Ignore => {
                    failed.extend(has_room.then(|| stored.uid()));
                }
                _ => settled.push(stored),
            }
        }

        let uncounted = status.uncounted_terminated_pods().edit();
        uncounted.succeeded().set(succeeded);
        uncounted.failed().set(failed);
        if is_indexed(spec) {
            status.succeeded().set(self.completed_indexes.count());
            status.completed_indexes().set(self.completed_indexes.to_string());
            status.failed_indexes().set(spec.backoff_limit_per_index().map(|_| self.failed_indexes.to_string()));
        }
        settled
    }
}
