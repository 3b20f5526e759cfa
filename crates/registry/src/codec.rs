//! Between a value and its stored form: protobuf without the resourceVersion, beside a header.

use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_api::{AnyObject, AnyObjectDraft, Shape};
use coracle_kinds::Type;
use coracle_object::protobuf::wire::{self, Reader};
use coracle_object::protobuf::{self, Source};
use coracle_object::{Map, Status, Text, ToText};
use coracle_store::{Header, HeaderParts, Object, Owner, Revision};

use crate::Served;

/// Field numbers of an object's metadata, and of the resourceVersion within that.
const METADATA: u32 = 1;
const RESOURCE_VERSION: u32 = 6;

impl Served {
    /// The object in the version that it is stored in.
    pub fn decode(&self, stored: &Object) -> Result<Map, Status> {
        let mut object = self.unpack(stored).map_err(|cause| unreadable(stored, cause))?;
        self.hub().label(&mut object);
        let version = (stored.revision() > 0).then(|| stored.revision().to_smolstr());
        AnyObjectDraft::over(&mut object).metadata().resource_version().set(version);
        Ok(object)
    }

    fn unpack(&self, stored: &Object) -> Result<Map, protobuf::DecodeError> {
        match self.hub() {
            Type::BuiltIn(_, record) => protobuf::decode(stored.body(), record, Source::Store),
        }
    }

    /// Its `metadata.finalizers`, which are read once and without decoding the rest of it.
    pub fn finalizers<'a>(&self, stored: &'a Object) -> &'a [Text] {
        struct Finalizers(Box<[Text]>);
        let read = || {
            let object = protobuf::decode(stored.body(), PartialObjectMetadata::RECORD, Source::Store);
            let object = object.unwrap_or_default();
            Finalizers(AnyObject::of(&object).metadata().finalizers().texts().map(Text::new).collect())
        };
        &stored.memo(read).0
    }

    /// The stored form of `object`, whose resourceVersion this clears.
    pub(crate) fn encode(&self, object: &mut Map) -> Object {
        AnyObjectDraft::over(object).metadata().resource_version().clear();
        let (metadata, fields) = (AnyObject::of(object).metadata(), self.rules.select(object));
        let node = self.selectable.iter().zip(&fields).find(|(name, _)| **name == "spec.nodeName");
        let owners = metadata.owner_references().iter().map(|owner| Owner {
            api_version: *owner.api_version(),
            kind: *owner.kind(),
            name: *owner.name(),
            uid: *owner.uid(),
            is_controller: owner.controller() == Some(true),
            blocks_deletion: owner.block_owner_deletion() == Some(true),
        });
        let header = Header::new(&HeaderParts {
            namespace: *metadata.namespace(),
            name: *metadata.name(),
            uid: *metadata.uid(),
            node: node.map_or("", |(_, node)| node),
            labels: metadata.labels().iter().map(|(key, value)| (key, *value)).collect(),
            owners: owners.collect(),
            fields: fields.iter().map(Text::as_str).collect(),
            fields_stamp: self.fields_stamp,
            is_being_deleted: metadata.is_being_deleted(),
        });
        Object::new(self.collection, header, &protobuf::to_vec(object, self.hub().record()))
    }

    /// The object's protobuf message in this version, with `revision` as its resourceVersion.
    pub fn message<'a>(&self, stored: &'a Object, revision: Revision) -> Result<Message<'a>, Status> {
        /// A built-in kind has at most one version besides the stored one.
        struct Converted(Box<[u8]>);
        let convert = || {
            let object = self.unpack(stored).unwrap_or_default();
            Converted(protobuf::to_vec(&self.as_served(&object), self.type_.record()).into())
        };
        let body = if self.conversion.is_some() { &stored.memo(convert).0 } else { stored.body() };
        Message::of(body, revision).map_err(|cause| unreadable(stored, cause))
    }

    /// An object of the stored version, in this one.
    pub(crate) fn as_served(&self, object: &Map) -> Map {
        self.conversion.as_ref().map_or_else(|| object.clone(), |conversion| (conversion.from_stored)(object))
    }
}

fn unreadable(stored: &Object, cause: protobuf::DecodeError) -> Status {
    Status::internal(format_args!("the stored object {stored:?} cannot be read: {cause}"))
}

/// Stored bytes, cut where the resourceVersion goes.
pub struct Message<'a> {
    metadata_before: &'a [u8],
    version: Text,
    metadata_after: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Message<'a> {
    fn of(body: &'a [u8], revision: Revision) -> Result<Self, protobuf::DecodeError> {
        let mut object = Reader::new(body);
        let metadata = object.field()?.1.bytes()?;
        let (mut fields, mut start) = (Reader::new(metadata), 0);
        while fields.field()?.0 != RESOURCE_VERSION {
            start = metadata.len() - fields.remaining();
        }
        Ok(Self {
            metadata_before: &metadata[..start],
            version: if revision > 0 { revision.to_smolstr() } else { Text::default() },
            metadata_after: &metadata[metadata.len() - fields.remaining()..],
            rest: &body[body.len() - object.remaining()..],
        })
    }

    /// The same message with nothing but its metadata: a `PartialObjectMetadata`.
    pub fn metadata_only(self) -> Self {
        Self { rest: &[], ..self }
    }

    fn metadata_length(&self) -> usize {
        self.metadata_before.len()
            + wire::field_length(RESOURCE_VERSION, self.version.len())
            + self.metadata_after.len()
    }

    pub fn length(&self) -> usize {
        wire::field_length(METADATA, self.metadata_length()) + self.rest.len()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        wire::put_heading(METADATA, self.metadata_length(), out);
        out.extend_from_slice(self.metadata_before);
        wire::put_bytes(RESOURCE_VERSION, self.version.as_bytes(), out);
        out.extend_from_slice(self.metadata_after);
        out.extend_from_slice(self.rest);
    }
}
