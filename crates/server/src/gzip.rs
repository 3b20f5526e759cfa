//! Compresses a large reply as it is sent, for a client that asks.

use std::io::Write;

use bytes::Bytes;
use coracle_object::Status;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use http::request::Parts;
use http::{HeaderValue, header};
use http_body_util::Either;
use hyper::body::Body;

use crate::response::{self, Chunks, Response};

/// Up to this size, compressing costs more than it saves.
const SMALL_BYTES: usize = 128 << 10;

#[derive(Clone)]
struct Allowed;

/// A stream is compressed only if it is marked so, since its start is held back until its size is known.
pub(crate) fn allow(mut streamed: Response) -> Response {
    streamed.extensions_mut().insert(Allowed);
    streamed
}

pub(crate) async fn if_large(head: &Parts, response: Response) -> Response {
    let may_be_large = match response.body() {
        Either::Left(whole) => whole.size_hint().lower() > SMALL_BYTES as u64,
        Either::Right(_) => response.extensions().get::<Allowed>().is_some(),
    };
    if !may_be_large || !is_accepted(head) {
        return response;
    }

    let (mut reply, body) = response.into_parts();
    let (chunks, is_large) = look_ahead(response::chunks(body)).await;
    if !is_large {
        return Response::from_parts(reply, response::streamed_body(chunks));
    }
    reply.headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    reply.headers.append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    Response::from_parts(reply, response::streamed_body(compressed(chunks)))
}

/// As upstream does, this takes a coding with a weight for one that is not wanted.
fn is_accepted(head: &Parts) -> bool {
    let codings = head.headers.get(header::ACCEPT_ENCODING).and_then(|codings| codings.to_str().ok());
    codings.unwrap_or_default().split(',').any(|coding| coding.trim() == "gzip")
}

/// The same chunks, and whether they are large.
async fn look_ahead(chunks: Chunks) -> (Chunks, bool) {
    let (mut rest, mut seen, mut size) = (chunks.fuse(), Vec::new(), 0);
    while size <= SMALL_BYTES
        && let Some(chunk) = rest.next().await
    {
        size += chunk.as_ref().map_or(0, Bytes::len);
        seen.push(chunk);
    }
    (stream::iter(seen).chain(rest).boxed(), size > SMALL_BYTES)
}

fn compressed(chunks: Chunks) -> impl Stream<Item = Result<Bytes, Status>> {
    let encoder = GzEncoder::new(Vec::new(), Compression::fast());
    stream::try_unfold(Some((encoder, chunks)), async |state| {
        let Some((mut encoder, mut chunks)) = state else { return Ok(None) };
        let Some(chunk) = chunks.try_next().await? else {
            return Ok(Some((encoder.finish().map_err(Status::internal)?.into(), None)));
        };
        encoder.write_all(&chunk).map_err(Status::internal)?;
        Ok(Some((Bytes::from(std::mem::take(encoder.get_mut())), Some((encoder, chunks)))))
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use http_body_util::BodyExt;

    use super::*;
    use crate::testing::{content, head};

    fn text(length: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        std::iter::repeat_with(|| random.alphanumeric() as u8).take(length).collect()
    }

    fn in_chunks(text: &[u8]) -> Response {
        let chunks: Vec<_> = text.chunks(50_000).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
        response::streamed("text/plain", stream::iter(chunks))
    }

    /// Whether it was compressed, and what a client makes of it.
    async fn received(accepted: &str, response: Response) -> (bool, Vec<u8>) {
        let response = if_large(&head(&[("accept-encoding", accepted)]), response).await;
        if !response.headers().contains_key(header::CONTENT_ENCODING) {
            return (false, content(response).await);
        }
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&content(response).await[..]).read_to_end(&mut plain).unwrap();
        (true, plain)
    }

    #[tokio::test]
    async fn only_what_is_large_is_compressed_whether_whole_or_streamed() {
        for length in [0, SMALL_BYTES, SMALL_BYTES + 1, 3 * SMALL_BYTES] {
            let want = (length > SMALL_BYTES, text(length));
            assert!(received("br, gzip", response::text(200, text(length))).await == want, "{length}");
            assert!(received("br, gzip", allow(in_chunks(&text(length)))).await == want, "{length}");
        }
    }

    #[tokio::test]
    async fn nothing_is_compressed_unasked_and_a_watch_never_is() {
        let large = text(SMALL_BYTES + 1);
        for accepted in ["", "identity", "gzip;q=0"] {
            assert!(!received(accepted, response::text(200, large.clone())).await.0, "{accepted}");
        }
        assert!(!received("gzip", in_chunks(&large)).await.0);
    }

    #[tokio::test]
    async fn a_list_is_taken_only_as_it_is_sent_and_its_failure_breaks_off_the_reply() {
        let (asking, start) =
            (head(&[("accept-encoding", "gzip")]), || stream::iter([Ok(text(2 * SMALL_BYTES).into())]));
        let endless = allow(response::streamed("text/plain", start().chain(stream::pending())));
        let first = if_large(&asking, endless).await.into_body().frame().await.unwrap().unwrap();
        assert!(first.into_data().unwrap().len() > SMALL_BYTES);

        let failing =
            allow(response::streamed("text/plain", start().chain(stream::iter([Err(Status::internal("a"))]))));
        assert!(if_large(&asking, failing).await.into_body().collect().await.is_err());
    }
}
