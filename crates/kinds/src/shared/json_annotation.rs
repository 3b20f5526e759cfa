//! JSON inside an annotation. Upstream reads its keys in any case, and takes null for anything.

use coracle_api::Shape;
use coracle_object::schema::Link;
use coracle_object::{Map, Oddities, Value, conform_record, json};

pub(crate) fn parse(text: &str) -> Result<Value, String> {
    json::parse(text.as_bytes()).map_err(|error| error.to_string())
}

/// A list of the record `S`.
pub(crate) fn parse_records<S: Shape>(text: &str) -> Result<Value, String> {
    let read = |item| {
        let fields = S::RECORD.fields.iter().map(|field| Ok((field.name.clone(), member(item, &field.name)?.clone())));
        let respelled = fields.collect::<Result<Map, String>>()?.into();
        conform_record(&respelled, &Link::Static(S::RECORD), &mut Oddities::default())
            .map_err(|error| error.to_string())
    };
    items(&parse(text)?)?.iter().map(read).collect()
}

/// Null if the object lacks it.
pub(crate) fn member<'a>(object: &'a Value, name: &str) -> Result<&'a Value, String> {
    match object {
        Value::Null => Ok(object),
        Value::Map(map) => {
            Ok(map.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value))
        }
        other => Err(format!("expected an object, found {}", other.sort())),
    }
}

pub(crate) fn items(list: &Value) -> Result<&[Value], String> {
    match list {
        Value::Null => Ok(&[]),
        Value::List(items) => Ok(items),
        other => Err(format!("expected an array, found {}", other.sort())),
    }
}
