//! Charges a write to its namespace's quotas before it is stored, by raising their `status.used`.
//!
//! That status write is conditional, which alone keeps racing writes within the limit. So that they seldom race, and
//! share that write, they queue by namespace, and whichever gets its turn settles all that are waiting.
//! Lowering `status.used` is left to the quota controller.

use std::sync::Arc;

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::core::v1::{ResourceQuotaDraft, shape};
use coracle_object::{Map, Reason, Status, Text};
use coracle_policy::quota::{Counted, Demand};
use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Attempt, Charge, Operation, Plugin};
use crate::{Registry, Request, Stored};

#[derive(Default)]
pub(super) struct ResourceQuotas {
    /// Only of the namespaces where a write is being charged.
    queues: Mutex<HashMap<Text, Arc<Queue>>>,
}

#[derive(Default)]
struct Queue {
    waiting: Mutex<Vec<Ticket>>,
    turn: tokio::sync::Mutex<()>,
}

struct Ticket {
    demand: Arc<Demand>,
    verdict: oneshot::Sender<Result<(), Refusal>>,
}

enum Refusal {
    Forbidden(String),
    Failed(Status),
}

#[async_trait]
impl Plugin for ResourceQuotas {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        // Of all statuses, only a claim's can raise what is used. The rest are most writes, and need not look.
        let is_status =
            attempt.request.subresource() == "status" && !attempt.request.served.is::<shape::PersistentVolumeClaim>();
        !attempt.request.namespace.is_empty() && attempt.operation != Operation::Delete && !is_status
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let (registry, request) = (attempt.registry, attempt.request);
        let quotas = registry.objects::<shape::ResourceQuota>().in_namespace(request.namespace);
        let Some(demand) = object.filter(|_| !quotas.is_empty()).and_then(|object| demand_of(attempt, object)) else {
            return Ok(());
        };
        // What costs nothing, or cannot be had even before those who wait are charged, need not queue.
        let charges = quotas.iter().map(|quota| demand.charge(quota.view())).collect::<Result<Vec<_>, _>>();
        if charges.map_err(|why| attempt.forbid(object, why))?.iter().all(|charge| charge.is_empty())
            || request.is_dry_run
        {
            return Ok(());
        }

        let demand = Arc::new(demand);
        *request.quota_receipt.lock() = Some(registry.unsettled.enter(charge_of(attempt, object, &demand)));
        let queue = self.queues.lock().entry(request.namespace.into()).or_default().clone();
        let verdict = queue.pass(registry, request.namespace, demand).await;
        self.leave(request.namespace, queue);
        verdict.map_err(|refusal| match refusal {
            Refusal::Forbidden(why) => attempt.forbid(object, why),
            Refusal::Failed(status) => status,
        })
    }
}

impl ResourceQuotas {
    fn leave(&self, namespace: &str, queue: Arc<Queue>) {
        let mut queues = self.queues.lock();
        drop(queue);
        if queues.get(namespace).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            queues.remove(namespace);
        }
    }
}

fn demand_of(attempt: &Attempt<'_>, object: &Map) -> Option<Demand> {
    let counted = Counted::of(attempt.request.served.qualified_resource())?;
    Demand::of(counted, attempt.request.subresource(), object, attempt.old, attempt.registry.clock.now())
}

fn charge_of(attempt: &Attempt<'_>, object: Option<&Map>, demand: &Arc<Demand>) -> Charge {
    Charge {
        demand: demand.clone(),
        collection: attempt.request.served.collection,
        namespace: attempt.request.namespace.into(),
        name: Text::new(*AnyObject::of(object.unwrap_or(Map::empty())).metadata().name()),
        replaces: attempt.old.and_then(|old| AnyObject::of(old).metadata().resource_version().parse().ok()),
    }
}

impl Queue {
    async fn pass(&self, registry: &Registry, namespace: &str, demand: Arc<Demand>) -> Result<(), Refusal> {
        let (sender, mut verdict) = oneshot::channel();
        self.waiting.lock().push(Ticket { demand, verdict: sender });
        // Writers that are ready to run, such as the rest of a controller's batch, get to queue first.
        tokio::task::yield_now().await;
        let verdict = tokio::select! {
            biased;
            verdict = &mut verdict => verdict,
            turn = self.turn.lock() => {
                let tickets = std::mem::take(&mut *self.waiting.lock());
                settle(registry, namespace, tickets).await;
                drop(turn);
                verdict.await
            }
        };
        let abandoned =
            || Status::new(Reason::ServiceUnavailable, "the write that was charging the quota was abandoned");
        verdict.unwrap_or_else(|_| Err(Refusal::Failed(abandoned())))
    }
}

/// A quota that someone else has changed meanwhile is charged again as it now is, and the others are not.
async fn settle(registry: &Registry, namespace: &str, mut tickets: Vec<Ticket>) {
    let mut charged: HashSet<Text> = HashSet::default();
    let failure = loop {
        let mut stored = registry.objects::<shape::ResourceQuota>().in_namespace(namespace);
        stored.retain(|quota| !charged.contains(quota.uid()));
        let mut quotas: Vec<_> = stored.iter().map(|quota| quota.view().to_draft()).collect();
        tickets = tickets.into_iter().filter_map(|ticket| charge(ticket, &mut quotas)).collect();

        let saves = join_all(stored.iter().zip(quotas).map(|(stored, quota)| save(registry, stored, quota))).await;
        charged
            .extend(stored.iter().zip(&saves).filter(|(_, saved)| saved.is_ok()).map(|(quota, _)| quota.uid().into()));
        let lost_race = |failure: &Status| matches!(failure.reason, Reason::Conflict | Reason::NotFound);
        match saves.into_iter().filter_map(Result::err).min_by_key(lost_race) {
            Some(failure) if lost_race(&failure) => {}
            failure => break failure,
        }
    };
    for ticket in tickets {
        let _ = ticket.verdict.send(failure.clone().map_or(Ok(()), |failure| Err(Refusal::Failed(failure))));
    }
}

/// Charges every quota, or none and refuses the ticket.
fn charge(ticket: Ticket, quotas: &mut [ResourceQuotaDraft]) -> Option<Ticket> {
    match quotas.iter().map(|quota| ticket.demand.charge(quota.view())).collect::<Result<Vec<_>, _>>() {
        Ok(charges) => {
            quotas.iter_mut().zip(charges).for_each(|(quota, raised)| quota.status().used().extend(raised));
            Some(ticket)
        }
        Err(why) => {
            let _ = ticket.verdict.send(Err(Refusal::Forbidden(why)));
            None
        }
    }
}

async fn save(
    registry: &Registry,
    stored: &Stored<shape::ResourceQuota>,
    quota: ResourceQuotaDraft,
) -> Result<(), Status> {
    if quota.view().status() == stored.view().status() {
        return Ok(());
    }
    let request =
        registry.own_request::<shape::ResourceQuota>(stored.namespace(), stored.name()).to_subresource("status")?;
    registry.update(&Request { is_bookkeeping: true, ..request }, quota.into_map()).await.map(drop)
}
