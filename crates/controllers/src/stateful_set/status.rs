use coracle_api::apps::v1::{StatefulSet, StatefulSetStatusDraft};
use coracle_api::core::v1::shape::Pod;
use coracle_registry::Stored;
use jiff::Timestamp;

use crate::history::REVISION_LABEL;
use crate::pods::{self, Phase};

/// `current` is the revision that the set is moving from, and `update` the one that it is moving to.
pub(super) fn status<'a>(
    set: StatefulSet<'_>,
    pods: impl Iterator<Item = &'a Stored<Pod>> + Clone,
    [current, update]: [&str; 2],
    now: Timestamp,
) -> StatefulSetStatusDraft {
    let spec = set.spec();
    let ready = pods.clone().map(pods::summary).filter(|pod| pod.phase == Phase::Running && pod.is_ready());
    let available = ready.clone().filter(|pod| pod.is_available(*spec.min_ready_seconds(), now));
    let staying = pods.clone().filter(|pod| !pod.is_being_deleted());
    let count_of = |revision| staying.clone().filter(|pod| pod.label(REVISION_LABEL) == Some(revision)).count() as i32;
    let (ready, updated) = (ready.count() as i32, count_of(update));
    let has_rolled_out =
        spec.update_strategy().type_() == "RollingUpdate" && ready.min(updated) >= spec.replicas().unwrap_or(1);
    let current = if has_rolled_out { update } else { current };

    let mut status = set.status().to_draft();
    status.observed_generation().set(set.metadata().generation());
    status.collision_count().or(0);
    status.ready_replicas().set(ready);
    status.available_replicas().set(available.count() as i32);
    status.current_revision().set(current);
    status.current_replicas().set(count_of(current));
    status.update_revision().set(update);
    status.updated_replicas().set(updated);
    status.replicas().set(pods.count() as i32);
    status
}
