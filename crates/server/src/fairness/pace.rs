//! Most of the work of a large reply is done as it is sent, so it keeps its seats and takes turns until then.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use coracle_object::{Reason, Status};
use futures_util::{StreamExt, stream};
use http_body_util::Either;
use hyper::body::Body;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::class::Stay;
use super::gate::LaneId;
use super::turns::Turns;
use crate::present::CHUNK_BYTES;
use crate::response::{self, Chunks, Response};

/// How long a client may leave a chunk untaken, and how long it may keep its seats by taking them slowly.
const PATIENCE: Duration = Duration::from_secs(60);

/// A reply of this size is sent in chunks even if it is whole, or those that no one reads could pile up unseated.
const LARGE_BYTES: u64 = 4 * CHUNK_BYTES as u64;

enum Piece {
    Chunk(Result<Bytes, Status>),
    /// What is left has ended, or waits for something else, as a watch does once it has sent the present state.
    Rest(Chunks),
}

pub(super) fn paced(response: Response, stay: Stay, turns: &Arc<Turns>, user: LaneId) -> Response {
    response.map(|body| {
        if matches!(&body, Either::Left(whole) if whole.size_hint().lower() < LARGE_BYTES) {
            return body;
        }
        // A task of its own, since a turn that came to a body which hyper had stopped polling would never be passed on.
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(produce(response::chunks(body), sender, stay, turns.clone(), user));
        consume(receiver)
    })
}

async fn produce(mut chunks: Chunks, sender: mpsc::Sender<Piece>, stay: Stay, turns: Arc<Turns>, user: LaneId) {
    let (mut stay, began, standing) = (Some(stay), Instant::now(), turns.for_long_reply(user));
    while let Ok(Ok(room)) = timeout(PATIENCE, sender.reserve()).await {
        match turns.step(standing, |context| chunks.poll_next_unpin(context)).await.polled {
            Poll::Ready(Some(chunk)) => room.send(Piece::Chunk(chunk)),
            Poll::Ready(None) => return room.send(Piece::Rest(stream::empty().boxed())),
            Poll::Pending => return room.send(Piece::Rest(chunks)),
        }
        stay.take_if(|_| began.elapsed() >= PATIENCE);
    }
}

fn consume(receiver: mpsc::Receiver<Piece>) -> response::Body {
    let mut source = Either::<_, Chunks>::Left(receiver);
    response::streamed_body(stream::poll_fn(move |context| {
        loop {
            let piece = match &mut source {
                Either::Left(receiver) => ready!(receiver.poll_recv(context)),
                Either::Right(rest) => return rest.poll_next_unpin(context),
            };
            match piece {
                Some(Piece::Chunk(chunk)) => return Poll::Ready(Some(chunk)),
                Some(Piece::Rest(rest)) => source = Either::Right(rest),
                None => return Poll::Ready(Some(Err(Status::new(Reason::Timeout, "the reply was broken off")))),
            }
        }
    }))
}
