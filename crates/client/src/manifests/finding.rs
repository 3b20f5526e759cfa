//! What is said of manifests.

use std::fmt::{self, Display};

use coracle_object::{Text, ToText};
use serde::Serialize;

use crate::Inert;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// Something about one field of an object, or about all of it if the field is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Remark {
    pub severity: Severity,
    pub field: Text,
    pub message: Text,
}

impl Remark {
    pub fn error(field: &str, message: impl Display) -> Self {
        Self { severity: Severity::Error, field: field.into(), message: message.to_smolstr() }
    }

    pub fn warning(field: &str, message: impl Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(field, message) }
    }

    pub fn note(field: &str, message: impl Display) -> Self {
        Self { severity: Severity::Note, ..Self::error(field, message) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// A remark and its place. A part that does not apply is empty or zero. Its JSON is a promise.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub file: Text,
    pub document: usize,
    pub line: usize,
    /// The Helm template that the document was rendered from.
    pub template: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    #[serde(flatten)]
    pub remark: Remark,
}

impl Finding {
    pub fn in_file(file: &str, line: usize, remark: Remark) -> Self {
        let [template, kind, namespace, name] = Default::default();
        Self { file: file.into(), document: 0, line, template, kind, namespace, name, remark }
    }

    /// For sorting as one reads.
    pub fn position(&self) -> (Text, usize) {
        (self.file.clone(), self.line)
    }
}

/// One line in the form that compilers use, which editors and CI systems make links of.
impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, template, kind, name, remark: Remark { severity, field, message }, .. } = self;
        let place = if *line > 0 { format!("{file}:{line}") } else { file.to_string() };
        let severity = match severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        let object = if name.is_empty() { kind.to_string() } else { format!("{kind}/{name}") };
        for part in [place.as_str(), severity, &object, field].into_iter().filter(|part| !part.is_empty()) {
            write!(f, "{}: ", Inert(part))?;
        }
        write!(f, "{}", Inert(message))?;
        if template.is_empty() { Ok(()) } else { write!(f, " (from {})", Inert(template)) }
    }
}

/// The one sentence with which a command stops.
impl From<Finding> for anyhow::Error {
    fn from(Finding { file, document, line, remark, .. }: Finding) -> Self {
        let (file, why) = (Inert(&file), Inert(&remark.message));
        match (document, line) {
            (0, 0) => anyhow::anyhow!("{why}"),
            (0, _) => anyhow::anyhow!("{file}, line {line}: {why}"),
            _ => anyhow::anyhow!("{file}, document {document}, line {line}: {why}"),
        }
    }
}
