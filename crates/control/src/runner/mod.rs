use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use coracle_clock::Busy;
use coracle_object::{Reason, Status};
use coracle_policy::User;
use coracle_registry::{Progress, Registry, WITHHELD, until_detour};
use coracle_store::{CollectionId, Fence, Watch, WatchEnded};
use foldhash::HashMap;
use futures_util::future::{BoxFuture, OptionFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::task::{JoinError, JoinSet};

use crate::events::Recorder;
use crate::{Action, Controller, Key, Notice, Outcome, Plan, Queue};

/// A round takes no more plans once it has this many plans or actions. A larger one outgrows the processor's cache, and
/// keeps clients' writes waiting behind its own.
const ROUND: usize = 64;

/// The most actions of one plan that are under way at once. Each holds decoded objects.
const IN_FLIGHT: usize = 128;

/// With more plans than this waiting for webhooks, no new round begins.
const MOST_DETOURS: usize = 4096;

/// The longest pause before a controller that keeps panicking is started again.
const MOST_SECONDS_DOWN: i64 = 256;

type Outcomes = Vec<(Action, Outcome)>;

/// How a detour ended: with no outcomes at all if it panicked.
type Ended<K> = (Option<K>, Option<Outcomes>);

/// Who a controller's writes and Events come from.
pub struct Identity {
    /// The source of its Events, such as `replicaset-controller`.
    pub component: &'static str,
    pub user: User,
    /// The field manager of its writes.
    pub manager: &'static str,
}

impl Identity {
    /// For what upstream's API server does itself.
    pub fn api_server() -> Self {
        let user = User::authenticated("system:apiserver", [User::MASTERS]);
        Self { component: "kube-apiserver", user, manager: "kube-apiserver" }
    }

    /// One of the controller manager's controllers, under the service account that upstream gives it.
    pub fn controller(account: &'static str) -> Self {
        Self {
            component: account,
            user: User::service_account("kube-system", account),
            manager: "kube-controller-manager",
        }
    }

    fn queue_name(&self) -> String {
        self.component.trim_end_matches("-controller").replace('-', "_")
    }
}

/// Runs `controller` until the store closes. The cluster is busy from this call until its first work is done.
pub fn run(controller: impl Controller, registry: &Arc<Registry>) -> BoxFuture<'static, ()> {
    run_when_needed(Box::new(controller), registry)
}

/// So that the binary holds one runner for each type of key, not for each controller.
type AnyController<K> = Box<dyn Controller<Key = K>>;

fn run_when_needed<K: Key>(controller: AnyController<K>, registry: &Arc<Registry>) -> BoxFuture<'static, ()> {
    let Some(needed) = controller.waits_for() else { return run_now(controller, registry) };
    let mut changes = registry.store().follow(&[needed], registry.clock());
    if !registry.store().census(needed).is_empty() {
        return run_now(controller, registry);
    }
    let registry = registry.clone();
    Box::pin(async move {
        let first = changes.next().await;
        if matches!(first, Err(WatchEnded::Closed)) {
            return;
        }
        let running = run_now(controller, &registry);
        drop((first, changes));
        running.await;
    })
}

fn run_now<K: Key>(controller: AnyController<K>, registry: &Arc<Registry>) -> BoxFuture<'static, ()> {
    let mut runner = Runner::new(controller, registry.clone(), registry.clock().busy());
    Box::pin(async move {
        let (mut seconds, mut began) = (0, runner.registry.clock().now());
        // Nothing that a panic may have left half done is kept: `start` makes the controller forget it.
        while AssertUnwindSafe(runner.run()).catch_unwind().await.is_err() {
            let now = runner.registry.clock().now();
            let has_been_well = now > coracle_clock::after(began, MOST_SECONDS_DOWN);
            seconds = if has_been_well { 1 } else { (seconds * 2).clamp(1, MOST_SECONDS_DOWN) };
            tracing::error!("{} panicked, and starts over in {seconds} s", runner.identity.component);
            began = coracle_clock::after(now, seconds);
            runner = runner.replace_at(began).await;
        }
    })
}

struct Runner<K: Key> {
    controller: AnyController<K>,
    registry: Arc<Registry>,
    identity: Arc<Identity>,
    followed: Vec<CollectionId>,
    changes: Watch,
    busy: Option<Busy>,
    queue: Queue<K>,
    recorder: Recorder,
    detours: HashMap<K, Detour>,
    /// The rest of each detour's writes, and of Events, which have no key.
    waiting: JoinSet<Ended<K>>,
}

/// A plan that waits for a webhook, or an inquiry, which has no plan yet.
struct Detour {
    plan: Option<Plan>,
    is_due_again: bool,
}

impl<K: Key> Runner<K> {
    fn new(controller: AnyController<K>, registry: Arc<Registry>, busy: Busy) -> Self {
        let (identity, followed, busy) = (Arc::new(controller.identity()), controller.follows(), Some(busy));
        let changes = registry.store().follow(&followed, registry.clock());
        let queue = Queue::counted_in(registry.queues().named(identity.queue_name()));
        let (recorder, (detours, waiting)) = (Recorder::new(identity.component), Default::default());
        Self { controller, registry, identity, followed, changes, busy, queue, recorder, detours, waiting }
    }

    async fn replace_at(mut self, time: Timestamp) -> Self {
        let timer = self.registry.clock().timer(time);
        // A write that stopped halfway could leave behind what it had reserved.
        self.waiting.detach_all();
        drop((self.changes, self.busy, self.queue));
        Self::new(self.controller, self.registry, timer.fired().await)
    }

    async fn run(&mut self) {
        self.controller.start(&mut self.queue);
        loop {
            while self.controller.follows() != self.followed {
                self.start_over();
            }
            // First, so that all they wrote is observed before the next round.
            while let Some(ended) = self.waiting.try_join_next() {
                self.take_back(ended);
            }
            let mut changes = self.changes.next().now_or_never();
            if changes.is_none() && !self.queue.has_due(self.registry.clock().now()) && self.recorder.is_idle() {
                let timer = self.queue.next_due().map(|due| self.registry.clock().timer(due).fired());
                drop(self.busy.take_if(|_| self.waiting.is_empty()));
                tokio::select! {
                    next = self.changes.next() => changes = Some(next),
                    Some(fired) = OptionFuture::from(timer) => self.busy = Some(fired),
                    Some(ended) = self.waiting.join_next() => {
                        self.take_back(ended);
                        continue;
                    }
                }
            }
            match changes {
                Some(Ok(batch)) => {
                    batch
                        .deliveries
                        .iter()
                        .for_each(|delivery| self.controller.observe(&delivery.change, &mut self.queue));
                    self.busy = batch.busy;
                }
                Some(Err(WatchEnded::Lagged)) => {
                    tracing::warn!("{} fell behind, and starts over", self.identity.component);
                    self.start_over();
                }
                Some(Err(WatchEnded::Closed)) => return,
                None => {}
            }
            if self.registry.has_unreadable(&self.followed) {
                self.stand_still().await;
            } else {
                self.round().await;
            }
        }
    }

    /// It would take an object that cannot be read for absent. The store ends the watch when one is mended or removed.
    async fn stand_still(&mut self) {
        self.busy = None;
        while self.changes.next().await.is_ok() {}
    }

    fn start_over(&mut self) {
        self.busy = Some(self.registry.clock().busy());
        self.followed = self.controller.follows();
        self.changes = self.registry.store().follow(&self.followed, self.registry.clock());
        self.controller.start(&mut self.queue);
    }

    async fn round(&mut self) {
        let (now, mut jobs, mut size) = (self.registry.clock().now(), Vec::new(), 0);
        let (began, mut has_panicked) = (Instant::now(), false);
        while size < ROUND
            && let Some(key) = self.queue.pop(now)
        {
            if let Some(detour) = self.detours.get_mut(&key) {
                detour.is_due_again = true;
                continue;
            }
            if let Some(inquiry) = self.controller.inquire(&key) {
                self.detours.insert(key.clone(), Detour { plan: None, is_due_again: true });
                self.spawn(Some(key), inquiry.map(|()| Vec::new()));
                size += 1;
                continue;
            }
            let Ok(plan) = catch_unwind(AssertUnwindSafe(|| self.controller.plan(&key, now))) else {
                self.hold(key);
                has_panicked = true;
                break;
            };
            size += plan.actions.len().max(1);
            jobs.push((Some(key), plan));
        }
        // The last round's Events go with this round's writes, and a failed one is not tried again.
        let events = self.recorder.take_writes(&self.registry);
        jobs.extend((!events.is_empty()).then(|| (None, Plan::from_iter(events))));

        let begin = |(index, (key, mut plan)): (usize, (Option<K>, Plan))| {
            until_detour(self.perform(std::mem::take(&mut plan.actions))).map(move |ended| (index, key, plan, ended))
        };
        let (mut begun, mut done) = (FuturesUnordered::from_iter(jobs.into_iter().enumerate().map(begin)), Vec::new());
        while let Some((index, key, plan, progress)) = begun.next().await {
            match progress {
                Progress::Done(outcomes) => done.extend(key.map(|key| (index, key, plan, outcomes))),
                // At once, since it may hold something that the others wait for.
                Progress::Detoured(rest) => self.set_aside(key, plan, rest),
            }
        }
        done.sort_unstable_by_key(|(index, ..)| *index);
        let seconds = began.elapsed().as_secs_f64();
        for (_, key, plan, outcomes) in done {
            self.queue.metrics.work_seconds.observe(seconds);
            self.conclude(key, plan, outcomes);
        }
        if has_panicked {
            self.start_over();
        }
        tokio::task::consume_budget().await;
        while self.waiting.len() > MOST_DETOURS
            && let Some(ended) = self.waiting.join_next().await
        {
            self.take_back(ended);
        }
    }

    fn perform(&self, actions: Vec<Action>) -> BoxFuture<'static, Outcomes> {
        let (registry, identity) = (self.registry.clone(), self.identity.clone());
        Box::pin(async move {
            let mut outcomes = Vec::with_capacity(actions.len());
            for together in actions.chunks(IN_FLIGHT) {
                let write = |action| Action::perform(action, &registry, &identity.user, identity.manager);
                let writes =
                    Vec::from_iter(together.iter().map(|action| AssertUnwindSafe(write(action)).catch_unwind()));
                let ended = join_all(writes).await.into_iter();
                outcomes.extend(ended.map(|ended| ended.unwrap_or_else(|_| Err(Status::internal("it panicked")))));
            }
            actions.into_iter().zip(outcomes).collect()
        })
    }

    fn set_aside(&mut self, key: Option<K>, plan: Plan, rest: BoxFuture<'static, Outcomes>) {
        if let Some(key) = &key {
            self.detours.insert(key.clone(), Detour { plan: Some(plan), is_due_again: false });
            self.controller.detoured(key, &mut self.queue);
        }
        self.spawn(key, rest);
    }

    fn spawn(&mut self, key: Option<K>, detour: impl Future<Output = Outcomes> + Send + 'static) {
        self.waiting.spawn(Fence::inherit(async { (key, AssertUnwindSafe(detour).catch_unwind().await.ok()) }));
    }

    fn take_back(&mut self, ended: Result<Ended<K>, JoinError>) {
        let Ok((Some(key), outcomes)) = ended else { return };
        let Some(Detour { plan, is_due_again }) = self.detours.remove(&key) else { return };
        let Some(outcomes) = outcomes else { return self.hold(key) };
        self.queue.extend(is_due_again.then(|| key.clone()));
        if let Some(plan) = plan {
            self.conclude(key, plan, outcomes);
        }
    }

    fn hold(&mut self, key: K) {
        tracing::error!(?key, "{} panicked, and leaves this alone for a while", self.identity.component);
        self.queue.hold(key, self.registry.clock().now());
    }

    fn conclude(&mut self, key: K, plan: Plan, outcomes: Outcomes) {
        let now = self.registry.clock().now();
        let mut notices = self.controller.finished(&key, &outcomes, &mut self.queue);
        let failures: Vec<&Status> = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).collect();
        // A time that has already come must not cut short the pause after a failure.
        if let Some(time) = plan.again_at.filter(|time| *time > now || failures.is_empty()) {
            self.queue.add_at(key.clone(), time);
        }
        let is_true = |notice: &Notice| match notice.tells_of.and_then(|action| outcomes.get(action)) {
            Some((_, outcome)) => outcome.is_ok(),
            None => failures.is_empty(),
        };
        notices.extend(plan.notices.into_iter().filter(is_true));
        notices.into_iter().for_each(|notice| self.recorder.record(notice, now));

        match failures.iter().find(|status| !is_lost_race(status)) {
            None if failures.is_empty() => self.queue.succeeded(&key),
            None => self.queue.lost_race(key, now),
            Some(status) => {
                // These are the cluster's own policy at work, and its shutting down.
                if !matches!(status.reason, Reason::Forbidden | Reason::ServiceUnavailable) && !status.is_relayed() {
                    let may_quote =
                        outcomes.iter().any(|(action, outcome)| outcome.is_err() && action.is_on_a_secret());
                    let error = if may_quote { WITHHELD } else { &status.message };
                    tracing::warn!(?key, ?error, "a write by {} failed", self.identity.component);
                }
                self.queue.failed(key, now);
            }
        }
    }
}

fn is_lost_race(status: &Status) -> bool {
    matches!(status.reason, Reason::AlreadyExists | Reason::Conflict | Reason::NotFound)
}

#[cfg(test)]
mod tests;
