//! Priority and fairness. A request is sorted into a class, waits for seats at its level, and then runs in turns.

mod borrowing;
mod class;
mod gate;
mod level;
mod pace;
mod patience;
mod priorities;
mod rules;
#[cfg(test)]
mod tests;
mod turns;
mod width;

use std::hash::BuildHasher;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use coracle_metrics::Page;
use coracle_object::{Reason, Status};
use coracle_policy::User;
use coracle_registry::Registry;
use foldhash::quality::FixedState;
use tokio::time::{Instant, timeout, timeout_at};

use self::borrowing::Allowance;
use self::class::{Class, Stay};
use self::gate::LaneId;
use self::level::{Level, Refusal, Terms};
use self::patience::{GRACE, MOST_EXCUSED};
use self::priorities::Priorities;
use crate::deadline;
use crate::query::Query;
use crate::response::Response;
use crate::route::Route;

/// How many requests are served at once.
#[derive(Clone, Copy, Debug)]
pub struct Concurrency {
    pub reads: u32,
    pub writes: u32,
    /// If so, the two are added up and split between the priority levels. If not, 0 is no limit.
    pub has_priorities: bool,
}

impl Default for Concurrency {
    fn default() -> Self {
        Self { reads: 400, writes: 200, has_priorities: true }
    }
}

pub struct Fairness {
    registry: Arc<Registry>,
    sorting: Sorting,
}

enum Sorting {
    ByPriority(Box<Priorities>),
    ByVerb { unlimited: Arc<Class>, reads: Arc<Class>, writes: Arc<Class> },
}

impl Fairness {
    /// It must be called within the runtime that will serve requests.
    pub fn new(registry: &Arc<Registry>, concurrency: Concurrency) -> Self {
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        let [reads, writes] = [concurrency.reads, concurrency.writes].map(|seats| seats as usize);
        let sorting = if concurrency.has_priorities {
            Sorting::ByPriority(Box::new(Priorities::new(registry, reads + writes, threads)))
        } else {
            let [unlimited, reads, writes] = [0, reads, writes].map(|seats| {
                let terms = Terms { is_exempt: seats == 0, ..Terms::default() };
                let level = Arc::new(Level::new(terms, Allowance::of(seats, 1., 0, Some(0)), None, threads));
                let (schema, method, uids, tally) = Default::default();
                Arc::new(Class { schema, method, uids, level, tally })
            });
            Sorting::ByVerb { unlimited, reads, writes }
        };
        Self { registry: registry.clone(), sorting }
    }

    /// Runs `work` when the request's time has come, or replies with 429.
    pub(crate) async fn serve(
        &self,
        user: &User,
        route: &Route<'_>,
        query: &Query<'_>,
        work: Pin<&mut impl Future<Output = Response>>,
    ) -> Response {
        let now = Instant::now();
        let (class, width) = self.classify(user, route, query, now);
        // It may last for hours, so it takes no seat, but a flood of them must not have the threads to itself.
        if route.is_connection() {
            return class.level.turns.run(lane_of(user), work).await;
        }
        let Some(mut stay) = class.enter(user, route.access().namespace(), width, now) else { return class.refusal() };
        let (level, user) = (&class.level, lane_of(user));
        if stay.place.is_waiting() {
            let _queued = level.crowd.join_queue(user);
            if !self.wait(&mut stay, now + deadline::limit(query).unwrap_or(deadline::LONGEST) / 4).await {
                return class.refusal();
            }
        } else {
            stay.sit_down(now);
        }
        class.sign(pace::paced(level.turns.run(user, work).await, stay, level, user))
    }

    /// Waits for the body of a request that is seated, unless it is slow and must make way.
    pub(crate) async fn receive<T>(
        &self,
        user: &User,
        route: &Route<'_>,
        query: &Query<'_>,
        body: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let mut body = pin!(body);
        if let Ok(received) = timeout(GRACE, &mut body).await {
            return received;
        }
        let (class, _) = self.classify(user, route, query, Instant::now());
        let received = class.level.crowd.patience(lane_of(user), Duration::ZERO).wait_for(body).await;
        received.unwrap_or_else(|| {
            let why =
                format!("while others wait, only {MOST_EXCUSED} of a user's requests may be slower than {GRACE:?}");
            Err(Status::new(Reason::TooManyRequests, why).retry_after(GRACE.as_secs() as i32))
        })
    }

    fn classify(&self, user: &User, route: &Route<'_>, query: &Query<'_>, now: Instant) -> (Arc<Class>, usize) {
        match &self.sorting {
            Sorting::ByPriority(priorities) => {
                let class = priorities.at(now).classify(user, &route.access()).clone();
                let width = width::estimate(&self.registry, route, query).min(class.level.most_seats());
                (class, width)
            }
            Sorting::ByVerb { unlimited, .. } if route.is_watch() || user.is_in(User::MASTERS) => {
                (unlimited.clone(), 1)
            }
            Sorting::ByVerb { reads, writes, .. } => (if route.is_read() { reads } else { writes }.clone(), 1),
        }
    }

    /// Whether it was seated. It wakes when seats are due to be lent, since nothing else may be happening.
    async fn wait(&self, stay: &mut Stay, deadline: Instant) -> bool {
        while Instant::now() < deadline {
            let alarm = self.priorities().map_or(deadline, |all| all.at(Instant::now()).stale_at.min(deadline));
            if timeout_at(alarm, stay.place.let_in()).await.is_ok() {
                stay.sit_down(Instant::now());
                return true;
            }
        }
        stay.refusal = Some(Refusal::TimedOut);
        false
    }

    fn priorities(&self) -> Option<&Priorities> {
        if let Sorting::ByPriority(priorities) = &self.sorting { Some(priorities) } else { None }
    }

    pub(crate) fn report(&self, page: &mut Page) {
        self.priorities().into_iter().for_each(|priorities| priorities.at(Instant::now()).report(page));
    }
}

fn lane_of(user: &User) -> LaneId {
    FixedState::default().hash_one(&user.name)
}
