//! What a body holds.

use std::fmt;

use coracle_api::{AnyObjectDraft, Shape};
use coracle_object::protobuf::TypeMeta;
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Mismatch, Oddities, Text, Value, conform_record};

use crate::custom::CustomType;

/// A kind in one API version, with its schema. It is cheap to clone.
#[derive(Clone)]
pub enum Type {
    BuiltIn(TypeMeta<'static>, &'static Record),
    Custom(CustomType),
}

impl Type {
    pub const fn of<S: Shape>() -> Self {
        Self::BuiltIn(S::TYPE, S::RECORD)
    }

    pub fn meta(&self) -> TypeMeta<'_> {
        match self {
            Self::BuiltIn(meta, _) => *meta,
            Self::Custom(custom) => TypeMeta { api_version: custom.api_version(), kind: custom.kind() },
        }
    }

    pub fn record(&self) -> &Record {
        match self {
            Self::BuiltIn(_, record) => record,
            Self::Custom(custom) => custom.record(),
        }
    }

    /// The record that its protobuf follows. A custom kind has no protobuf.
    pub fn message(&self) -> Option<&'static Record> {
        match self {
            Self::BuiltIn(_, record) => Some(record),
            Self::Custom(_) => None,
        }
    }

    pub fn is<S: Shape>(&self) -> bool {
        self.message().is_some_and(|record| std::ptr::eq(record, S::RECORD))
    }

    /// Holds a value that was parsed or patched to the schema, and drops what that does not know.
    pub fn conform(&self, loose: &Value, oddities: &mut Oddities) -> Result<Map, Mismatch> {
        match self {
            Self::BuiltIn(_, record) => conform_record(loose, &Link::Static(record), oddities),
            Self::Custom(custom) => custom.prune(loose, oddities),
        }
    }

    /// Sets the object's `apiVersion` and `kind`.
    pub fn label(&self, object: &mut Map) {
        let (api_version, kind) = match self {
            Self::BuiltIn(meta, _) => (Text::new_static(meta.api_version), Text::new_static(meta.kind)),
            Self::Custom(custom) => (custom.api_version().clone(), custom.kind().clone()),
        };
        let object = AnyObjectDraft::over(object);
        object.api_version().set(api_version);
        object.kind().set(kind);
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.meta() == other.meta()
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meta().fmt(f)
    }
}
