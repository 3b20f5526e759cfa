//! As much of a SPDY/3.1 client as a command's streams need. Kubernetes' SPDY has no flow control, and nothing in the
//! headers of its replies, so those are never unpacked.

use std::io::{self, Write};

use bytes::BufMut;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A control frame begins with a set bit, and version 3.
const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const FIN: u32 = 1 << 24;
const LENGTH: u32 = FIN - 1;

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    /// The other side has accepted a stream.
    Reply,
    /// A stream that is reset has ended too.
    Data {
        stream: u32,
        bytes: Vec<u8>,
        is_last: bool,
    },
    /// Of the other side's own, which it wants back.
    Ping(u32),
    Other,
}

/// A frame has at most 16 MiB.
pub(super) async fn read(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
    let (first, second) = (socket.read_u32().await?, socket.read_u32().await?);
    let mut bytes = vec![0; (second & LENGTH) as usize];
    socket.read_exact(&mut bytes).await?;
    Ok(match (first, bytes.first_chunk().copied().map(u32::from_be_bytes)) {
        (stream @ ..0x8000_0000, _) => Frame::Data { stream, bytes, is_last: second & FIN != 0 },
        (SYN_REPLY, _) => Frame::Reply,
        (RST_STREAM, Some(stream)) => Frame::Data { stream, bytes: Vec::new(), is_last: true },
        (PING, Some(id)) if id % 2 == 0 => Frame::Ping(id),
        _ => Frame::Other,
    })
}

pub(super) struct Writer<W>(pub(super) W);

impl<W: AsyncWrite + Unpin> Writer<W> {
    /// Opens all of a connection's streams, each with an odd id and a type. Their headers are one zlib stream, which
    /// need not use the protocol's dictionary.
    pub(super) async fn open(&mut self, streams: &[(u32, &str)]) -> io::Result<()> {
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::none());
        for (id, type_) in streams {
            let mut headers = 1_u32.to_be_bytes().to_vec();
            for text in ["streamtype", type_] {
                headers.put_u32(text.len() as u32);
                headers.put_slice(text.as_bytes());
            }
            packer.write_all(&headers)?;
            packer.flush()?;
            // It has no associated stream, priority or slot.
            let body = [&id.to_be_bytes()[..], &[0; 6], &std::mem::take(packer.get_mut())].concat();
            self.frame(SYN_STREAM, 0, &body).await?;
        }
        Ok(())
    }

    /// `bytes` must fit a frame.
    pub(super) async fn data(&mut self, stream: u32, bytes: &[u8]) -> io::Result<()> {
        self.frame(stream, 0, bytes).await
    }

    pub(super) async fn finish(&mut self, stream: u32) -> io::Result<()> {
        self.frame(stream, FIN, &[]).await
    }

    pub(super) async fn ping(&mut self, id: u32) -> io::Result<()> {
        self.frame(PING, 0, &id.to_be_bytes()).await
    }

    async fn frame(&mut self, first: u32, flags: u32, body: &[u8]) -> io::Result<()> {
        let second = flags | body.len() as u32;
        self.0.write_all(&[&first.to_be_bytes(), &second.to_be_bytes(), body].concat()).await?;
        self.0.flush().await
    }
}
