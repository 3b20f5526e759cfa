//! Between a value and its stored form: protobuf without the resourceVersion, beside a header. For a custom kind
//! that protobuf holds JSON: see `custom/body.rs`.

use std::borrow::Cow;
use std::ops::Range;

use coracle_api::meta::v1::ObjectMeta;
use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_api::{AnyObject, AnyObjectDraft, Shape};
use coracle_object::protobuf::wire::{self, Reader};
use coracle_object::protobuf::{self, Source};
use coracle_object::{Map, Status, Text, ToText, json};
use coracle_store::{Header, HeaderParts, Object, Owner, Revision};

use crate::Served;
use crate::custom::{self, Body};

/// Field numbers of an object's metadata, and of the resourceVersion within that.
const METADATA: u32 = 1;
const RESOURCE_VERSION: u32 = 6;

impl Served {
    /// The object in the version that the rules work on. If a webhook converts the kind, the object must have been
    /// through [`Registry::present`](crate::Registry::present).
    pub fn decode(&self, stored: &Object) -> Result<Map, Status> {
        let mut object = match &self.custom {
            Some(custom) => custom.decode(self, stored)?,
            None => self.unpack(stored).map_err(|cause| unreadable(stored, cause))?,
        };
        self.hub().label(&mut object);
        let version = (stored.revision() > 0).then(|| stored.revision().to_smolstr());
        AnyObjectDraft::over(&mut object).metadata().resource_version().set(version);
        Ok(object)
    }

    fn unpack(&self, stored: &Object) -> Result<Map, protobuf::DecodeError> {
        protobuf::decode(stored.body(), self.hub().message().ok_or(protobuf::DecodeError::WrongType)?, Source::Store)
    }

    /// Nothing but its metadata, as it is stored.
    pub fn decode_metadata(&self, stored: &Object) -> AnyObjectDraft {
        let object = protobuf::decode(stored.body(), PartialObjectMetadata::RECORD, Source::Store);
        AnyObjectDraft::from_map(object.unwrap_or_default())
    }

    /// Whether the object was encoded for just this version and schema, so that its bytes can be shown as they are.
    pub(crate) fn is_exact(&self, stored: &Object) -> bool {
        stored.fields_stamp() == self.fields_stamp
    }

    /// Its `metadata.finalizers`, which are read once and without decoding the rest of it.
    pub fn finalizers<'a>(&self, stored: &'a Object) -> &'a [Text] {
        struct Finalizers(Box<[Text]>);
        let read =
            || Finalizers(self.decode_metadata(stored).view().metadata().finalizers().texts().map(Text::new).collect());
        &stored.memo(read).0
    }

    /// The stored form of `object`, whose resourceVersion this clears.
    pub fn encode(&self, object: &mut Map) -> Object {
        self.encode_as(object, true)
    }

    /// An object that is not exact is decoded and defaulted whenever it is read.
    pub(crate) fn encode_as(&self, object: &mut Map, is_exact: bool) -> Object {
        AnyObjectDraft::over(object).metadata().resource_version().clear();
        let (metadata, fields) = (AnyObject::of(object).metadata(), self.rules.select(object));
        let node = self.selectable.iter().zip(&fields).find(|(name, _)| **name == "spec.nodeName" && !self.is_custom());
        let header = Header::new(&HeaderParts {
            node: node.map_or("", |(_, node)| node),
            fields: fields.iter().map(Text::as_str).collect(),
            fields_stamp: if is_exact { self.fields_stamp } else { !self.fields_stamp },
            ..header_parts(metadata)
        });
        let body = self.hub().message().map_or_else(|| custom::pack(object), |record| protobuf::to_vec(object, record));
        Object::new(self.collection, header, &body)
    }

    /// The object's protobuf message in this version, with `revision` as its resourceVersion.
    pub fn message<'a>(&self, stored: &'a Object, revision: Revision) -> Result<Message<'a>, Status> {
        /// A built-in kind has at most one version besides the stored one.
        struct Converted(Box<[u8]>);
        let convert = || {
            let object = self.unpack(stored).unwrap_or_default();
            Converted(protobuf::to_vec(&self.as_served(&object), self.type_.record()).into())
        };
        let body = match &self.custom {
            Some(custom) if !self.is_exact(stored) => Cow::Owned(custom::pack(&custom.decode(self, stored)?)),
            None if self.conversion.is_some() => Cow::Borrowed(&*stored.memo(convert).0),
            _ => Cow::Borrowed(stored.body()),
        };
        Message::of(body, revision).map_err(|cause| unreadable(stored, cause))
    }

    /// Prints a whole [`Message`] of this kind. A custom object states its type even where that is not asked for.
    pub fn write_json(&self, message: &[u8], is_typed: bool, out: &mut Vec<u8>) -> Result<(), Status> {
        let written = match self.type_.message() {
            Some(record) => json::transcode(message, record, is_typed.then(|| self.type_.meta()), out),
            None => Body::read(message).and_then(|body| body.write_json(out)),
        };
        written.map_err(Status::internal)
    }

    /// An object of the stored version, in this one.
    pub(crate) fn as_served(&self, object: &Map) -> Map {
        self.conversion.as_ref().map_or_else(|| object.clone(), |conversion| (conversion.from_stored)(object))
    }
}

/// As much of a header as is the same for every kind.
pub(crate) fn header_parts(metadata: ObjectMeta<'_>) -> HeaderParts<'_> {
    let owners = metadata.owner_references().iter().map(|owner| Owner {
        api_version: *owner.api_version(),
        kind: *owner.kind(),
        name: *owner.name(),
        uid: *owner.uid(),
        is_controller: owner.controller() == Some(true),
        blocks_deletion: owner.block_owner_deletion() == Some(true),
    });
    HeaderParts {
        namespace: *metadata.namespace(),
        name: *metadata.name(),
        uid: *metadata.uid(),
        labels: metadata.labels().iter().map(|(key, value)| (key, *value)).collect(),
        owners: owners.collect(),
        is_being_deleted: metadata.is_being_deleted(),
        ..HeaderParts::default()
    }
}

pub(crate) fn unreadable(stored: &Object, cause: protobuf::DecodeError) -> Status {
    Status::internal(format_args!("the stored object {stored:?} cannot be read: {cause}"))
}

/// Stored bytes, cut where the resourceVersion goes.
pub struct Message<'a> {
    body: Cow<'a, [u8]>,
    metadata_before: Range<usize>,
    version: Text,
    metadata_after: Range<usize>,
    rest: Range<usize>,
}

impl<'a> Message<'a> {
    fn of(body: Cow<'a, [u8]>, revision: Revision) -> Result<Self, protobuf::DecodeError> {
        let mut object = Reader::new(&body);
        let mut fields = Reader::new(object.field()?.1.bytes()?);
        let end = body.len() - object.remaining();
        let start = end - fields.remaining();
        let mut cut = start;
        while fields.field()?.0 != RESOURCE_VERSION {
            cut = end - fields.remaining();
        }
        Ok(Self {
            metadata_before: start..cut,
            version: if revision > 0 { revision.to_smolstr() } else { Text::default() },
            metadata_after: end - fields.remaining()..end,
            rest: end..body.len(),
            body,
        })
    }

    /// The same message with nothing but its metadata: a `PartialObjectMetadata`.
    pub fn metadata_only(self) -> Self {
        Self { rest: 0..0, ..self }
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
        out.extend_from_slice(&self.body[self.metadata_before.clone()]);
        wire::put_bytes(RESOURCE_VERSION, self.version.as_bytes(), out);
        out.extend_from_slice(&self.body[self.metadata_after.clone()]);
        out.extend_from_slice(&self.body[self.rest.clone()]);
    }
}
