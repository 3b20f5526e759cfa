//! HTTP/2 flushes after every full frame, which makes a system call of each 16 KiB. Behind a cork, all that a
//! connection writes before it next waits goes out together.

use std::future::poll_fn;
use std::io::{self, IoSlice, Write};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use crate::present::CHUNK_BYTES;

/// The most that waits in a connection's TLS records: room for a whole chunk and its last item.
const HELD_BYTES: usize = 2 * CHUNK_BYTES;

/// Both clones belong to one task, so the lock is never waited for.
#[derive(Clone)]
pub(crate) struct Corked(Arc<Mutex<TlsStream<TcpStream>>>);

impl Corked {
    pub(crate) fn new(mut stream: TlsStream<TcpStream>) -> Self {
        stream.get_mut().1.set_buffer_limit(Some(HELD_BYTES));
        Self(Arc::new(stream.into()))
    }

    /// Runs what writes to a clone of this, and sends all of that whenever it waits. `None` if sending fails.
    pub(crate) async fn release_for<T>(self, writer: impl Future<Output = Option<T>>) -> Option<T> {
        let mut writer = pin!(writer);
        poll_fn(|context| match (writer.as_mut().poll(context), self.poll_release(context)) {
            (Poll::Pending, Poll::Ready(Err(_))) => Poll::Ready(None),
            (polled, _) => polled,
        })
        .await
    }

    fn poll_release(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_flush(context)
    }
}

impl AsyncRead for Corked {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_read(context, into)
    }
}

impl AsyncWrite for Corked {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let hold = || self.0.lock().get_mut().1.writer().write_vectored(pieces);
        match hold()? {
            0 => ready!(self.poll_release(context))?,
            held => return Poll::Ready(Ok(held)),
        }
        Poll::Ready(hold())
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}
