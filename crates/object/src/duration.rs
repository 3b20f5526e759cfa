//! Durations as Go spells them: `1h30m`, `-1.5s`, `0`.

use jiff::SignedDuration;

/// `None` unless each number has a unit, and the whole is within the 292 years that Go can count.
pub fn parse(text: &str) -> Option<SignedDuration> {
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let is_numeric = |character: char| character == '.' || character.is_ascii_digit();
    let mut total: i128 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total = total.checked_add(scaled(number, nanoseconds_in(unit)?)?)?;
        if tail.is_empty() {
            return i64::try_from(sign * total).ok().map(SignedDuration::from_nanos);
        }
        rest = tail;
    }
}

fn nanoseconds_in(unit: &str) -> Option<i128> {
    Some(match unit {
        "ns" => 1,
        // The micro sign, and the Greek letter.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

/// `number` times `unit`, rounded down. It has only digits and dots, and may begin or end with its one dot.
fn scaled(number: &str, unit: i128) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    let part = fraction.bytes().rev().fold(0, |part, digit| (part + i128::from(digit - b'0') * unit) / 10);
    Some(i128::from(whole) * unit + part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_add_up_in_any_order() {
        let seconds =
            [("0", 0), ("-0", 0), ("1h30m", 5400), ("1s1m1s", 62), ("-1.5m", -90), (".5h", 1800), ("+2.s", 2)];
        for (text, seconds) in seconds {
            assert_eq!(parse(text), Some(SignedDuration::from_secs(seconds)), "{text}");
        }
        for (text, nanoseconds) in [("1.0019µs", 1001), ("1ms1us1ns", 1_001_001), ("-9223372036854775808ns", i64::MIN)]
        {
            assert_eq!(parse(text), Some(SignedDuration::from_nanos(nanoseconds)), "{text}");
        }
        for text in ["", "-", "1", "00", "s", ".s", "1..s", "1d", "1H", "1h 1m", " 1h", "1h1", "1h-1m", "2562048h"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
