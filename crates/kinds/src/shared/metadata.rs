//! Object metadata. The pipeline checks what is the same for every kind; a strategy adds [`validate_metadata`].

use std::collections::HashSet;

use coracle_api::finalizers::{FOREGROUND, NAMESPACE_CONTENT, ORPHAN};
use coracle_api::meta::v1::{ManagedFieldsEntry, ObjectMeta, ObjectMetaDraft, OwnerReference};
use coracle_api::{At, Entries, Items};
use coracle_object::Value;
use coracle_object::names::{self, Rule};

use crate::Problems;

pub(crate) type Texts<'a> = Entries<'a, At<'a, &'a str>>;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const STANDARD_FINALIZERS: [&str; 3] = [NAMESPACE_CONTENT, ORPHAN, FOREGROUND];

/// The name follows `rule`, and each finalizer is a standard one or has a domain. Nearly every built-in kind asks this.
pub(crate) fn validate_metadata(metadata: ObjectMeta<'_>, rule: Rule, problems: &mut Problems) {
    validate_name(metadata, rule, problems);
    validate_finalizers(metadata, problems);
}

/// The part of [`validate_metadata`] that is asked again of every update, even one of the status.
pub(crate) fn validate_finalizers(metadata: ObjectMeta<'_>, problems: &mut Problems) {
    for finalizer in metadata.finalizers().iter() {
        validate_finalizer_domain(finalizer, problems);
    }
}

pub(crate) fn validate_finalizer_domain(finalizer: At<'_, &str>, problems: &mut Problems) {
    let is_known = |name: &str| name.contains('/') || STANDARD_FINALIZERS.contains(&name);
    problems.always(finalizer).must(is_known, "must be a standard finalizer, or begin with a domain and a slash");
}

pub(crate) fn validate_name(metadata: ObjectMeta<'_>, rule: Rule, problems: &mut Problems) {
    problems.optional(metadata.generate_name()).check(|prefix| names::prefix(prefix, rule));
    problems.optional(metadata.name()).check(rule);
}

/// Counts a change of what is wanted, so that a controller can say which one it has acted on.
pub(crate) fn next_generation_if(is_changed: bool, metadata: &mut ObjectMetaDraft) {
    if is_changed {
        let next = metadata.view().generation().saturating_add(1);
        metadata.generation().set(next);
    }
}

/// For a status that may change no metadata but its own entry in `managedFields`.
pub(crate) fn keep_metadata(metadata: &mut ObjectMetaDraft, old: ObjectMeta<'_>) {
    metadata.labels().set(old.labels());
    metadata.annotations().set(old.annotations());
    metadata.finalizers().set(old.finalizers());
    metadata.owner_references().set(old.owner_references());
    metadata.deletion_timestamp().set(old.deletion_timestamp());
}

/// The size of all keys and values together.
pub(crate) fn total_bytes(texts: Texts<'_>) -> usize {
    texts.iter().map(|(key, value)| key.len() + value.len()).sum()
}

pub(crate) fn validate_labels(labels: Texts<'_>, problems: &mut Problems) {
    for (key, value) in labels.as_map().iter() {
        problems.always(labels.place().holding(key.as_str())).check(names::qualified_name);
        problems.always(labels.place().holding(value.as_str().unwrap_or_default())).check(names::label_value);
    }
}

pub(crate) fn validate_annotations(annotations: Texts<'_>, problems: &mut Problems) {
    for key in annotations.keys() {
        problems.always(annotations.place().holding(key)).check(|key| names::qualified_name(&key.to_lowercase()));
    }
    if total_bytes(annotations) > MAX_ANNOTATION_BYTES {
        problems.too_long(annotations, MAX_ANNOTATION_BYTES);
    }
}

/// The metadata in a template of a claim, which may have only labels and annotations.
pub(crate) fn validate_template_metadata(metadata: ObjectMeta<'_>, problems: &mut Problems) {
    validate_labels(metadata.labels(), problems);
    validate_annotations(metadata.annotations(), problems);
    // A list is refused even if it is empty.
    let is_empty_list =
        |field: &&str| metadata.as_map().get(field).and_then(Value::as_list).is_some_and(<[_]>::is_empty);
    let empty_lists = ["finalizers", "managedFields", "ownerReferences"].into_iter().filter(is_empty_list);
    let given = metadata.differences(ObjectMeta::blank()).chain(empty_lists);
    for field in given.filter(|field| !matches!(*field, "labels" | "annotations")) {
        // Upstream derives these paths from Go's names.
        problems.forbidden(metadata.place().child(if field == "uid" { "uID" } else { field }), "cannot be set");
    }
}

/// What holds of every object's metadata, whenever it is written.
pub fn validate_any_metadata(metadata: ObjectMeta<'_>, namespaced: bool, problems: &mut Problems) {
    if metadata.name().is_empty() {
        problems.required(metadata.name(), "name or generateName is required");
    }
    problems.optional(metadata.name()).check(names::path_segment);
    problems.optional(metadata.generate_name()).check(|prefix| names::path_segment(&format!("{prefix}a")));
    if namespaced {
        problems.require(metadata.namespace()).check(names::dns_label);
    } else {
        problems.forbid(metadata.namespace(), "not allowed on this type");
    }
    problems.always(metadata.generation()).non_negative();
    validate_labels(metadata.labels(), problems);
    validate_annotations(metadata.annotations(), problems);
    validate_owners(metadata.owner_references(), problems);

    let finalizers = metadata.finalizers();
    for finalizer in finalizers.iter() {
        problems.always(finalizer.at(finalizers.place())).check(names::qualified_name);
    }
    if finalizers.contains(ORPHAN) && finalizers.contains(FOREGROUND) {
        problems.invalid(finalizers, "may not hold both orphan and foregroundDeletion");
    }
    problems.optional(metadata.managed_fields()).each(validate_managed_fields_entry);
}

/// What may not change in any object's metadata.
pub fn validate_metadata_update<'a>(metadata: ObjectMeta<'a>, old: ObjectMeta<'a>, problems: &mut Problems) {
    if old.is_being_deleted() {
        let known: HashSet<&str> = old.finalizers().texts().collect();
        if let Some(added) = metadata.finalizers().texts().find(|finalizer| !known.contains(finalizer)) {
            let detail = format!("no new finalizers can be added if the object is being deleted, but {added:?} is new");
            problems.forbidden(metadata.finalizers(), detail);
        }
    }
    problems.immutable(metadata.name(), old.name());
    problems.immutable(metadata.namespace(), old.namespace());
    problems.immutable(metadata.uid(), old.uid());
    problems.immutable(metadata.deletion_timestamp(), old.deletion_timestamp());
    problems.immutable(metadata.deletion_grace_period_seconds(), old.deletion_grace_period_seconds());
}

fn validate_owners<'a>(owners: Items<'a, OwnerReference<'a>>, problems: &mut Problems) {
    // Upstream leaves the index out of these paths.
    for owner in owners.iter().map(|owner| owner.at(owners.place())) {
        let names_a_version = |text: &str| !text.is_empty() && !text.ends_with('/') && text.matches('/').count() < 2;
        problems.always(owner.api_version()).must(names_a_version, "must name a version");
        for field in [owner.kind(), owner.name(), owner.uid()] {
            problems.always(field).must(|text| !text.is_empty(), "must not be empty");
        }
        if owner.kind() == "Event" && matches!(*owner.api_version(), "v1" | "/v1") {
            problems.invalid(owner, "an Event may not be an owner");
        }
    }
    if owners.iter().filter(|owner| owner.controller() == Some(true)).count() > 1 {
        problems.invalid(owners, "an object has at most one controller");
    }
}

fn validate_managed_fields_entry(entry: ManagedFieldsEntry<'_>, problems: &mut Problems) {
    problems.always(entry.operation()).must(|name| matches!(name, "Apply" | "Update"), "must be Apply or Update");
    problems.optional(entry.fields_type()).must(|name| name == "FieldsV1", "must be FieldsV1");
    let is_printable = |name: &str| !name.contains(char::is_control);
    problems.always(entry.manager()).max_bytes(128).must(is_printable, "may hold only printable characters");
    problems.always(entry.subresource()).max_bytes(256);
}

#[cfg(test)]
mod tests {
    use coracle_api::{Trail, View};

    use super::*;

    fn judge(text: &str, rule: impl Fn(ObjectMeta<'_>, &mut Problems)) -> Vec<String> {
        let (metadata, mut problems) = (ObjectMetaDraft::from_yaml(text).unwrap().into_map(), Problems::default());
        rule(View::on_trail(&metadata, &Trail::default()), &mut problems);
        problems.as_slice().iter().map(|problem| format!("{:?} {}", problem.kind, problem.field)).collect()
    }

    #[test]
    fn every_objects_metadata_is_checked() {
        let cases: [(&str, &[&str]); 5] = [
            ("{name: 'a:B', annotations: {Example.com/a: '!'}}", &[]),
            ("{namespace: ns}", &["Required name", "Forbidden namespace"]),
            ("{name: a/b, labels: {a: '!'}}", &["Invalid name", "Invalid labels"]),
            ("{name: a, finalizers: [orphan, foregroundDeletion]}", &["Invalid finalizers"]),
            ("{name: a, ownerReferences: [{apiVersion: v1, kind: Pod, name: p}]}", &["Invalid ownerReferences.uid"]),
        ];
        for (text, want) in cases {
            assert_eq!(judge(text, |metadata, problems| validate_any_metadata(metadata, false, problems)), want);
        }
    }

    #[test]
    fn a_kind_adds_its_name_rule_and_wants_finalizers_with_a_domain() {
        let by_label = |text| judge(text, |metadata, problems| validate_metadata(metadata, names::dns_label, problems));
        assert_eq!(by_label("{generateName: web-, finalizers: [orphan, a.b/c]}"), [""; 0]);
        assert_eq!(by_label("{name: a.b, finalizers: [mine]}"), ["Invalid name", "Invalid finalizers[0]"]);
    }
}
