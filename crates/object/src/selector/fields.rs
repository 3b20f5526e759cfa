use std::mem;
use std::str::FromStr;

use super::{MAX_TERMS, ParseError};
use crate::Text;

/// `spec.nodeName=a,status.phase!=Failed`. Which fields exist is up to each kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector {
    pub terms: Vec<FieldTerm>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldTerm {
    pub field: Text,
    pub value: Text,
    pub negated: bool,
}

impl FieldTerm {
    pub fn matches(&self, value: &str) -> bool {
        (self.value == value) != self.negated
    }
}

impl FieldSelector {
    /// The one value that this selector allows for `field`, if it pins one.
    pub fn pinned(&self, field: &str) -> Option<&Text> {
        self.terms.iter().find(|term| term.field == field && !term.negated).map(|term| &term.value)
    }
}

impl FromStr for FieldSelector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut escaped = false;
        let parts = text.split(|c| {
            let was_escaped = mem::replace(&mut escaped, false);
            escaped = c == '\\' && !was_escaped;
            c == ',' && !was_escaped
        });
        let terms =
            parts.filter(|part| !part.is_empty()).take(MAX_TERMS + 1).map(term).collect::<Result<Vec<_>, _>>()?;
        if terms.len() > MAX_TERMS { Err(ParseError::too_many_terms()) } else { Ok(Self { terms }) }
    }
}

fn term(text: &str) -> Result<FieldTerm, ParseError> {
    let invalid = |why: &str| ParseError(format!("invalid selector: {text:?} {why}"));
    let (left, right) = text.split_once('=').ok_or_else(|| invalid("has no =, == or !="))?;
    let (field, written, negated) = match left.strip_suffix('!') {
        Some(field) => (field, right, true),
        None => (left, right.strip_prefix('=').unwrap_or(right), false),
    };
    let (mut value, mut characters) = (String::new(), written.chars());
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => characters
                .next()
                .filter(|c| matches!(c, '\\' | ',' | '='))
                .ok_or_else(|| invalid("has a bad escape"))?,
            '=' => return Err(invalid("needs a backslash before the = in its value")),
            plain => plain,
        });
    }
    Ok(FieldTerm { field: field.into(), value: value.into(), negated })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_split_at_commas_that_are_not_escaped() {
        let selector: FieldSelector = r"a=1,,b==x\,y\\,c!=".parse().unwrap();
        let terms: Vec<_> = selector.terms.iter().map(|t| (t.field.as_str(), t.negated, t.value.as_str())).collect();
        assert_eq!(terms, [("a", false, "1"), ("b", false, r"x,y\"), ("c", true, "")]);
        assert_eq!((selector.pinned("a"), selector.pinned("c")), (Some(&"1".into()), None));
    }

    #[test]
    fn bad_terms_are_refused() {
        for text in ["a", "a=b=c", r"a=\n", "a=\\", &"a=b,".repeat(MAX_TERMS + 1)] {
            assert!(text.parse::<FieldSelector>().is_err(), "{text}");
        }
    }
}
