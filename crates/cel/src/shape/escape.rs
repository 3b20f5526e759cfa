//! How an expression spells a property whose name is no identifier: `x-y` is `x__dash__y`, and `if` is `__if__`.

use std::borrow::Cow;

use crate::syntax::is_reserved;

const ESCAPES: [(&str, &str); 4] = [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")];

pub(crate) fn escape(property: &str) -> String {
    if is_reserved(property) { format!("__{property}__") } else { substitute(property, ESCAPES) }
}

pub(crate) fn unescape(identifier: &str) -> Cow<'_, str> {
    match identifier.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")) {
        Some(word) if is_reserved(word) => word.into(),
        _ if identifier.contains("__") => {
            substitute(identifier, ESCAPES.map(|(plain, escaped)| (escaped, plain))).into()
        }
        _ => identifier.into(),
    }
}

/// The property that `identifier` is a proper spelling of. After a dot, a reserved word may stand for itself.
pub(crate) fn property(identifier: &str) -> Option<Cow<'_, str>> {
    let property = unescape(identifier);
    (!identifier.contains("__") || escape(&property) == identifier).then_some(property)
}

fn substitute(mut text: &str, pairs: [(&str, &str); 4]) -> String {
    let mut result = String::new();
    while !text.is_empty() {
        let first = &text[..text.ceil_char_boundary(1)];
        let (old, new) = pairs.into_iter().find(|(old, _)| text.starts_with(old)).unwrap_or((first, first));
        result.push_str(new);
        text = &text[old.len()..];
    }
    result
}
