//! Objects in files, and where each was written.

pub mod documents;
pub mod finding;
pub mod loose;
pub mod read;

use std::fmt::Display;
use std::sync::Arc;

use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Value};
use documents::Source;
use finding::{Finding, Remark};

/// What a manifest that was saved from another cluster carries, and must not bring along.
const SERVER_SET: [&str; 5] = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// One object, and where it was written.
pub struct Manifest {
    pub object: Map,
    source: Arc<Source>,
    /// Its path within its document: empty, unless it is an item of a list.
    pub prefix: String,
}

impl Manifest {
    pub fn text(&self, key: &str) -> &str {
        self.object.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.object.get("metadata")?.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn type_meta(&self) -> TypeMeta<'_> {
        TypeMeta { api_version: self.text("apiVersion"), kind: self.text("kind") }
    }

    /// The object as it is sent to a cluster.
    pub fn config(&self) -> Map {
        let mut config = self.object.clone();
        if let Some(Value::Map(metadata)) = config.get_mut("metadata") {
            metadata.retain(|key, _| !SERVER_SET.contains(&key));
        }
        config
    }

    /// What others live in or are defined by comes first, and what makes pods, which refer to the rest, comes last.
    pub fn stage(&self) -> u8 {
        match self.text("kind") {
            "Namespace" | "CustomResourceDefinition" => 0,
            "Pod"
            | "ReplicaSet"
            | "ReplicationController"
            | "Deployment"
            | "StatefulSet"
            | "DaemonSet"
            | "Job"
            | "CronJob" => 2,
            _ => 1,
        }
    }

    /// Puts a remark at the line of its field, or of the nearest thing around that which was written.
    pub fn locate(&self, remark: Remark) -> Finding {
        let line = self.source.line_of(&loose::join(&self.prefix, &remark.field));
        Finding {
            kind: self.text("kind").into(),
            namespace: self.metadata("namespace").unwrap_or_default().into(),
            name: self.metadata("name").or(self.metadata("generateName")).unwrap_or_default().into(),
            ..self.source.finding(line, remark)
        }
    }

    pub fn error(&self, field: &str, why: impl Display) -> anyhow::Error {
        self.locate(Remark::error(field, why)).into()
    }
}
