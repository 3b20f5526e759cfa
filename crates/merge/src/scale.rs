//! The `scale` subresource. A write there is to a Scale, whose owners are those of the object's `spec.replicas`, and
//! they are then carried back. So a count that nobody owns stays unowned on an update, and zero is the same as none.

use std::collections::BTreeSet;

use coracle_object::schema::{Absence, Field, Link, Record};
use coracle_object::{Map, Schema, Status, Text, Value, map};

use crate::apply::apply_among;
use crate::fields::{FieldSet, Step};
use crate::owners::{Entry, Manager, Operation, Owners};
use crate::walk::Keyless;
use crate::{Scope, Writer};

pub(crate) const SUBRESOURCE: &str = "scale";
const API_VERSION: &str = "autoscaling/v1";

static SPEC_FIELDS: [Field; 1] = [Field::new("replicas", Schema::Int32)];
static SPEC: Record = Record::new("ScaleSpec", Link::Static(&SPEC_FIELDS));
static SCALE_FIELDS: [Field; 1] = [spec_field()];
/// As much of a Scale as can be written.
static SCALE: Record = Record::new("Scale", Link::Static(&SCALE_FIELDS));

const fn spec_field() -> Field {
    let mut field = Field::new("spec", Schema::Record(Link::Static(&SPEC)));
    field.absence = Absence::ZeroPrinted;
    field
}

pub(crate) fn update(
    owners: &mut Owners,
    record: &Record,
    old: &Map,
    new: &Map,
    writer: &Writer<'_>,
) -> Result<(), Keyless> {
    let mut of_scale = owners_of_scale(owners, record);
    if !of_scale.entries.is_empty() {
        crate::update::update(&mut of_scale, &SCALE, &scale_of(old), &scale_of(new), &writer_of_scale(writer))?;
    }
    carry_back(of_scale, owners, record, writer);
    Ok(())
}

pub(crate) fn apply(
    owners: &mut Owners,
    record: &Record,
    live: &Map,
    config: &Map,
    writer: &Writer<'_>,
    force: bool,
) -> Result<Map, Status> {
    let mut of_scale = owners_of_scale(owners, record);
    let config: Map = config.get("spec").map(|spec| ("spec", spec.clone())).into_iter().collect();
    let scale = apply_among(&mut of_scale, &SCALE, &scale_of(live), &config, &writer_of_scale(writer), force)?;
    carry_back(of_scale, owners, record, writer);
    let mut scaled = live.clone();
    scaled.slot("spec").make_map().insert("replicas", count(&scale));
    Ok(scaled)
}

fn count(object: &Map) -> i64 {
    object.get("spec").and_then(|spec| spec.get("replicas")).and_then(Value::as_int).unwrap_or_default()
}

fn scale_of(object: &Map) -> Map {
    map! { "spec": map! { "replicas": count(object) } }
}

fn writer_of_scale<'a>(writer: &Writer<'a>) -> Writer<'a> {
    Writer { api_version: API_VERSION, scope: Scope::ALL, versions: None, ..*writer }
}

/// The set that has only `spec.replicas`.
fn replicas() -> FieldSet {
    let (mut root, mut spec) = (FieldSet::default(), FieldSet::default());
    spec.push(|| Step::Field(Text::new_static("replicas")), true, FieldSet::default());
    root.push(|| Step::Field(Text::new_static("spec")), false, spec);
    root
}

fn owns_replicas(entry: &mut Entry, record: &Record) -> bool {
    !replicas().intersection(entry.fields(record)).is_empty()
}

/// An entry for `spec.replicas` alone, in another API version. Upstream gives it no time.
fn restate(entry: &Entry, api_version: &str) -> Entry {
    let operation = match entry.manager.operation {
        Operation::Apply => Operation::Apply,
        Operation::Update(_) => Operation::Update(api_version.into()),
    };
    Entry::new(Manager { operation, ..entry.manager.clone() }, api_version, None, replicas())
}

fn owners_of_scale(owners: &mut Owners, record: &Record) -> Owners {
    let entries = owners.entries.iter_mut();
    Owners {
        entries: entries
            .filter_map(|entry| owns_replicas(entry, record).then(|| restate(entry, API_VERSION)))
            .collect(),
    }
}

/// An updater's API version is part of who it is, so upstream does not know one again on the way back. One that still
/// owns the count then has two entries, of which the next write reads the later.
fn carry_back(of_scale: Owners, owners: &mut Owners, record: &Record, writer: &Writer<'_>) {
    let mut unplaced: BTreeSet<Manager> = of_scale.entries.iter().map(|entry| entry.manager.clone()).collect();
    for entry in &mut owners.entries {
        if owns_replicas(entry, record) && !unplaced.remove(&entry.manager) {
            entry.lose(&replicas(), record);
        }
    }
    for mut entry in of_scale.entries {
        if unplaced.contains(&entry.manager) && owns_replicas(&mut entry, &SCALE) {
            owners.entries.push(restate(&entry, writer.api_version));
        }
    }
    owners.forget_empty();
}
