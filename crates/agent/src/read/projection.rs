//! Picks parts of objects: `--fields`, and kubectl's JSONPath templates.

use coracle_object::Value;
use coracle_object::json_path::JsonPath;
use itertools::Itertools;

use crate::answer::Doc;
use crate::error::{Code, Result, usage};

const MAX_NESTING: usize = 8;
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_STEPS: usize = 1_000_000;

/// The dot at the start and the braces around it may be left out.
pub(super) fn path(text: &str) -> Result<JsonPath> {
    let bare = text.trim().trim_start_matches('{').trim_end_matches('}');
    let dotted = if bare.starts_with(['.', '[', '$', '@']) { bare.to_owned() } else { format!(".{bare}") };
    JsonPath::parse(&dotted).ok_or_else(|| usage(format_args!("{text:?} is not a JSONPath")))
}

/// One cell for all that a path finds.
pub(super) fn cell(path: &JsonPath, root: &Value) -> Doc {
    match path.all(root).unwrap_or_default()[..] {
        [] => Doc::Null,
        [one] => one.into(),
        ref many => joined(many).into(),
    }
}

fn joined(values: &[&Value]) -> String {
    values.iter().map(|value| Doc::from(*value).plain()).join(" ")
}

pub(super) struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Path { path: JsonPath, is_from_root: bool },
    Range(JsonPath, Template),
}

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self> {
        Self::until_end(&mut &*text, 0)
    }

    fn until_end(rest: &mut &str, depth: usize) -> Result<Self> {
        let mut pieces = Vec::new();
        while let Some((text, after)) = rest.split_once('{') {
            pieces.push(Piece::Text(text.into()));
            let mut quoted = serde_json::Deserializer::from_str(after).into_iter::<String>();
            let literal = quoted.next().and_then(std::result::Result::ok);
            let after = if literal.is_some() { &after[quoted.byte_offset()..] } else { after };
            let (action, after) = after.split_once('}').ok_or_else(|| usage("a { in the template is not closed"))?;
            *rest = after;
            pieces.push(match (literal, action.trim()) {
                (Some(literal), _) => Piece::Text(literal),
                (_, "end") if depth > 0 => return Ok(Self(pieces)),
                (_, "end") => return Err(usage("the template has an {end} with no {range}")),
                (_, action) => match (action.strip_prefix("range "), action.strip_prefix('\'')) {
                    (Some(_), _) if depth == MAX_NESTING => return Err(usage("ranges nest more than 8 deep")),
                    (Some(over), _) => Piece::Range(path(over)?, Self::until_end(rest, depth + 1)?),
                    (_, Some(text)) => {
                        Piece::Text(text.trim_end_matches('\'').replace("\\n", "\n").replace("\\t", "\t"))
                    }
                    _ => Piece::Path { path: path(action)?, is_from_root: action.starts_with('$') },
                },
            });
        }
        pieces.push(Piece::Text(std::mem::take(rest).into()));
        Ok(Self(pieces))
    }

    pub(super) fn fill(&self, root: &Value) -> Result<String> {
        let mut text = String::new();
        let filled = self.write(root, root, &mut text, &mut MAX_STEPS.clone());
        filled.ok_or_else(|| Code::SelectionLimit.says("the template reads past a list's end, or too many values"))?;
        Ok(text)
    }

    fn write(&self, root: &Value, current: &Value, text: &mut String, steps: &mut usize) -> Option<()> {
        for piece in &self.0 {
            *steps = steps.checked_sub(1).filter(|_| text.len() < MAX_OUTPUT_BYTES)?;
            match piece {
                Piece::Text(literal) => *text += literal,
                Piece::Path { path, is_from_root } => {
                    *text += &joined(&path.all(if *is_from_root { root } else { current })?)
                }
                Piece::Range(path, body) => {
                    path.all(current)?.iter().try_for_each(|it| body.write(root, it, text, steps))?
                }
            }
        }
        Some(())
    }
}
