//! Ownership across API versions. An entry names fields as its own version spells them, so what a write did to it is
//! found by looking at the object in that version.

use coracle_object::schema::Record;
use coracle_object::{Map, Text};

use crate::Writer;
use crate::fields::FieldSet;
use crate::owners::{Entry, Owners};
use crate::walk::{Change, Form, Keyless, compare, json_form, prune};

/// The versions that one kind is served in.
pub trait Versions: Sync {
    /// `None` for a version that the kind does not have.
    fn record(&self, api_version: &str) -> Option<&Record>;

    /// `object` may be loose. The result conforms to the record of `to`.
    fn convert(&self, object: &Map, from: &str, to: &str) -> Map;

    /// The keys that lead to the count which `scale` sets, if they are not `spec` and `replicas`.
    fn replicas_path(&self, _api_version: &str) -> Option<&[Text]> {
        None
    }
}

/// A version other than the writer's, which some entry is in.
#[derive(Clone, Copy)]
struct Other<'a> {
    versions: &'a dyn Versions,
    api_version: &'a str,
    record: &'a Record,
}

impl<'a> Other<'a> {
    fn named(api_version: &'a str, writer: &Writer<'a>) -> Option<Self> {
        let versions = writer.versions.filter(|_| api_version != writer.api_version)?;
        Some(Self { versions, api_version, record: versions.record(api_version)? })
    }

    /// In JSON form.
    fn view(self, object: &Map, writer: &Writer<'_>) -> Map {
        json_form(self.record, &self.versions.convert(object, writer.api_version, self.api_version))
    }
}

/// What one write did, in each version that matters.
pub(crate) struct Changes<'a> {
    pub(crate) own: Change,
    record: &'a Record,
    others: Vec<(Text, &'a Record, Change)>,
}

impl<'a> Changes<'a> {
    pub(crate) fn between(
        [old, new]: [&Map; 2],
        form: Form,
        record: &'a Record,
        owners: &Owners,
        writer: &Writer<'a>,
    ) -> Result<Self, Keyless> {
        let mut changes = Self { own: compare(record, old, new, form, writer.scope)?, record, others: Vec::new() };
        for api_version in other_versions(owners.entries.iter(), writer) {
            let Some(record) = writer.versions.and_then(|versions| versions.record(&api_version)) else { continue };
            let Some(other) = Other::named(&api_version, writer) else { continue };
            let change = compare(record, &other.view(old, writer), &other.view(new, writer), Form::Json, writer.scope)?;
            changes.others.push((api_version, record, change));
        }
        Ok(changes)
    }

    /// The change as `entry` would spell it, and the record of its version.
    pub(crate) fn seen_by(&self, entry: &Entry) -> (&Change, &'a Record) {
        let other = self.others.iter().find(|(api_version, ..)| *api_version == entry.api_version);
        other.map_or((&self.own, self.record), |(_, record, change)| (change, record))
    }
}

fn other_versions<'e>(entries: impl Iterator<Item = &'e Entry>, writer: &Writer<'_>) -> Vec<Text> {
    let others = entries.filter(|entry| Other::named(&entry.api_version, writer).is_some());
    let mut versions: Vec<Text> = others.map(|entry| entry.api_version.clone()).collect();
    versions.sort();
    versions.dedup();
    versions
}

/// Takes out of `object` what `former` had applied, unless it is `claimed` again or one of `owners` has it.
pub(crate) fn prune_across(
    record: &Record,
    object: &Map,
    former: &mut Entry,
    claimed: &FieldSet,
    owners: &mut Owners,
    writer: &Writer<'_>,
) -> Result<Map, Keyless> {
    let others = other_versions(owners.entries.iter().chain([&*former]), writer);
    let mut owned_in = |other: Option<Other<'_>>| {
        let is_in = |entry: &Entry| match other {
            Some(other) => entry.api_version == other.api_version,
            None => !others.contains(&entry.api_version),
        };
        let record = other.map_or(record, |other| other.record);
        let owned = owners.entries.iter_mut().filter(|entry| is_in(entry)).map(|entry| entry.fields(record).clone());
        FieldSet::union(owned.chain(other.is_none().then(|| claimed.clone())))
    };
    if others.is_empty() {
        return prune(record, object, former.fields(record), &owned_in(None));
    }

    // First all that was applied goes. Then each version in turn keeps, of what that would remove, what it owns.
    let mut prune_in = |other: Option<Other<'_>>,
                        doomed: &mut dyn FnMut(&Record, &Map) -> Result<FieldSet, Keyless>| {
        let (its_record, whole) =
            other.map_or((record, object.clone()), |other| (other.record, other.view(object, writer)));
        let kept = prune(its_record, &whole, &doomed(its_record, &whole)?, &owned_in(other))?;
        let back = |other: Other<'_>| other.versions.convert(&kept, other.api_version, writer.api_version);
        Ok(other.map(|other| json_form(record, &back(other))).unwrap_or(kept))
    };
    let first = former.api_version.clone();
    let mut pruned = prune_in(Other::named(&first, writer), &mut |record, _| Ok(former.fields(record).clone()))?;
    for other in others.iter().map(|api_version| Other::named(api_version, writer)).chain([None]) {
        let so_far = other.map_or(pruned.clone(), |other| other.view(&pruned, writer));
        pruned = prune_in(other, &mut |record, whole| {
            let Change { written, removed } = compare(record, whole, &so_far, Form::Json, writer.scope)?;
            // A field that was removed may show as changed, where conversion gives it a default.
            Ok(FieldSet::union([written, removed]))
        })?;
    }
    Ok(pruned)
}
