//! Watch events: lines of JSON, or protobuf messages that each follow their length.

use bytes::{Buf, Bytes};
use coracle_object::protobuf::wire;
use coracle_object::{Reason, Status};
use coracle_registry::{Event, EventType};
use tokio_tungstenite::tungstenite::Message;

use super::{Presenter, encode_status};
use crate::negotiate::{Aspect, Media, not_acceptable};

const PROTOBUF_STREAM: &str = "application/vnd.kubernetes.protobuf;stream=watch";

pub(crate) struct EventEncoder {
    presenter: Presenter,
    has_sent_headings: bool,
}

impl EventEncoder {
    pub(crate) fn new(presenter: Presenter) -> Result<Self, Status> {
        match (presenter.form.media, presenter.form.aspect) {
            (Media::Yaml, _) => Err(not_acceptable(&format!("application/json;stream=watch, {PROTOBUF_STREAM}"))),
            (_, Aspect::MetadataList) => {
                Err(Status::new(Reason::NotAcceptable, "a watch sends single objects, not lists"))
            }
            _ => Ok(Self { presenter, has_sent_headings: false }),
        }
    }

    pub(crate) fn content_type(&self) -> &'static str {
        if self.presenter.form.media == Media::Protobuf { PROTOBUF_STREAM } else { Media::Json.content_type() }
    }

    pub(crate) fn media(&self) -> Media {
        self.presenter.form.media
    }

    pub(crate) fn event(&mut self, event: &Event) -> Result<Bytes, Status> {
        let form = self.presenter.form;
        let versions = (self.presenter.served.edition.clone(), form.meta_version);
        let with_headings = !std::mem::replace(&mut self.has_sent_headings, true);
        let name = match event.type_ {
            EventType::Added => "ADDED",
            EventType::Modified => "MODIFIED",
            EventType::Deleted => "DELETED",
            EventType::Bookmark => "BOOKMARK",
        };
        let mut encode =
            || frame(form.media, name, |out| self.presenter.object(&event.object, event.revision, with_headings, out));
        // A table's cells depend on when it is printed, so those are not shared.
        let Some(shared) = event.shared.as_ref().filter(|_| form.aspect != Aspect::Table) else {
            return encode().map(Bytes::from);
        };
        shared
            .encoded((versions, [event.type_ as u8, form.media as u8, form.aspect as u8]), || encode().map(Bytes::from))
    }

    pub(crate) fn error(&mut self, status: &Status) -> Result<Bytes, Status> {
        let media = self.presenter.form.media;
        frame(media, "ERROR", |out| encode_status(media, status).map(|encoded| out.extend(encoded))).map(Bytes::from)
    }
}

/// Each of the events in `chunk`, as a message of its own. There protobuf needs no length before it.
pub(crate) fn messages(media: Media, mut chunk: Bytes) -> impl Iterator<Item = Message> {
    std::iter::from_fn(move || {
        if media == Media::Protobuf {
            let length = chunk.try_get_u32().ok()?;
            return Some(Message::Binary(chunk.split_to(length as usize)));
        }
        let line_end = chunk.iter().position(|byte| *byte == b'\n')?;
        chunk.split_to(line_end + 1).try_into().ok().map(Message::Text)
    })
}

fn frame(
    media: Media,
    type_: &str,
    object: impl FnOnce(&mut Vec<u8>) -> Result<(), Status>,
) -> Result<Vec<u8>, Status> {
    let mut out = Vec::new();
    if media != Media::Protobuf {
        out.extend([r#"{"type":""#, type_, r#"","object":"#].into_iter().flat_map(str::bytes));
        object(&mut out)?;
        out.extend_from_slice(b"}\n");
        return Ok(out);
    }
    let mut raw = Vec::new();
    object(&mut raw)?;
    let length = wire::field_length(1, type_.len()) + wire::field_length(2, wire::field_length(1, raw.len()));
    out.reserve(length + 4);
    out.extend((length as u32).to_be_bytes());
    wire::put_bytes(1, type_.as_bytes(), &mut out);
    wire::put_heading(2, wire::field_length(1, raw.len()), &mut out);
    wire::put_bytes(1, &raw, &mut out);
    Ok(out)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn split(media: Media) -> Vec<Message> {
        let event = |object: &'static str| {
            frame(media, "ADDED", |out| out.write_all(object.as_bytes()).map_err(Status::internal)).unwrap()
        };
        messages(media, [event(r#""a\nb""#), event("1")].concat().into()).collect()
    }

    #[test]
    fn a_chunk_splits_into_a_message_for_each_event() {
        let lines = ["{\"type\":\"ADDED\",\"object\":\"a\\nb\"}\n", "{\"type\":\"ADDED\",\"object\":1}\n"];
        assert_eq!(split(Media::Json), lines.map(Message::text));
        assert_eq!(split(Media::Protobuf)[1..], [Message::binary(&b"\n\x05ADDED\x12\x03\n\x011"[..])]);
    }
}
