//! The body of a reply.

use std::error::Error;
use std::io::{self, ErrorKind};

use bytes::Bytes;
use coracle_registry::CallError;
use futures_util::future::ready;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::{Response, Version, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::{causes, failure};

/// A body with no length ends when its socket closes. Python's servers close it without a word in TLS, and Go lets them.
pub fn stream_body(reply: Response<Incoming>) -> impl Stream<Item = Result<Bytes, CallError>> {
    let is_framed =
        [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|name| reply.headers().contains_key(name));
    let ends_by_closing = reply.version() < Version::HTTP_2 && !is_framed;
    let is_end = move |error: &hyper::Error| ends_by_closing && causes(error).any(is_hang_up);
    reply.into_data_stream().take_while(move |chunk| ready(!chunk.as_ref().is_err_and(is_end))).map_err(failure)
}

pub async fn read_body(reply: Response<Incoming>, limit: usize) -> Result<Vec<u8>, CallError> {
    let (mut chunks, mut bytes) = (stream_body(reply), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(CallError(format!("its reply is longer than {limit} bytes")));
        }
    }
    Ok(bytes)
}

fn is_hang_up(cause: &(dyn Error + 'static)) -> bool {
    cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::UnexpectedEof)
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Reads as rustls does once its socket has closed without notice.
    struct HungUp;

    impl tokio::io::AsyncRead for HungUp {
        fn poll_read(
            self: std::pin::Pin<&mut Self>,
            _: &mut std::task::Context<'_>,
            _: &mut tokio::io::ReadBuf<'_>,
        ) -> std::task::Poll<io::Result<()>> {
            std::task::Poll::Ready(Err(ErrorKind::UnexpectedEof.into()))
        }
    }

    async fn body_of(reply: &'static str) -> Option<Vec<u8>> {
        let (near, mut far) = tokio::io::duplex(1024);
        let (reading, writing) = tokio::io::split(near);
        let io = TokioIo::new(tokio::io::join(reading.chain(HungUp), writing));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await.unwrap();
        tokio::spawn(connection);
        tokio::spawn(async move {
            far.read_u8().await.unwrap();
            far.write_all(reply.as_bytes()).await.unwrap();
        });
        read_body(sender.send_request(http::Request::new(String::new())).await.unwrap(), 100).await.ok()
    }

    #[tokio::test]
    async fn hanging_up_ends_only_a_body_that_has_no_length() {
        assert_eq!(body_of("HTTP/1.0 200 OK\r\n\r\nall").await, Some(b"all".into()));
        assert_eq!(body_of("HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\npart").await, None);
    }
}
