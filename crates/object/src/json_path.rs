//! Kubernetes' JSONPath, as printer columns use it: `.status.conditions[?(@.type=="Ready")].status`.
//!
//! It is older than RFC 9535 and differs from it, in its escapes and filters above all.

use std::cmp::Ordering;

use crate::{Text, Value, json};

/// A search gives up once it has passed this many values.
const MOST_VALUES: usize = 100_000;

#[derive(Debug, PartialEq)]
pub struct JsonPath(Vec<Step>);

#[derive(Debug, PartialEq)]
enum Step {
    Key(Text),
    Every,
    /// The value itself, and all that is under it.
    Descend,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        stride: usize,
    },
    Union(Vec<Step>),
    /// The items that have the left side, or whose two sides compare in one of these ways.
    Filter(Operand, Option<(&'static [Ordering], Operand)>),
}

#[derive(Debug, PartialEq)]
enum Operand {
    Literal(Value),
    Path(JsonPath),
}

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut rest, mut steps) = (text.trim().trim_start_matches(['$', '@']), Vec::new());
        while !rest.is_empty() {
            let step;
            (step, rest) = if let Some(after) = rest.strip_prefix("..") {
                steps.push(Step::Descend);
                if after.starts_with('[') { bracketed(after)? } else { dotted(after) }
            } else if let Some(after) = rest.strip_prefix('.') {
                dotted(after)
            } else {
                bracketed(rest)?
            };
            steps.extend(Some(step).filter(|step| *step != Step::Key(Text::default())));
        }
        Some(Self(steps))
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.all(root)?.first().copied()
    }

    /// `None` if it reads past the end of a list, or gives up.
    pub fn all<'a>(&self, root: &'a Value) -> Option<Vec<&'a Value>> {
        self.find(root, &mut MOST_VALUES.clone())
    }

    fn find<'a>(&self, root: &'a Value, budget: &mut usize) -> Option<Vec<&'a Value>> {
        self.0.iter().try_fold(vec![root], |values, step| {
            let mut found = Vec::new();
            values.into_iter().try_for_each(|value| step.take(value, &mut found, budget))?;
            Some(found)
        })
    }
}

/// A backslash lets a key have a dot in it.
fn dotted(text: &str) -> (Step, &str) {
    let (mut key, mut characters) = (String::new(), text.chars());
    while !characters.as_str().starts_with(['.', '[', ']', ',', '$', '@', '{', '}', ' ']) {
        match characters.next() {
            Some('\\') => key.extend(characters.next()),
            Some(character) => key.push(character),
            None => break,
        }
    }
    (if key == "*" { Step::Every } else { Step::Key(key.into()) }, characters.as_str())
}

fn bracketed(text: &str) -> Option<(Step, &str)> {
    if let Some(filter) = text.strip_prefix("[?(") {
        // A filter ends at the first chance, so none can hold another.
        let (filter, rest) = filter.split_once(")]")?;
        return Some((parse_filter(filter)?, rest));
    }
    let (choices, rest) = text.strip_prefix('[')?.split_once(']')?;
    let choices: Option<_> = choices.split(',').map(|choice| parse_choice(choice.trim())).collect();
    Some((Step::Union(choices?), rest))
}

fn parse_choice(text: &str) -> Option<Step> {
    if let Some(key) = unquoted(text) {
        return Some(Step::Key(key.replace('\\', "").into()));
    }
    let bound = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    let slice = |start, end, stride| Some(Step::Slice { start: bound(start)?, end: bound(end)?, stride });
    match text.split(':').collect::<Vec<_>>()[..] {
        ["*"] => slice("", "", 1),
        [index] => index.parse().ok().map(Step::Index),
        [start, end] | [start, end, ""] => slice(start, end, 1),
        [start, end, stride] => slice(start, end, stride.parse().ok().filter(|stride| *stride > 0)?),
        _ => None,
    }
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn parse_filter(text: &str) -> Option<Step> {
    use Ordering::{Equal, Greater, Less};
    const SIGNS: [char; 4] = ['!', '<', '=', '>'];
    let operand = |text: &str| match (text.trim(), unquoted(text.trim())) {
        (_, Some(text)) => Some(Operand::Literal(text.into())),
        (path, _) if path.starts_with(['@', '$', '.']) => JsonPath::parse(path).map(Operand::Path),
        (literal, _) => json::parse(literal.as_bytes()).ok().map(Operand::Literal),
    };
    let Some((left, rest)) = text.find(SIGNS).map(|at| text.split_at(at)) else {
        return Some(Step::Filter(operand(text)?, None));
    };
    let right = rest.trim_start_matches(SIGNS);
    let orderings: &[Ordering] = match rest.strip_suffix(right)? {
        "==" => &[Equal],
        "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Equal, Greater],
        _ => return None,
    };
    Some(Step::Filter(operand(left)?, Some((orderings, operand(right)?))))
}

fn children(value: &Value) -> &[Value] {
    value.as_list().or(value.as_map().map(|map| map.values())).unwrap_or_default()
}

impl Step {
    /// `None` ends the whole search.
    fn take<'a>(&self, value: &'a Value, found: &mut Vec<&'a Value>, budget: &mut usize) -> Option<()> {
        let items = value.as_list().unwrap_or_default();
        let place = |index: i64| usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
        let is_single = matches!(self, Self::Key(_) | Self::Index(_) | Self::Union(_));
        *budget = budget.checked_sub(if is_single { 1 } else { 1 + children(value).len() })?;
        match self {
            Self::Key(key) => found.extend(value.get(key)),
            Self::Every => found.extend(children(value)),
            Self::Descend => {
                found.push(value);
                children(value).iter().try_for_each(|child| self.take(child, found, budget))?;
            }
            Self::Index(index) => found.push(items.get(place(*index)?)?),
            Self::Slice { start, end, stride } => {
                let (start, end) = (start.map_or(Some(0), place)?, end.map_or(Some(items.len()), place)?);
                found.extend(items.get(start..end)?.iter().step_by(*stride));
            }
            Self::Union(choices) => choices.iter().try_for_each(|choice| choice.take(value, found, budget))?,
            Self::Filter(left, test) => {
                for item in items {
                    let is_kept = match (left.read(item, budget), test) {
                        (Some(left), Some((wanted, right))) => match right.read(item, budget) {
                            Some(right) => wanted.contains(&compare(left, right)?),
                            None => false,
                        },
                        (left, _) => left.is_some(),
                    };
                    found.extend(is_kept.then_some(item));
                }
            }
        }
        Some(())
    }
}

impl Operand {
    fn read<'a>(&'a self, item: &'a Value, budget: &mut usize) -> Option<&'a Value> {
        match self {
            Self::Literal(value) => Some(value),
            Self::Path(path) => path.find(item, budget)?.first().copied(),
        }
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
        (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
        (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_to_its_first_match() {
        let root = br#"{"a.b":1,"list":[{"type":"A","n":1},{"type":"B c","n":2,"on":true}],"map":{"k":"v"}}"#;
        let root = json::parse(root).unwrap();
        for (path, want) in [
            (r".a\.b", "1"),
            (".map['k']", r#""v""#),
            (".map.*", r#""v""#),
            (".list[-1].n", "2"),
            (".list[-1:].n", "2"),
            (".list[*].on", "true"),
            (".list[1,0].n", "2"),
            (r#".list[?(@.type == "B c")].n"#, "2"),
            (".list[?(@.type!='A')].n", "2"),
            (".list[?(@.n>=2)].n", "2"),
            (".list[?(@.on)].n", "2"),
            ("..on", "true"),
            (".list[2].n", "null"),
            (".list[?(@.n=='1')]", "null"),
            (".missing.n", "null"),
        ] {
            let found = JsonPath::parse(path).unwrap().first(&root);
            assert_eq!(found.unwrap_or(&Value::Null).to_string(), want, "{path}");
        }
    }

    #[test]
    fn a_malformed_path_is_refused() {
        for path in [".a[", ".a[x]", ".a[?(@.b", ".a[?(@.b=>1)]", ".a[::0]", ".a]", "a", ".a[?(@[?(@)])]"] {
            assert_eq!(JsonPath::parse(path), None, "{path}");
        }
    }

    #[test]
    fn a_search_that_would_multiply_gives_up() {
        let deep = json::parse(format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100)).as_bytes()).unwrap();
        assert_eq!(JsonPath::parse(&"..a".repeat(20)).unwrap().first(&deep), None);
    }
}
