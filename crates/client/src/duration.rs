//! Durations in flags.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Go's spelling, and days and weeks besides.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let with_days = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let parsed = coracle_object::duration::parse(text).or_else(with_days);
    let parsed = parsed.and_then(|duration| duration.try_into().ok());
    parsed.ok_or("expected a duration that is not negative, such as 90s, 1h30m or 7d")
}

pub fn positive(text: &str) -> Result<Duration, &'static str> {
    parse(text).ok().filter(|duration| !duration.is_zero()).ok_or("expected a positive duration, such as 50s or 1h30m")
}
