//! Where each value and comment of a YAML document stands in its text.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};

pub(super) struct Layout {
    pub(super) root: Node,
    comments: Vec<Range<usize>>,
}

pub(super) struct Node {
    pub(super) span: Range<usize>,
    pub(super) form: Form,
}

pub(super) enum Form {
    Plain,
    Quoted,
    /// An alias, a block of text, or a value that was left out.
    Other,
    List(Vec<Node>),
    Block(Vec<Entry>),
    Flow(Vec<Entry>),
}

pub(super) struct Entry {
    pub(super) key: String,
    pub(super) start: usize,
    pub(super) column: usize,
    pub(super) value: Node,
}

impl Layout {
    /// `text` must have been parsed already, which bounds its depth.
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut reader = Reader { text, events: Parser::new_from_str(text), position: 0, comments: Vec::new() };
        let (event, span) = reader.events.by_ref().map_while(Result::ok).find(|(event, _)| event.is_node())?;
        Some(Self { root: reader.node(&event, span)?, comments: reader.comments })
    }

    pub(super) fn comments_in(&self, span: &Range<usize>) -> &[Range<usize>] {
        let before = |end: usize| self.comments.partition_point(|comment| comment.start < end);
        &self.comments[before(span.start)..before(span.end)]
    }
}

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// The end of the last scalar or bracket.
    position: usize,
    comments: Vec<Range<usize>>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        self.events.next()?.ok()
    }

    /// Moves past a token. Between two of them, a `#` can only begin a comment.
    fn pass(&mut self, token: Range<usize>) {
        for line in self.text.get(self.position..token.start).unwrap_or_default().split_inclusive('\n') {
            self.comments.extend(line.find('#').map(|at| self.position + at..self.position + line.trim_end().len()));
            self.position += line.len();
        }
        self.position = self.position.max(token.end);
    }

    fn node(&mut self, event: &Event<'a>, span: Span) -> Option<Node> {
        let Range { start, end } = span.byte_range()?;
        let form = match event {
            Event::SequenceStart { style, .. } => {
                let mut items = Vec::new();
                while let Some((event, span)) = self.inner(style)? {
                    items.push(self.node(&event, span)?);
                }
                Form::List(items)
            }
            Event::MappingStart { style, .. } => {
                let mut entries = Vec::new();
                while let Some((event, span)) = self.inner(style)? {
                    let (key, column) = (event.scalar().map_or("", |(key, _)| key).to_owned(), span.start.col());
                    let start = self.node(&event, span)?.span.start;
                    let (event, span) = self.next()?;
                    entries.push(Entry { key, start, column, value: self.node(&event, span)? });
                }
                if *style == StructureStyle::Flow { Form::Flow(entries) } else { Form::Block(entries) }
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if start == end || value.is_empty() => {
                // The parser gives no place to what is not there, so it is taken to end with its colon.
                self.position += usize::from(self.text.get(self.position..)?.starts_with(':'));
                return Some(Node { span: self.position..self.position, form: Form::Other });
            }
            _ => {
                self.pass(start..start + self.text.get(start..end)?.trim_end().len());
                match event.scalar() {
                    Some((_, ScalarStyle::Plain { .. })) => Form::Plain,
                    Some((_, ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. })) => Form::Quoted,
                    _ => Form::Other,
                }
            }
        };
        Some(Node { span: start..self.position.max(start), form })
    }

    /// The next event within a list or map, or `Some(None)` at its end.
    fn inner(&mut self, style: &StructureStyle) -> Option<Option<(Event<'a>, Span)>> {
        let (event, span) = self.next()?;
        if !matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            return Some(Some((event, span)));
        }
        let start = span.byte_range()?.start;
        if *style == StructureStyle::Flow && self.text.get(start..)?.starts_with([']', '}']) {
            self.pass(start..start + 1);
        }
        Some(None)
    }
}
