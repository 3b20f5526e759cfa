//! Pairs selectors with objects, in either direction, without trying everything in a namespace.

use std::collections::BTreeSet;

use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_store::Header;
use foldhash::HashMap;

use crate::Name;

/// One label in a namespace, or the whole namespace.
#[derive(PartialEq, Eq, Hash)]
struct Shelf {
    namespace: Text,
    label: Option<(Text, Text)>,
}

impl Shelf {
    fn new(namespace: &str, label: Option<(&str, &str)>) -> Self {
        Self { namespace: namespace.into(), label: label.map(|(key, value)| (key.into(), value.into())) }
    }

    fn all_of(namespace: &str, object: &Header) -> impl Iterator<Item = Self> {
        object.labels().map(Some).chain([None]).map(move |label| Self::new(namespace, label))
    }
}

/// Names by shelf.
#[derive(Default)]
struct Shelves(HashMap<Shelf, BTreeSet<Text>>);

impl Shelves {
    fn insert(&mut self, shelf: Shelf, name: &str) {
        self.0.entry(shelf).or_default().insert(name.into());
    }

    fn remove(&mut self, shelf: &Shelf, name: &str) {
        if self.0.get_mut(shelf).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(shelf);
        }
    }

    fn names(&self, shelf: &Shelf) -> impl Iterator<Item = &Text> + use<'_> {
        self.0.get(shelf).into_iter().flatten()
    }

    /// The least crowded shelves that between them take in every match of `selector`, each match once.
    fn narrowest(&self, namespace: &str, selector: &LabelSelector) -> Vec<Shelf> {
        let choices = selector.requirements().iter().filter_map(|requirement| {
            let shelf = |value: &Text| Shelf::new(namespace, Some((requirement.key(), value)));
            Some(requirement.allowed_values()?.iter().map(shelf).collect())
        });
        let crowd = |shelves: &Vec<Shelf>| -> usize {
            shelves.iter().map(|shelf| self.0.get(shelf).map_or(0, BTreeSet::len)).sum()
        };
        choices.min_by_key(crowd).unwrap_or_else(|| vec![Shelf::new(namespace, None)])
    }
}

/// Finds the objects that a selector may match.
#[derive(Default)]
pub struct ObjectIndex(Shelves);

impl ObjectIndex {
    pub fn insert(&mut self, object: &Header) {
        Shelf::all_of(object.namespace(), object).for_each(|shelf| self.0.insert(shelf, object.name()));
    }

    pub fn remove(&mut self, object: &Header) {
        Shelf::all_of(object.namespace(), object).for_each(|shelf| self.0.remove(&shelf, object.name()));
    }

    /// Each that has an object, once.
    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.0.0.keys().filter(|shelf| shelf.label.is_none()).map(|shelf| &shelf.namespace)
    }

    /// The names of all that match, and of some that do not.
    pub fn candidates(&self, namespace: &str, selector: &LabelSelector) -> impl Iterator<Item = &Text> {
        self.0.narrowest(namespace, selector).into_iter().flat_map(|shelf| self.0.names(&shelf))
    }
}

/// Finds the selectors that match an object.
#[derive(Default)]
pub struct SelectorIndex {
    shelves: Shelves,
    selectors: HashMap<Name, LabelSelector>,
}

impl SelectorIndex {
    pub fn get(&self, holder: &Name) -> Option<&LabelSelector> {
        self.selectors.get(holder)
    }

    /// `None` takes the holder out.
    pub fn set(&mut self, holder: &Name, selector: Option<LabelSelector>) {
        if self.selectors.get(holder) == selector.as_ref() {
            return;
        }
        if let Some(old) = self.selectors.remove(holder) {
            let labels = old.requirements().iter().flat_map(|requirement| {
                requirement.allowed_values().into_iter().flatten().map(|value| Some((requirement.key(), &**value)))
            });
            for label in labels.chain([None]) {
                self.shelves.remove(&Shelf::new(&holder.namespace, label), &holder.name);
            }
        }
        if let Some(selector) = selector {
            for shelf in self.shelves.narrowest(&holder.namespace, &selector) {
                self.shelves.insert(shelf, &holder.name);
            }
            self.selectors.insert(holder.clone(), selector);
        }
    }

    /// The holders of those that match.
    pub fn matching(&self, object: &Header) -> impl Iterator<Item = Name> {
        self.matching_from(object.namespace(), object)
    }

    /// Those in `namespace` that would match if the object were there too.
    pub fn matching_from(&self, namespace: &str, object: &Header) -> impl Iterator<Item = Name> {
        let holders = Shelf::all_of(namespace, object).flat_map(|shelf| self.shelves.names(&shelf));
        holders.map(move |name| Name::new(namespace, name)).filter(|holder| {
            self.selectors.get(holder).is_some_and(|selector| selector.matches(|key| object.label(key)))
        })
    }
}

#[cfg(test)]
mod tests {
    use coracle_store::HeaderParts;
    use itertools::Itertools;

    use super::*;

    fn object(namespace: &str, name: &str, labels: &[(&str, &str)]) -> Header {
        Header::new(&HeaderParts { namespace, name, labels: labels.to_vec(), ..HeaderParts::default() })
    }

    #[test]
    fn a_selector_looks_only_under_its_rarest_label() {
        let mut index = ObjectIndex::default();
        let objects = ["a", "b", "c"].map(|name| object("n", name, &[("all", "yes"), ("own", name)]));
        objects.iter().for_each(|object| index.insert(object));
        index.insert(&object("other", "d", &[("own", "a")]));
        let found = |index: &ObjectIndex, selector: &str| index.candidates("n", &selector.parse().unwrap()).join("");
        assert_eq!(["all=yes,own=a", "own in (a,c)", "own!=a"].map(|text| found(&index, text)), ["a", "ac", "abc"]);
        objects.iter().for_each(|object| index.remove(object));
        assert_eq!((found(&index, "own"), index.0.0.len()), (String::new(), 2));
    }

    #[test]
    fn an_object_finds_each_selector_that_matches_it_once() {
        let mut index = SelectorIndex::default();
        let selectors = [("a", "x=1,y=1"), ("b", "x=1,y=2"), ("c", "x in (1,2)"), ("d", "!y"), ("a", "x=1,y in (1,3)")];
        for (holder, selector) in selectors {
            index.set(&Name::new("n", holder), selector.parse().ok());
        }
        let found = |namespace, labels| {
            index.matching(&object(namespace, "", labels)).map(|holder| holder.name).sorted().join("")
        };
        assert_eq!(found("n", &[("x", "1"), ("y", "3")]), "ac");
        assert_eq!(found("n", &[("x", "2")]), "cd");
        assert_eq!(found("other", &[("x", "2")]), "");
        selectors.iter().for_each(|(holder, _)| index.set(&Name::new("n", holder), None));
        assert!(index.shelves.0.is_empty());
    }
}
