//! Finds the values of a Secret whose manifest is in text, such as a log or a ConfigMap's file.

use std::ops::Range;

use super::MARK;

const FIELDS: [&str; 2] = ["data", "stringData"];

pub(super) fn secret_values(text: &str) -> Vec<Range<usize>> {
    if !text.contains("Secret") {
        return Vec::new();
    }
    let starting = |separator: &'static str| {
        text.split_inclusive(separator).scan(0, |end, part| Some((std::mem::replace(end, *end + part.len()), part)))
    };
    let shifted =
        |start: usize, parts: Vec<Range<usize>>| parts.into_iter().map(move |it| start + it.start..start + it.end);
    let of_yaml = starting("\n---").flat_map(|(start, document)| shifted(start, in_yaml(document)));
    let of_json = starting("\n").flat_map(|(start, line)| shifted(start, in_json(line)));
    // One that was redacted as an object keeps its keys.
    of_yaml.chain(of_json).filter(|part| !part.is_empty() && !text[part.clone()].contains(MARK)).collect()
}

fn in_yaml(document: &str) -> Vec<Range<usize>> {
    let content_at = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let is_kind = |line: &&str| line[content_at(line)..].trim_end().replace(['"', '\''], "") == "kind: Secret";
    let Some(indent) = document.lines().filter(is_kind).map(content_at).min() else { return Vec::new() };
    let (mut found, mut start) = (Vec::new(), 0);
    for line in document.split_inclusive('\n') {
        let field = line[content_at(line)..].split_once(':').map(|(field, _)| field);
        if let Some(field) = field.filter(|field| content_at(line) == indent && FIELDS.contains(field)) {
            let after = start + indent + field.len() + 1;
            let block = &document[after..after + super::text::block_length(&document[after..], indent)];
            found.push(after + block.len() - block.trim_start().len()..after + block.len());
        }
        start += line.len();
    }
    found
}

fn in_json(line: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    if !line.contains(r#""kind":"Secret"#) && !line.contains(r#""kind": "Secret"#) {
        return found;
    }
    for (at, sign) in line.match_indices("\":") {
        let (key, value) = (line[..at].rsplit('"').next().unwrap_or_default(), line[at + sign.len()..].trim_start());
        let start = line.len() - value.len();
        if FIELDS.contains(&key) && value.starts_with('{') && found.last().is_none_or(|last| last.end <= start) {
            let mut values = serde_json::Deserializer::from_str(value).into_iter::<serde::de::IgnoredAny>();
            let is_whole = values.next().is_some_and(|read| read.is_ok());
            found.push(start..start + if is_whole { values.byte_offset() } else { value.trim_end().len() });
        }
    }
    found
}
