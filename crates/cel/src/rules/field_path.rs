//! A rule's `fieldPath`, such as `.labels['a.b']`, which moves its problem to a field below it.

use crate::shape::openapi::Node;

/// The path as a problem spells it, or `None` unless it leads to a field of `schema`.
pub(super) fn resolve(mut rest: &str, schema: Node<'_>) -> Option<String> {
    let (mut resolved, mut schema) = (String::new(), Some(schema));
    while !rest.is_empty() {
        let name;
        (name, rest) = step(rest)?;
        let parent = schema?;
        if parent.properties().is_empty() {
            parent.0.get("additionalProperties")?;
            schema = parent.child("additionalProperties");
            resolved.extend(["[", &name, "]"]);
        } else {
            schema = Some(parent.property(&name)?);
            resolved.extend([if resolved.is_empty() { "" } else { "." }, &name]);
        }
    }
    Some(resolved)
}

fn step(text: &str) -> Option<(String, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (name, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (name.to_owned(), rest));
    }
    let (mut name, mut characters) = (String::new(), text.strip_prefix("['")?.chars());
    loop {
        match characters.next()? {
            '\'' => return Some((name, characters.as_str().strip_prefix(']')?)),
            '\\' => name.push(b"\x07\x08\x0c\n\r\t\x0b'\\"["abfnrtv'\\".find(characters.next()?)?].into()),
            plain => name.push(plain),
        }
    }
}
