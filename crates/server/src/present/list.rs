//! A list is encoded a chunk at a time as the client takes it, so its size costs no memory but a pointer an item.

use std::sync::Arc;
use std::vec;

use bytes::Bytes;
use coracle_api::Shape;
use coracle_api::meta::v1::{ListMetaDraft, shape};
use coracle_object::json::{self, Indenter};
use coracle_object::protobuf::{self, TypeMeta, wire};
use coracle_object::{Reason, Status};
use coracle_registry::Listing;
use coracle_store::Object;
use futures_util::stream;

use super::{CHUNK_BYTES, Presenter, as_yaml};
use crate::gzip;
use crate::negotiate::{Aspect, Media};
use crate::response::{self, Response};

/// Field numbers of every list.
const METADATA: u32 = 1;
const ITEMS: u32 = 2;

impl Presenter {
    pub(crate) fn list(self, mut listing: Listing) -> Result<Response, Status> {
        if self.form.aspect == Aspect::Metadata {
            return Err(Status::new(
                Reason::NotAcceptable,
                "you requested PartialObjectMetadata, but the object is a list",
            ));
        }
        if let (Some(_), Some(rank)) = (&self.table, self.served.row_rank) {
            listing.items.sort_by_cached_key(|item| self.served.decode(item).map(|object| rank(&object)).ok());
        }
        let content_type = self.form.media.content_type();
        let mut chunks = Chunks::new(self, listing)?;
        let first = chunks.next().transpose()?.unwrap_or_default();
        if chunks.is_finished {
            return Ok(response::whole(200, content_type, first));
        }
        Ok(gzip::allow(response::streamed(content_type, stream::iter([Ok(first)].into_iter().chain(chunks)))))
    }

    fn is_whole(&self) -> bool {
        self.form.aspect == Aspect::Whole
    }

    /// All that comes before the first item. For JSON and YAML, that is a JSON object which is left open.
    fn list_start(&self, listing: &Listing, out: &mut Vec<u8>) -> Result<(), Status> {
        let mut metadata = ListMetaDraft::new();
        metadata.resource_version().set((listing.revision > 0).then(|| listing.revision.to_string()));
        metadata.continue_().set(listing.continue_token.as_str());
        metadata.remaining_item_count().set(listing.remaining.map(|count| count as i64));
        let metadata = protobuf::to_vec(&metadata.into_map(), shape::ListMeta::RECORD);
        let item_type = self.type_meta(self.is_whole());
        let kind = match self.form.aspect {
            Aspect::Table => "Table",
            Aspect::Whole => &self.served.names.list_kind,
            Aspect::Metadata | Aspect::MetadataList => shape::PartialObjectMetadataList::TYPE.kind,
        };

        if self.form.media == Media::Protobuf {
            let mut length = wire::field_length(METADATA, metadata.len());
            for item in &listing.items {
                length += wire::field_length(ITEMS, self.message(item, item.revision(), self.is_whole())?.length());
            }
            protobuf::wrap_prefix(TypeMeta { kind, ..item_type }, length, out);
            wire::put_bytes(METADATA, &metadata, out);
            return Ok(());
        }
        out.extend(format!(r#"{{"kind":"{kind}","apiVersion":"{}","metadata":"#, item_type.api_version).bytes());
        let start = out.len();
        json::transcode(&metadata, shape::ListMeta::RECORD, None, out).map_err(Status::internal)?;
        if self.served.is_custom() && self.is_whole() && listing.continue_token.is_empty() {
            // Upstream states even an empty token for a custom kind. There is always a resourceVersion to follow it.
            out.splice(start + 1..start + 1, *br#""continue":"","#);
        }
        if self.table.is_some() {
            self.headings(true, out);
        }
        Ok(())
    }

    fn json_item(&mut self, item: &Object, out: &mut Vec<u8>) -> Result<(), Status> {
        match self.table {
            Some(_) => self.row(item, item.revision(), out),
            None => self.json(item, item.revision(), self.is_whole(), !self.is_whole(), out),
        }
    }
}

struct Chunks {
    presenter: Presenter,
    items: vec::IntoIter<Arc<Object>>,
    /// Bytes that the next chunk begins with.
    start: Vec<u8>,
    /// What closes the list.
    end: Vec<u8>,
    indenter: Option<Indenter>,
    is_finished: bool,
}

impl Chunks {
    fn new(presenter: Presenter, listing: Listing) -> Result<Self, Status> {
        let (mut start, mut end, form) = (Vec::new(), Vec::new(), presenter.form);
        presenter.list_start(&listing, &mut start)?;
        let key = if presenter.table.is_some() { "rows" } else { "items" };
        let nothing = if form.aspect == Aspect::MetadataList { "null" } else { "[]" };
        match (form.media, listing.items.is_empty()) {
            (Media::Protobuf, _) => protobuf::wrap_suffix(&mut end),
            (Media::Json, true) => start.extend(format!(",\"{key}\":{nothing}}}\n").bytes()),
            (Media::Json, false) => {
                start.extend(format!(",\"{key}\":[").bytes());
                end.extend(b"]}\n");
            }
            (Media::Yaml, is_empty) => {
                start = as_yaml(&[&start[..], b"}"].concat())?;
                start.extend(if is_empty { format!("{key}: {nothing}\n") } else { format!("{key}:\n") }.bytes());
            }
        }
        let indenter = (form.is_pretty && form.media == Media::Json).then(Indenter::default);
        Ok(Self { presenter, items: listing.items.into_iter(), start, end, indenter, is_finished: false })
    }

    fn write_item(&mut self, item: &Object, out: &mut Vec<u8>) -> Result<(), Status> {
        let presenter = &mut self.presenter;
        match presenter.form.media {
            Media::Protobuf => {
                let message = presenter.message(item, item.revision(), presenter.is_whole())?;
                wire::put_heading(ITEMS, message.length(), out);
                message.write(out);
            }
            Media::Json => {
                presenter.json_item(item, out)?;
                out.extend((self.items.len() > 0).then_some(b','));
            }
            Media::Yaml => {
                let mut list_of_one = vec![b'['];
                presenter.json_item(item, &mut list_of_one)?;
                list_of_one.push(b']');
                out.extend(as_yaml(&list_of_one)?);
            }
        }
        Ok(())
    }
}

impl Iterator for Chunks {
    type Item = Result<Bytes, Status>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_finished {
            return None;
        }
        let mut chunk = std::mem::take(&mut self.start);
        chunk.reserve((self.items.len() * 4096).min(CHUNK_BYTES * 5 / 4));
        while chunk.len() < CHUNK_BYTES
            && let Some(item) = self.items.next()
        {
            if let Err(status) = self.write_item(&item, &mut chunk) {
                return Some(Err(status));
            }
        }
        if self.items.len() == 0 {
            chunk.append(&mut self.end);
            self.is_finished = true;
        }
        Some(Ok(self.indenter.as_mut().map(|indenter| indenter.indent(&chunk)).unwrap_or(chunk).into()))
    }
}
