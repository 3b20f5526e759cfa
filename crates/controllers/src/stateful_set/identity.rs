//! What makes a pod the one with its ordinal: its name, labels and volumes.

use std::ops::Range;

use coracle_api::apps::v1::{StatefulSet, StatefulSetSpec, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_api::core::v1::{PersistentVolumeClaim, PodDraft, PodTemplateSpec, VolumeDraft};
use coracle_control::Action;
use coracle_registry::Stored;

use crate::history::REVISION_LABEL;
use crate::pods;

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

/// The ordinals that should have pods. Their end can pass 32 bits.
pub(super) fn ordinals(spec: StatefulSetSpec<'_>) -> Range<i64> {
    let start = i64::from(*spec.ordinals().or_blank().start());
    start..start + i64::from(spec.replicas().unwrap_or(1))
}

/// `db-2` is `db` and 2. Each ordinal has one spelling.
pub(super) fn split(name: &str) -> Option<(&str, i64)> {
    let (stem, digits) = name.rsplit_once('-').filter(|(_, digits)| *digits == "0" || !digits.starts_with('0'))?;
    Some((stem, digits.parse().ok()?))
}

pub(super) fn pod_name(set: StatefulSet<'_>, ordinal: i64) -> String {
    format!("{}-{ordinal}", set.metadata().name())
}

pub(super) fn claim_name(template: PersistentVolumeClaim<'_>, pod: &str) -> String {
    format!("{}-{pod}", template.metadata().name())
}

pub(super) fn new_pod(set: StatefulSet<'_>, ordinal: i64, template: PodTemplateSpec<'_>, revision: &str) -> PodDraft {
    let (mut pod, name) = (pods::pod_from::<shape::StatefulSet>(template, set.metadata()), pod_name(set, ordinal));
    pod.metadata().name().set(name.as_str());
    pod.metadata().labels().insert(REVISION_LABEL, revision);
    label(&mut pod, &name, ordinal);
    pod.spec().hostname().set(name.as_str());
    pod.spec().subdomain().set(set.spec().service_name());

    let claims = set.spec().volume_claim_templates();
    let claimed = claims.iter().map(|claim| {
        VolumeDraft::build(|volume| {
            volume.name().set(claim.metadata().name());
            volume.persistent_volume_claim().edit().claim_name().set(claim_name(claim, &name));
        })
    });
    let others = template.spec().volumes().iter();
    let others = others.filter(|volume| !claims.iter().any(|claim| claim.metadata().name() == volume.name()));
    pod.spec().volumes().set(claimed.chain(others.map(|volume| volume.to_draft())).collect::<Vec<_>>());
    pod
}

fn label(pod: &mut PodDraft, name: &str, ordinal: i64) {
    pod.metadata().labels().insert(NAME_LABEL, name);
    pod.metadata().labels().insert(INDEX_LABEL, ordinal.to_string());
}

/// For a pod that was adopted, or edited.
pub(super) fn relabel(pod: &Stored<Pod>, ordinal: i64) -> Option<Action> {
    (pod.label(NAME_LABEL) != Some(pod.name())).then(|| {
        let mut updated = pod.decode();
        label(&mut updated, pod.name(), ordinal);
        Action::update(updated)
    })
}
