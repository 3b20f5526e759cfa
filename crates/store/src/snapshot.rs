//! A collection at one moment.

use std::cmp::Ordering;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use coracle_object::Text;
use imbl::OrdMap;

use crate::{Object, Revision};

/// Sorts as upstream's keys do, where a slash follows the namespace: `a-b/x` comes before `a/x`.
pub(crate) fn compare_namespaces(a: &str, b: &str) -> Ordering {
    if a == b { Ordering::Equal } else { a.bytes().chain(*b"/").cmp(b.bytes().chain(*b"/")) }
}

#[derive(Clone, PartialEq, Eq)]
struct Namespace(Text);

impl Ord for Namespace {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_namespaces(&self.0, &other.0)
    }
}

impl PartialOrd for Namespace {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Objects by namespace and name. A clone shares everything, so it takes constant time.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    namespaces: OrdMap<Namespace, OrdMap<Text, Arc<Object>>>,
    pub(crate) count: usize,
}

impl Objects {
    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.namespaces.get(&Namespace(namespace.into()))?.get(name)
    }

    /// Puts `new` in the place of `old`. Either may be missing.
    pub(crate) fn replace(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let Some(either) = new.or(old) else { return };
        let namespace = Namespace(either.namespace().into());
        let names = self.namespaces.entry(namespace.clone()).or_default();
        self.count -= names.len();
        match new {
            Some(new) => names.insert(new.name().into(), new.clone()),
            None => names.remove(either.name()),
        };
        self.count += names.len();
        if names.is_empty() {
            self.namespaces.remove(&namespace);
        }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) revision: Revision,
    pub(crate) objects: Objects,
}

impl Snapshot {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.objects.get(namespace, name)
    }

    /// The objects of this name, in any namespace.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.namespaces.values().filter_map(move |names| names.get(name))
    }

    /// How many objects one namespace holds, or all of them.
    pub fn count(&self, namespace: Option<&str>) -> usize {
        let in_one = |namespace: &str| self.objects.namespaces.get(&Namespace(namespace.into())).map_or(0, OrdMap::len);
        namespace.map_or(self.objects.count, in_one)
    }

    /// The objects of one namespace, or of all, in order.
    pub fn iter(&self, namespace: Option<&str>) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.iter_after(namespace, None)
    }

    /// Those that follow the namespace and name in `after`.
    pub fn iter_after<'a>(
        &'a self,
        namespace: Option<&str>,
        after: Option<(&str, &str)>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let after = after.map(|(namespace, name)| (Namespace(namespace.into()), Text::new(name)));
        let only = namespace.map(|namespace| Namespace(namespace.into()));
        let first = only.clone().or_else(|| after.clone().map(|(namespace, _)| namespace));
        let range = (first.map_or(Unbounded, Included), only.map_or(Unbounded, Included));
        self.objects.namespaces.range(range).flat_map(move |(namespace, names)| {
            let resumed = after.clone().filter(|(from, _)| from == namespace);
            let start = resumed.map_or(Unbounded, |(_, name)| Excluded(name));
            names.range::<_, Text>((start, Unbounded)).map(|(_, object)| object)
        })
    }
}
