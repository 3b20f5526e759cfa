//! What a CustomResourceDefinition says, as far as serving it goes.

use std::sync::{Arc, OnceLock};

use coracle_api::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionDraft, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion, WebhookConversionDraft,
};
use coracle_object::schema::Record;
use coracle_object::{Text, text};

use super::CustomType;
use super::columns::Column;
use super::node::Node;
use super::rules::Status;
use super::scale::{ScalePaths, keys_of};
use crate::version_order::maturity;
use crate::{Action, Kind, Names, Resource, Subresource, Type, UpdateRules};

/// Decodes the definition again.
type Source = Box<dyn Fn() -> CustomResourceDefinitionDraft + Send + Sync>;

/// Schemas are large and most go unused, so each is read from the `source` only when it is first needed.
pub struct Definition {
    /// The CustomResourceDefinition's own.
    pub name: Text,
    pub(super) kind: Text,
    pub(super) names: Names,
    is_namespaced: bool,
    pub(super) versions: Vec<Version>,
    pub(super) storage: usize,
    /// With none, versions differ only in name.
    pub webhook: Option<WebhookConversionDraft>,
    pub(super) source: Source,
}

pub(super) struct Version {
    pub(super) api_version: Text,
    pub(super) is_served: bool,
    deprecation: Option<Text>,
    pub(super) has_status: bool,
    pub(super) scale: Option<ScalePaths>,
    pub(super) selectable: Vec<Vec<Text>>,
    pub(super) compiled: OnceLock<Compiled>,
}

pub(super) struct Compiled {
    pub(super) root: Node,
    pub(super) record: Record,
    pub(super) rules: coracle_cel::Rules,
    pub(super) columns: Vec<Column>,
}

impl Definition {
    /// `definition` is valid and established.
    pub fn new(definition: CustomResourceDefinition<'_>, source: Source) -> Arc<Self> {
        let (spec, names) = (definition.spec(), definition.status().accepted_names());
        let conversion = spec.conversion().or_blank();
        Arc::new(Self {
            name: Text::new(*definition.metadata().name()),
            kind: Text::new(*names.kind()),
            names: Names {
                plural: Text::new(*names.plural()),
                singular: Text::new(*names.singular()),
                list_kind: Text::new(*names.list_kind()),
                short_names: names.short_names().texts().map(Text::new).collect(),
                categories: names.categories().texts().map(Text::new).collect(),
            },
            is_namespaced: spec.scope() == "Namespaced",
            versions: spec.versions().iter().map(|version| Version::of(version, spec)).collect(),
            storage: spec.versions().iter().position(|version| *version.storage()).unwrap_or(0),
            webhook: conversion
                .webhook()
                .filter(|_| conversion.strategy() == "Webhook")
                .map(|webhook| webhook.to_draft()),
            source,
        })
    }

    /// A kind for each version, served or not.
    pub fn kinds(self: &Arc<Self>) -> impl Iterator<Item = Kind> {
        (0..self.versions.len()).map(|index| self.kind(CustomType { definition: self.clone(), index }))
    }

    fn kind(&self, custom: CustomType) -> Kind {
        let version = custom.version();
        let status = version
            .has_status
            .then(|| Subresource { name: "status", action: Action::Update(Box::new(Status(custom.clone()))) });
        let scale =
            version.scale.clone().map(|paths| Subresource { name: "scale", action: Action::Scale(Box::new(paths)) });
        let resource = Resource {
            namespaced: self.is_namespaced,
            scope: custom.scope(),
            requires_version: true,
            ..Resource::namespaced("")
        };
        Kind {
            type_: Type::Custom(custom.clone()),
            names: self.names.clone(),
            resource,
            deprecation: version.deprecation.clone(),
            selectable: version.selectable.iter().map(|path| path.join(".").into()).collect(),
            row_rank: None,
            rules: Arc::new(custom.clone()),
            update: Arc::new(custom.clone()),
            subresources: status.into_iter().chain(scale).collect(),
            conversion: None,
        }
    }
}

impl Version {
    fn of(version: CustomResourceDefinitionVersion<'_>, spec: CustomResourceDefinitionSpec<'_>) -> Self {
        let subresources = version.subresources().or_blank();
        let warning =
            || version.deprecation_warning().map_or_else(|| usual_deprecation(&version.name(), spec), Text::new);
        Self {
            api_version: text!("{}/{}", spec.group(), version.name()),
            is_served: *version.served(),
            deprecation: version.deprecated().then(warning),
            has_status: subresources.status().is_some(),
            scale: subresources.scale().map(ScalePaths::of),
            selectable: version.selectable_fields().iter().map(|field| keys_of(&field.json_path())).collect(),
            compiled: OnceLock::new(),
        }
    }
}

fn usual_deprecation(version: &str, spec: CustomResourceDefinitionSpec<'_>) -> Text {
    let (group, kind) = (spec.group(), spec.names().kind());
    let current =
        spec.versions().iter().filter(|other| *other.served() && !*other.deprecated()).map(|other| *other.name());
    match current.max_by_key(|other| maturity(other)).filter(|other| maturity(other) > maturity(version)) {
        Some(newer) => text!("{group}/{version} {kind} is deprecated; use {group}/{newer} {kind}"),
        None => text!("{group}/{version} {kind} is deprecated"),
    }
}

impl Compiled {
    pub(super) fn of(version: CustomResourceDefinitionVersion<'_>) -> Self {
        let schema = version.schema().or_blank().open_apiv3_schema().or_blank();
        let (root, rules) = (Node::of_object(schema), coracle_cel::Rules::compile(&schema.into()));
        Self { record: root.to_record(false), root, rules, columns: Column::all(version) }
    }
}
