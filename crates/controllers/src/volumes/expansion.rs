//! Hands a claim that has grown to whoever can expand its volume, which is always a driver outside the cluster's core.

use coracle_api::Shape;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_control::{Action, Controller, Identity, Name, Notice, Plan, Queue};
use coracle_object::Quantity;
use coracle_policy::migration;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use coracle_volumes::annotations::RESIZER;
use coracle_volumes::{Claim, Volume};
use jiff::Timestamp;

pub fn volume_expansion(registry: &Registry) -> impl Controller + use<> {
    Expansion { claims: registry.objects(), volumes: registry.objects() }
}

struct Expansion {
    claims: Objects<PersistentVolumeClaim>,
    volumes: Objects<PersistentVolume>,
}

/// The size that a bound claim asks for, if it has less.
fn wanted_size(claim: &Stored<PersistentVolumeClaim>) -> Option<Quantity> {
    let claim: &Claim = claim.summary();
    (claim.phase == "Bound" && claim.size > claim.capacity).then_some(claim.size)
}

impl Controller for Expansion {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity { component: "volume_expand", ..Identity::controller("expand-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.claims.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        queue.extend(self.claims.all().iter().filter(|claim| wanted_size(claim).is_some()).map(|it| Name::of(it)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        if let Some([old, Some(new)]) = self.claims.sides(change)
            && wanted_size(&new) > old.as_ref().and_then(wanted_size)
        {
            queue.add(Name::of(&new));
        }
    }

    fn plan(&mut self, name: &Name, _: Timestamp) -> Plan {
        let Some(claim) = self.claims.get(&name.namespace, &name.name) else { return Plan::default() };
        let volume = self.volumes.get("", &claim.summary::<Claim>().volume);
        volume.map(|volume| plan(&claim, &volume)).unwrap_or_default()
    }
}

fn plan(stored: &Stored<PersistentVolumeClaim>, volume: &Stored<PersistentVolume>) -> Plan {
    let mut plan = Plan::default();
    if wanted_size(stored).is_none() || volume.summary::<Volume>().claim_uid != stored.uid() {
        return plan;
    }
    let (mut claim, driver) = (stored.decode(), migration::driver_for(volume.decode().view().spec()));
    if let Some(driver) = driver.filter(|it| claim.view().metadata().annotations().text(RESIZER) != Some(it)) {
        claim.metadata().annotations().insert(RESIZER, driver);
        plan.actions.push(Action::update(claim));
    }
    let message = format!("Waiting for {} to expand the volume", driver.unwrap_or("an external controller"));
    plan.notices.push(Notice::normal(PersistentVolumeClaim::TYPE, stored, "ExternalExpanding", message));
    plan
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::written;

    #[test]
    fn a_grown_claim_is_handed_to_its_driver() {
        for (capacity, volume, resizer, is_told) in [
            (1, "claimRef: {uid: u}, csi: {driver: d}", None, true),
            (1, "claimRef: {uid: u}, awsElasticBlockStore: {volumeID: v}", Some("ebs.csi.aws.com"), true),
            (1, "claimRef: {uid: other}, csi: {driver: d}", None, false),
            (2, "claimRef: {uid: u}, csi: {driver: d}", None, false),
        ] {
            let claim = format!(
                "{{metadata: {{uid: u}}, spec: {{resources: {{requests: {{storage: 2}}}}}}, \
                 status: {{phase: Bound, capacity: {{storage: {capacity}}}}}}}"
            );
            let plan = plan(&stored(&claim), &stored(&format!("spec: {{{volume}}}")));
            let marked =
                written::<PersistentVolumeClaim>(&plan).and_then(|it| it.metadata().annotations().text(RESIZER));
            assert_eq!((marked, !plan.notices.is_empty()), (resizer, is_told), "{volume}");
        }
    }
}
