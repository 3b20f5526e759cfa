//! Positions in a string count characters, not bytes.

use super::printf;
use super::table::*;

const TEST: &[Signature] = &[(&[TEXT, TEXT], BOOL)];
const CHANGE: &[Signature] = &[(&[TEXT], TEXT)];

/// Lists have these methods too.
const SEARCH: &[Signature] = &[(&[LIST, A], INT), (&[TEXT, TEXT], INT), (&[TEXT, TEXT, INT], INT)];

pub(super) const FUNCTIONS: &[Function] = &[
    method("contains", TEST, Cost::Contains, |call| Ok(call.text(0)?.contains(call.text(1)?).into())),
    method("startsWith", TEST, Cost::Affix, |call| Ok(call.text(0)?.starts_with(call.text(1)?).into())),
    method("endsWith", TEST, Cost::Affix, |call| Ok(call.text(0)?.ends_with(call.text(1)?).into())),
    method("lowerAscii", CHANGE, Cost::Copy, |call| call.write(&call.text(0)?.to_ascii_lowercase())),
    method("upperAscii", CHANGE, Cost::Copy, |call| call.write(&call.text(0)?.to_ascii_uppercase())),
    method("trim", CHANGE, Cost::Copy, |call| call.write(call.text(0)?.trim())),
    method("charAt", &[(&[TEXT, INT], TEXT)], Cost::Unit, char_at),
    method("substring", &[(&[TEXT, INT], TEXT), (&[TEXT, INT, INT], TEXT)], Cost::Copy, substring),
    method("indexOf", SEARCH, Cost::Traverse, |call| index_of(call, false)),
    method("lastIndexOf", SEARCH, Cost::Traverse, |call| index_of(call, true)),
    method("replace", &[(&[TEXT, TEXT, TEXT], TEXT), (&[TEXT, TEXT, TEXT, INT], TEXT)], Cost::Replace, replace),
    method("split", &[(&[TEXT, TEXT], TEXTS), (&[TEXT, TEXT, INT], TEXTS)], Cost::Split, split),
    method("join", &[(&[TEXTS], TEXT), (&[TEXTS, TEXT], TEXT)], Cost::Join, join),
    method("format", &[(&[TEXT, Sig::List(&DYN)], TEXT)], Cost::Passes(1), printf::format),
    global("strings.quote", CHANGE, Cost::Quote, |call| call.write(&quoted(call.text(0)?))),
];

/// The byte at which a character starts. The end of the text counts as one.
fn offset(text: &str, position: i64) -> Outcome<usize> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    usize::try_from(position).ok().and_then(|position| starts.nth(position)).ok_or_else(|| out_of_range(position))
}

fn out_of_range(position: i64) -> EvalError {
    failed!("index out of range: {position}")
}

/// The last argument of a call that takes only so many matches. A negative one, or none, sets no limit.
pub(super) fn limit(call: &Call<'_>, index: usize) -> Outcome<usize> {
    Ok(call.optional_int(index)?.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX))
}

fn char_at(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    let rest = &text[offset(text, call.int(1)?)?..];
    Ok(rest[..rest.ceil_char_boundary(1)].into())
}

fn substring(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    let end = call.optional_int(2)?.map_or(Ok(text.len()), |end| offset(text, end))?;
    call.write(text.get(offset(text, call.int(1)?)?..end).ok_or_else(|| failed!("invalid substring range"))?)
}

fn index_of(call: &Call<'_>, is_last: bool) -> Outcome {
    if let [Val::List(list), wanted] = call.args {
        return super::lists::index_of(call, list, wanted, is_last);
    }
    let (text, wanted, from) = (call.text(0)?, call.text(1)?, call.optional_int(2)?);
    let position = |offset: usize| text[..offset].chars().count() as i64;
    if wanted.is_empty() {
        return Ok(from.unwrap_or_else(|| if is_last { position(text.len()) } else { 0 }).into());
    }
    let found = match (from.map(|from| (from, offset(text, from))), is_last) {
        (None, false) => text.find(wanted),
        (None, true) => text.rfind(wanted),
        (Some((from @ ..0, _)), _) => return Err(out_of_range(from)),
        (Some((_, Ok(start))), false) => text[start..].find(wanted).map(|found| start + found),
        (Some((_, Ok(start))), true) if start < text.len() => {
            text[..text.floor_char_boundary(start + wanted.len())].rfind(wanted)
        }
        _ => None,
    };
    Ok(found.map_or(-1, position).into())
}

fn replace(call: &Call<'_>) -> Outcome {
    let (text, old, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
    let count = text.matches(old).take(limit(call, 3)?).count();
    call.meter.exert(text.len().saturating_add(count.saturating_mul(new.len())))?;
    Ok(text.replacen(old, new, count).into())
}

fn split(call: &Call<'_>) -> Outcome {
    let (text, separator, limit) = (call.text(0)?, call.text(1)?, limit(call, 2)?);
    if !separator.is_empty() {
        return call.write_all(text.splitn(limit, separator));
    }
    // Between characters, and not before the first or after the last.
    call.write_all(text.splitn(limit.saturating_add(1), "").skip(1).filter(|part| !part.is_empty()))
}

fn join(call: &Call<'_>) -> Outcome {
    let separator = if call.args.len() > 1 { call.text(1)? } else { "" };
    let mut joined = String::new();
    for (index, item) in call.list(0)?.items(call.meter).enumerate() {
        let Val::Text(item) = item? else { return Err(failed!("join: an item is not a string")) };
        call.meter.exert(separator.len() + item.len())?;
        joined.extend([if index == 0 { "" } else { separator }, &item]);
    }
    Ok(joined.into())
}

pub(super) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character) {
            Some(index) => quoted.extend(['\\', b"abfnrtv\\\""[index].into()]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
