//! Custom kinds in the registry: which are served, how their objects are stored, and how those change version.
//!
//! An object is stored in the storage version of its day, and stamped with the schema that it was then true to. A read
//! in that version under that schema is a copy. Any other prunes, defaults and converts. Only a webhook makes that
//! asynchronous: [`Registry::present`](crate::Registry::present) asks it first, and leaves its answer on the object.

mod body;
mod catalog;
mod conversion;
mod lifetime;
mod owners;
mod review;
mod stated_type;

use std::sync::Arc;

pub(crate) use body::{Body, pack};
pub(crate) use catalog::Current;
pub use catalog::Standing;
use coracle_kinds::custom::CustomType;
pub(crate) use lifetime::{Creation, Redefinition};

use crate::Served;

/// What a [`Served`] has besides, if its kind is custom.
pub(crate) struct Custom {
    pub(crate) type_: CustomType,
    /// The definition as it stood when this was made.
    pub(crate) standing: Standing,
    /// Every version of the kind.
    versions: Arc<[CustomType]>,
    /// `None` if this is the storage version.
    storage: Option<Arc<Served>>,
    /// Held while a webhook converts for a list or a watch, so that others find its answers and do not ask again.
    turn: tokio::sync::Mutex<()>,
}

impl Custom {
    fn version(&self, api_version: &str) -> Option<&CustomType> {
        self.versions.iter().find(|version| version.api_version() == api_version)
    }

    pub(crate) fn has_webhook(&self) -> bool {
        self.type_.definition.webhook.is_some()
    }
}
