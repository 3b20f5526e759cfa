//! A definition's versions, and the parts that each has.

use coracle_api::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinitionSpec, CustomResourceDefinitionVersion as Version,
    CustomResourceSubresourceScale, JSONSchemaProps, SelectableField,
};
use coracle_api::{At, Items, Place};
use coracle_object::Value;
use coracle_object::names::{self, Flaw};

use super::schema;
use crate::Problems;
use crate::seen::Seen;

/// Each version is compiled and published from the whole definition.
const MOST_VERSIONS: usize = 100;
/// A write to `scale` nests the object as deep as its path is long.
const MOST_KEYS_TO_A_COUNT: usize = 100;
const MOST_SELECTABLE_FIELDS: usize = 8;
const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: [&str; 8] = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

pub(super) fn validate(
    spec: CustomResourceDefinitionSpec<'_>,
    old: Option<CustomResourceDefinitionSpec<'_>>,
    problems: &mut Problems,
) {
    let (versions, mut seen) = (spec.versions(), Seen::new());
    if versions.len() > MOST_VERSIONS {
        return problems.too_many(versions, versions.len(), MOST_VERSIONS);
    }
    if !versions.iter().all(|version| seen.insert(*version.name())) {
        problems.invalid(versions.place(), "must contain unique version names");
    }
    if versions.iter().filter(|version| *version.storage()).count() != 1 {
        problems.invalid(versions.place(), "exactly one must have storage: true");
    }
    if let Some(first) = versions.first() {
        problems.optional(first.name().at(spec.place().child("version"))).check(names::dns_1035_label);
    }
    for version in versions.iter() {
        problems.always(version.name()).check(names::dns_1035_label);
        problems.optional(version.deprecation_warning()).check(|warning| deprecation_warning(warning, version));
    }

    let has_status = |version: Version<'_>| version.subresources().or_blank().status().is_some();
    let schemas = distinct(spec, "schema");
    for &(version, home) in &schemas {
        let shared = home.map(|spec| spec.child("validation").child("openAPIV3Schema"));
        let Some(root) = *version.schema().or_blank().open_apiv3_schema() else {
            let lacking = versions.iter().filter(|other| home.is_some() || other.name() == version.name());
            lacking.for_each(|each| {
                problems.required(each.schema().or_blank().open_apiv3_schema().place(), "schemas are required")
            });
            continue;
        };
        let has_status = if home.is_some() { versions.iter().any(has_status) } else { has_status(version) };
        let mut old_versions = old.iter().flat_map(|old| old.versions().iter());
        let is_new = !old_versions.any(|old| old.name() == version.name() && *old.schema() == *version.schema());
        schema::validate(shared.map_or(root, |place| root.at(place)), has_status, is_new, problems);
    }
    for (version, home) in distinct(spec, "subresources") {
        if let Some(scale) = *version.subresources().or_blank().scale() {
            validate_scale(home.map_or(scale, |spec| scale.at(spec.child("subresources").child("scale"))), problems);
        }
    }
    for (version, home) in distinct(spec, "additionalPrinterColumns") {
        let columns = version.additional_printer_columns();
        let columns = home.map_or(columns, |spec| columns.at(spec.child("additionalPrinterColumns")));
        problems.always(columns).each(validate_column);
    }
    for (version, home) in distinct(spec, "selectableFields") {
        let (fields, root) = (version.selectable_fields(), version.schema().or_blank().open_apiv3_schema());
        let fields = home.map_or(fields, |spec| fields.at(spec.child("selectableFields")));
        // Upstream takes fields that all versions share only if those share their schema too.
        validate_selectable(fields, root.filter(|_| home.is_none() || schemas.len() == 1), problems);
    }
}

/// The versions whose `part` is to be judged. If all have the same, upstream judges it once and reports it as a part
/// of the spec, as an older API had it. The spec's place then comes along.
fn distinct<'a>(spec: CustomResourceDefinitionSpec<'a>, part: &str) -> Vec<(Version<'a>, Option<Place<'a>>)> {
    let (versions, first) = (spec.versions().iter(), spec.versions().first());
    let read = |version: Version<'a>| -> Option<&'a Value> { version.as_map().get(part) };
    match first.filter(|first| versions.clone().all(|version| read(version) == read(*first))) {
        Some(first) => vec![(first, Some(spec.place()))],
        None => versions.map(|version| (version, None)).collect(),
    }
}

fn deprecation_warning(warning: &str, version: Version<'_>) -> Result<(), Flaw> {
    let is_printable = |each: char| each == ' ' || !each.is_control() && !each.is_whitespace();
    names::ensure(*version.deprecated(), "needs deprecated: true")?;
    names::ensure(!warning.is_empty(), "may not be empty")?;
    names::ensure(warning.chars().all(is_printable), "may have only printable characters")?;
    names::at_most(warning, 256)
}

fn validate_scale(scale: CustomResourceSubresourceScale<'_>, problems: &mut Problems) {
    let (spec, status) = (|path: &str| path.starts_with(".spec."), |path: &str| path.starts_with(".status."));
    let is_shallow = |path: &str| path.matches('.').count() <= MOST_KEYS_TO_A_COUNT;
    problems
        .require(scale.spec_replicas_path())
        .must(spec, "must begin with `.spec.`")
        .must(is_shallow, format_args!("may not have more than {MOST_KEYS_TO_A_COUNT} keys"));
    problems.require(scale.status_replicas_path()).must(status, "must begin with `.status.`");
    let is_allowed = |path: &str| path.is_empty() || spec(path) || status(path);
    problems.optional(scale.label_selector_path()).must(is_allowed, "must begin with `.spec.` or `.status.`");
}

fn validate_column<'a>(column: CustomResourceColumnDefinition<'a>, problems: &mut Problems) {
    let among = |known: &'static [&str]| {
        move |text| if known.contains(&text) { Ok(()) } else { Err(format!("must be one of {}", known.join(","))) }
    };
    problems.require(column.name());
    problems.require(column.type_()).check(among(&COLUMN_TYPES));
    problems.optional(column.format()).check(among(&COLUMN_FORMATS));
    let path: At<'a, &'a str> = column.json_path().at(column.place().child("JSONPath"));
    problems.require(path).must(|path| path.starts_with('.'), "must be a json path that begins with a dot");
}

fn validate_selectable<'a>(
    fields: Items<'a, SelectableField<'a>>,
    root: Option<JSONSchemaProps<'a>>,
    problems: &mut Problems,
) {
    let Some(root) = root else {
        return if !fields.is_empty() {
            problems.invalid(fields.place(), "need a schema, and may be the same in every version only if that is too");
        };
    };
    let (mut seen, mut count) = (Seen::new(), 0);
    for field in fields.iter() {
        let Some(path) = problems.require(field.json_path()).get() else { continue };
        let Some(schema) = schema_at(root, *path) else {
            problems.invalid(path, "is an invalid path: it must lead, by dots alone, to a field of the schema");
            continue;
        };
        if path.split('.').nth(1) == Some("metadata") {
            problems.invalid(path, "may not lead into metadata");
        }
        if !["boolean", "integer", "string"].contains(&schema.type_()) {
            problems.invalid(path, "must lead to a boolean, an integer or a string");
        }
        if seen.insert(*path) {
            count += 1;
        } else {
            problems.duplicate(path);
        }
    }
    if count > MOST_SELECTABLE_FIELDS {
        problems.too_many(fields, count, MOST_SELECTABLE_FIELDS);
    }
}

fn schema_at<'a>(root: JSONSchemaProps<'a>, path: &'a str) -> Option<JSONSchemaProps<'a>> {
    path.strip_prefix('.')?.split('.').try_fold(root, |schema, key| match schema.properties() {
        _ if key.is_empty() || key.contains(['[', ']']) => None,
        properties if properties.is_empty() => schema.value_schema(),
        properties => properties.get(key),
    })
}
