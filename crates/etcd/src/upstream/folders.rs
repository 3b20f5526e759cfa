//! Where each collection's keys are. A built-in kind's are under its plural, and a custom kind's under its group too.

use coracle_object::{Text, text};
use coracle_registry::{Catalog, MASTER_LEASES, RANGES};
use foldhash::HashMap;

use crate::Location;

const DEFINITIONS: &str = "apiextensions.k8s.io/customresourcedefinitions";

const EXCEPTIONS: [(&str, &str); 7] = [
    ("apiservices", "apiregistration.k8s.io/apiservices"),
    ("customresourcedefinitions", DEFINITIONS),
    ("endpoints", "services/endpoints"),
    ("ingresses", "ingress"),
    ("nodes", "minions"),
    ("replicationcontrollers", "controllers"),
    ("services", "services/specs"),
];

/// Of all but custom kinds.
pub(super) struct Folders {
    by_collection: HashMap<Text, Text>,
    /// Each one's collection, and whether that has namespaces.
    collections: HashMap<Text, (Text, bool)>,
}

impl Folders {
    pub(super) fn of(catalog: &Catalog) -> Self {
        let kinds = catalog.stored().map(|kind| {
            let exception = EXCEPTIONS.iter().find(|(plural, _)| *plural == kind.plural());
            let folder = exception.map_or(kind.plural(), |(_, folder)| folder);
            (folder.into(), (text!("{}", kind.qualified_resource()), kind.resource.namespaced))
        });
        let notes = [("ranges", RANGES), ("masterleases", MASTER_LEASES)];
        let notes = notes.map(|(folder, collection)| (folder.into(), (collection.into(), false)));
        let collections: HashMap<Text, _> = kinds.chain(notes).collect();
        let by_collection = collections.iter().map(|(folder, (name, _))| (name.clone(), folder.clone())).collect();
        Self { by_collection, collections }
    }

    pub(super) fn folder(&self, collection: &str) -> Text {
        self.by_collection.get(collection).cloned().unwrap_or_else(|| {
            collection.split_once('.').map_or_else(|| collection.into(), |(plural, group)| text!("{group}/{plural}"))
        })
    }

    pub(super) fn locate<'a>(&self, path: &'a str) -> Option<Location<'a>> {
        let known = |(end, _): (usize, &str)| Some((self.collections.get(&path[..end])?, &path[end + 1..]));
        let (collection, is_namespaced, rest) = match path.match_indices('/').take(2).find_map(known) {
            Some(((collection, is_namespaced), rest)) => (collection.clone(), *is_namespaced, rest),
            None => {
                let (group, (plural, rest)) = path.split_once('/').and_then(|(a, b)| Some((a, b.split_once('/')?)))?;
                let collection = text!("{plural}.{group}");
                let is_custom =
                    group.contains('.') && !plural.contains('.') && self.definition_of(&collection).is_some();
                is_custom.then(|| (collection, rest.contains('/'), rest))?
            }
        };
        let (namespace, name) = if is_namespaced { rest.split_once('/')? } else { ("", rest) };
        let is_whole = !name.is_empty() && !name.contains('/') && namespace.is_empty() != is_namespaced;
        is_whole.then_some(Location { collection, namespace, name })
    }

    /// The path that a custom collection's definition would have.
    pub(super) fn definition_of(&self, collection: &str) -> Option<String> {
        (!self.by_collection.contains_key(collection)).then(|| format!("{DEFINITIONS}/{collection}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_to_the_one_object_whose_path_it_is() {
        let folders = Folders::of(&Catalog::detached().unwrap());
        for (folder, rest, collection) in [
            ("pods", "a/b", "pods"),
            ("minions", "n.1", "nodes"),
            ("services/specs", "a/b", "services"),
            ("ingress", "a/b", "ingresses.networking.k8s.io"),
            (DEFINITIONS, "b.c.d", "customresourcedefinitions.apiextensions.k8s.io"),
            ("c.d/widgets", "a/b", "widgets.c.d"),
            ("c.d/widgets", "b", "widgets.c.d"),
        ] {
            let (path, (namespace, name)) = (format!("{folder}/{rest}"), rest.split_once('/').unwrap_or(("", rest)));
            assert_eq!(folders.locate(&path), Some(Location { collection: collection.into(), namespace, name }));
            assert_eq!(folders.folder(collection), folder);
        }
        let strays = ["", "pods", "pods/a", "pods//b", "pods/a/b/c", "minions/a/b", "odd/a/b", "c.d/x.y/b", "c.d/e/"];
        for path in strays.into_iter().chain(["networking.k8s.io/ingresses/a/b"]) {
            assert_eq!(folders.locate(path), None, "{path}");
        }
    }
}
