//! Parses each document of a file by itself, so that a mistake in one hides no other.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use coracle_object::{Text, Value, json, yaml};

use super::{Finding, Manifest, Remark, loose};

/// What one file's documents may come to as JSON. The parser's own limit on aliases starts anew with each.
const MAX_EXPANDED_BYTES: usize = 128 << 20;

pub struct Document {
    pub value: Value,
    /// Its bytes in the file, with its comments and markers.
    pub range: Range<usize>,
    pub source: Arc<Source>,
}

/// Where a document and its fields were written.
pub struct Source {
    file: Text,
    template: Text,
    /// Counted from 1, leaving out those that are empty.
    number: usize,
    first_line: usize,
    lines: HashMap<String, usize>,
}

impl Source {
    /// The line of `path`, or of the nearest thing around it that was written.
    pub fn line_of(&self, path: &str) -> usize {
        let path = with_dotted_keys(path);
        let mut around = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(at, _)| at));
        around.find_map(|end| self.lines.get(&path[..end]).copied()).unwrap_or(self.first_line)
    }

    pub fn finding(&self, line: usize, remark: Remark) -> Finding {
        Finding { document: self.number, template: self.template.clone(), ..Finding::in_file(&self.file, line, remark) }
    }
}

/// Validation writes `limits[cpu]` where the parser has `limits.cpu`.
fn with_dotted_keys(path: &str) -> String {
    let mut parts = path.split('[');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |dotted, part| match part.split_once(']') {
        Some((key, rest)) if key.parse::<usize>().is_err() => dotted + "." + key + rest,
        _ => dotted + "[" + part,
    })
}

pub fn parse(file: &str, text: &str, findings: &mut Vec<Finding>) -> Vec<Document> {
    let (mut documents, mut number, mut end, mut lines_so_far, mut expanded) = (Vec::new(), 0, 0, 0, 0);
    for piece in cut_at_markers(text).into_iter().flat_map(json::pieces) {
        let (range, parsed) = (end..end + piece.len(), parse_one(piece, lines_so_far));
        (end, lines_so_far) = (range.end, lines_so_far + piece.matches('\n').count());
        let Some(parsed) = parsed.transpose() else { continue };
        number += 1;
        let template = piece.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")).unwrap_or_default();
        let source =
            |first_line, lines| Source { file: file.into(), template: template.into(), number, first_line, lines };
        let yaml::Document { value, oddities, line, lines } = match parsed {
            Ok(document) => document,
            Err(yaml::ParseError { line, why }) => {
                findings.push(source(line, HashMap::new()).finding(line, Remark::error("", why)));
                continue;
            }
        };
        let source = Arc::new(source(line, lines));
        expanded += json::to_vec(&value).len();
        if expanded > MAX_EXPANDED_BYTES {
            let why =
                format!("with its aliases written out, the file passes the limit of {} MiB", MAX_EXPANDED_BYTES >> 20);
            findings.push(source.finding(line, Remark::error("", why)));
            break;
        }
        findings.extend(oddities.notes().iter().map(|note| {
            let remark = Remark::warning("", format_args!("{note}; the last one counts"));
            source.finding(source.line_of(loose::path_in(note)), remark)
        }));
        documents.push(Document { value, range, source });
    }
    documents
}

/// `None` if it is empty.
pub fn parse_one(piece: &str, lines_before: usize) -> Result<Option<yaml::Document>, yaml::ParseError> {
    let mut documents = yaml::documents(piece).with_lines().after_lines(lines_before);
    let first = documents.next().transpose()?;
    match documents.next().transpose()? {
        Some(second) => Err(yaml::ParseError { line: second.line, why: "expected --- before another document".into() }),
        None => Ok(first.filter(|document| !document.value.is_null())),
    }
}

/// Cuts before each `---` and after each `...`. At the start of a line, they cannot be part of any value.
fn cut_at_markers(text: &str) -> Vec<&str> {
    let (mut cuts, mut start, mut follows_directive) = (vec![0], 0, false);
    for line in text.split_inclusive(['\n', '\r']) {
        let content = line.trim_start_matches('\u{feff}');
        match content.split([' ', '\t', '\r', '\n']).next() {
            Some("---") if !follows_directive => cuts.push(start),
            Some("...") => cuts.push(start + line.len()),
            _ => {}
        }
        if !content.trim().is_empty() && !content.starts_with('#') {
            follows_directive = content.starts_with('%');
        }
        start += line.len();
    }
    cuts.push(text.len());
    cuts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}

impl Document {
    /// Its object, or its items if it is a list.
    pub fn manifests(&self, findings: &mut Vec<Finding>) -> Vec<Manifest> {
        let mut manifests = Vec::new();
        self.unpack(&self.value, String::new(), &mut manifests, findings);
        manifests
    }

    fn unpack(&self, value: &Value, prefix: String, manifests: &mut Vec<Manifest>, findings: &mut Vec<Finding>) {
        let object = value.as_map().cloned().unwrap_or_default();
        let manifest = Manifest { object, source: self.source.clone(), prefix };
        let mut refuse = |field, why: &str| findings.push(manifest.locate(Remark::error(field, why)));
        let (api_version, kind) = (manifest.text("apiVersion"), manifest.text("kind"));
        if value.as_map().is_none() {
            return refuse("", &format!("expected an object, found {}", value.sort()));
        } else if api_version.is_empty() || kind.is_empty() {
            return refuse("", "an object needs an apiVersion and a kind");
        }
        let (Some(item_kind), Some(items)) = (kind.strip_suffix("List"), value.get("items")) else {
            return manifests.push(manifest);
        };
        if items.as_list().is_none() && !items.is_null() {
            return refuse("", &format!("items: expected an array, found {}", items.sort()));
        }
        for (index, item) in items.as_list().unwrap_or_default().iter().enumerate() {
            let mut item = item.clone();
            // The API leaves the type out of the items of a PodList, say.
            if let Value::Map(object) = &mut item
                && !object.contains_key("kind")
            {
                object.insert("apiVersion", api_version);
                object.insert("kind", item_kind);
            }
            self.unpack(&item, loose::join(&manifest.prefix, &format!("items[{index}]")), manifests, findings);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_after_a_mistake_are_read_and_know_their_place() {
        let text = "%YAML 1.1\n---\na: |\n  ---\n---\nb: [\n--- # c\nc: {d.e: 1}\n...\n{\"f\": 1}\n{\"g\": 2}\n";
        let mut findings = Vec::new();
        let read = parse("f", text, &mut findings);
        assert_eq!(Vec::from_iter(findings.iter().map(|finding| (finding.document, finding.line))), [(2, 6)]);
        let places = read.iter().map(|document| (document.source.first_line, &text[document.range.clone()]));
        assert_eq!(
            Vec::from_iter(places),
            [
                (3, "%YAML 1.1\n---\na: |\n  ---\n"),
                (8, "--- # c\nc: {d.e: 1}\n...\n"),
                (10, "{\"f\": 1}\n"),
                (11, "{\"g\": 2}\n")
            ]
        );
    }

    #[test]
    fn a_key_in_brackets_is_found() {
        let read = parse("f", "a:\n- b:\n    x: 1\n    c.d/e: 2\n", &mut Vec::new());
        assert_eq!(["a[0].b[c.d/e]", "a[0].b[absent]", "z"].map(|path| read[0].source.line_of(path)), [4, 2, 1]);
    }
}
