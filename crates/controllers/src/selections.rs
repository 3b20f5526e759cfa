//! The pods that Services and budgets select without owning them.

use coracle_api::core::v1::shape::Pod;
use coracle_control::{Name, ObjectIndex, SelectorIndex};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Header};
use foldhash::HashMap;

pub(crate) struct Selections {
    pub(crate) pods: Objects<Pod>,
    selectors: SelectorIndex,
    /// Only those that have a selector.
    namespaces: HashMap<Text, Indexed>,
}

struct Indexed {
    selectors: usize,
    pods: ObjectIndex,
}

impl Selections {
    pub(crate) fn new(registry: &Registry) -> Self {
        Self { pods: registry.objects(), selectors: SelectorIndex::default(), namespaces: HashMap::default() }
    }

    /// While nothing selects pods, they need not be followed at all.
    pub(crate) fn collection(&self) -> Option<CollectionId> {
        (!self.namespaces.is_empty()).then(|| self.pods.collection())
    }

    pub(crate) fn clear(&mut self) {
        (self.selectors, self.namespaces) = Default::default();
    }

    /// `None` selects nothing.
    pub(crate) fn set(&mut self, holder: &Name, selector: Option<LabelSelector>) {
        let (namespace, had_one) = (&holder.namespace, self.selectors.get(holder).is_some());
        if selector.is_some() && !had_one {
            let indexed = self.namespaces.entry(namespace.clone()).or_insert_with(|| {
                let mut pods = ObjectIndex::default();
                self.pods.in_namespace(namespace).iter().for_each(|pod| pods.insert(pod));
                Indexed { selectors: 0, pods }
            });
            indexed.selectors += 1;
        } else if let Some(indexed) = self.namespaces.get_mut(namespace).filter(|_| selector.is_none() && had_one) {
            indexed.selectors -= 1;
            if indexed.selectors == 0 {
                self.namespaces.remove(namespace);
            }
        }
        self.selectors.set(holder, selector);
    }

    /// The holders that a change to a pod bears on. If its labels stay, it does so only if its `standing` moves.
    pub(crate) fn observe<T: PartialEq>(&mut self, change: &Change, standing: impl Fn(&Stored<Pod>) -> T) -> Vec<Name> {
        let Some(indexed) = change.sides().next().and_then(|object| self.namespaces.get_mut(object.namespace())) else {
            return Vec::new();
        };
        let Some([old, new]) = self.pods.sides(change) else { return Vec::new() };
        if let (Some(old), Some(new)) = (&old, &new)
            && old.labels().eq(new.labels())
        {
            let holders: Vec<Name> = self.holders_of(new).collect();
            return if holders.is_empty() || standing(old) == standing(new) { Vec::new() } else { holders };
        }
        old.iter().for_each(|old| indexed.pods.remove(old));
        new.iter().for_each(|new| indexed.pods.insert(new));
        change.sides().flat_map(|pod| self.holders_of(pod)).collect()
    }

    pub(crate) fn holders_of(&self, pod: &Header) -> impl Iterator<Item = Name> {
        self.selectors.matching(pod)
    }

    /// In the order of their names.
    pub(crate) fn selected_by(&self, holder: &Name) -> Vec<Stored<Pod>> {
        let namespace = &holder.namespace;
        let Some((selector, indexed)) = self.selectors.get(holder).zip(self.namespaces.get(namespace)) else {
            return Vec::new();
        };
        let candidates = indexed.pods.candidates(namespace, selector).filter_map(|name| self.pods.get(namespace, name));
        let mut pods: Vec<_> = candidates.filter(|pod| selector.matches(|key| pod.label(key))).collect();
        pods.sort_by(|one, other| one.name().cmp(other.name()));
        pods
    }
}
