//! gRPC messages on a discovery stream.
//!
//! tonic copies a response into one buffer, and keeps the buffer of a stream's largest request for as long as the
//! stream lasts. Both are megabytes for each proxy of a large cluster, so only the framing is done here.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use prost::Message;
use tonic::Status;

use crate::feed::Resource;
use crate::wire::discovery::{Request, Response};

/// A byte that says whether the message is compressed, and four of length.
const PREFIX: usize = 5;
/// A proxy that reconnects names all that it holds, in about 80 bytes each.
const MOST_REQUEST_BYTES: usize = 32 << 20;
const CHUNK_BYTES: usize = 16 << 10;

pub(super) struct Requests {
    body: Incoming,
    received: Bytes,
    /// The message in hand, with its prefix.
    partial: Vec<u8>,
}

impl Requests {
    pub(super) fn new(body: Incoming) -> Self {
        Self { body, received: Bytes::new(), partial: Vec::new() }
    }

    /// `None` once the proxy has gone. Nothing is lost if the wait is given up.
    pub(super) async fn next(&mut self) -> Result<Option<Request>, Status> {
        loop {
            let lacking = self.length()? - self.partial.len();
            if lacking == 0 {
                let request = Request::decode(&std::mem::take(&mut self.partial)[PREFIX..]);
                return request.map(Some).map_err(|why| Status::invalid_argument(why.to_string()));
            } else if self.received.is_empty() {
                let Some(Ok(frame)) = self.body.frame().await else { return Ok(None) };
                self.received = frame.into_data().unwrap_or_default();
            }
            self.partial.reserve_exact(lacking);
            self.partial.put((&mut self.received).take(lacking));
        }
    }

    /// Of the message in hand, as far as that is known.
    fn length(&self) -> Result<usize, Status> {
        let Some([is_compressed, length @ ..]) = self.partial.first_chunk::<PREFIX>() else { return Ok(PREFIX) };
        match u32::from_be_bytes(*length) as usize {
            _ if *is_compressed != 0 => Err(Status::unimplemented("requests cannot be compressed")),
            length if length > MOST_REQUEST_BYTES => Err(Status::resource_exhausted("a request is over 32 MiB")),
            length => Ok(PREFIX + length),
        }
    }
}

/// One response, a chunk at a time, as the proxy takes it.
pub(super) struct Chunks {
    start: Vec<u8>,
    resources: std::vec::IntoIter<Arc<Resource>>,
}

impl Chunks {
    /// `rest` is the response without its resources.
    pub(super) fn new(rest: &Response, resources: Vec<Arc<Resource>>) -> Result<Self, Status> {
        let length = rest.encoded_len() + resources.iter().map(|resource| resource.encoded.len()).sum::<usize>();
        let length = u32::try_from(length).map_err(|_| Status::resource_exhausted("a response is over 4 GiB"))?;
        let start = [&[0][..], &length.to_be_bytes(), &rest.encode_to_vec()].concat();
        Ok(Self { start, resources: resources.into_iter() })
    }
}

impl Iterator for Chunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut chunk = BytesMut::from(&*std::mem::take(&mut self.start));
        while chunk.len() < CHUNK_BYTES
            && let Some(resource) = self.resources.next()
        {
            chunk.extend_from_slice(&resource.encoded);
        }
        (!chunk.is_empty()).then(|| chunk.freeze())
    }
}
