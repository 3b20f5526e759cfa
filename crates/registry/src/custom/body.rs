//! A custom object's stored bytes. They begin as a built-in object's do, with its metadata in protobuf, so all that
//! reads only metadata treats both alike. Its `apiVersion` follows, and then the rest as two JSON objects: the keys
//! that sort before `metadata`, and those that sort after.

use coracle_api::Shape;
use coracle_api::meta::v1::shape::{ObjectMeta, PartialObjectMetadata};
use coracle_object::protobuf::wire::{self, Reader};
use coracle_object::protobuf::{self, DecodeError, Source};
use coracle_object::{Map, Value, json};

/// Field numbers, which are part of the data format.
const METADATA: u32 = 1;
const API_VERSION: u32 = 2;
const BEFORE: u32 = 3;
const AFTER: u32 = 4;

pub(crate) fn pack(object: &Map) -> Vec<u8> {
    let mut out = protobuf::to_vec(object, PartialObjectMetadata::RECORD);
    let api_version = object.get("apiVersion").and_then(Value::as_str).unwrap_or_default();
    wire::put_bytes(API_VERSION, api_version.as_bytes(), &mut out);
    for (number, side) in [(BEFORE, std::cmp::Ordering::Less), (AFTER, std::cmp::Ordering::Greater)] {
        let entries = object.iter().filter(|(key, _)| key.as_str().cmp("metadata") == side);
        let entries: Map = entries.map(|(key, value)| (key.clone(), value.clone())).collect();
        wire::put_message(number, &mut out, |out| json::write_map(&entries, out));
    }
    out
}

pub(crate) struct Body<'a> {
    metadata: &'a [u8],
    pub(crate) api_version: &'a str,
    before: &'a [u8],
    after: &'a [u8],
}

impl<'a> Body<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let field = |number| Reader::new(bytes).bytes_of(number);
        let api_version = str::from_utf8(field(API_VERSION)?).map_err(|_| DecodeError::BadValue("apiVersion"))?;
        Ok(Self { metadata: field(METADATA)?, api_version, before: field(BEFORE)?, after: field(AFTER)? })
    }

    pub(crate) fn to_map(&self) -> Result<Map, DecodeError> {
        let parse = |text| json::parse(text).ok().and_then(Value::into_map).ok_or(DecodeError::BadValue("JSON object"));
        let (before, after) = (parse(self.before)?, parse(self.after)?);
        let metadata = protobuf::decode(self.metadata, ObjectMeta::RECORD, Source::Store)?;
        let entries = before.iter().chain(after.iter()).map(|(key, value)| (key.clone(), value.clone()));
        Ok(entries.chain([("metadata".into(), metadata.into())]).collect())
    }

    pub(crate) fn write_json(&self, out: &mut Vec<u8>) -> Result<(), DecodeError> {
        let ([opened @ .., b'}'], [b'{', rest @ ..]) = (self.before, self.after) else {
            return Err(DecodeError::BadValue("JSON object"));
        };
        out.extend_from_slice(opened);
        out.extend((opened.len() > 1).then_some(b','));
        out.extend_from_slice(br#""metadata":"#);
        json::transcode(self.metadata, ObjectMeta::RECORD, None, out)?;
        out.extend((rest.len() > 1).then_some(b','));
        out.extend_from_slice(rest);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_reads_back_and_prints_with_its_keys_in_order() {
        for text in [
            r#"{"apiVersion":"a/v1","data":[null,1.5],"kind":"K","metadata":{"name":"n"},"spec":{"metadata":1}}"#,
            r#"{"metadata":{"name":"n"}}"#,
        ] {
            let object = json::parse(text.as_bytes()).unwrap().into_map().unwrap();
            let (packed, mut printed) = (pack(&object), Vec::new());
            let body = Body::read(&packed).unwrap();
            body.write_json(&mut printed).unwrap();
            assert_eq!(String::from_utf8(printed).unwrap(), text);
            assert_eq!(body.to_map().unwrap(), object);
        }
    }
}
