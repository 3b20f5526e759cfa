//! The ways to spell an answer.

use itertools::Itertools;

use super::{Doc, toon};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Toon,
    Json,
    Yaml,
    /// The items of `lines` as they are, and all else as comments.
    Lines,
}

impl Format {
    pub(super) fn encode(self, root: &Doc) -> String {
        let text = match self {
            Self::Toon => toon::encode(root),
            Self::Json => root.plain(),
            Self::Yaml => serde_saphyr::to_string(root).unwrap_or_else(|_| root.plain()),
            Self::Lines => root.fields().iter().flat_map(|(key, value)| lines(key, value)).join("\n"),
        };
        if text.ends_with('\n') || text.is_empty() { text } else { text + "\n" }
    }
}

fn lines(key: &str, value: &Doc) -> impl Iterator<Item = String> {
    let items = if let Doc::List(items) = value { items.as_slice() } else { std::slice::from_ref(value) };
    items.iter().map(move |item| if key == "lines" { item.plain() } else { format!("# {key}: {}", item.plain()) })
}
