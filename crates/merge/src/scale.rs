//! The `scale` subresource. A write there is to a Scale, whose owners are those of the object's count of replicas, and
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

static USUAL_PATH: [Text; 2] = [Text::new_static("spec"), Text::new_static("replicas")];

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
    let mut of_scale = owners_of_scale(owners, record, writer);
    if !of_scale.entries.is_empty() {
        crate::update::update(
            &mut of_scale,
            &SCALE,
            &scale_of(old, writer),
            &scale_of(new, writer),
            &writer_of_scale(writer),
        )?;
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
    let mut of_scale = owners_of_scale(owners, record, writer);
    let config: Map = config.get("spec").map(|spec| ("spec", spec.clone())).into_iter().collect();
    let scale = apply_among(&mut of_scale, &SCALE, &scale_of(live, writer), &config, &writer_of_scale(writer), force)?;
    carry_back(of_scale, owners, record, writer);
    let mut scaled = Value::from(live.clone());
    *scaled.slot_at(path_in(writer.api_version, writer)) = count(&scale, &USUAL_PATH).into();
    Ok(scaled.into_map().unwrap_or_default())
}

fn path_in<'a>(api_version: &str, writer: &Writer<'a>) -> &'a [Text] {
    writer.versions.and_then(|versions| versions.replicas_path(api_version)).unwrap_or(&USUAL_PATH)
}

fn count(object: &Map, path: &[Text]) -> i64 {
    object.at(path).and_then(Value::as_int).unwrap_or_default()
}

fn scale_of(object: &Map, writer: &Writer<'_>) -> Map {
    map! { "spec": map! { "replicas": count(object, path_in(writer.api_version, writer)) } }
}

fn writer_of_scale<'a>(writer: &Writer<'a>) -> Writer<'a> {
    Writer { api_version: API_VERSION, scope: Scope::ALL, versions: None, ..*writer }
}

/// The set that has only the field at `path`.
fn only(path: &[Text]) -> FieldSet {
    path.iter().rev().fold(FieldSet::default(), |below, key| {
        let mut set = FieldSet::default();
        set.push(|| Step::Field(key.clone()), below.is_empty(), below);
        set
    })
}

fn owns(entry: &mut Entry, path: &[Text], record: &Record) -> bool {
    !only(path).intersection(entry.fields(record)).is_empty()
}

/// An entry for the count alone, in another API version. Upstream gives it no time.
fn restate(entry: &Entry, api_version: &str, path: &[Text]) -> Entry {
    let operation = match entry.manager.operation {
        Operation::Apply => Operation::Apply,
        Operation::Update(_) => Operation::Update(api_version.into()),
    };
    Entry::new(Manager { operation, ..entry.manager.clone() }, api_version, None, only(path))
}

fn owners_of_scale(owners: &mut Owners, record: &Record, writer: &Writer<'_>) -> Owners {
    let restated = owners.entries.iter_mut().filter_map(|entry| {
        let path = path_in(&entry.api_version, writer);
        owns(entry, path, record).then(|| restate(entry, API_VERSION, &USUAL_PATH))
    });
    Owners { entries: restated.collect() }
}

/// An updater's API version is part of who it is, so upstream does not know one again on the way back. One that still
/// owns the count then has two entries, of which the next write reads the later.
fn carry_back(of_scale: Owners, owners: &mut Owners, record: &Record, writer: &Writer<'_>) {
    let mut unplaced: BTreeSet<Manager> = of_scale.entries.iter().map(|entry| entry.manager.clone()).collect();
    for entry in &mut owners.entries {
        let path = path_in(&entry.api_version, writer);
        if owns(entry, path, record) && !unplaced.remove(&entry.manager) {
            entry.lose(&only(path), record);
        }
    }
    for mut entry in of_scale.entries {
        if unplaced.contains(&entry.manager) && owns(&mut entry, &USUAL_PATH, &SCALE) {
            owners.entries.push(restate(&entry, writer.api_version, path_in(writer.api_version, writer)));
        }
    }
    owners.forget_empty();
}
