//! JSON as Go prints it, down to the escapes, since clients hash and compare what they are sent.

use crate::{Map, Value};

pub fn to_vec(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    write(value, &mut out);
    out
}

pub fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(flag) => write_bool(*flag, out),
        Value::Int(number) => write_int(*number, out),
        Value::Float(number) => write_float(*number, out),
        Value::Text(text) => write_text(text, out),
        Value::Raw(text) => out.extend_from_slice(text.as_bytes()),
        Value::Map(map) => write_map(map, out),
        Value::List(items) => {
            let start = out.len();
            for item in items.iter() {
                out.push(b',');
                write(item, out);
            }
            enclose(start, *b"[]", out);
        }
    }
}

pub fn write_map(map: &Map, out: &mut Vec<u8>) {
    let start = out.len();
    for (key, value) in map.iter() {
        out.push(b',');
        write_text(key, out);
        out.push(b':');
        write(value, out);
    }
    enclose(start, *b"{}", out);
}

/// Brackets the items written since `start`. Each began with a comma, so the first comma becomes the opening bracket.
#[inline]
pub(super) fn enclose(start: usize, [open, close]: [u8; 2], out: &mut Vec<u8>) {
    match out.get_mut(start) {
        Some(comma) => *comma = open,
        None => out.push(open),
    }
    out.push(close);
}

pub(super) fn write_bool(flag: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if flag { b"true" } else { b"false" });
}

pub(super) fn write_int(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub(super) fn write_float(number: f64, out: &mut Vec<u8>) {
    let text = match number.abs() {
        1e21.. => format!("{number:e}").replace('e', "e+"),
        0.0 | 1e-6.. => number.to_string(),
        _ => format!("{number:e}"),
    };
    out.extend_from_slice(text.as_bytes());
}

pub fn write_text(text: &str, out: &mut Vec<u8>) {
    write_utf8(text.as_bytes(), out);
}

/// 0xE2 begins the two Unicode line separators, which Go escapes too.
const MAY_NEED_ESCAPE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte as u8, ..0x20 | b'"' | b'\\' | b'<' | b'>' | b'&' | 0xE2);
        byte += 1;
    }
    table
};

/// `text` must be UTF-8.
#[inline]
pub fn write_utf8(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    // A pass with no branch for each byte clears most text.
    if text.iter().fold(false, |any, byte| any | MAY_NEED_ESCAPE[usize::from(*byte)]) {
        write_escaped(text, out);
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

fn write_escaped(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| MAY_NEED_ESCAPE[usize::from(*byte)]) {
        out.extend_from_slice(&text[..at]);
        text = write_escape(&text[at..], out);
    }
    out.extend_from_slice(text);
}

/// Writes the first character of `text` and returns the rest.
fn write_escape<'a>(text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let hex = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    let (escape, length): (&[u8], usize) = match *text {
        [0xE2, 0x80, 0xA8, ..] => (b"\\u2028", 3),
        [0xE2, 0x80, 0xA9, ..] => (b"\\u2029", 3),
        [0xE2, ..] => (&[0xE2], 1),
        [byte @ (b'"' | b'\\'), ..] => (&[b'\\', byte], 1),
        [b'\n', ..] => (b"\\n", 1),
        [b'\r', ..] => (b"\\r", 1),
        [b'\t', ..] => (b"\\t", 1),
        [0x08, ..] => (b"\\b", 1),
        [0x0C, ..] => (b"\\f", 1),
        [byte, ..] => (&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)], 1),
        [] => (&[], 0),
    };
    out.extend_from_slice(escape);
    &text[length..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::parse;

    #[test]
    fn text_and_numbers_print_as_in_go() {
        let printed = |value: Value| value.to_string();
        assert_eq!(printed("<a&b>\u{2028}€\"\\\n\u{1}".into()), r#""\u003ca\u0026b\u003e\u2028€\"\\\n\u0001""#);
        let numbers = [1.0, 0.5, 0.0, 1e20, 1e21, -1.5e-7];
        assert_eq!(printed(numbers.into_iter().collect()), "[1,0.5,0,100000000000000000000,1e+21,-1.5e-7]");
    }

    #[test]
    fn any_text_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let most = random.choice(['\u{7f}', '\u{2100}', char::MAX]).unwrap();
            let text = Value::from((0..random.usize(..12)).map(|_| random.char(..=most)).collect::<String>());
            assert_eq!(parse(&to_vec(&text)).unwrap(), text);
        }
    }
}
