//! What is remembered of the few pods that are in trouble: what they wait for, and what has been said of them.

use coracle_control::Name;
use coracle_store::CollectionId;
use foldhash::{HashMap, HashSet};

use super::scene::Trouble;

/// An object whose change may help a pod.
pub(super) type Awaited = (CollectionId, Name);

#[derive(Default)]
pub(super) struct Waiting {
    by_object: HashMap<Awaited, HashSet<Name>>,
    by_pod: HashMap<Name, (Vec<Awaited>, HashSet<Trouble>)>,
}

impl Waiting {
    /// Replaces what is known of a pod, and gives the troubles that are new.
    pub(super) fn note(&mut self, pod: &Name, awaited: Vec<Awaited>, mut troubles: Vec<Trouble>) -> Vec<Trouble> {
        let mut told = self.forget(pod);
        if !awaited.is_empty() || !troubles.is_empty() {
            for object in &awaited {
                self.by_object.entry(object.clone()).or_default().insert(pod.clone());
            }
            self.by_pod.insert(pod.clone(), (awaited, troubles.iter().cloned().collect()));
        }
        troubles.retain(|trouble| told.insert(trouble.clone()));
        troubles
    }

    /// Gives what had been said of it.
    pub(super) fn forget(&mut self, pod: &Name) -> HashSet<Trouble> {
        let (awaited, told) = self.by_pod.remove(pod).unwrap_or_default();
        for object in awaited {
            if self.by_object.get_mut(&object).is_some_and(|pods| pods.remove(pod) && pods.is_empty()) {
                self.by_object.remove(&object);
            }
        }
        told
    }

    pub(super) fn on(&self, collection: CollectionId, namespace: &str, name: &str) -> impl Iterator<Item = Name> {
        let pods = (!self.by_object.is_empty()).then(|| self.by_object.get(&(collection, Name::new(namespace, name))));
        pods.flatten().into_iter().flatten().cloned()
    }
}
