//! The pods that a workload would make. A cluster accepts a Deployment whose every pod it will refuse.

use std::collections::HashSet;

use coracle_api::apps::v1::{ReplicaSet, StatefulSet};
use coracle_api::batch::v1::CronJob;
use coracle_api::core::v1::PodDraft;
use coracle_object::Map;
use coracle_registry::Served;

use crate::manifests::{Remark, loose};

pub(super) struct Sample {
    pub(super) pod: PodDraft,
    /// Where the workload has its template.
    path: &'static str,
}

impl Sample {
    /// `None` for what is not a workload.
    pub(super) fn of(served: &Served, workload: impl FnOnce() -> Option<Map>) -> Option<Self> {
        let kind = served.type_.meta().kind;
        let (owner_version, owner_kind) = match kind {
            _ if served.is_custom() => return None,
            "Deployment" => ("apps/v1", "ReplicaSet"),
            "CronJob" | "Job" => ("batch/v1", "Job"),
            "DaemonSet" | "ReplicaSet" | "StatefulSet" => ("apps/v1", kind),
            "ReplicationController" => ("v1", kind),
            _ => return None,
        };
        let workload = workload()?;
        let (template, path) = match kind {
            "CronJob" => {
                (CronJob::of(&workload).spec().job_template().spec().template(), "spec.jobTemplate.spec.template")
            }
            _ => (ReplicaSet::of(&workload).spec().template(), "spec.template"),
        };

        let (mut pod, metadata) = (PodDraft::new(), ReplicaSet::of(&workload).metadata());
        pod.spec().assign(template.spec());
        pod.metadata().labels().set(template.metadata().labels());
        pod.metadata().annotations().set(template.metadata().annotations());
        pod.metadata().namespace().set(metadata.namespace());
        pod.metadata().name().set(metadata.name());
        let owner = pod.metadata().owner_references().append();
        owner.api_version().set(owner_version);
        owner.kind().set(owner_kind);
        owner.name().set(metadata.name());
        owner.uid().set(metadata.uid());
        owner.controller().set(true);
        if kind == "StatefulSet" {
            add_claims(&mut pod, StatefulSet::of(&workload));
        }
        Some(Self { pod, path })
    }

    /// A remark about the pod, as one about the workload.
    pub(super) fn refer(&self, remark: Remark) -> Remark {
        let field = loose::join(self.path, &remark.field);
        match remark.is_error() {
            true => Remark::error(&field, format_args!("its pods would be refused: {}", remark.message)),
            false => Remark { field: field.into(), ..remark },
        }
    }
}

fn add_claims(pod: &mut PodDraft, set: StatefulSet<'_>) {
    let names = set.spec().volume_claim_templates().iter().map(|claim| *claim.metadata().name());
    let taken: HashSet<&str> = names.clone().collect();
    pod.spec().volumes().retain(|volume| !taken.contains(*volume.name()));
    for name in names {
        let volume = pod.spec().volumes().append();
        volume.name().set(name);
        volume.persistent_volume_claim().edit().claim_name().set(name);
    }
}

/// Whether a warning about a workload says nothing that the refusal of its pods does not.
pub(super) fn foretells(warning: &Remark, refusal: &Remark) -> bool {
    let violation = warning.message.strip_prefix("would violate ");
    refusal.is_error() && violation.is_some_and(|violation| refusal.message.ends_with(violation))
}
