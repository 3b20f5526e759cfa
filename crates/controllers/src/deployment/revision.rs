//! What marks a revision: the label with its template's hash, and the annotations that `kubectl rollout` reads.

use coracle_api::core::v1::{PodTemplateSpec, PodTemplateSpecDraft};
use coracle_api::meta::v1::{ObjectMeta, ObjectMetaDraft};

pub(super) const HASH_LABEL: &str = "pod-template-hash";

pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";
const HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub(super) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub(super) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub(super) const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const HISTORY_BYTES: usize = 2000;

pub(super) fn without_hash(template: PodTemplateSpec<'_>) -> PodTemplateSpecDraft {
    let mut template = template.to_draft();
    template.metadata().labels().remove(HASH_LABEL);
    template
}

/// An annotation that should hold a count. Anyone may have edited it.
pub(super) fn number(metadata: ObjectMeta<'_>, key: &str) -> Option<i64> {
    metadata.annotations().text(key)?.parse().ok().filter(|number| *number >= 0)
}

/// Whether an annotation passes from a Deployment to its set, and back again on a rollback.
pub(super) fn is_shared(key: &str) -> bool {
    ![REVISION, HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, ROLLBACK_TO, LAST_APPLIED].contains(&key)
}

pub(super) fn share_annotations(from: ObjectMeta<'_>, to: &mut ObjectMetaDraft) {
    to.annotations().extend(from.annotations().iter().filter(|(key, _)| is_shared(key)));
}

/// Makes a set's revision at least `revision`, and records the one that it had.
pub(super) fn promote(set: &mut ObjectMetaDraft, revision: i64) {
    let former = number(set.view(), REVISION);
    if former >= Some(revision) {
        return;
    }
    set.annotations().insert(REVISION, revision.to_string());
    if let Some(former) = former {
        let history = format!("{},{former}", set.view().annotations().text(HISTORY).unwrap_or_default());
        let mut kept = history.trim_start_matches(',');
        while kept.len() > HISTORY_BYTES
            && let Some((_, later)) = kept.split_once(',')
        {
            kept = later;
        }
        set.annotations().insert(HISTORY, kept);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_only_rises_and_leaves_a_bounded_history() {
        let long = "1,".repeat(999) + "22";
        for (before, want) in [
            ([None, None], [Some("5"), None]),
            ([Some("7"), None], [Some("7"), None]),
            ([Some("x"), None], [Some("5"), None]),
            ([Some("1"), None], [Some("5"), Some("1")]),
            ([Some("3"), Some("1")], [Some("5"), Some("1,3")]),
            ([Some("3"), Some(&*long)], [Some("5"), Some(&format!("{},3", &long[2..]))]),
        ] {
            let mut set = ObjectMetaDraft::new();
            set.annotations().extend([REVISION, HISTORY].into_iter().zip(before).filter(|(_, value)| value.is_some()));
            promote(&mut set, 5);
            assert_eq!([REVISION, HISTORY].map(|key| set.view().annotations().text(key)), want);
        }
    }
}
