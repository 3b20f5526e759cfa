//! Reads field types out of a `generated.proto`.

use std::collections::BTreeMap;

/// Its fields by number.
pub(super) type Message = BTreeMap<u32, Field>;

pub(super) struct Field {
    /// How the table spells the container that it is: `[]`, `map:` or nothing.
    pub(super) container: &'static str,
    /// A scalar's name, or a message's OpenAPI name.
    pub(super) item: String,
}

pub(super) fn messages(source: &str, package: &str) -> BTreeMap<String, Message> {
    let mut messages = BTreeMap::new();
    let mut lines = source.lines();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("message ").and_then(|line| line.strip_suffix(" {")) {
            let fields = lines.by_ref().take_while(|line| *line != "}").filter_map(|line| field(line, package));
            messages.insert(name.to_owned(), fields.collect());
        }
    }
    messages
}

fn field(line: &str, package: &str) -> Option<(u32, Field)> {
    let [label, item, _name, "=", number] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let container = match label {
        "optional" => "",
        "repeated" => "[]",
        "map<string," => "map:",
        _ => return None,
    };
    let item = match item.trim_end_matches('>') {
        item if item.starts_with(".k8s.io.") => item.replace(".k8s.io.", "io.k8s.").replace('_', "-"),
        item if item.starts_with(char::is_uppercase) => format!("{package}.{item}"),
        scalar => scalar.to_owned(),
    };
    Some((number.strip_suffix(';')?.parse().ok()?, Field { container, item }))
}
