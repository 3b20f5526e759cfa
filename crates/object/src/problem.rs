use std::fmt;

use crate::Value;

/// One thing that is wrong with one field. Clients match on how it prints: `spec.replicas: Invalid value: -1: …`.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub kind: ProblemKind,
    pub field: String,
    /// The offending value, where it helps to show it and is no secret.
    pub value: Option<Value>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    Forbidden,
    Duplicate,
    NotFound,
    TooLong,
    TooMany,
    Internal,
}

impl ProblemKind {
    /// Its name in a `Status` cause, and its words in a message.
    fn spellings(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
            Self::Internal => ("InternalError", "Internal error"),
        }
    }

    pub fn cause(self) -> &'static str {
        self.spellings().0
    }
}

impl Problem {
    /// A value is cut after this many bytes, so that a refusal does not grow as problems times their size.
    const SHOWN_BYTES: usize = 2048;

    pub fn invalid(field: impl Into<String>, value: impl Into<Value>, detail: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Invalid, field: field.into(), value: Some(value.into()), detail: detail.into() }
    }

    pub fn required(field: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Required, field: field.into(), value: None, detail: detail.into() }
    }

    pub fn forbidden(field: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Forbidden, ..Self::required(field, detail) }
    }

    pub fn unsupported(field: impl Into<String>, value: impl Into<Value>, supported: &[&str]) -> Self {
        let quoted: Vec<String> = supported.iter().map(|choice| format!("{choice:?}")).collect();
        let detail = if quoted.is_empty() { String::new() } else { format!("supported values: {}", quoted.join(", ")) };
        Self { kind: ProblemKind::NotSupported, ..Self::invalid(field, value, detail) }
    }

    /// Drops the end of a text that is too long to be shown whole.
    pub fn abridge(value: Value) -> Value {
        let long = value.as_str().filter(|text| text.len() > Self::SHOWN_BYTES);
        long.map(|text| text[..text.ceil_char_boundary(Self::SHOWN_BYTES)].into()).unwrap_or(value)
    }

    /// The message without the field.
    pub fn body(&self) -> String {
        let mut body = self.kind.spellings().1.to_owned();
        if let Some(value) = &self.value {
            let shown = value.as_str().map_or_else(|| value.to_string(), |text| format!("{text:?}"));
            let end = shown.floor_char_boundary(Self::SHOWN_BYTES);
            body.extend([": ", &shown[..end], if end < shown.len() { "…" } else { "" }]);
        }
        if !self.detail.is_empty() {
            body.extend([": ", &self.detail]);
        }
        body
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.body())
    }
}
