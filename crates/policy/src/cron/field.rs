//! One of a schedule's five fields: `*`, `1-5`, `mon,wed`, `*/15`.

use super::ParseError;

/// What a field counts.
pub(super) struct Unit {
    name: &'static str,
    first: i64,
    last: i64,
    /// Names for its values, from the first on.
    words: &'static [&'static str],
}

pub(super) const MINUTE: Unit = Unit { name: "minute", first: 0, last: 59, words: &[] };
pub(super) const HOUR: Unit = Unit { name: "hour", first: 0, last: 23, words: &[] };
pub(super) const DAY: Unit = Unit { name: "day", first: 1, last: 31, words: &[] };
pub(super) const MONTH: Unit = Unit {
    name: "month",
    first: 1,
    last: 12,
    words: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
pub(super) const WEEKDAY: Unit =
    Unit { name: "weekday", first: 0, last: 6, words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] };

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Field {
    /// A bit for each.
    values: u64,
    /// Whether it has a `*` or a `?` that skips nothing.
    pub(super) is_wildcard: bool,
}

impl Field {
    pub(super) fn parse(text: &str, unit: &Unit) -> Result<Self, ParseError> {
        let mut field = Self::default();
        for term in text.split(',').filter(|term| !term.is_empty()) {
            field.add(term, unit).map_err(|why| ParseError::Term { field: unit.name, term: term.to_owned(), why })?;
        }
        Ok(field)
    }

    pub(super) fn has(self, value: i8) -> bool {
        self.values >> value & 1 == 1
    }

    /// Its least value that is not below `least`.
    pub(super) fn first_from(self, least: i8) -> Option<i8> {
        let later = self.values >> least;
        (later != 0).then(|| least + later.trailing_zeros() as i8)
    }

    fn add(&mut self, term: &str, unit: &Unit) -> Result<(), String> {
        let (range, step) = term.split_once('/').map_or((term, None), |(range, step)| (range, Some(step)));
        let (start, end) = range.split_once('-').map_or((range, None), |(start, end)| (start, Some(end)));
        let is_wildcard = matches!(start, "*" | "?");
        let (start, end) = match end {
            // Upstream does not read on after `*-`.
            _ if is_wildcard => (unit.first, unit.last),
            Some(end) => (unit.value(start)?, unit.value(end)?),
            None if step.is_some() => (unit.value(start)?, unit.last),
            None => (unit.value(start)?, unit.value(start)?),
        };
        if start > end {
            return Err("the range ends before it begins".into());
        }
        let step = step.unwrap_or("1").parse::<i64>().ok().filter(|step| *step > 0);
        let step = step.ok_or("a step is a number above 0")?;
        for value in (start..=end).filter(|value| (value - start) % step == 0) {
            self.values |= 1 << value;
        }
        self.is_wildcard |= is_wildcard && step == 1;
        Ok(())
    }
}

impl Unit {
    fn value(&self, text: &str) -> Result<i64, String> {
        let lowered = || text.chars().filter_map(|letter| letter.to_lowercase().next());
        let named = (self.first..).zip(self.words).find(|(_, word)| lowered().eq(word.chars()));
        let value = named.map(|(value, _)| value).or_else(|| text.parse().ok());
        let value = value.filter(|value| (self.first..=self.last).contains(value));
        value.ok_or_else(|| format!("expected a value from {} to {}", self.first, self.last))
    }
}
