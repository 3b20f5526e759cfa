//! The requests that one FlowSchema sends to its level, and the count that is kept of them.

use std::hash::BuildHasher;
use std::sync::Arc;

use coracle_metrics::{Count, Histogram, Metric, Page};
use coracle_object::Text;
use coracle_policy::User;
use foldhash::quality::FixedState;
use http::{HeaderName, HeaderValue};
use tokio::time::Instant;

use super::gate::Place;
use super::level::{Level, Refusal};
use crate::response::{self, Response};

const SCHEMA_UID: HeaderName = HeaderName::from_static("x-kubernetes-pf-flowschema-uid");
const LEVEL_UID: HeaderName = HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid");

const DISPATCHED: Metric = Metric("apiserver_flowcontrol_dispatched_requests_total", "Requests that were seated");
const REJECTED: Metric = Metric("apiserver_flowcontrol_rejected_requests_total", "Requests that never were");
const WAITING: Metric = Metric("apiserver_flowcontrol_current_inqueue_requests", "Requests in a queue");
const WAITING_SEATS: Metric = Metric("apiserver_flowcontrol_current_inqueue_seats", "Seats that are waited for");
const SEATED: Metric = Metric("apiserver_flowcontrol_current_executing_requests", "Requests that are seated");
const SEATS: Metric = Metric("apiserver_flowcontrol_current_executing_seats", "Seats that are taken");
const WAITS: Metric = Metric("apiserver_flowcontrol_request_wait_duration_seconds", "How long a request was queued");
const STAYS: Metric = Metric("apiserver_flowcontrol_request_execution_seconds", "How long a request was seated");
const SECONDS: [f64; 13] = [0., 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1., 2., 5., 10., 15., 30.];
/// In the order of [`Refusal`].
const REASONS: [&str; 4] = ["concurrency-limit", "queue-full", "time-out", "cancelled"];

pub(super) struct Class {
    pub(super) schema: Text,
    /// The type of the schema's `distinguisherMethod`.
    pub(super) method: Text,
    /// Of the schema and of the level, unless priorities are off.
    pub(super) uids: Option<[HeaderValue; 2]>,
    pub(super) level: Arc<Level>,
    pub(super) tally: Arc<Tally>,
}

pub(super) struct Tally {
    dispatched: Count,
    rejected: [Count; 4],
    waiting: Load,
    seated: Load,
    seconds_in_vain: Histogram,
    seconds_waiting: Histogram,
    seconds_seated: Histogram,
}

#[derive(Default)]
struct Load {
    requests: Count,
    seats: Count,
}

/// One request's seats, from when it asks for them until it is dropped.
pub(super) struct Stay {
    pub(super) place: Place,
    tally: Arc<Tally>,
    width: usize,
    since: Instant,
    /// What it counts as if it ends now, until it is seated.
    pub(super) refusal: Option<Refusal>,
}

impl Class {
    pub(super) fn enter(&self, user: &User, namespace: &str, width: usize, now: Instant) -> Option<Stay> {
        let distinguisher = match self.method.as_str() {
            "ByUser" => &user.name,
            "ByNamespace" => namespace,
            _ => "",
        };
        let entered = self.level.enter(width, || FixedState::default().hash_one((&self.schema, distinguisher)));
        let place = entered.inspect_err(|refusal| self.tally.rejected[*refusal as usize].add(1)).ok()?;
        self.tally.waiting.add(width);
        Some(Stay { place, tally: self.tally.clone(), width, since: now, refusal: Some(Refusal::Cancelled) })
    }

    pub(super) fn sign(&self, mut response: Response) -> Response {
        for (name, uid) in [SCHEMA_UID, LEVEL_UID].into_iter().zip(self.uids.iter().flatten()) {
            response.headers_mut().insert(name, uid.clone());
        }
        response
    }

    pub(super) fn refusal(&self) -> Response {
        let mut response = response::text(429, "Too many requests, please try again later.\n");
        response.headers_mut().insert(http::header::RETRY_AFTER, self.level.retry_seconds(Instant::now()).into());
        self.sign(response)
    }

    pub(super) fn report(&self, page: &mut Page) {
        let (tally, own) = (&self.tally, [("flow_schema", &*self.schema), ("priority_level", &self.level.terms.name)]);
        let with = |label| [own[0], own[1], label];
        page.counter(DISPATCHED, &own, tally.dispatched.get());
        for (reason, count) in REASONS.into_iter().zip(&tally.rejected).filter(|(_, count)| count.get() > 0) {
            page.counter(REJECTED, &with(("reason", reason)), count.get());
        }
        for (load, requests, seats) in [(&tally.waiting, WAITING, WAITING_SEATS), (&tally.seated, SEATED, SEATS)] {
            page.gauge(requests, &own, load.requests.get());
            page.gauge(seats, &own, load.seats.get());
        }
        page.histogram(WAITS, &with(("execute", "false")), &tally.seconds_in_vain);
        page.histogram(WAITS, &with(("execute", "true")), &tally.seconds_waiting);
        page.histogram(STAYS, &own, &tally.seconds_seated);
    }
}

impl Default for Tally {
    fn default() -> Self {
        let (dispatched, rejected, waiting, seated) = Default::default();
        let [seconds_in_vain, seconds_waiting, seconds_seated] = [(); 3].map(|()| Histogram::new(SECONDS));
        Self { dispatched, rejected, waiting, seated, seconds_in_vain, seconds_waiting, seconds_seated }
    }
}

impl Load {
    fn add(&self, width: usize) {
        self.requests.add(1);
        self.seats.add(width);
    }

    fn subtract(&self, width: usize) {
        self.requests.subtract(1);
        self.seats.subtract(width);
    }
}

impl Stay {
    pub(super) fn sit_down(&mut self, now: Instant) {
        self.tally.waiting.subtract(self.width);
        self.tally.seated.add(self.width);
        self.tally.dispatched.add(1);
        self.tally.seconds_waiting.observe((now - self.since).as_secs_f64());
        (self.since, self.refusal) = (now, None);
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        let time = self.since.elapsed();
        if let Some(refusal) = self.refusal {
            self.tally.waiting.subtract(self.width);
            self.tally.rejected[refusal as usize].add(1);
            self.tally.seconds_in_vain.observe(time.as_secs_f64());
        } else {
            self.tally.seated.subtract(self.width);
            self.tally.seconds_seated.observe(time.as_secs_f64());
            self.place.used_for = time;
        }
    }
}
