//! A watch as a stream of bytes: the present state if asked for, then changes, with bookmarks, until its time is up.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use coracle_object::{Problem, Reason, Status};
use coracle_registry::{Event, Request, Served, WatchStart, Watching};
use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use tokio::time::{Instant, Sleep, sleep_until};

use super::lull::Lull;
use super::options::refuse_if_any;
use crate::handle::Call;
use crate::negotiate::Media;
use crate::present::{CHUNK_BYTES, EventEncoder, Presenter, messages};
use crate::response::{self, Response};
use crate::websocket;

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// A watch that sets no timeout gets one of these, so that clients do not all come back at once.
const DEFAULT_SECONDS: std::ops::Range<u64> = 1800..3600;
const MOST_SECONDS: u64 = 365 * 24 * 3600;

impl Call<'_> {
    pub(super) async fn watch(
        &self,
        served: &Arc<Served>,
        request: &Request<'_>,
        presenter: Presenter,
    ) -> Result<Response, Status> {
        let (filter, seconds) = (self.watch_filter(request)?, self.query.integer("timeoutSeconds")?);
        let (asks_for_state, revision) = (self.send_initial_events()?, self.revision(Reason::Unknown)?);
        let start = match (asks_for_state, revision) {
            (Some(true), _) | (None, 0) => WatchStart::WithState(revision),
            (Some(false), 0) => WatchStart::Now,
            _ => WatchStart::After(revision),
        };
        let mut encoder = EventEncoder::new(presenter)?;
        let (media, content_type) = (encoder.media(), encoder.content_type());
        let watching = match self.server.registry.watch(served, filter, start).await {
            Ok(watching) => watching,
            Err(status) => return self.send_events(media, content_type, stream::iter([encoder.error(&status)])),
        };

        let seconds = seconds.filter(|seconds| *seconds != 0).map(|seconds| u64::try_from(seconds).unwrap_or(0));
        let end = Instant::now()
            + Duration::from_secs(seconds.unwrap_or_else(|| fastrand::u64(DEFAULT_SECONDS)).min(MOST_SECONDS));
        let wants_bookmarks = self.query.flag("allowWatchBookmarks") == Some(true);
        let phase = if matches!(start, WatchStart::WithState(_)) { Phase::State } else { Phase::Changes };
        let (alarm, lull) = (Box::pin(sleep_until(end)), Lull::default());
        let mut stream = WatchStream { watching, encoder, phase, wants_bookmarks, end, alarm, lull };
        stream.set_alarm();
        let Some(faults) = &self.server.faults else { return self.send_events(media, content_type, stream) };
        let expiry =
            stream.encoder.error(&Status::new(Reason::Expired, "too old resource version: a fault says so"))?;
        self.send_events(media, content_type, faults.expose(&self.route.access(), self.user, stream.boxed(), expiry))
    }

    fn send_events(
        &self,
        media: Media,
        content_type: &'static str,
        chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static,
    ) -> Result<Response, Status> {
        if websocket::is_asked_for(&self.head.headers) {
            return websocket::send(self.head, chunks.map_ok(move |chunk| messages(media, chunk).collect()).boxed());
        }
        Ok(response::streamed(content_type, chunks))
    }

    fn send_initial_events(&self) -> Result<Option<bool>, Status> {
        let (asked, matching) = (self.query.flag("sendInitialEvents"), self.query.text("resourceVersionMatch"));
        let forbid = |holds: bool, why| holds.then(|| Problem::forbidden("resourceVersionMatch", why));
        let is_other = !matches!(matching, "" | "NotOlderThan");
        let problems = [
            forbid(asked.is_some() && matching != "NotOlderThan", "must be NotOlderThan with sendInitialEvents"),
            forbid(asked.is_none() && !matching.is_empty(), "is for a watch only with sendInitialEvents"),
            forbid(!matching.is_empty() && !self.query.text("continue").is_empty(), "may not be given with continue"),
            is_other.then(|| Problem::unsupported("resourceVersionMatch", matching, &["NotOlderThan"])),
        ];
        refuse_if_any("ListOptions", problems).map(|()| asked)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    State,
    Changes,
    Ended,
}

struct WatchStream {
    watching: Watching,
    encoder: EventEncoder,
    phase: Phase,
    wants_bookmarks: bool,
    end: Instant,
    /// Rings for the next bookmark, or at the end.
    alarm: Pin<Box<Sleep>>,
    lull: Lull,
}

impl WatchStream {
    fn set_alarm(&mut self) {
        if self.wants_bookmarks {
            self.alarm.as_mut().reset(self.end.min(Instant::now() + BOOKMARK_INTERVAL));
        }
    }

    fn next_of_state(&mut self) -> Result<Bytes, Status> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_BYTES && self.phase == Phase::State {
            let event = self.watching.next_of_state().or_else(|| {
                self.phase = Phase::Changes;
                self.wants_bookmarks.then(|| self.watching.bookmark(self.watching.state_revision(), true))
            });
            chunk.extend_from_slice(&self.encode(event.as_slice())?);
        }
        Ok(chunk.into())
    }

    fn poll_changes_or_alarm(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Status>>> {
        let has_rung = self.alarm.as_mut().poll(context).is_ready();
        // What a lull has held back goes before a bookmark, and before the end.
        if has_rung && !self.lull.cut_short() {
            return Poll::Ready(Some(self.on_alarm()));
        }
        Poll::Ready(match self.poll_changes(context) {
            Poll::Ready(Some(Ok(events))) => Some(self.encode(&events)),
            Poll::Ready(Some(Err(status))) => {
                self.phase = Phase::Ended;
                Some(self.encoder.error(&status))
            }
            Poll::Ready(None) => None,
            Poll::Pending if has_rung => Some(self.on_alarm()),
            Poll::Pending => return Poll::Pending,
        })
    }

    fn poll_changes(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Vec<Event>, Status>>> {
        ready!(self.lull.poll_end(context));
        let changes = self.watching.poll_changes(context);
        match &changes {
            Poll::Ready(Some(Ok(events))) => {
                let shared = events.iter().filter_map(|event| event.shared.as_ref());
                self.lull.plan(shared.map(|delivery| delivery.count_sender()).max().unwrap_or(0));
            }
            Poll::Ready(_) => {}
            Poll::Pending => self.lull.begin(),
        }
        changes
    }

    fn on_alarm(&mut self) -> Result<Bytes, Status> {
        if self.alarm.deadline() >= self.end {
            self.phase = Phase::Ended;
        }
        self.set_alarm();
        let revision = self.watching.caught_up_to().filter(|_| self.wants_bookmarks);
        self.encode(revision.map(|revision| self.watching.bookmark(revision, false)).as_slice())
    }

    fn encode(&mut self, events: &[Event]) -> Result<Bytes, Status> {
        match events {
            [event] => self.encoder.event(event),
            _ => {
                Ok(events.iter().map(|event| self.encoder.event(event)).collect::<Result<Vec<_>, _>>()?.concat().into())
            }
        }
    }
}

impl Stream for WatchStream {
    type Item = Result<Bytes, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            let chunk = match self.phase {
                Phase::Ended => return Poll::Ready(None),
                Phase::State => self.next_of_state(),
                Phase::Changes => match ready!(self.poll_changes_or_alarm(context)) {
                    Some(chunk) => chunk,
                    None => return Poll::Ready(None),
                },
            };
            if !chunk.as_ref().is_ok_and(Bytes::is_empty) {
                return Poll::Ready(Some(chunk));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::ConfigMapDraft;
    use coracle_api::core::v1::shape::ConfigMap;
    use coracle_registry::Filter;
    use coracle_store::Write;

    use super::*;
    use crate::testing::{at, parsed, registry};

    #[tokio::test]
    async fn a_watch_that_ends_in_a_lull_sends_what_waits_and_then_its_bookmark() {
        for (names, expected) in [(&["a"][..], &["ADDED", "BOOKMARK"][..]), (&[], &["BOOKMARK"])] {
            let registry = registry();
            let served = registry.catalog().of::<ConfigMap>().clone();
            let filter = Filter::new(&served, "", "".parse().unwrap(), "".parse().unwrap()).unwrap();
            let watching = registry.watch(&served, filter, WatchStart::Now).await.unwrap();
            for name in names {
                let mut object = ConfigMapDraft::build(|object| object.metadata().name().set(*name)).into_map();
                registry.store().write(Write::Create(served.encode(&mut object))).await.unwrap();
            }
            let (encoder, end) = (EventEncoder::new(Presenter::of_json(served)).unwrap(), Instant::now());
            let (alarm, lull) =
                (Box::pin(sleep_until(end)), Lull::Begun(Box::pin(sleep_until(end + BOOKMARK_INTERVAL))));
            let stream =
                WatchStream { watching, encoder, phase: Phase::Changes, wants_bookmarks: true, end, alarm, lull };
            let types: Vec<_> = stream.map(|event| at(&parsed(event.unwrap()), &["type"])).collect().await;
            assert_eq!(Vec::from_iter(types.iter().filter_map(|type_| type_.as_str())), expected);
        }
    }
}
