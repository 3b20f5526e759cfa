//! Adds and removes the space in valid JSON, and leaves all else as it is written.

use std::sync::Arc;

use serde::de::IgnoredAny;

use crate::MAX_DEPTH;

/// Each string, and each other byte that is not space.
fn tokens(mut json: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        json = json.trim_ascii_start();
        let mut length = 1;
        if *json.first()? == b'"' {
            while let Some(byte) = json.get(length) {
                length += if *byte == b'\\' { 2 } else { 1 };
                if *byte == b'"' {
                    break;
                }
            }
        }
        json.split_off(..length.min(json.len()))
    })
}

/// `text` without the space between its tokens, if it is JSON. Key order and escapes stay, since clients hash them.
pub(crate) fn compact(text: &str) -> Option<Arc<str>> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let (mut compacted, mut depth) = (Vec::with_capacity(text.len()), 0);
    for token in tokens(text.as_bytes()) {
        match token {
            b"{" | b"[" if depth == MAX_DEPTH => return None,
            b"{" | b"[" => depth += 1,
            b"}" | b"]" => depth -= 1,
            _ => {}
        }
        compacted.extend_from_slice(token);
    }
    str::from_utf8(&compacted).ok().map(Arc::from)
}

/// Indents by two spaces a level. A document may come in pieces, cut anywhere but within a string.
#[derive(Default)]
pub struct Indenter {
    depth: usize,
    previous: u8,
}

impl Indenter {
    pub fn indent(&mut self, json: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(json.len() * 2);
        for token in tokens(json) {
            let closes = matches!(token, b"}" | b"]");
            self.depth = self.depth.saturating_sub(closes.into());
            if self.previous == b',' || matches!(self.previous, b'{' | b'[') != closes {
                out.push(b'\n');
                out.resize(out.len() + 2 * self.depth, b' ');
            } else if self.previous == b':' {
                out.push(b' ');
            }
            out.extend_from_slice(token);
            self.depth += usize::from(matches!(token, b"{" | b"["));
            self.previous = token[0];
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_keeps_order_and_strings() {
        assert_eq!(compact("{ \"b\" : \"x \\\" y\",\n\"a\": [ 1 ] }").as_deref(), Some(r#"{"b":"x \" y","a":[1]}"#));
        assert_eq!(compact("{"), None);
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(compact(&nested(MAX_DEPTH)).is_some() && compact(&nested(MAX_DEPTH + 1)).is_none());
    }

    #[test]
    fn indenting_opens_all_but_empty_brackets() {
        let mut indenter = Indenter::default();
        let pieces = [r#"{"a":[10,{"#, r#"}],"b,":{"c":"{"}}"#].map(|piece| indenter.indent(piece.as_bytes()));
        let want = "{\n  \"a\": [\n    10,\n    {}\n  ],\n  \"b,\": {\n    \"c\": \"{\"\n  }\n}";
        assert_eq!(String::from_utf8(pieces.concat()).unwrap(), want);
    }
}
