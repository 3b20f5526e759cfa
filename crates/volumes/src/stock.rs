use std::collections::BTreeMap;

use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_control::{Links, Name};
use coracle_object::{Quantity, Text};
use coracle_registry::Stored;
use foldhash::HashMap;

use crate::{AccessModes, Claim, Volume};

/// By size, and then by name.
type Shelf = BTreeMap<(Quantity, Text), Stored<PersistentVolume>>;

/// The volumes that a claim may be given, arranged so that finding one does not visit the rest.
#[derive(Default)]
pub struct Stock {
    volumes: HashMap<Text, Stored<PersistentVolume>>,
    /// By storage class.
    free: HashMap<Text, BTreeMap<AccessModes, Shelf>>,
    by_claim: Links<Name, Text>,
}

impl Stock {
    /// Adds, changes or removes a volume.
    pub fn set(&mut self, name: &str, volume: Option<&Stored<PersistentVolume>>) {
        let name = Text::new(name);
        if let Some(old) = self.volumes.remove(&name) {
            let Volume { class, modes, size, claim, .. } = old.summary();
            claim.iter().for_each(|claim| self.by_claim.remove(claim, &name));
            if let Some(shelves) = self.free.get_mut(class) {
                shelves.get_mut(modes).and_then(|shelf| shelf.remove(&(*size, name.clone())));
                shelves.retain(|_, shelf| !shelf.is_empty());
                if shelves.is_empty() {
                    self.free.remove(class);
                }
            }
        }
        let Some(volume) = volume else { return };
        let Volume { class, modes, size, claim, .. } = volume.summary();
        claim.iter().for_each(|claim| self.by_claim.insert(claim.clone(), name.clone()));
        if Self::is_free(volume) {
            let shelf = self.free.entry(class.clone()).or_default().entry(*modes).or_default();
            shelf.insert((*size, name.clone()), volume.clone());
        }
        self.volumes.insert(name, volume.clone());
    }

    pub fn is_free(volume: &Stored<PersistentVolume>) -> bool {
        let Volume { claim, phase, .. } = volume.summary();
        claim.is_none() && phase == "Available" && !volume.is_being_deleted()
    }

    /// Whether a free volume would do for a claim of its storage class.
    pub fn suits(volume: &Stored<PersistentVolume>, claim: &Claim) -> bool {
        volume.summary::<Volume>().shortfall(claim).is_none()
            && claim.selector.as_ref().is_none_or(|selector| selector.matches(|key| volume.label(key)))
    }

    /// The volumes that refer to a claim of this name.
    pub fn naming(&self, claim: &Name) -> impl Iterator<Item = &Stored<PersistentVolume>> + use<'_> {
        self.by_claim.of(claim).filter_map(|name| self.volumes.get(name))
    }

    /// A volume that waits for this claim and would do. No other may then be given to it.
    pub fn set_aside_for(&self, claim: &Stored<PersistentVolumeClaim>) -> Option<&Stored<PersistentVolume>> {
        self.naming(&Name::of(claim)).find(|stored| {
            let volume: &Volume = stored.summary();
            volume.is_for(claim) && volume.shortfall(claim.summary()).is_none() && !stored.is_being_deleted()
        })
    }

    /// The free volumes that would do: those with the fewest access modes first, and of those the smallest.
    pub fn free_for<'a, 'c>(
        &'a self,
        claim: &'c Claim,
    ) -> impl Iterator<Item = &'a Stored<PersistentVolume>> + use<'a, 'c> {
        let shelves =
            self.free.get(&claim.class).into_iter().flatten().filter(|(modes, _)| modes.includes(claim.modes));
        let large_enough = shelves.flat_map(|(_, shelf)| shelf.range((claim.size, Text::default())..));
        large_enough.map(|(_, volume)| volume).filter(|volume| Self::suits(volume, claim))
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_claim_is_offered_the_plainest_and_then_the_smallest_volume_that_would_do() {
        let mut stock = Stock::default();
        for (name, size, metadata, spec, phase) in [
            ("large", 9, "labels: {disk: ssd}", "accessModes: [ReadWriteOnce]", "Available"),
            ("medium", 5, "", "accessModes: [ReadWriteOnce]", "Available"),
            ("tiny", 1, "", "accessModes: [ReadWriteOnce]", "Available"),
            ("shared", 2, "", "accessModes: [ReadWriteOnce, ReadWriteMany]", "Available"),
            ("block", 2, "", "accessModes: [ReadWriteOnce], volumeMode: Block", "Available"),
            ("fast", 2, "", "accessModes: [ReadWriteOnce], storageClassName: fast", "Available"),
            ("gold", 2, "", "accessModes: [ReadWriteOnce], volumeAttributesClassName: gold", "Available"),
            ("new", 2, "", "accessModes: [ReadWriteOnce]", "Pending"),
            ("kept", 2, "", "accessModes: [ReadWriteOnce], claimRef: {name: other}", "Available"),
            ("going", 2, "deletionTimestamp: '2024-01-01T00:00:00Z'", "accessModes: [ReadWriteOnce]", "Available"),
            ("gone", 2, "", "accessModes: [ReadWriteOnce]", "Available"),
        ] {
            let volume = format!(
                "{{metadata: {{name: {name}, {metadata}}}, spec: {{capacity: {{storage: {size}}}, {spec}}}, \
                 status: {{phase: {phase}}}}}"
            );
            stock.set(name, Some(&stored(&volume)));
        }
        stock.set("gone", None);
        for (spec, expected) in [
            ("accessModes: [ReadWriteOnce]", "medium large shared"),
            ("accessModes: [ReadWriteMany]", "shared"),
            ("accessModes: [ReadOnlyMany]", ""),
            ("volumeMode: Block", "block"),
            ("storageClassName: fast", "fast"),
            ("volumeAttributesClassName: gold", "gold"),
            ("selector: {matchLabels: {disk: ssd}}", "large"),
        ] {
            let claim: Stored<PersistentVolumeClaim> =
                stored(&format!("spec: {{resources: {{requests: {{storage: 2}}}}, {spec}}}"));
            let offered = Vec::from_iter(stock.free_for(claim.summary()).map(|volume| volume.name()));
            assert_eq!(offered.join(" "), expected, "{spec}");
        }
    }
}
