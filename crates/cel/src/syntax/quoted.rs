//! String and bytes literals.

use crate::value::Val;

const BAD_ESCAPE: &str = "invalid escape sequence";

/// Reads the literal whose opening quote begins `text`, and which had `prefix` before that.
pub(super) fn read<'a>(prefix: &str, text: &'a str) -> Result<(Val, &'a str), &'static str> {
    let (is_bytes, is_raw) = (prefix.contains(['b', 'B']), prefix.contains(['r', 'R']));
    let is_triple = text.starts_with("'''") || text.starts_with("\"\"\"");
    let (quote, mut rest) = text.split_at(if is_triple { 3 } else { 1 });
    let mut content = Vec::new();
    while !rest.starts_with(quote) {
        let mut characters = rest.chars();
        let next = characters.next().filter(|next| is_triple || !matches!(next, '\n' | '\r'));
        rest = characters.as_str();
        match next.ok_or("a string is not closed")? {
            '\\' if !is_raw => rest = unescape(rest, is_bytes, &mut content).ok_or(BAD_ESCAPE)?,
            '\r' => {
                rest = rest.strip_prefix('\n').unwrap_or(rest);
                content.push(b'\n');
            }
            plain => push(plain, &mut content),
        }
    }
    let value = if is_bytes { Val::Bytes(content.into()) } else { String::from_utf8_lossy(&content).as_ref().into() };
    Ok((value, &rest[quote.len()..]))
}

/// Adds what the escape at the start of `text` stands for, and returns what follows it.
fn unescape<'a>(text: &'a str, is_bytes: bool, content: &mut Vec<u8>) -> Option<&'a str> {
    let (digits, radix) = match *text.as_bytes().first()? {
        b'x' | b'X' => (1..3, 16),
        b'u' if !is_bytes => (1..5, 16),
        b'U' if !is_bytes => (1..9, 16),
        b'0'..=b'3' => (0..3, 8),
        letter => {
            let index = b"abfnrtv\\'\"`?".iter().position(|known| *known == letter)?;
            content.push(b"\x07\x08\x0c\n\r\t\x0b\\'\"`?"[index]);
            return Some(&text[1..]);
        }
    };
    let spelled = text.get(digits.clone()).filter(|spelled| !spelled.starts_with('+'))?;
    let code = u32::from_str_radix(spelled, radix).ok()?;
    if is_bytes {
        content.push(code.try_into().ok()?);
    } else {
        push(char::from_u32(code)?, content);
    }
    Some(&text[digits.end..])
}

fn push(character: char, content: &mut Vec<u8>) {
    content.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
}
