//! `metadata.managedFields`: who owns which fields of an object.

mod cap;
mod entry;

use coracle_object::schema::Record;
use coracle_object::{Map, Text, Value, time};
use jiff::Timestamp;

pub(crate) use self::entry::{Entry, Manager, Operation, Unreadable};
use crate::fields::{FieldSet, Step};
use crate::{Scope, Versions};

/// Who writes an object, through which endpoint, and when.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub manager: &'a str,
    /// The object's `apiVersion` at this endpoint.
    pub api_version: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    pub scope: Scope,
    pub now: Timestamp,
    /// For a kind that has more than one version.
    pub versions: Option<&'a dyn Versions>,
}

impl Writer<'_> {
    pub(crate) fn updater(&self) -> Manager {
        Manager { operation: Operation::Update(self.api_version.into()), ..self.applier() }
    }

    pub(crate) fn applier(&self) -> Manager {
        let name = if self.manager.is_empty() { "unknown" } else { self.manager };
        Manager { name: name.into(), operation: Operation::Apply, subresource: self.subresource.into() }
    }

    /// Whether an item of managedFields is from an earlier apply at this endpoint by this manager.
    pub(crate) fn has_applied(&self, entry: &Value) -> bool {
        let text = |name| entry.get(name).and_then(Value::as_str).unwrap_or_default();
        ["manager", "operation", "apiVersion", "subresource"].map(text)
            == [self.manager, "Apply", self.api_version, self.subresource]
    }

    pub(crate) fn time(&self) -> Option<Text> {
        Some(time::format(self.now, time::Precision::Second))
    }
}

/// Whether two objects have the same managedFields in the same order, but for their times.
pub fn same_owners(a: &Map, b: &Map) -> bool {
    fn timeless(entry: &Value) -> impl Iterator<Item = (&Text, Result<&str, &Value>)> {
        let members = entry.as_map().unwrap_or(Map::empty()).iter().filter(|(name, _)| *name != "time");
        // `fieldsV1` has one spelling, so texts that differ need not be parsed.
        members.map(|(name, value)| (name, if let Value::Raw(text) = value { Ok(&**text) } else { Err(value) }))
    }
    let (a, b) = (listed(a), listed(b));
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| timeless(a).eq(timeless(b)))
}

/// Whether an object's managedFields can be decoded, which a mutating webhook may have put an end to.
pub fn has_readable_owners(object: &Map) -> bool {
    listed(object).iter().all(|entry| Entry::read(entry, None).is_ok())
}

pub(crate) fn listed(object: &Map) -> &[Value] {
    let entries = object.get("metadata").and_then(|metadata| metadata.get("managedFields"));
    entries.and_then(Value::as_list).unwrap_or_default()
}

pub(crate) fn unlist(object: &mut Map) -> Option<Value> {
    object.get("metadata")?.get("managedFields")?;
    object.get_mut("metadata")?.make_map().remove("managedFields")
}

/// Takes out the fields that name an object or that only the server sets. Nobody owns those.
pub(crate) fn strip(fields: &mut FieldSet) {
    const METADATA: [&str; 8] =
        ["creationTimestamp", "generation", "managedFields", "name", "namespace", "resourceVersion", "selfLink", "uid"];
    let is_among = |step: &Step, names: &[&str]| matches!(step, Step::Field(name) if names.contains(&name.as_str()));
    fields.edit(|node| {
        node.is_member &= !is_among(&node.step, &["apiVersion", "kind", "metadata"]);
        is_among(&node.step, &["metadata"])
            && node.below.edit(|node| is_among(&node.step, &METADATA) && std::mem::take(&mut node.is_member))
    });
}

/// The entries of one object.
#[derive(Default)]
pub(crate) struct Owners {
    pub(crate) entries: Vec<Entry>,
}

impl Owners {
    /// Of the entries for one manager the last counts. Those that are still as `stored` are not parsed.
    pub(crate) fn read(
        record: &Record,
        writer: &Writer<'_>,
        listed: &[Value],
        stored: &[Value],
    ) -> Result<Self, Unreadable> {
        let entries = listed.iter().enumerate().rev().map(|(at, entry)| Entry::read(entry, stored.get(at)));
        let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by(|a, b| a.manager.cmp(&b.manager));
        entries.dedup_by(|a, b| a.manager == b.manager);
        for entry in &mut entries {
            // What is atomic in one version need not be in another.
            entry.reconcile(writer.versions.and_then(|versions| versions.record(&entry.api_version)).unwrap_or(record));
        }
        Ok(Self { entries })
    }

    pub(crate) fn take(&mut self, manager: &Manager) -> Option<Entry> {
        let at = self.entries.iter().position(|entry| entry.manager == *manager)?;
        Some(self.entries.remove(at))
    }

    pub(crate) fn forget_empty(&mut self) {
        self.entries.retain(|entry| !entry.is_empty());
    }

    /// Sets the managedFields of an object that has none: appliers first, then from the oldest.
    pub(crate) fn list_in(mut self, object: &mut Map) {
        fn rank(entry: &Entry) -> impl Ord {
            let Manager { name, operation, subresource } = &entry.manager;
            (*operation != Operation::Apply, entry.moment(), name, &entry.api_version, subresource)
        }
        self.entries.sort_by(|a, b| rank(a).cmp(&rank(b)));
        if !self.entries.is_empty() {
            let entries: Value = self.entries.into_iter().map(Entry::into_value).collect();
            object.slot("metadata").make_map().insert("managedFields", entries);
        }
    }
}
