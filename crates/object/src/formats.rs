//! The string formats that a custom resource's schema may name.

use std::net::Ipv6Addr;

use jiff::SignedDuration;
use jiff::civil::Date;

use crate::url::Url;
use crate::{address, duration};

/// Whether a text has some format.
pub type Format = fn(&str) -> bool;

/// Whether `text` has the format, or `None` if there is no such format.
pub fn check(name: &str, text: &str) -> Option<bool> {
    named(name).map(|format| format(text))
}

/// Dashes in a name mean nothing: `date-time` is `datetime`.
pub fn named(name: &str) -> Option<Format> {
    Some(match name.replace('-', "").as_str() {
        "bsonobjectid" => |text| is_hex(text, 24),
        "byte" => is_base64,
        "cidr" => |text| address::cidr(text).is_some(),
        "creditcard" => is_card_number,
        "date" => is_date,
        "datetime" => is_date_time,
        "duration" => |text| loose_duration(text).is_some(),
        "email" => is_email,
        "hexcolor" => |text| [3, 6].iter().any(|digits| is_hex(text.strip_prefix('#').unwrap_or(text), *digits)),
        "hostname" => is_hostname,
        "ipv4" => |text| text.contains('.') && address::ip(text).is_some(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "isbn" => |text| is_isbn_10(text) || is_isbn_13(text),
        "isbn10" => is_isbn_10,
        "isbn13" => is_isbn_13,
        "mac" => is_mac,
        "password" => |_| true,
        "rgbcolor" => is_rgb,
        "ssn" => |text| fits(&text.replace(' ', "-"), "000-00-0000"),
        "uri" => |text| Url::of_request(text).is_some(),
        "uuid" => |text| uuid_digits(text).is_some(),
        "uuid3" => |text| uuid_digits(text).is_some_and(|digits| digits[12] == b'3'),
        "uuid4" => |text| is_standard_uuid(text, b'4'),
        "uuid5" => |text| is_standard_uuid(text, b'5'),
        _ => return None,
    })
}

/// A duration as Go spells it, or any text with counts of named units in it: `3 days`.
pub fn loose_duration(text: &str) -> Option<SignedDuration> {
    const SECOND: i64 = 1_000_000_000;
    // A unit's abbreviations, and how its longer names begin.
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", 60 * SECOND),
        (&["h", "hr"], "hour", 3600 * SECOND),
        (&["d"], "day", 86_400 * SECOND),
        (&["w", "wk"], "week", 604_800 * SECOND),
    ];
    if let Some(strict) = duration::parse(text) {
        return Some(strict);
    }
    let (mut rest, mut total) = (text, None::<i64>);
    while let Some(start) = rest.find(|each: char| each.is_ascii_digit()) {
        let (count, after) = split_while(&rest[start..], |each| each.is_ascii_digit());
        let (unit, after) = split_while(after.trim_ascii_start(), |each| each.is_ascii_alphabetic() || each == 'µ');
        let unit = unit.to_ascii_lowercase();
        if let Some((.., size)) =
            UNITS.iter().find(|(short, long, _)| short.contains(&&*unit) || unit.starts_with(long))
        {
            total = Some(total.unwrap_or(0).wrapping_add(count.parse::<i64>().ok()?.wrapping_mul(*size)));
        }
        rest = after;
    }
    total.map(SignedDuration::from_nanos)
}

fn split_while(text: &str, holds: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|each| !holds(each)).unwrap_or(text.len()))
}

/// In `mask`, `0` stands for any digit.
fn fits(text: &str, mask: &str) -> bool {
    let agree = |(found, wanted): (u8, u8)| if wanted == b'0' { found.is_ascii_digit() } else { found == wanted };
    text.len() == mask.len() && text.bytes().zip(mask.bytes()).all(agree)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_base64(text: &str) -> bool {
    let content = text.trim_end_matches('=');
    !content.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - content.len() <= 2
        && content.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

fn is_date(text: &str) -> bool {
    fits(text, "0000-00-00") && text.parse::<Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split('t');
    let (date, time) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let Some((clock, rest)) = time.split_at_checked(8) else { return false };
    let offset = || rest.split_at_checked(rest.len().checked_sub(6)?);
    let offset = offset().filter(|(_, offset)| fits(offset, "+00:00") || fits(offset, "-00:00"));
    let Some(fraction) = rest.strip_suffix('z').or(offset.map(|(fraction, _)| fraction)) else { return false };
    // Upstream takes any character for the decimal point.
    let mut digits = fraction.chars().skip(1).peekable();
    is_date(date)
        && fits(clock, "00:00:00")
        && clock.split(':').zip(["23", "59", "59"]).all(|(part, most)| part <= most)
        && (fraction.is_empty() || digits.peek().is_some() && digits.all(|digit| digit.is_ascii_digit()))
}

/// `a@b`, perhaps as `Name <a@b>`.
fn is_email(text: &str) -> bool {
    let is_atoms = |text: &str| {
        let is_allowed = |each: char| !each.is_ascii() || each.is_ascii_graphic() && !r#"()<>[]:;@\,""#.contains(each);
        text.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_allowed))
    };
    let is_between = |text: &str, open, close| text.len() > 2 && text.starts_with(open) && text.ends_with(close);
    let text = text.trim_matches([' ', '\t']);
    let bare = text.strip_suffix('>').and_then(|named| named.rsplit_once('<')).map_or(text, |(_, bare)| bare);
    bare.rsplit_once('@').is_some_and(|(user, domain)| {
        (is_atoms(user) || is_between(user, '"', '"')) && (is_atoms(domain) || is_between(domain, '[', ']'))
    })
}

fn is_hostname(text: &str) -> bool {
    let is_letter = |each: char| each.is_alphanumeric() || "$+<=>^`|~".contains(each) || each > '\u{2100}';
    let is_label = |label: &str| {
        label.starts_with(is_letter) && label.ends_with(is_letter) && label.chars().all(|c| is_letter(c) || c == '-')
    };
    let is_spelled_well = match text.rsplit_once('.') {
        Some((labels, last)) => {
            labels.split('.').all(is_label) && last.chars().count() >= 2 && last.chars().all(char::is_alphabetic)
        }
        // Upstream lets a lone label have a dash only as its second character.
        None => !text.is_empty() && text.chars().enumerate().all(|(at, c)| is_letter(c) || (at, c) == (1, '-')),
    };
    is_spelled_well && text.len() <= 255 && text.split('.').all(|label| label.len() <= 63)
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, digits)| {
        let bytes = text.split(separator).count() * digits / 2;
        [6, 8, 20].contains(&bytes) && text.split(separator).all(|group| is_hex(group, digits))
    })
}

fn is_rgb(text: &str) -> bool {
    let is_level = |level: &str| level.parse::<u8>().is_ok_and(|number| number.to_string() == level);
    let levels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')')).unwrap_or_default();
    levels.split(',').count() == 3 && levels.split(',').map(str::trim_ascii).all(is_level)
}

/// Each of the four dashes may be left out.
fn uuid_digits(text: &str) -> Option<Vec<u8>> {
    let (mut rest, mut digits) = (text, Vec::new());
    for length in [8, 4, 4, 4, 12] {
        let unjoined = rest.strip_prefix('-').filter(|_| !digits.is_empty()).unwrap_or(rest);
        let (group, after) = unjoined.split_at_checked(length).filter(|(group, _)| is_hex(group, length))?;
        digits.extend(group.bytes());
        rest = after;
    }
    rest.is_empty().then_some(digits)
}

fn is_standard_uuid(text: &str, version: u8) -> bool {
    uuid_digits(text).is_some_and(|digits| digits[12] == version && b"89abAB".contains(&digits[16]))
}

/// The sum of the digits, each weighed by its place from the end. The last may be `X`, for ten.
fn weighed(text: &str, length: usize, weigh: fn(u32, u32) -> u32) -> Option<u32> {
    let digits: Vec<char> = text.chars().rev().filter(|each| *each != '-' && !each.is_ascii_whitespace()).collect();
    let value = |place, digit: char| if (place, digit, length) == (0, 'X', 10) { Some(10) } else { digit.to_digit(10) };
    let digits = (digits.len() == length).then_some(digits)?;
    (0..).zip(digits).map(|(place, digit)| Some(weigh(place, value(place, digit)?))).sum()
}

fn is_isbn_10(text: &str) -> bool {
    weighed(text, 10, |place, digit| (place + 1) * digit).is_some_and(|sum| sum % 11 == 0)
}

fn is_isbn_13(text: &str) -> bool {
    weighed(text, 13, |place, digit| (1 + 2 * (place % 2)) * digit).is_some_and(|sum| sum % 10 == 0)
}

fn is_card_number(text: &str) -> bool {
    // How the numbers of each length may begin.
    const ISSUERS: [(usize, &[&str]); 4] = [
        (13, &["4"]),
        (14, &["300", "301", "302", "303", "304", "305", "36", "38"]),
        (15, &["34", "37", "1800", "2131"]),
        (16, &["35", "4", "51", "52", "53", "54", "55", "6011", "65"]),
    ];
    let number: String = text.chars().filter(char::is_ascii_digit).collect();
    let luhn = |place, digit| if place % 2 == 1 { 2 * digit % 10 + digit / 5 } else { digit };
    ISSUERS.iter().any(|(length, starts)| {
        starts.iter().any(|start| number.starts_with(start))
            && weighed(&number, *length, luhn).is_some_and(|sum| sum % 10 == 0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_takes_its_own_texts_and_no_others() {
        let table: [(&str, &[&str], &[&str]); 20] = [
            ("bsonobjectid", &["507f1f77bcf86cd799439011"], &["507f"]),
            ("byte", &["YQ==", "YWJj"], &["", "YQ", "Y===", "YW-j"]),
            ("cidr", &["010.0.0.0/8", "::/0"], &["10.0.0.0", "10.0.0.0/33"]),
            ("creditcard", &["4111 1111 1111 1111", "378282246310005"], &["4111111111111112", "9111111111111110"]),
            ("date", &["2024-02-29"], &["2023-02-29", "20240229", "2024-2-9"]),
            ("date-time", &["2024-02-29T23:59:59Z", "2024-01-01t00:00:00.5+01:00"], &["2024-01-01T24:00:00Z", "té"]),
            ("duration", &["1h30m", "3 days", "0"], &["", "3", "3 parsecs"]),
            ("email", &["a.b@c", "A B <a@example.com>"], &["a", "a@", "a..b@c", "a b@c"]),
            ("hexcolor", &["#fff", "A0b1C2"], &["#ffff"]),
            ("hostname", &["localhost", "my-host.example.com"], &["", "my-host", "a.b", "-a.com", "a.com."]),
            ("ipv4", &["1.2.3.04"], &["::1", "1.2.3"]),
            ("ipv6", &["::1"], &["1.2.3.4"]),
            ("isbn10", &["0321751043", "0-8044-2957-X"], &["0321751044"]),
            ("isbn13", &["978-0321751041"], &["978-0321751042", "0321751043"]),
            ("mac", &["01:23:45:67:89:ab", "0123.4567.89ab"], &["01:23:45:67:89", "01:23-45:67:89:ab"]),
            ("rgbcolor", &["rgb(0, 128,255)"], &["rgb(0,0,256)", "rgb(0,0)", "rgb(00,0,0)"]),
            ("ssn", &["123-45-6789"], &["123456789"]),
            ("uri", &["https://a/b", "/a"], &["a"]),
            ("uuid", &["123e4567e89b12d3a456426614174000"], &["-123e4567e89b12d3a456426614174000", "é"]),
            ("uuid4", &["123e4567-e89b-42d3-a456-426614174000"], &["123e4567-e89b-12d3-a456-426614174000"]),
        ];
        for (format, good, bad) in table {
            good.iter().for_each(|text| assert_eq!(check(format, text), Some(true), "{format} {text}"));
            bad.iter().for_each(|text| assert_eq!(check(format, text), Some(false), "{format} {text}"));
        }
        assert_eq!(check("int32", "1"), None);
    }

    #[test]
    fn units_may_be_spelled_out() {
        assert_eq!(loose_duration("1 week, 2Days 3 min"), Some(SignedDuration::from_secs(9 * 86_400 + 180)));
    }
}
