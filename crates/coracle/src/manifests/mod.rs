//! Manifests in files: `--apply` runs them, `coracle check` judges them, and `coracle convert` brings them up to date.

mod apply;
pub(crate) mod check;
pub(crate) mod convert;
mod documents;
mod finding;
mod loose;
mod progress;
mod read;

use std::fmt::Display;
use std::sync::Arc;

pub(crate) use apply::{Applied, apply};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Value};
use coracle_registry::{Catalog, Served, Verb};
use documents::Source;
use finding::{Finding, Remark};
pub(crate) use progress::follow;
pub(crate) use read::read;

/// What a manifest that was saved from another cluster carries, and must not bring along.
const SERVER_SET: [&str; 5] = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// One object, and where it was written.
pub(crate) struct Manifest {
    object: Map,
    source: Arc<Source>,
    /// Its path within its document: empty, unless it is an item of a list.
    prefix: String,
}

impl Manifest {
    fn text(&self, key: &str) -> &str {
        self.object.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.object.get("metadata")?.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    fn type_meta(&self) -> TypeMeta<'_> {
        TypeMeta { api_version: self.text("apiVersion"), kind: self.text("kind") }
    }

    /// The object as it is sent to a cluster.
    fn config(&self) -> Map {
        let mut config = self.object.clone();
        if let Some(Value::Map(metadata)) = config.get_mut("metadata") {
            metadata.retain(|key, _| !SERVER_SET.contains(&key));
        }
        config
    }

    /// Its kind, if objects of that can be stored.
    fn served<'a>(&self, catalog: &'a Catalog) -> Result<&'a Arc<Served>, Remark> {
        let type_meta @ TypeMeta { api_version, kind } = self.type_meta();
        let unknown = || Remark::error("kind", format_args!("the kind {kind:?} is not served in {api_version:?}"));
        let served = catalog.by_type(type_meta).ok_or_else(|| convert::advice(type_meta).unwrap_or_else(unknown))?;
        match served.endpoint("").is_some_and(|endpoint| endpoint.verbs.contains(&Verb::Patch)) {
            true => Ok(served),
            false => Err(Remark::error("kind", format_args!("a {kind} is not stored, so it cannot be applied"))),
        }
    }

    /// Puts a remark at the line of its field, or of the nearest thing around that which was written.
    fn locate(&self, remark: Remark) -> Finding {
        let line = self.source.line_of(&loose::join(&self.prefix, &remark.field));
        Finding {
            kind: self.text("kind").into(),
            namespace: self.metadata("namespace").unwrap_or_default().into(),
            name: self.metadata("name").or(self.metadata("generateName")).unwrap_or_default().into(),
            ..self.source.finding(line, remark)
        }
    }

    fn error(&self, field: &str, why: impl Display) -> anyhow::Error {
        self.locate(Remark::error(field, why)).into()
    }
}
