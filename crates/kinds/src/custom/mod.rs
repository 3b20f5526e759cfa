//! The kinds that CustomResourceDefinitions define. They go through the same pipeline as built-in ones.
//!
//! A version's schema is compiled to a tree of `node`s, and each other file is one walk over that and a value.

mod check;
mod columns;
mod definition;
mod extensions;
mod fill;
mod node;
mod numbers;
mod ownership;
mod prune;
mod ratchet;
mod rules;
mod scale;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::apiextensions::v1::CustomResourceDefinitionVersionDraft;
use coracle_object::schema::Record;
use coracle_object::{Map, Mismatch, Oddities, Text, Value};
pub use definition::Definition;
use definition::{Compiled, Version};
pub(crate) use node::{HEADING, Node};
pub use rules::has_same_content;

/// The versions of ConversionReview that a webhook may ask for.
pub const REVIEW_VERSIONS: [&str; 2] = ["v1", "v1beta1"];

/// One version of a custom kind.
#[derive(Clone)]
pub struct CustomType {
    pub definition: Arc<Definition>,
    index: usize,
}

impl CustomType {
    fn version(&self) -> &Version {
        &self.definition.versions[self.index]
    }

    fn compiled(&self) -> &Compiled {
        self.version().compiled.get_or_init(|| Compiled::of(self.as_defined().view()))
    }

    /// This version's entry in the CustomResourceDefinition, which takes decoding all of that.
    pub fn as_defined(&self) -> CustomResourceDefinitionVersionDraft {
        let definition = (self.definition.source)();
        definition.view().spec().versions().get(self.index).map(|version| version.to_draft()).unwrap_or_default()
    }

    pub fn api_version(&self) -> &Text {
        &self.version().api_version
    }

    pub fn kind(&self) -> &Text {
        &self.definition.kind
    }

    pub fn list_kind(&self) -> &Text {
        &self.definition.names.list_kind
    }

    pub fn is_served(&self) -> bool {
        self.version().is_served
    }

    /// Whether objects are now written to the store in this version.
    pub fn is_storage(&self) -> bool {
        self.index == self.definition.storage
    }

    pub fn storage_api_version(&self) -> &Text {
        &self.definition.versions[self.definition.storage].api_version
    }

    pub fn record(&self) -> &Record {
        &self.compiled().record
    }

    /// The keys that lead to the count which `scale` sets.
    pub fn replicas_path(&self) -> Option<&[Text]> {
        self.version().scale.as_ref().map(|scale| &*scale.wanted)
    }

    /// Whether the schema would add anything to `object`.
    pub fn lacks_defaults(&self, object: &Map) -> bool {
        !matches!(self.compiled().root.filled(object), Ok(None))
    }

    /// [`Type::conform`](crate::Type::conform) for the result of an apply.
    pub fn prune_applied(&self, loose: &Value) -> Result<Map, Mismatch> {
        Ok(self.compiled().root.pruned_after_apply(loose)?.into_map().unwrap_or_default())
    }

    pub(crate) fn prune(&self, loose: &Value, oddities: &mut Oddities) -> Result<Map, Mismatch> {
        let not_an_object =
            || Mismatch { path: String::new(), why: format!("expected an object, found {}", loose.sort()) };
        self.compiled().root.pruned(loose, oddities)?.into_map().ok_or_else(not_an_object)
    }
}
