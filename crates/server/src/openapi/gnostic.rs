//! OpenAPI v2 as the protobuf of gnostic's `openapi.v2.Document`, which is what Go clients ask for.
//!
//! The messages mirror the JSON, so a table says where each key goes. It has the keys that our documents use.

use coracle_object::protobuf::wire::{put_bytes, put_float, put_int, put_message};
use coracle_object::{Map, Value, json};

pub(super) const CONTENT_TYPE: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

/// client-go still asks by an older name, which is not a valid media type and so is never sent back.
pub(super) fn is_named(media_type: &str) -> bool {
    [CONTENT_TYPE, "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"].contains(&media_type)
}

pub(super) fn write(document: &Map, out: &mut Vec<u8>) {
    write_fields(&DOCUMENT, document, out);
}

struct Message {
    /// A key, its field's number, and what that field holds. A list in JSON is a repeated field.
    fields: &'static [(&'static str, u32, Content)],
    /// The field that takes the keys which begin with `x-`.
    extensions: u32,
}

#[derive(Clone, Copy)]
enum Content {
    /// Text, an integer or a flag.
    Plain,
    Double,
    /// Any value, as YAML inside a message.
    Any,
    Message(&'static Message),
    /// A message with only this field. gnostic has one for each choice between forms, and around some lists.
    Inside(u32, &'static Content),
    /// A map, as a message that repeats this field with each name and value.
    Named(u32, &'static Content),
    SchemaOrFlag,
    /// One of three messages, according to its `in`.
    Parameter,
}

use Content::{Any, Double, Inside, Named, Plain};

static DOCUMENT: Message = Message {
    fields: &[
        ("swagger", 1, Plain),
        ("info", 2, Content::Message(&INFO)),
        ("paths", 8, Named(2, &Content::Message(&PATH))),
        ("definitions", 9, Named(1, &Content::Message(&SCHEMA))),
        ("security", 12, Named(1, &Inside(1, &Plain))),
        ("securityDefinitions", 13, Named(1, &Inside(2, &Content::Message(&API_KEY)))),
    ],
    extensions: 16,
};

static INFO: Message = Message { fields: &[("title", 1, Plain), ("version", 2, Plain)], extensions: 7 };

static API_KEY: Message = Message {
    fields: &[("type", 1, Plain), ("name", 2, Plain), ("in", 3, Plain), ("description", 4, Plain)],
    extensions: 5,
};

static PATH: Message = Message {
    fields: &[
        ("get", 2, Content::Message(&OPERATION)),
        ("put", 3, Content::Message(&OPERATION)),
        ("post", 4, Content::Message(&OPERATION)),
        ("delete", 5, Content::Message(&OPERATION)),
        ("options", 6, Content::Message(&OPERATION)),
        ("head", 7, Content::Message(&OPERATION)),
        ("patch", 8, Content::Message(&OPERATION)),
        ("parameters", 9, Content::Parameter),
    ],
    extensions: 10,
};

static OPERATION: Message = Message {
    fields: &[
        ("tags", 1, Plain),
        ("description", 3, Plain),
        ("operationId", 5, Plain),
        ("produces", 6, Plain),
        ("consumes", 7, Plain),
        ("parameters", 8, Content::Parameter),
        ("responses", 9, Named(1, &Inside(1, &Content::Message(&RESPONSE)))),
        ("schemes", 10, Plain),
    ],
    extensions: 13,
};

static RESPONSE: Message = Message {
    fields: &[("description", 1, Plain), ("schema", 2, Inside(1, &Content::Message(&SCHEMA)))],
    extensions: 5,
};

static IN_BODY: Message = Message {
    fields: &[("name", 2, Plain), ("in", 3, Plain), ("required", 4, Plain), ("schema", 5, Content::Message(&SCHEMA))],
    extensions: 6,
};

static IN_QUERY: Message = Message {
    fields: &[
        ("in", 2, Plain),
        ("description", 3, Plain),
        ("name", 4, Plain),
        ("type", 6, Plain),
        ("uniqueItems", 20, Plain),
    ],
    extensions: 23,
};

static IN_PATH: Message = Message {
    fields: &[
        ("required", 1, Plain),
        ("in", 2, Plain),
        ("description", 3, Plain),
        ("name", 4, Plain),
        ("type", 5, Plain),
        ("uniqueItems", 19, Plain),
    ],
    extensions: 22,
};

static SCHEMA: Message = Message {
    fields: &[
        ("$ref", 1, Plain),
        ("format", 2, Plain),
        ("title", 3, Plain),
        ("description", 4, Plain),
        ("multipleOf", 6, Double),
        ("maximum", 7, Double),
        ("exclusiveMaximum", 8, Plain),
        ("minimum", 9, Double),
        ("exclusiveMinimum", 10, Plain),
        ("maxLength", 11, Plain),
        ("minLength", 12, Plain),
        ("pattern", 13, Plain),
        ("maxItems", 14, Plain),
        ("minItems", 15, Plain),
        ("maxProperties", 17, Plain),
        ("minProperties", 18, Plain),
        ("required", 19, Plain),
        ("enum", 20, Any),
        ("additionalProperties", 21, Content::SchemaOrFlag),
        ("type", 22, Inside(1, &Plain)),
        ("items", 23, Inside(1, &Content::Message(&SCHEMA))),
        ("properties", 25, Named(1, &Content::Message(&SCHEMA))),
    ],
    extensions: 31,
};

fn write_fields(message: &Message, map: &Map, out: &mut Vec<u8>) {
    for (key, value) in map.iter() {
        match message.fields.iter().find(|(known, ..)| known == key) {
            Some((_, number, content)) => write_repeated(*number, *content, value, out),
            None => {
                debug_assert!(key.starts_with("x-"), "{key} has no field");
                write_named(message.extensions, key, Any, value, out);
            }
        }
    }
}

fn write_named(number: u32, name: &str, content: Content, value: &Value, out: &mut Vec<u8>) {
    put_message(number, out, |out| {
        put_bytes(1, name.as_bytes(), out);
        write_one(2, content, value, out);
    });
}

fn write_repeated(number: u32, content: Content, value: &Value, out: &mut Vec<u8>) {
    for item in value.as_list().unwrap_or(std::slice::from_ref(value)) {
        write_one(number, content, item, out);
    }
}

fn write_one(number: u32, content: Content, value: &Value, out: &mut Vec<u8>) {
    let map = value.as_map().unwrap_or(Map::empty());
    match content {
        Plain => match value.as_str() {
            Some(text) => put_bytes(number, text.as_bytes(), out),
            None => put_int(number, value.as_int().unwrap_or(i64::from(value.as_bool() == Some(true))), out),
        },
        Double => put_float(number, value.as_float().unwrap_or_default(), out),
        Content::SchemaOrFlag if value.as_bool().is_some() => write_one(number, Inside(2, &Plain), value, out),
        Content::SchemaOrFlag => put_message(number, out, |out| write_one(1, Content::Message(&SCHEMA), value, out)),
        // JSON is YAML.
        Any => put_message(number, out, |out| put_bytes(2, &json::to_vec(value), out)),
        Content::Message(message) => put_message(number, out, |out| write_fields(message, map, out)),
        Inside(inner, content) => put_message(number, out, |out| write_repeated(inner, *content, value, out)),
        Named(inner, content) => put_message(number, out, |out| {
            map.iter().for_each(|(name, value)| write_named(inner, name, *content, value, out));
        }),
        Content::Parameter => write_one(number, parameter_form(value), value, out),
    }
}

fn parameter_form(parameter: &Value) -> Content {
    static BODY: Content = Inside(1, &Inside(1, &Content::Message(&IN_BODY)));
    static QUERY: Content = Inside(1, &Inside(2, &Inside(3, &Content::Message(&IN_QUERY))));
    static PATH: Content = Inside(1, &Inside(2, &Inside(4, &Content::Message(&IN_PATH))));
    match parameter.get("in").and_then(Value::as_str) {
        Some("body") => BODY,
        Some("path") => PATH,
        _ => QUERY,
    }
}

#[cfg(test)]
mod tests {
    use coracle_object::protobuf::wire::Reader;

    use super::*;
    use crate::testing::parsed;

    fn encoded(json: &str) -> Vec<u8> {
        let mut out = Vec::new();
        write(parsed(json).as_map().unwrap(), &mut out);
        out
    }

    fn text_at<'a>(message: &'a [u8], numbers: &[u32]) -> &'a str {
        str::from_utf8(numbers.iter().fold(message, |message, number| Reader::new(message).bytes_of(*number).unwrap()))
            .unwrap()
    }

    #[test]
    fn a_definition_nests_its_properties_and_keeps_its_extensions_whole() {
        let message = encoded(
            r##"{"definitions":{"A":{"type":"object","x-kinds":[{"kind":"A"}],
                "properties":{"b":{"items":{"$ref":"#/definitions/B"},"enum":["c"]}}}}}"##,
        );
        assert_eq!(text_at(&message, &[9, 1, 1]), "A");
        assert_eq!(text_at(&message, &[9, 1, 2, 22, 1]), "object");
        assert_eq!(text_at(&message, &[9, 1, 2, 31, 2, 2]), r#"[{"kind":"A"}]"#);
        assert_eq!(text_at(&message, &[9, 1, 2, 25, 1, 2, 23, 1, 1]), "#/definitions/B");
        assert_eq!(text_at(&message, &[9, 1, 2, 25, 1, 2, 20, 2]), r#""c""#);
    }

    #[test]
    fn a_parameter_takes_the_message_for_where_it_is() {
        for (place, name) in [("body", &[1, 2][..]), ("query", &[2, 3, 4]), ("path", &[2, 4, 4])] {
            let message = encoded(&format!(r#"{{"paths":{{"/":{{"parameters":[{{"name":"n","in":"{place}"}}]}}}}}}"#));
            assert_eq!(text_at(&message, &[&[8, 2, 2, 9, 1], name].concat()), "n");
        }
    }
}
