//! Times as the API spells them: RFC 3339 in UTC, to the second or the microsecond.

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};

use crate::{Text, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Second,
    Microsecond,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time of the form {1}")]
pub struct ParseError(Text, &'static str);

/// Time since 1970. Unlike a [`Timestamp`] it reaches 9999-12-31, which people write to mean "never".
pub type SinceEpoch = SignedDuration;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// The start of year 1 is Go's unset time, and reads as null.
const UNSET: SinceEpoch = SignedDuration::from_secs(-62_135_596_800);

pub fn format(time: Timestamp, precision: Precision) -> Text {
    spell(time.as_duration(), precision).unwrap_or_default()
}

/// Reads a time of either precision. One beyond what a [`Timestamp`] holds becomes the last that it does.
pub fn parse(text: &str) -> Option<Timestamp> {
    read(text).map(|since| Timestamp::from_duration(since).unwrap_or(Timestamp::MAX))
}

/// The one spelling of a time that a client sent, or null if it is the unset time.
pub(crate) fn canonical(text: &str, precision: Precision) -> Result<Value, ParseError> {
    let digits = text.get(20..).map_or(0, |rest| rest.bytes().take_while(u8::is_ascii_digit).count());
    let (fits, form) = match precision {
        Precision::Second => (true, "2006-01-02T15:04:05Z"),
        Precision::Microsecond => (digits == 6, "2006-01-02T15:04:05.000000Z"),
    };
    read(text)
        .filter(|_| fits)
        .and_then(|since| value_of(since, precision))
        .ok_or_else(|| ParseError(text.into(), form))
}

/// Null if what `precision` keeps of it is the unset time, and `None` if it cannot be spelled.
pub(crate) fn value_of(since: SinceEpoch, precision: Precision) -> Option<Value> {
    let step = if precision == Precision::Second { SinceEpoch::from_secs(1) } else { SinceEpoch::from_micros(1) };
    if (UNSET..UNSET + step).contains(&since) { Some(Value::Null) } else { spell(since, precision).map(Value::Text) }
}

/// Reads RFC 3339. jiff reads much more of ISO 8601 than the API allows, so the frame is checked here.
pub fn read(text: &str) -> Option<SinceEpoch> {
    let (local, offset_minutes) = match text.strip_suffix('Z') {
        Some(local) => (local, 0),
        None => {
            let (local, offset) = text.split_at_checked(text.len().checked_sub(6)?)?;
            (local, read_offset(offset)?)
        }
    };
    let (whole, fraction) = local.split_at_checked(19)?;
    let framed =
        whole.bytes().zip(*b"0000-00-00T00:00:00").all(|(is, want)| is == want || want == b'0' && is.is_ascii_digit());
    let fraction_is_digits = fraction.is_empty()
        || fraction.strip_prefix(['.', ',']).is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_digit()));
    if !framed || !fraction_is_digits || whole.ends_with("60") {
        return None;
    }
    let to_nanoseconds: DateTime = local.get(..29).unwrap_or(local).parse().ok()?;
    Some(to_nanoseconds.duration_since(EPOCH) - SignedDuration::from_mins(offset_minutes))
}

fn read_offset(offset: &str) -> Option<i64> {
    let &[sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] = offset.as_bytes() else { return None };
    let pair =
        |tens: u8, ones: u8| Some(i64::from(char::from(tens).to_digit(10)? * 10 + char::from(ones).to_digit(10)?));
    let (hours, minutes) = (pair(h1, h2)?, pair(m1, m2)?);
    (hours <= 24 && minutes <= 60).then_some((hours * 60 + minutes) * if sign == b'-' { -1 } else { 1 })
}

/// `None` outside the years 0 to 9999, which RFC 3339 cannot spell.
fn spell(since: SinceEpoch, precision: Precision) -> Option<Text> {
    let time = EPOCH.checked_add(since).ok().filter(|time| time.year() >= 0)?;
    // Digits go straight into place: a list of pods prints tens of thousands of times.
    let mut text = *b"0000-00-00T00:00:00.000000Z";
    let parts = [
        (0..4, i32::from(time.year())),
        (5..7, time.month().into()),
        (8..10, time.day().into()),
        (11..13, time.hour().into()),
        (14..16, time.minute().into()),
        (17..19, time.second().into()),
        (20..26, time.subsec_nanosecond() / 1000),
    ];
    for (place, mut number) in parts {
        for digit in text[place].iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
    }
    let length = if precision == Precision::Second { 20 } else { text.len() };
    text[length - 1] = b'Z';
    str::from_utf8(&text[..length]).ok().map(Text::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_respelled_in_utc() {
        for (text, want) in [
            ("2025-01-02T03:04:05Z", Some("2025-01-02T03:04:05Z")),
            ("2025-01-02T03:04:05.9999999999+02:30", Some("2025-01-02T00:34:05Z")),
            ("1969-12-31T23:59:59-00:00", Some("1969-12-31T23:59:59Z")),
            ("9999-12-31T23:59:59Z", Some("9999-12-31T23:59:59Z")),
            ("0001-01-01T00:00:00Z", None),
            ("0001-01-01T01:00:00.5+01:00", None),
        ] {
            assert_eq!(canonical(text, Precision::Second).unwrap().as_str(), want);
        }
    }

    #[test]
    fn only_rfc_3339_is_a_time() {
        for text in [
            "",
            "2025-01-02",
            "2025-01-02 03:04:05Z",
            "2025-01-02T03:04:05",
            "2025-02-30T03:04:05Z",
            "2025-01-02T03:04:60Z",
            "2025-01-02T03:04:05.Z",
            "2025-01-02T03:04:05+0200",
            "2025-01-02T03:04:05+01:00Z",
            "2025-01-02T03:04:0é+02:00",
            "9999-12-31T23:59:59-01:00",
        ] {
            assert!(canonical(text, Precision::Second).is_err(), "{text}");
        }
    }

    #[test]
    fn a_micro_time_has_exactly_six_digits() {
        let read = |text| canonical(text, Precision::Microsecond).ok();
        assert_eq!(read("2025-01-02T03:04:05.000006+01:00"), Some("2025-01-02T02:04:05.000006Z".into()));
        assert_eq!(read("2025-01-02T03:04:05Z"), None);
        assert_eq!(read("2025-01-02T03:04:05.123Z"), None);
    }
}
