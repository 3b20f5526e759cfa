//! What an unquoted scalar means.

use crate::Value;

pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".nan" | ".NaN" | ".NAN" => f64::NAN.into(),
        _ if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF") => f64::INFINITY.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(&text.replace('_', "")).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    }
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    if !digits.starts_with(['+', '-'])
        && let Ok(size) = i128::from_str_radix(digits, radix)
        && let Ok(integer) = i64::try_from(if text.starts_with('-') { -size } else { size })
    {
        return Some(integer.into());
    }
    // YAML reaches the API as JSON, where a whole float has become an integer.
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { Value::Int(float as i64) } else { float.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_mean_what_they_do_to_kubectl() {
        for (text, json) in [
            ("yes", "true"),
            ("oN", r#""oN""#),
            ("~", "null"),
            ("0644", "420"),
            ("0", "0"),
            ("089", "89"),
            ("-0x1F", "-31"),
            ("1_000", "1000"),
            ("1e9", "1000000000"),
            (".5", "0.5"),
            ("1.2.3", r#""1.2.3""#),
            ("100m", r#""100m""#),
            ("12:30", r#""12:30""#),
            ("2025-01-02", r#""2025-01-02""#),
            ("-inf", r#""-inf""#),
            ("--1", r#""--1""#),
        ] {
            assert_eq!(resolve(text).to_string(), json, "{text}");
        }
    }
}
