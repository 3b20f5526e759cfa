//! Makes the claims of a pod's generic ephemeral volumes. The pod owns them, so they go when it does.

use coracle_api::Shape;
use coracle_api::core::v1::PersistentVolumeClaimDraft;
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_control::{
    Action, Controller, Identity, Links, Name, Notice, Outcome, Plan, Queue, has_field, owner_reference,
};
use coracle_object::{Reason, Text};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use coracle_volumes::{Mount, mounts};
use jiff::Timestamp;

/// `spec.volumes[].ephemeral`
const EPHEMERAL_VOLUME: &[&[u32]] = &[&[2], &[1], &[2], &[29]];

pub fn ephemeral_volumes(registry: &Registry) -> impl Controller + use<> {
    EphemeralVolumes { pods: registry.objects(), claims: registry.objects(), wanted_by: Links::default() }
}

struct EphemeralVolumes {
    pods: Objects<Pod>,
    claims: Objects<PersistentVolumeClaim>,
    /// The pods that want a claim of each name, whoever owns the one that has it now.
    wanted_by: Links<Name, Text>,
}

fn own_claims(pod: &Stored<Pod>) -> impl Iterator<Item = Name> {
    mounts(pod).iter().filter(|mount| mount.owner.is_some()).map(|mount| mount.claim.clone())
}

impl EphemeralVolumes {
    fn arrive(&mut self, pod: &Stored<Pod>, queue: &mut Queue<Name>) {
        if has_field(pod, EPHEMERAL_VOLUME) {
            self.wanted_by.relink(&pod.name().into(), [], own_claims(pod));
            queue.add(Name::of(pod));
        }
    }
}

impl Controller for EphemeralVolumes {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity { component: "ephemeral_volume", ..Identity::controller("ephemeral-volume-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.pods.collection(), self.claims.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.wanted_by = Links::default();
        self.pods.all().iter().for_each(|pod| self.arrive(pod, queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        if change.old.is_some() && change.new.is_some() {
            return;
        }
        match (self.pods.sides(change), self.claims.sides(change)) {
            (Some([_, Some(pod)]), _) => self.arrive(&pod, queue),
            (Some([Some(pod), _]), _) => self.wanted_by.relink(&pod.name().into(), own_claims(&pod), []),
            (_, Some([Some(claim), _])) => {
                queue.extend(self.wanted_by.of(&Name::of(&claim)).map(|pod| Name::new(claim.namespace(), pod)));
            }
            _ => {}
        }
    }

    fn plan(&mut self, name: &Name, _: Timestamp) -> Plan {
        let pod = self.pods.get(&name.namespace, &name.name);
        pod.map(|pod| plan(&pod, |claim| self.claims.get(&claim.namespace, &claim.name))).unwrap_or_default()
    }

    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], _: &mut Queue<Name>) -> Vec<Notice> {
        let refusals = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        let refusals = refusals.filter(|status| status.reason != Reason::AlreadyExists);
        let notice = |status| Some(failure(&self.pods.get(&name.namespace, &name.name)?, status));
        refusals.filter_map(notice).collect()
    }
}

fn failure(pod: &Stored<Pod>, why: impl std::fmt::Display) -> Notice {
    Notice::warning(Pod::TYPE, pod, "FailedBinding", format!("An ephemeral volume has no claim: {why}"))
}

fn plan(stored: &Stored<Pod>, existing: impl Fn(&Name) -> Option<Stored<PersistentVolumeClaim>>) -> Plan {
    let mut plan = Plan::default();
    if stored.is_being_deleted() {
        return plan;
    }
    let pod = stored.decode();
    for volume in pod.view().spec().volumes().iter() {
        let Some((source, mount)) = volume.ephemeral().zip(Mount::of(volume, pod.view())) else { continue };
        match existing(&mount.claim) {
            Some(claim) if mount.accepts(&claim) => {}
            Some(claim) => {
                plan.notices.push(failure(stored, format_args!("{:?} was not created for this pod", claim.name())));
            }
            None => {
                let (template, mut claim) =
                    (source.volume_claim_template().or_blank(), PersistentVolumeClaimDraft::new());
                let metadata = claim.metadata();
                metadata.namespace().set(&mount.claim.namespace);
                metadata.name().set(&mount.claim.name);
                metadata.labels().set(template.metadata().labels());
                metadata.annotations().set(template.metadata().annotations());
                metadata.owner_references().push(owner_reference::<Pod>(pod.view().metadata()));
                claim.spec().assign(template.spec());
                plan.actions.push(Action::create(claim));
            }
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::steps;

    #[test]
    fn a_missing_claim_is_made_and_a_strangers_is_left_alone() {
        for (metadata, owner, expected, warnings) in [
            ("", None, &["create PersistentVolumeClaim p-v"][..], 0),
            ("deletionTimestamp: '2024-01-01T00:00:00Z'", None, &[], 0),
            ("", Some("u"), &[], 0),
            ("", Some("earlier"), &[], 1),
        ] {
            let volumes = "[{name: named, persistentVolumeClaim: {claimName: c}}, {name: v, ephemeral: {}}]";
            let pod = stored(&format!("{{metadata: {{name: p, uid: u, {metadata}}}, spec: {{volumes: {volumes}}}}}"));
            let claim = |uid| stored(&format!("metadata: {{ownerReferences: [{{uid: {uid}, controller: true}}]}}"));
            let plan = plan(&pod, |_| owner.map(claim));
            assert_eq!(steps(&plan), expected);
            assert_eq!(plan.notices.len(), warnings);
        }
    }
}
