//! Manifests in files: `--apply` runs them, `coracle check` judges them, and `coracle convert` brings them up to date.

mod apply;
pub(crate) mod check;
pub(crate) mod convert;
mod progress;

use std::sync::Arc;

pub(crate) use apply::{Applied, apply};
pub(crate) use coracle_client::manifests::Manifest;
use coracle_client::manifests::finding::{self, Finding, Remark};
pub(crate) use coracle_client::manifests::read;
use coracle_client::manifests::{documents, loose};
use coracle_object::protobuf::TypeMeta;
use coracle_registry::{Catalog, Served, Verb};
pub(crate) use progress::follow;

/// A manifest's kind, if objects of that can be stored.
fn served<'a>(manifest: &Manifest, catalog: &'a Catalog) -> Result<&'a Arc<Served>, Remark> {
    let type_meta @ TypeMeta { api_version, kind } = manifest.type_meta();
    let unknown = || Remark::error("kind", format_args!("the kind {kind:?} is not served in {api_version:?}"));
    let served = catalog.by_type(type_meta).ok_or_else(|| convert::advice(type_meta).unwrap_or_else(unknown))?;
    match served.endpoint("").is_some_and(|endpoint| endpoint.verbs.contains(&Verb::Patch)) {
        true => Ok(served),
        false => Err(Remark::error("kind", format_args!("a {kind} is not stored, so it cannot be applied"))),
    }
}
