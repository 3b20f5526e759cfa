//! Turns what the registry gives back into the bytes that a client asked for.

mod event;
mod list;
mod table;

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::autoscaling::v1::shape::Scale;
use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_kinds::Type;
use coracle_object::json::{self, Indenter};
use coracle_object::protobuf::{self, TypeMeta};
use coracle_object::schema::Record;
use coracle_object::{Map, Reason, Status, Value, yaml};
use coracle_registry::{Message, Reply, Served};
use coracle_store::{Object, Revision};
pub(crate) use event::{EventEncoder, messages};
use http::header;
use http::request::Parts;

use crate::handle::Call;
use crate::negotiate::{Aspect, Form, Media};
use crate::query::Query;
use crate::response::{self, Response};

/// About how much of a list or a watch is encoded at a time.
pub(crate) const CHUNK_BYTES: usize = 64 << 10;

/// Presents objects of one kind in one form.
pub(crate) struct Presenter {
    served: Arc<Served>,
    form: Form,
    table: Option<table::Options>,
    /// Holds an object's message while it is transcoded.
    scratch: Vec<u8>,
}

impl Presenter {
    pub(crate) fn new(call: &Call<'_>, served: &Arc<Served>, form: Form) -> Result<Self, Status> {
        let table = (form.aspect == Aspect::Table).then(|| table::Options::of(call)).transpose()?;
        Ok(Self { served: served.clone(), form, table, scratch: Vec::new() })
    }

    #[cfg(test)]
    pub(crate) fn of_json(served: Arc<Served>) -> Self {
        Self { served, form: Form::JSON, table: None, scratch: Vec::new() }
    }

    pub(crate) fn reply(mut self, code: u16, reply: Reply) -> Result<Response, Status> {
        let object = match reply {
            Reply::Object(object) => object,
            Reply::Value(type_, scale) if type_.is::<Scale>() && self.table.is_some() => {
                return finish(code, self.form, self.table_of_scale(&scale));
            }
            Reply::Value(type_, value) => return value_response(code, self.form, type_.meta(), type_.record(), &value),
        };
        if self.form.aspect == Aspect::MetadataList {
            return Err(Status::new(
                Reason::NotAcceptable,
                "you requested PartialObjectMetadataList, but the object is not a list",
            ));
        }
        let mut out = Vec::new();
        self.object(&object, object.revision(), true, &mut out)?;
        finish(code, self.form, out)
    }

    /// One object that stands alone: in an envelope for protobuf, and otherwise as JSON.
    fn object(
        &mut self,
        object: &Object,
        revision: Revision,
        with_headings: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        if self.table.is_some() {
            return self.table_of_one(object, revision, with_headings, out);
        }
        let is_whole = self.form.aspect == Aspect::Whole;
        if self.form.media != Media::Protobuf {
            return self.json(object, revision, is_whole, true, out);
        }
        let message = self.message(object, revision, is_whole)?;
        out.reserve(message.length() + 128);
        protobuf::wrap_prefix(self.type_meta(is_whole), message.length(), out);
        message.write(out);
        protobuf::wrap_suffix(out);
        Ok(())
    }

    fn type_meta(&self, is_whole: bool) -> TypeMeta<'_> {
        if is_whole {
            self.served.type_.meta()
        } else {
            TypeMeta { api_version: self.form.meta_version, ..PartialObjectMetadata::TYPE }
        }
    }

    fn message<'a>(&self, object: &'a Object, revision: Revision, is_whole: bool) -> Result<Message<'a>, Status> {
        self.served.message(object, revision).map(|message| if is_whole { message } else { message.metadata_only() })
    }

    fn json(
        &mut self,
        object: &Object,
        revision: Revision,
        is_whole: bool,
        is_typed: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        self.scratch.clear();
        self.scratch.reserve(object.body().len() + 32);
        self.message(object, revision, is_whole)?.write(&mut self.scratch);
        if is_whole {
            return self.served.write_json(&self.scratch, is_typed, out);
        }
        json::transcode(&self.scratch, PartialObjectMetadata::RECORD, is_typed.then(|| self.type_meta(false)), out)
            .map_err(Status::internal)
    }
}

/// Something that is not stored, in an envelope for protobuf, and otherwise as JSON.
fn encode_value(media: Media, type_meta: TypeMeta<'_>, record: &Record, value: &Map) -> Result<Vec<u8>, Status> {
    let (message, mut out) = (protobuf::to_vec(value, record), Vec::new());
    if media == Media::Protobuf {
        protobuf::wrap_prefix(type_meta, message.len(), &mut out);
        out.extend_from_slice(&message);
        protobuf::wrap_suffix(&mut out);
    } else {
        json::transcode(&message, record, Some(type_meta), &mut out).map_err(Status::internal)?;
    }
    Ok(out)
}

/// As a client that asks for JSON would get it.
pub(crate) fn as_json(type_: &Type, value: &Map) -> Value {
    let encoded = type_.message().and_then(|record| encode_value(Media::Json, type_.meta(), record, value).ok());
    encoded.and_then(|text| json::parse(&text).ok()).unwrap_or_else(|| value.clone().into())
}

pub(crate) fn value_response(
    code: u16,
    form: Form,
    type_meta: TypeMeta<'_>,
    record: &Record,
    value: &Map,
) -> Result<Response, Status> {
    finish(code, form, encode_value(form.media, type_meta, record, value)?)
}

/// `encoded` is JSON, unless the form is protobuf.
pub(crate) fn finish(code: u16, form: Form, mut encoded: Vec<u8>) -> Result<Response, Status> {
    match form.media {
        Media::Json if form.is_pretty => encoded = Indenter::default().indent(&encoded),
        Media::Json => encoded.push(b'\n'),
        Media::Yaml => encoded = as_yaml(&encoded)?,
        Media::Protobuf => {}
    }
    Ok(response::whole(code, form.media.content_type(), encoded))
}

fn as_yaml(json: &[u8]) -> Result<Vec<u8>, Status> {
    yaml::to_string(&json::parse(json).map_err(Status::internal)?).map(String::into_bytes).map_err(Status::internal)
}

fn encode_status(media: Media, status: &Status) -> Result<Vec<u8>, Status> {
    encode_value(media, Reply::STATUS.meta(), Reply::STATUS.record(), &status.to_map())
}

/// The one place where an error becomes a response.
pub(crate) fn refusal(head: &Parts, query: &Query<'_>, status: &Status) -> Response {
    refusal_as(Form::negotiate(head, query).unwrap_or(Form::JSON), status)
}

pub(crate) fn refusal_as(form: Form, status: &Status) -> Response {
    let response = encode_status(form.media, status).and_then(|encoded| finish(status.code, form, encoded));
    let mut response = response.unwrap_or_else(|_| response::text(status.code, status.message.clone()));
    if let Some(seconds @ 1..) = status.details.as_ref().map(|details| details.retry_after_seconds) {
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    // For the logs.
    response.extensions_mut().insert(status.clone());
    response
}
