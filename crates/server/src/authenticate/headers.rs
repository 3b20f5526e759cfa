//! Reads the parts of an identity from headers. Names are in lower case.

use coracle_object::Text;
use http::{HeaderMap, HeaderValue};

fn text(value: &HeaderValue) -> Text {
    String::from_utf8_lossy(value.as_bytes()).into()
}

pub(super) fn texts(headers: &HeaderMap, name: &str) -> impl Iterator<Item = Text> {
    headers.get_all(name).iter().map(text)
}

/// One that is empty counts as absent.
pub(super) fn first_text(headers: &HeaderMap, name: &str) -> Option<Text> {
    headers.get(name).map(text).filter(|text| !text.is_empty())
}

/// Each key is the rest of its header's name, percent-encoded.
pub(super) fn extras(headers: &HeaderMap, prefix: &str) -> impl Iterator<Item = (Text, Text)> {
    headers.iter().filter_map(move |(name, value)| {
        let key = percent_encoding::percent_decode_str(name.as_str().strip_prefix(prefix)?).decode_utf8_lossy();
        Some((key.into(), text(value)))
    })
}
