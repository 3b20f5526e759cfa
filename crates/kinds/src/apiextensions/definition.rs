use std::collections::BTreeSet;

use coracle_api::apiextensions::v1::{
    CustomResourceDefinition as Definition, CustomResourceDefinitionConditionDraft,
    CustomResourceDefinitionDraft as DefinitionDraft, CustomResourceDefinitionNames, JSONSchemaProps, shape,
};
use coracle_api::finalizers::CUSTOM_RESOURCES;
use coracle_merge::Scope;
use coracle_object::names::{self, Flaw};
use coracle_object::{formats, text};
use jiff::Timestamp;

use super::{Approval, approval, conversion, versions};
use crate::shared::metadata::{next_generation_if, validate_name};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

pub(super) struct Definitions;

impl Strategy for Definitions {
    type Shape = shape::CustomResourceDefinition;

    const RESOURCE: Resource = Resource {
        short_names: &["crd", "crds"],
        categories: &["api-extensions"],
        scope: Scope::Except(&["status"]),
        requires_version: true,
        ignores_first_policy: true,
        ..Resource::cluster_wide("customresourcedefinitions")
    };

    fn default(&self, definition: &mut DefinitionDraft) {
        let kind = definition.view().spec().names().kind().to_string();
        let names = definition.spec().names();
        names.singular().or(kind.to_lowercase());
        names.list_kind().or((!kind.is_empty()).then(|| text!("{kind}List")));
        if definition.view().spec().conversion().is_none() {
            definition.spec().conversion().edit().strategy().set("None");
        }
        definition.spec().conversion().edit().webhook().if_set(|webhook| {
            webhook.client_config().if_set(|config| config.service().if_set(|service| service.port().or(443)));
        });
        if definition.view().status().stored_versions().is_empty() {
            note_storage_version(definition);
        }
    }

    fn prepare_create(&self, definition: &mut DefinitionDraft, _: &Context<'_>) {
        definition.status().reset();
        definition.metadata().generation().set(1);
        note_storage_version(definition);
    }

    fn prepare_update(&self, definition: &mut DefinitionDraft, old: Definition<'_>, _: &Context<'_>) {
        definition.status().assign(old.status());
        next_generation_if(definition.view().spec() != old.spec(), definition.metadata());
        note_storage_version(definition);
    }

    fn validate(&self, definition: Definition<'_>, problems: &mut Problems) {
        let (metadata, spec) = (definition.metadata(), definition.spec());
        let wanted = format!("{}.{}", spec.names().plural(), spec.group());
        validate_name(metadata, names::dns_subdomain, problems);
        for name in [metadata.generate_name(), metadata.name()] {
            problems.optional(name).must(|name| name == wanted, r#"must be spec.names.plural+"."+spec.group"#);
        }
        validate_content(definition, None, problems);
    }

    fn validate_update(&self, definition: Definition<'_>, old: Definition<'_>, problems: &mut Problems) {
        validate_content(definition, Some(old), problems);
        let (spec, old_spec) = (definition.spec(), old.spec());
        problems.immutable(spec.group(), old_spec.group());
        problems.immutable(spec.names().plural(), old_spec.names().plural());
        if old.status().conditions().is_true("Established") {
            problems.immutable(spec.scope(), old_spec.scope());
            problems.immutable(spec.names().kind(), old_spec.names().kind());
        }
    }

    fn warn(&self, definition: Definition<'_>, old: Option<Definition<'_>>, warnings: &mut Warnings) {
        let known = old.map(unknown_formats).unwrap_or_default();
        for format in unknown_formats(definition).difference(&known) {
            warnings.say(format_args!("unrecognized format {format:?}"));
        }
    }

    fn begin_deletion(&self, definition: &mut DefinitionDraft, now: Timestamp) -> bool {
        if !definition.view().metadata().finalizers().contains(CUSTOM_RESOURCES) {
            definition.metadata().finalizers().push(CUSTOM_RESOURCES);
        }
        let terminating = CustomResourceDefinitionConditionDraft::build(|condition| {
            condition.type_().set("Terminating");
            condition.status().set("True");
            condition.reason().set("InstanceDeletionPending");
            condition.message().set("Its objects are about to be deleted.");
        });
        definition.status().conditions().report(terminating, now);
        true
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn note_storage_version(definition: &mut DefinitionDraft) {
    let view = definition.view();
    let storage = view.spec().versions().iter().find(|version| *version.storage()).map(|version| *version.name());
    let new = storage.filter(|name| !view.status().stored_versions().contains(name)).map(str::to_owned);
    definition.status().stored_versions().extend(new);
}

fn validate_content(definition: Definition<'_>, old: Option<Definition<'_>>, problems: &mut Problems) {
    let (spec, names) = (definition.spec(), definition.spec().names());
    problems.require(spec.group()).check(|group| {
        names::dns_subdomain(group)?;
        names::ensure(group.contains('.'), "needs a dot, as in example.com")
    });
    problems.require(spec.scope()).one_of(&["Cluster", "Namespaced"]);
    for name in [names.plural(), names.singular(), names.kind(), names.list_kind()] {
        problems.require(name);
    }
    validate_names(names, problems);
    let instead = "cannot be true: set x-kubernetes-preserve-unknown-fields in a version's schema instead";
    problems.always(spec.preserve_unknown_fields()).must(|preserves| !preserves, instead);
    versions::validate(spec, old.map(Definition::spec), problems);
    conversion::validate(spec, old, problems);
    approval::validate(definition, old.and_then(Approval::of), problems);
    validate_names(definition.status().accepted_names(), problems);

    let stored = definition.status().stored_versions();
    let defined: BTreeSet<_> = spec.versions().iter().map(|version| *version.name()).collect();
    let mut storage = spec.versions().iter().filter(|version| *version.storage());
    if stored.is_empty() || storage.any(|version| !stored.contains(&version.name())) {
        problems.invalid(stored, "must have the storage version");
    }
    for version in stored.iter() {
        let why =
            "missing from spec.versions: objects may still be stored in it, so migrate them and then remove it here";
        problems.always(version).must(|version| defined.contains(version), why);
    }
}

pub(crate) fn kind_name(kind: &str) -> Result<(), Flaw> {
    names::dns_1035_label(&kind.to_lowercase())
        .map_err(|flaw| format!("may have capitals, but otherwise {flaw}").into())
}

fn validate_names(names: CustomResourceDefinitionNames<'_>, problems: &mut Problems) {
    problems.optional(names.plural()).check(names::dns_1035_label);
    problems.optional(names.singular()).check(names::dns_1035_label);
    problems.optional(names.kind()).check(kind_name);
    problems
        .optional(names.list_kind())
        .check(kind_name)
        .must(|list_kind| names.kind() != list_kind, "must differ from kind");
    for name in names.short_names().iter().chain(names.categories().iter()) {
        problems.always(name).check(names::dns_1035_label);
    }
}

/// The formats of strings that nothing checks.
fn unknown_formats(definition: Definition<'_>) -> BTreeSet<&str> {
    let mut pending: Vec<JSONSchemaProps<'_>> = definition
        .spec()
        .versions()
        .iter()
        .map(|version| version.schema().or_blank().open_apiv3_schema().or_blank())
        .collect();
    let mut unknown = BTreeSet::new();
    while let Some(schema) = pending.pop() {
        let format = *schema.format();
        if schema.type_() == "string" && !format.is_empty() && formats::named(format).is_none() {
            unknown.insert(format);
        }
        pending.extend(schema.parts());
    }
    unknown
}

struct Status;

impl Update<shape::CustomResourceDefinition> for Status {
    const SCOPE: Scope = Scope::Except(&["metadata", "spec"]);

    /// Upstream lets this change the metadata too, which is how a definition's own finalizer is taken off.
    fn prepare(&self, definition: &mut DefinitionDraft, old: Definition<'_>, _: &Context<'_>) {
        definition.spec().assign(old.spec());
    }

    fn validate(&self, definition: Definition<'_>, _: Definition<'_>, problems: &mut Problems) {
        validate_names(definition.status().accepted_names(), problems);
    }
}
