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
use super::level::Level;
use super::patience::{GRACE, Patience};
use super::turns::Turns;
use crate::present::CHUNK_BYTES;
use crate::response::{self, Chunks, Response};

/// How long a client may leave a chunk untaken, and how long it may keep its seats by taking them slowly.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A reply of this size is sent in chunks even if it is whole, or those that no one reads could pile up unseated.
const LARGE_BYTES: u64 = 4 * CHUNK_BYTES as u64;

enum Piece {
    Chunk(Result<Bytes, Status>),
    /// What is left has ended, or waits for something else, as a watch does once it has sent the present state.
    Rest(Chunks),
}

pub(super) fn paced(response: Response, stay: Stay, level: &Level, user: LaneId) -> Response {
    response.map(|body| {
        if matches!(&body, Either::Left(whole) if whole.size_hint().lower() < LARGE_BYTES) {
            return body;
        }
        // A task of its own, since a turn that came to a body which hyper had stopped polling would never be passed on.
        let (sender, receiver) = mpsc::channel(1);
        let seat = (stay, level.crowd.patience(user, GRACE));
        tokio::spawn(produce(response::chunks(body), sender, seat, level.turns.clone(), user));
        consume(receiver)
    })
}

async fn produce(
    mut chunks: Chunks,
    sender: mpsc::Sender<Piece>,
    seat: (Stay, Patience),
    turns: Arc<Turns>,
    user: LaneId,
) {
    let (mut seat, began, standing) = (Some(seat), Instant::now(), turns.for_long_reply(user));
    loop {
        let room = timeout(LONGEST_WAIT, sender.reserve());
        let room = match &mut seat {
            Some((_, patience)) => patience.wait_for(room).await,
            None => Some(room.await),
        };
        let Some(Ok(Ok(room))) = room else { return };
        match turns.step(standing, |context| chunks.poll_next_unpin(context)).await.polled {
            Poll::Ready(Some(chunk)) => room.send(Piece::Chunk(chunk)),
            Poll::Ready(None) => return room.send(Piece::Rest(stream::empty().boxed())),
            Poll::Pending => return room.send(Piece::Rest(chunks)),
        }
        seat.take_if(|_| began.elapsed() >= LONGEST_WAIT);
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
