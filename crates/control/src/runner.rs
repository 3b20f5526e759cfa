use std::sync::Arc;

use coracle_clock::Busy;
use coracle_object::{Reason, Status};
use coracle_policy::User;
use coracle_registry::Registry;
use coracle_store::{Watch, WatchEnded};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture, join_all};

use crate::events::Recorder;
use crate::{Action, Controller, Notice, Outcome, Plan, Queue};

/// A round takes no more plans once it has this many plans or actions.
const ROUND: usize = 256;

/// The most actions that are under way at once, however large a plan is. Each holds decoded objects.
const IN_FLIGHT: usize = 1024;

/// Who a controller's writes and Events come from.
pub struct Identity {
    /// The source of its Events, such as `replicaset-controller`.
    pub component: &'static str,
    pub user: User,
    /// The field manager of its writes.
    pub manager: &'static str,
}

impl Identity {
    /// One of the controller manager's controllers, under the service account that upstream gives it.
    pub fn controller(account: &'static str) -> Self {
        Self {
            component: account,
            user: User::service_account("kube-system", account),
            manager: "kube-controller-manager",
        }
    }
}

/// Runs `controller` until the store closes. The cluster is busy from this call until its first work is done.
pub fn run<C: Controller>(controller: C, registry: &Arc<Registry>) -> BoxFuture<'static, ()> {
    let (identity, busy) = (controller.identity(), registry.clock().busy());
    let changes = registry.store().follow(&controller.follows(), registry.clock());
    let recorder = Recorder::new(identity.component);
    Runner { controller, registry: registry.clone(), identity, changes, queue: Queue::default(), recorder }
        .run(Some(busy))
        .boxed()
}

struct Runner<C: Controller> {
    controller: C,
    registry: Arc<Registry>,
    identity: Identity,
    changes: Watch,
    queue: Queue<C::Key>,
    recorder: Recorder,
}

impl<C: Controller> Runner<C> {
    async fn run(mut self, mut busy: Option<Busy>) {
        self.controller.start(&mut self.queue);
        loop {
            let mut changes = self.changes.next().now_or_never();
            if changes.is_none() && !self.queue.has_due(self.registry.clock().now()) && self.recorder.is_idle() {
                let timer = self.queue.next_due().map(|due| self.registry.clock().timer(due).fired());
                drop(busy.take());
                tokio::select! {
                    next = self.changes.next() => changes = Some(next),
                    Some(fired) = OptionFuture::from(timer) => busy = Some(fired),
                }
            }
            match changes {
                Some(Ok(batch)) => {
                    batch
                        .deliveries
                        .iter()
                        .for_each(|delivery| self.controller.observe(&delivery.change, &mut self.queue));
                    busy = batch.busy;
                }
                Some(Err(WatchEnded::Lagged)) => {
                    tracing::warn!("{} fell behind, and starts over", self.identity.component);
                    busy = Some(self.registry.clock().busy());
                    self.changes = self.registry.store().follow(&self.controller.follows(), self.registry.clock());
                    self.controller.start(&mut self.queue);
                }
                Some(Err(WatchEnded::Closed)) => return,
                None => {}
            }
            self.round().await;
        }
    }

    async fn round(&mut self) {
        let (now, mut plans, mut size) = (self.registry.clock().now(), Vec::new(), 0);
        while size < ROUND
            && let Some(key) = self.queue.pop(now)
        {
            let plan = self.controller.plan(&key, now);
            size += plan.actions.len().max(1);
            plans.push((key, plan));
        }

        // The last round's Events go with this round's writes, and a failed one is not tried again.
        let events = self.recorder.take_writes(&self.registry);
        let (registry, Identity { user, manager, .. }) = (&*self.registry, &self.identity);
        let actions: Vec<&Action> = plans.iter().flat_map(|(_, plan)| &plan.actions).chain(&events).collect();
        if actions.is_empty() {
            tokio::task::consume_budget().await;
        }
        let mut outcomes = Vec::with_capacity(actions.len());
        for together in actions.chunks(IN_FLIGHT) {
            outcomes.extend(join_all(together.iter().map(|action| action.perform(registry, user, manager))).await);
        }
        let mut outcomes = outcomes.into_iter();
        for (key, plan) in plans {
            self.conclude(key, plan, &mut outcomes);
        }
    }

    fn conclude(&mut self, key: C::Key, plan: Plan, outcomes: &mut impl Iterator<Item = Outcome>) {
        let (now, outcomes) = (self.registry.clock().now(), plan.actions.into_iter().zip(outcomes).collect::<Vec<_>>());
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
                // These two are the cluster's own policy at work, and its shutting down.
                if !matches!(status.reason, Reason::Forbidden | Reason::ServiceUnavailable) {
                    tracing::warn!(?key, error = ?status.message, "a write by {} failed", self.identity.component);
                }
                self.queue.failed(key, now);
            }
        }
    }
}

fn is_lost_race(status: &Status) -> bool {
    matches!(status.reason, Reason::AlreadyExists | Reason::Conflict | Reason::NotFound)
}
