//! Fields that a later release has written. They stay in etcd until their object is next written, and are then dropped,
//! as kube-apiserver 1.34 would drop them. The log says so beforehand.

use coracle_object::Schema;
use coracle_object::protobuf::wire::{Datum, Reader};
use coracle_object::protobuf::{Content, Layout};
use coracle_object::schema::Record;
use foldhash::HashSet;
use parking_lot::Mutex;

const MOST_NOTICES: usize = 100;

#[derive(Default)]
pub(super) struct Notices(Mutex<HashSet<String>>);

impl Notices {
    pub(super) fn give(&self, collection: &str, field: String) {
        let (mut given, notice) = (self.0.lock(), format!("some {collection} in etcd have an {field}"));
        if given.len() < MOST_NOTICES && given.insert(notice.clone()) {
            tracing::warn!("{notice}: it is not served, and is dropped when such an object is next written");
        }
    }
}

/// The message must have been decoded, which bounds its depth.
pub(super) fn find(message: &[u8], record: &Record, found: &mut dyn FnMut(String)) {
    among_members(message, record, &record.layout, found);
}

fn among_members(message: &[u8], record: &Record, layout: &Layout, found: &mut dyn FnMut(String)) {
    let mut reader = Reader::new(message);
    while let Ok((number, datum)) = reader.field() {
        let member = layout.by_number.get(number as usize).and_then(|index| layout.members.get(usize::from(*index)));
        match (member.map(|member| member.content), datum) {
            // Go writes a field that is not set as its zero, which says nothing.
            (None, Datum::Varint(0) | Datum::Bytes([])) => {}
            (None, _) => found(format!("unknown field {number} of {}", record.name)),
            (Some(Content::Inline(inner)), Datum::Bytes(bytes)) => among_members(bytes, record, inner, found),
            (Some(Content::Field(index) | Content::Objects(index, _)), Datum::Bytes(bytes)) => {
                within(bytes, &record.fields[usize::from(index)].schema, found);
            }
            _ => {}
        }
    }
}

fn within(bytes: &[u8], schema: &Schema, found: &mut dyn FnMut(String)) {
    match schema {
        Schema::Record(record) => find(bytes, record, found),
        Schema::List(list) if !list.boxed => within(bytes, &list.items, found),
        Schema::Map(map) => within(Reader::new(bytes).bytes_of(2).unwrap_or_default(), &map.values, found),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::Shape;
    use coracle_api::core::v1::{PodDraft, shape::Pod};
    use coracle_object::protobuf::{self, wire};

    #[test]
    fn a_field_is_found_however_deep_it_lies_unless_it_is_empty() {
        let pod = PodDraft::from_yaml("spec: {containers: [{name: a, resources: {limits: {cpu: 1}}}]}").unwrap();
        let (mut message, mut found) = (protobuf::to_vec(&pod.into_map(), Pod::RECORD), Vec::new());
        wire::put_message(2, &mut message, |spec| {
            wire::put_int(900, 0, spec);
            wire::put_message(2, spec, |container| wire::put_bytes(901, b"new", container));
        });
        super::find(&message, Pod::RECORD, &mut |field| found.push(field));
        assert_eq!(found, ["unknown field 901 of io.k8s.api.core.v1.Container"]);
    }
}
