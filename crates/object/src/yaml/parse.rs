//! Builds values from a YAML parser's events. Serde's YAML crates resolve scalars by other rules, and hide lines.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::scalar;
use crate::{MAX_DEPTH, Map, Oddities, Path, Text, Value};

/// How much the aliases of one stream may stand for. It matches the limit on a request's body.
pub const MAX_ALIASED_BYTES: usize = 3 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct ParseError {
    pub line: usize,
    pub why: String,
}

pub struct Document {
    /// Null if the document is empty.
    pub value: Value,
    pub oddities: Oddities,
    /// The line where its content begins.
    pub line: usize,
    /// The line of each key and item, by [`Path`]. Empty unless [`Documents::with_lines`] asked for it.
    pub lines: HashMap<String, usize>,
}

/// The first document of `text`, which is all that the API reads of a body.
pub fn parse(text: &[u8], oddities: &mut Oddities) -> Result<Value, ParseError> {
    let text = str::from_utf8(text).map_err(|error| {
        let line = 1 + text[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
        ParseError { line, why: "the text is not UTF-8".into() }
    })?;
    let Some(document) = documents(text).next().transpose()? else { return Ok(Value::Null) };
    *oddities = document.oddities;
    Ok(document.value)
}

pub fn documents(text: &str) -> Documents<'_> {
    let options = granit_parser::options! {
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
    };
    Documents {
        events: Parser::new_from_str_with_options(text.trim_start_matches('\u{feff}'), options),
        text,
        lines_before: 0,
        line: 1,
        anchors: HashMap::new(),
        weight: 0,
        deepest: 0,
        aliased: 0,
        oddities: Oddities::default(),
        lines: None,
    }
}

/// The documents of a stream. After an error there are no more that can be trusted.
pub struct Documents<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    lines_before: usize,
    /// Of the last event.
    line: usize,
    anchors: HashMap<usize, Anchored>,
    /// About how many bytes of JSON all that was read would make, with aliases written out.
    weight: usize,
    /// The greatest depth reached within the node being read.
    deepest: usize,
    aliased: usize,
    oddities: Oddities,
    lines: Option<HashMap<String, usize>>,
}

#[derive(Clone)]
struct Anchored {
    value: Value,
    weight: usize,
    height: usize,
}

impl Iterator for Documents<'_> {
    type Item = Result<Document, ParseError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.document().transpose()
    }
}

impl<'a> Documents<'a> {
    pub fn with_lines(self) -> Self {
        Self { lines: Some(HashMap::new()), ..self }
    }

    /// For a text that is part of a file, and has this many line ends before it.
    pub fn after_lines(self, lines_before: usize) -> Self {
        Self { lines_before, ..self }
    }

    fn document(&mut self) -> Result<Option<Document>, ParseError> {
        while let Some(event) = self.event()? {
            if event.is_node() || event.is_alias() {
                let line = self.line;
                let value = self.node(event, Path::Root, 0)?;
                let lines = self.lines.as_mut().map(std::mem::take).unwrap_or_default();
                return Ok(Some(Document { value, oddities: std::mem::take(&mut self.oddities), line, lines }));
            }
        }
        Ok(None)
    }

    fn event(&mut self) -> Result<Option<Event<'a>>, ParseError> {
        let next = self.events.next().transpose();
        Ok(next.map_err(|error| self.explain(&error))?.map(|(event, span)| {
            self.line = self.lines_before + span.start.line();
            event
        }))
    }

    fn explain(&self, error: &ScanError) -> ParseError {
        let line = error.marker().line();
        if !matches!(error.kind(), ErrorKind::TabInPlainScalar) {
            return ParseError { line: self.lines_before + line, why: error.info() };
        }
        // The parser points at the value before the tab, which that line might have continued.
        let has_tab = |text: &str| text.trim_start_matches(' ').starts_with('\t') && !text.trim().is_empty();
        let further = self.text.lines().skip(line).position(has_tab).map_or(0, |passed| passed + 1);
        ParseError { line: self.lines_before + line + further, why: "a tab cannot indent a line: use spaces".into() }
    }

    /// The next node of the open list or map, or `None` at its end.
    fn inner_event(&mut self) -> Result<Option<Event<'a>>, ParseError> {
        Ok(self.event()?.filter(|event| !matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })))
    }

    fn fail<T>(&self, why: impl Into<String>) -> Result<T, ParseError> {
        Err(ParseError { line: self.line, why: why.into() })
    }

    fn reach(&mut self, depth: usize) -> Result<(), ParseError> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            self.fail(format!("nested deeper than the limit of {MAX_DEPTH} levels"))
        } else {
            Ok(())
        }
    }

    fn note_line(&mut self, path: Path<'_>) {
        if let Some(lines) = &mut self.lines {
            lines.insert(path.to_string(), self.line);
        }
    }

    fn node(&mut self, event: Event<'a>, path: Path<'_>, depth: usize) -> Result<Value, ParseError> {
        let (weight_before, deepest_before) = (self.weight, std::mem::take(&mut self.deepest));
        self.weight += 2;
        self.reach(depth)?;
        let value = match &event {
            Event::Scalar { value, style, tag, .. } => self.scalar(value, *style, tag.as_deref())?,
            Event::SequenceStart { .. } => self.list(path, depth + 1)?,
            Event::MappingStart { .. } => self.map(path, depth + 1)?.into(),
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, depth)?,
            _ => return self.fail("expected a value"),
        };
        if let Some(anchor) = event.anchor_id() {
            let (weight, height) = (self.weight - weight_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchored { value: value.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, ParseError> {
        let Some(Anchored { value, weight, height }) = self.anchors.get(&anchor).cloned() else {
            return self.fail("an alias is inside its own anchor");
        };
        self.reach(depth + height)?;
        (self.weight, self.aliased) = (self.weight + weight, self.aliased + weight);
        if self.aliased > MAX_ALIASED_BYTES {
            return self.fail(format!("aliases stand for more than the limit of {MAX_ALIASED_BYTES} bytes"));
        }
        Ok(value)
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, ParseError> {
        self.weight += text.len();
        let value = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")).as_ref().map(Option::as_deref) {
            None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
            Some(Some("int" | "float" | "bool" | "null")) => match scalar::resolve(text) {
                Value::Text(_) => return self.fail(format!("{text:?} does not fit its tag")),
                resolved => resolved,
            },
            Some(Some("binary")) => match STANDARD.decode(text.split_whitespace().collect::<String>()) {
                Ok(bytes) => String::from_utf8_lossy(&bytes).as_ref().into(),
                Err(_) => return self.fail("a !!binary value is not base64"),
            },
            _ => text.into(),
        };
        match value {
            Value::Float(number) if !number.is_finite() => self.fail(format!("{text} is not a number that JSON has")),
            value => Ok(value),
        }
    }

    fn list(&mut self, path: Path<'_>, depth: usize) -> Result<Value, ParseError> {
        let mut items = Vec::new();
        while let Some(event) = self.inner_event()? {
            let path = path.index(items.len());
            self.note_line(path);
            items.push(self.node(event, path, depth)?);
        }
        Ok(items.into())
    }

    /// Entries count in the order written, merged ones too: a `<<` overrides what stands before it.
    fn map(&mut self, path: Path<'_>, depth: usize) -> Result<Map, ParseError> {
        let (mut entries, mut written) = (Vec::new(), Vec::new());
        while let Some(event) = self.inner_event()? {
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key: Text = match self.node(event, path, depth)? {
                Value::Text(key) => key,
                key @ (Value::Bool(_) | Value::Int(_) | Value::Float(_)) => key.to_string().into(),
                other => return self.fail(format!("a key must be a string, not {}", other.sort())),
            };
            self.note_line(path.key(&key));
            let Some(event) = self.inner_event()? else { return self.fail("a key has no value") };
            let value = self.node(event, path.key(&key), depth)?;
            if merges {
                for source in value.as_list().unwrap_or(std::slice::from_ref(&value)).iter().rev() {
                    let Some(source) = source.as_map() else { return self.fail("<< takes a map or a list of maps") };
                    entries.extend(source.iter().map(|(key, value)| (key.clone(), value.clone())));
                }
            } else {
                written.push(key.clone());
                entries.push((key, value));
            }
        }
        written.sort();
        for repeated in written.chunk_by(Text::eq).filter(|run| run.len() > 1) {
            self.oddities.duplicate(path.key(&repeated[0]));
        }
        Ok(Map::from_entries(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json_of(text: &str) -> Result<String, ParseError> {
        parse(text.as_bytes(), &mut Oddities::default()).map(|value| value.to_string())
    }

    #[test]
    fn files_as_people_save_them_are_read() {
        let text = "\u{feff}# note\r\n---\r\na: &x {k: 1, on: 'on'}\r\nb:\r\n  <<: *x\r\n  k: !!str 2\r\nc: |\r\n  l1\r\n  l2\r\n";
        assert_eq!(json_of(text).unwrap(), r#"{"a":{"k":1,"true":"on"},"b":{"k":"2","true":"on"},"c":"l1\nl2\n"}"#);
    }

    #[test]
    fn documents_know_their_lines() {
        let text = "---\n# nothing\n---\na:\n  - x\n  - b: 1\n    b: 2\n";
        let read: Vec<Document> = documents(text).with_lines().map(Result::unwrap).collect();
        assert!(read[0].value.is_null());
        assert_eq!((read[1].line, read[1].lines["a[0]"], read[1].lines["a[1].b"]), (4, 5, 7));
        assert_eq!(read[1].oddities.notes(), [r#"duplicate field "a[1].b""#]);
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, line) in [("a: 1\nb: [\n", 2), ("a: 1\nb: .inf\n", 2), ("a: &x\n  b: *x\n", 2), ("\n[a]: 1", 2)] {
            assert_eq!(json_of(text).unwrap_err().line, line, "{text}");
        }
    }

    #[test]
    fn a_tab_is_found_on_its_own_line() {
        for (text, line) in [("a:\n\tb: 1", 2), ("a:\n  b: c\n\td: e", 3), ("a:\n  b: c\n\t\n \td: e", 4)] {
            let error = json_of(text).unwrap_err();
            assert_eq!((error.line, error.why.contains("tab")), (line, true), "{text}");
        }
    }

    #[test]
    fn aliases_cannot_grow_a_document_past_the_limits() {
        let wide: String = (0..9).map(|n| format!("x{0}: &x{0} [{1}]\n", n + 1, format!("*x{n},").repeat(9))).collect();
        assert!(json_of(&format!("x0: &x0 [a]\n{wide}")).unwrap_err().why.contains("aliases stand for more"));
        let deep: String = (0..300).map(|n| format!("x{0}: &x{0} [*x{n}]\n", n + 1)).collect();
        assert!(json_of(&format!("x0: &x0 [a]\n{deep}")).unwrap_err().why.contains("nested deeper"));
    }
}
