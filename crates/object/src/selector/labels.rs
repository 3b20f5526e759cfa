use std::fmt;
use std::iter::Peekable;
use std::str::FromStr;

use super::{MAX_TERMS, ParseError};
use crate::{Map, Text, Value, names};

/// `app=web,tier in (a,b),!canary`. With no requirements it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    key: Text,
    operator: Operator,
    /// Sorted.
    values: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Equals,
    NotEquals,
    In,
    NotIn,
    Exists,
    DoesNotExist,
    GreaterThan,
    LessThan,
}

impl Operator {
    /// Reads the operator of a `matchExpressions` item.
    pub fn named(name: &str) -> Result<Self, ParseError> {
        match name {
            "In" => Ok(Self::In),
            "NotIn" => Ok(Self::NotIn),
            "Exists" => Ok(Self::Exists),
            "DoesNotExist" => Ok(Self::DoesNotExist),
            _ => Err(ParseError(format!("{name:?} is not a valid label selector operator"))),
        }
    }
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, mut values: Vec<Text>) -> Result<Self, ParseError> {
        let invalid = |what: &str, why: &str| ParseError(format!("unable to parse requirement: {what:?}: {why}"));
        names::qualified_name(key).map_err(|flaw| invalid(key, &flaw))?;
        for value in &values {
            names::label_value(value).map_err(|flaw| invalid(value, &flaw))?;
        }
        let (fits, needs) = match operator {
            Operator::Equals | Operator::NotEquals => (values.len() == 1, "needs exactly one value"),
            Operator::In | Operator::NotIn => (!values.is_empty(), "needs at least one value"),
            Operator::Exists | Operator::DoesNotExist => (values.is_empty(), "takes no values"),
            Operator::GreaterThan | Operator::LessThan => {
                (matches!(&values[..], [one] if one.parse::<i64>().is_ok()), "needs exactly one integer")
            }
        };
        values.sort();
        values.dedup();
        if fits { Ok(Self { key: key.into(), operator, values }) } else { Err(invalid(key, needs)) }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn operator(&self) -> Operator {
        self.operator
    }

    pub fn values(&self) -> &[Text] {
        &self.values
    }

    /// The only values that pass, if they can be listed.
    pub fn allowed_values(&self) -> Option<&[Text]> {
        matches!(self.operator, Operator::Equals | Operator::In).then_some(&self.values)
    }

    /// Whether an object passes that has `label` under this key.
    pub fn matches(&self, label: Option<&str>) -> bool {
        let listed =
            || label.is_some_and(|label| self.values.binary_search_by(|value| value.as_str().cmp(label)).is_ok());
        let numbers = || Some((label?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::Equals | Operator::In => listed(),
            Operator::NotEquals | Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::GreaterThan => numbers().is_some_and(|(label, bound)| label > bound),
            Operator::LessThan => numbers().is_some_and(|(label, bound)| label < bound),
        }
    }
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }

    /// Whether an object passes whose labels are given by `label`.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|requirement| requirement.matches(label(&requirement.key)))
    }

    pub fn matches_map(&self, labels: &Map) -> bool {
        self.matches(|key| labels.get(key).and_then(Value::as_str))
    }
}

impl FromIterator<Requirement> for LabelSelector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self { requirements }
    }
}

impl FromStr for LabelSelector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (mut parser, mut requirements) = (Parser(Tokens(text).peekable()), Vec::new());
        while parser.0.peek().is_some() {
            if requirements.len() == MAX_TERMS {
                return Err(ParseError::too_many_terms());
            } else if !requirements.is_empty() {
                parser.expect(",")?;
            }
            requirements.push(parser.requirement()?);
        }
        Ok(requirements.into_iter().collect())
    }
}

struct Tokens<'a>(&'a str);

const SYMBOLS: [&str; 9] = ["==", "!=", "=", "!", "(", ")", ",", "<", ">"];
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start_matches(SPACE);
        let word = || text.find(|c| SPACE.contains(&c) || "=!(),<>".contains(c)).unwrap_or(text.len());
        let length = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)).map_or_else(word, |symbol| symbol.len());
        self.0 = &text[length..];
        (length > 0).then(|| &text[..length])
    }
}

struct Parser<'a>(Peekable<Tokens<'a>>);

impl<'a> Parser<'a> {
    fn requirement(&mut self) -> Result<Requirement, ParseError> {
        let negated = self.take("!");
        let key = self.word().ok_or_else(|| self.unexpected("a label key"))?;
        if negated || matches!(self.0.peek(), None | Some(&",")) {
            return Requirement::new(key, if negated { Operator::DoesNotExist } else { Operator::Exists }, Vec::new());
        }
        let operator = match self.0.peek().copied() {
            Some("=" | "==") => Operator::Equals,
            Some("!=") => Operator::NotEquals,
            Some("in") => Operator::In,
            Some("notin") => Operator::NotIn,
            Some(">") => Operator::GreaterThan,
            Some("<") => Operator::LessThan,
            _ => return Err(self.unexpected("one of =, ==, !=, in, notin, > and <")),
        };
        self.0.next();
        let is_set = matches!(operator, Operator::In | Operator::NotIn);
        if is_set {
            self.expect("(")?;
        }
        // A value that is left out is the empty one.
        let mut values = vec![self.word().unwrap_or_default().into()];
        while is_set && !self.take(")") {
            self.expect(",")?;
            values.push(self.word().unwrap_or_default().into());
        }
        Requirement::new(key, operator, values)
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next_if(|token| !SYMBOLS.contains(token))
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.0.next_if(|token| *token == symbol).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), ParseError> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(&format!("'{symbol}'"))) }
    }

    fn unexpected(&mut self, wanted: &str) -> ParseError {
        let found = self.0.peek().copied().unwrap_or_default();
        ParseError(format!("unable to parse requirement: found '{found}', expected: {wanted}"))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::Equals => write!(f, "{key}={values}"),
            Operator::NotEquals => write!(f, "{key}!={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::GreaterThan => write!(f, "{key}>{values}"),
            Operator::LessThan => write!(f, "{key}<{values}"),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.requirements.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_and_print_back() {
        let labels = crate::map! { "app": "web", "n": "7", "blank": "", "in": "notin" };
        for (text, printed, matches) in [
            ("", "", true),
            (" n > 5 , app==web", "app=web,n>5", true),
            ("n<7", "n<7", false),
            ("app>1", "app>1", false),
            ("tier!=gold,!tier", "tier!=gold,!tier", true),
            ("app notin (web, db)", "app notin (db,web)", false),
            ("blank=", "blank=", true),
            ("blank in ()", "blank in ()", true),
            ("tier in (a,)", "tier in (,a)", false),
            ("in in (notin)", "in in (notin)", true),
        ] {
            let selector: LabelSelector = text.parse().unwrap();
            assert_eq!((selector.to_string().as_str(), selector.matches_map(&labels)), (printed, matches));
        }
    }

    #[test]
    fn bad_selectors_are_refused() {
        let many = "a,".repeat(MAX_TERMS) + "a";
        for text in ["a in b", "a in (b", "a,", ",a", "a b", "!a=b", "a=b=c", "a>b", "a=b c", "a/b/c", "a=é", &many] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
