//! CustomResourceDefinition. The kinds that one defines are in `custom`.

mod approval;
mod conversion;
mod defaults;
mod definition;
mod keywords;
mod schema;
mod structural;
#[cfg(test)]
pub(crate) mod tests;
mod versions;

pub use approval::Approval;
pub use conversion::has_usable_bundle;
pub(crate) use definition::kind_name;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(definition::Definitions)]
}
