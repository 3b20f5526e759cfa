//! Fields of which exactly one must be set.

use coracle_api::{At, Located};

use crate::Problems;

/// The first field that is set is judged by its rule, and any later one is refused.
#[must_use = "`require` ends a choice"]
pub(crate) struct Choice<'p> {
    problems: &'p mut Problems,
    /// What the fields are: `volume type`.
    noun: &'static str,
    is_made: bool,
}

impl<'p> Choice<'p> {
    pub(crate) fn of(noun: &'static str, problems: &'p mut Problems) -> Self {
        Self { problems, noun, is_made: false }
    }

    #[inline]
    pub(crate) fn or<T: Copy>(self, field: At<'_, Option<T>>, rule: impl FnOnce(T, &mut Problems)) -> Self {
        if self.is_made && field.is_some() {
            self.problems.forbidden(field.place(), format_args!("may not specify more than 1 {}", self.noun));
            return self;
        }
        self.or_also(field, rule)
    }

    /// A field that is let in beside an earlier one.
    #[inline]
    pub(crate) fn or_also<T: Copy>(mut self, field: At<'_, Option<T>>, rule: impl FnOnce(T, &mut Problems)) -> Self {
        if let Some(chosen) = *field {
            rule(chosen, self.problems);
            self.is_made = true;
        }
        self
    }

    /// Reports `at` if no field was set.
    pub(crate) fn require<'a>(self, at: impl Located<'a>) {
        if !self.is_made {
            self.problems.required(at, format_args!("must specify a {}", self.noun));
        }
    }
}
