//! Regular expressions in Go's dialect.

mod respell;

use std::sync::OnceLock;

use coracle_object::Text;
use regex::{Regex, RegexBuilder};

use self::respell::{MAX_STATES, Size, TOO_LARGE, respell};
use crate::meter::{Meter, Outcome, failed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("error parsing regexp: {0}")]
pub struct PatternError(&'static str);

/// A pattern that is known to be sound. Its automaton, which is far larger than its text, is built on first use.
pub struct Pattern {
    source: Text,
    size: Size,
    built: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, PatternError> {
        let (spelled, size) = respell(source)?;
        regex_syntax::parse(&spelled).map_err(|_| PatternError("invalid character class or flags"))?;
        Ok(Self { source: source.into(), size, built: OnceLock::new() })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// What its automaton costs to build and to keep.
    pub fn states(&self) -> usize {
        self.size.states
    }

    /// The most characters and classes that a match may try at each byte.
    pub fn atoms(&self) -> usize {
        self.size.atoms
    }

    /// Whether it matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    fn regex(&self) -> Option<&Regex> {
        let build = || RegexBuilder::new(&respell(&self.source).ok()?.0).size_limit(MAX_STATES * 512).build().ok();
        self.built.get_or_init(build).as_ref()
    }

    /// The automaton, once the effort of building it and of running it over `text` has been paid.
    pub(crate) fn ready_for(&self, text: &str, meter: &Meter<'_>) -> Outcome<&Regex> {
        if self.built.get().is_none() {
            meter.exert(8192 + self.size.states * 256)?;
        }
        meter.scan(text.len().saturating_mul(self.size.atoms))?;
        self.regex().ok_or_else(|| failed!("{TOO_LARGE}"))
    }
}
