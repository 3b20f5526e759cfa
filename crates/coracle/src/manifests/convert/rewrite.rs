//! Changes the text of a document only where its value has changed, so that comments, order and style stay.

use std::collections::HashSet;
use std::ops::Range;

use coracle_object::{Map, Value, json, yaml};

use super::layout::{Entry, Form, Layout, Node};
use crate::manifests::documents::parse_one;

/// `text` holds `old`. What is returned has been read back, and holds `new`.
pub(super) fn document(text: &str, old: &Value, new: &Value) -> Option<String> {
    let layout = Layout::of(text)?;
    let editor = Editor { text, layout: &layout };
    let holds_new = |text: &String| parse_one(text, 0).is_ok_and(|read| read.is_some_and(|read| read.value == *new));
    let edited = editor.edit(&layout.root, old, new).and_then(|splices| editor.apply(splices)).filter(holds_new);
    // An edit under an anchor or a `<<` reaches further than it should. Then all is written out, below its comments.
    edited.or_else(|| editor.apply(vec![editor.write_out(new)?]).filter(holds_new))
}

/// Text to put in the place of some bytes.
type Splice = (Range<usize>, String);

struct Editor<'a> {
    text: &'a str,
    layout: &'a Layout,
}

impl Editor<'_> {
    fn apply(&self, mut splices: Vec<Splice>) -> Option<String> {
        let line_end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        splices.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (span, content) in splices {
            edited.extend([self.text.get(copied..span.start)?, &content.replace('\n', line_end)]);
            copied = span.end;
        }
        Some(edited + self.text.get(copied..)?)
    }

    fn write_out(&self, value: &Value) -> Option<Splice> {
        let span = self.layout.root.span.clone();
        let break_ = if span.start == 0 || self.text[..span.start].ends_with('\n') { "" } else { "\n" };
        let content = format!("{break_}{}{}", self.comments(&span, "\n"), block(value, "\n")?);
        Some((span, content))
    }

    /// `None` if the node cannot be changed where it stands, and its parent has to write it anew.
    fn edit(&self, node: &Node, old: &Value, new: &Value) -> Option<Vec<Splice>> {
        match (&node.form, old, new) {
            _ if old == new => Some(Vec::new()),
            (Form::Block(entries), Value::Map(old), Value::Map(new)) => self.edit_block(entries, old, new),
            (Form::Flow(entries), Value::Map(old), Value::Map(map)) => {
                self.edit_flow(entries, old, map).or_else(|| Some(vec![self.replace_flow(node.span.clone(), new)?]))
            }
            (Form::List(items), Value::List(old), Value::List(new)) if old.len() == new.len() => {
                let edits =
                    items.iter().zip(old.iter().zip(new.iter())).map(|(item, (old, new))| self.edit(item, old, new));
                edits.collect::<Option<Vec<_>>>().map(|edits| edits.concat())
            }
            (_, _, Value::Map(_) | Value::List(_)) => None,
            (Form::Plain, _, Value::Text(_)) if old.as_str().is_some() => {
                Some(vec![(node.span.clone(), block(new, "\n")?)])
            }
            (Form::Plain | Form::Quoted, ..) => Some(vec![(node.span.clone(), new.to_string())]),
            _ => None,
        }
    }

    /// New entries take the place of the first that goes, or else stand before the last.
    fn edit_block(&self, entries: &[Entry], old: &Map, new: &Map) -> Option<Vec<Splice>> {
        let last = entries.last()?;
        let margin = format!("\n{}", " ".repeat(last.column));
        let mut added = Some(additions(entries, old, new)).filter(|added| !added.is_empty()).map(Value::from);
        let mut splices = Vec::new();
        for entry in entries {
            let Some(before) = old.get(&entry.key) else { continue };
            let replacement = match new.get(&entry.key).map(|after| (after, self.edit(&entry.value, before, after))) {
                Some((_, Some(edits))) => {
                    splices.extend(edits);
                    continue;
                }
                Some((after, None)) => Some(Map::from_iter([(entry.key.as_str(), after.clone())]).into()),
                None => added.take(),
            };
            let span = entry.start..entry.value.span.end;
            let comments = self.comments(&span, &margin);
            splices.push(match replacement {
                Some(entries) => (span, comments + &block(&entries, &margin)?),
                None if comments.is_empty() => (self.with_its_line(span), comments),
                None => (span, comments),
            });
        }
        if let Some(added) = added {
            let start = self.above_its_comments(last);
            splices.push((start..start, block(&added, &margin)? + &margin));
        }
        Some(splices)
    }

    /// Only adds and changes, since taking an entry out would disturb the commas.
    fn edit_flow(&self, entries: &[Entry], old: &Map, new: &Map) -> Option<Vec<Splice>> {
        let mut splices = Vec::new();
        for entry in entries {
            splices.extend(self.edit(&entry.value, old.get(&entry.key)?, new.get(&entry.key)?)?);
        }
        let start = entries.last()?.start;
        let margin = self.space_before(start);
        for (key, value) in additions(entries, old, new).iter() {
            splices.push((start..start, format!("{}: {},{margin}", Value::from(key.clone()), flow(value, &margin))));
        }
        Some(splices)
    }

    /// `None` if it has comments, and no lines of its own to keep them on.
    fn replace_flow(&self, span: Range<usize>, new: &Value) -> Option<Splice> {
        let margin = self.space_before(span.end.checked_sub(1)?);
        let (content, comments) = (flow(new, &margin), self.comments(&span, &margin));
        match content.split_once(&margin).filter(|_| margin.starts_with('\n')) {
            Some((brace, rest)) => Some((span, [brace, &margin, &comments, rest].concat())),
            None => comments.is_empty().then_some((span, content)),
        }
    }

    /// Those in `span`, each followed by `margin`.
    fn comments(&self, span: &Range<usize>, margin: &str) -> String {
        self.layout.comments_in(span).iter().flat_map(|comment| [&self.text[comment.clone()], margin]).collect()
    }

    /// A line end and indentation if `position` begins a line, and otherwise a space.
    fn space_before(&self, position: usize) -> String {
        let before = &self.text[..position];
        let trimmed = before.trim_end_matches([' ', '\t']);
        if trimmed.ends_with('\n') { before[trimmed.len() - 1..].to_owned() } else { " ".to_owned() }
    }

    /// An entry's span, widened so that taking it out leaves no empty line.
    fn with_its_line(&self, span: Range<usize>) -> Range<usize> {
        let (before, after) = (self.text[..span.start].trim_end_matches(' '), &self.text[span.end..]);
        let is_last_on_line = after.lines().next().is_none_or(|rest| rest.trim().is_empty());
        match before.strip_suffix('\n') {
            Some(above) if is_last_on_line => above.trim_end_matches('\r').len()..span.end,
            // It follows a dash, and the next entry moves up.
            None if is_last_on_line => span.start..self.text.len() - after.trim_start().len(),
            _ => span,
        }
    }

    /// Where an entry starts, counting the comments that stand right above it.
    fn above_its_comments(&self, entry: &Entry) -> usize {
        let mut start = entry.start;
        for comment in self.layout.comments_in(&(0..entry.start)).iter().rev() {
            let is_adjacent = self.text[comment.end..start].trim().is_empty();
            if !is_adjacent || self.space_before(comment.start) != self.space_before(entry.start) {
                break;
            }
            start = comment.start;
        }
        start
    }
}

/// What `new` changes of the keys that are not written here: those that are new, or that came by a `<<`.
fn additions(entries: &[Entry], old: &Map, new: &Map) -> Map {
    let written: HashSet<&str> = entries.iter().map(|entry| entry.key.as_str()).collect();
    let added = new.iter().filter(|(key, value)| !written.contains(key.as_str()) && old.get(key) != Some(value));
    added.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Block YAML, with `margin` between its lines.
fn block(value: &Value, margin: &str) -> Option<String> {
    let text = yaml::to_string(value).ok()?;
    Some(text.strip_suffix('\n').unwrap_or(&text).replace('\n', margin))
}

/// JSON, which is flow YAML too. It takes several lines if `margin` begins one.
fn flow(value: &Value, margin: &str) -> String {
    match margin.starts_with('\n') {
        true => String::from_utf8_lossy(&json::Indenter::default().indent(&json::to_vec(value))).replace('\n', margin),
        false => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, want: &str) {
        for line_end in ["\n", "\r\n"] {
            let [text, want] = [text, want].map(|text| text.replace('\n', line_end));
            let [old, new] = [&text, &want].map(|text| parse_one(text, 0).unwrap().unwrap().value);
            assert_eq!(document(&text, &old, &new).unwrap(), want);
        }
    }

    #[test]
    fn only_what_changes_is_touched() {
        check("---\n# é\nz: a/b # c\na: 'x'  # d\nm: 0644\n", "---\n# é\nz: a/c # c\na: \"w\"  # d\nm: 0644\n");
        check(
            "s:\n    b: 1\n    # of t\n    t: |\n      # text\n",
            "s:\n    b: 1\n    c: 2\n    # of t\n    t: |\n      # text\n",
        );
        check("l:\n- a: 1\n  b: 2\n- b: 2\n  a: 1\nz: 1\n", "l:\n- b: 2\n- b: 2\nz: 1\n");
        check("a:\nb: {}\nc: 1\n", "a:\n  k: 1\nb: {\"k\":1}\nc: 1\n");
    }

    #[test]
    fn comments_outlive_their_fields() {
        check("a: {b: 1, # one\n  c: 2}\n", "# one\na:\n  c: 2\n");
        check("a: {b: 1, # one\n  c: 2\n  }\n", "a: {\n  # one\n    \"c\": 2\n  }\n");
        check("s:\n  a: # one\n    b: 1 # two\n  c: 2 # three\n", "s:\n  # one\n  d: 1 # two\n   # three\n");
    }

    #[test]
    fn json_stays_json() {
        check(
            "{\n\t\"z\": 1,\n\t\"a\": \"x\"\n}\n",
            "{\n\t\"z\": 1,\n\t\"k\": {\n\t  \"l\": 1\n\t},\n\t\"a\": \"w\"\n}\n",
        );
        check("{\"z\": {\"a\": 1, \"b\": 2}}\n", "{\"z\": {\"c\":1}}\n");
    }

    #[test]
    fn a_change_under_an_anchor_does_not_reach_its_aliases() {
        check("# top\na: &x\n  k: 1 # kept\nb: *x\n", "# top\n# kept\na:\n  k: 2\nb:\n  k: 1\n");
    }
}
