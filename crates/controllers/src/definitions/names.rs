//! No two kinds in a group may share a name. A definition keeps those that it has, and gets each other that is free.

use coracle_api::apiextensions::v1::{CustomResourceDefinitionNames as Names, CustomResourceDefinitionNamesDraft};
use coracle_object::Text;
use foldhash::HashSet;

/// The names that are in use in one group.
#[derive(Default)]
pub(super) struct Taken {
    resources: HashSet<Text>,
    kinds: HashSet<Text>,
}

pub(super) struct Conflict {
    pub(super) reason: &'static str,
    pub(super) name: Text,
}

impl Taken {
    pub(super) fn add(&mut self, names: Names<'_>) {
        self.resources.extend(names.short_names().texts().chain([*names.plural(), *names.singular()]).map(Text::new));
        self.kinds.extend([*names.kind(), *names.list_kind()].map(Text::new));
    }

    /// The names that a definition now has, and the last one that it cannot.
    pub(super) fn grant(
        &mut self,
        wanted: Names<'_>,
        held: Names<'_>,
    ) -> (CustomResourceDefinitionNamesDraft, Option<Conflict>) {
        let (mut granted, mut conflict) = (wanted.to_draft(), None);
        let mut clashes = |reason, taken: &HashSet<Text>, name: &str, is_held: bool| {
            let clashes = !is_held && taken.contains(name);
            if clashes {
                conflict = Some(Conflict { reason, name: name.into() });
            }
            clashes
        };
        if clashes("PluralConflict", &self.resources, &wanted.plural(), wanted.plural() == held.plural()) {
            granted.plural().set(held.plural());
        }
        if clashes("SingularConflict", &self.resources, &wanted.singular(), wanted.singular() == held.singular()) {
            granted.singular().set(held.singular());
        }
        let own: HashSet<&str> = held.short_names().texts().collect();
        if wanted
            .short_names()
            .texts()
            .any(|name| clashes("ShortNamesConflict", &self.resources, name, own.contains(name)))
        {
            granted.short_names().set(held.short_names());
        }
        if clashes("KindConflict", &self.kinds, &wanted.kind(), wanted.kind() == held.kind()) {
            granted.kind().set(held.kind());
        }
        if clashes("ListKindConflict", &self.kinds, &wanted.list_kind(), wanted.list_kind() == held.list_kind()) {
            granted.list_kind().set(held.list_kind());
        }
        self.add(granted.view());
        (granted, conflict)
    }
}
