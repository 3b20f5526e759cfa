//! Which of the servers on one etcd does a duty: whoever holds its Lease, by the rules that upstream's components follow.
//!
//! No one's clock is compared with another's. A Lease has lapsed when a candidate has seen it unchanged for its duration.
//! Nor does safety rest on time at all, since each write of the holder's is fenced by the Lease.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::coordination::v1::{LeaseDraft, shape::Lease};
use coracle_control::Identity;
use coracle_object::{Reason, Status};
use coracle_registry::{Registry, Request, Stored};
use coracle_store::{Fence, Place, Topic};
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

const NAMESPACE: &str = "kube-system";
/// Upstream's three periods.
const SECONDS: i32 = 15;
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// One Lease, as one server sees it.
#[derive(Clone)]
pub(crate) struct Office {
    pub(crate) registry: Arc<Registry>,
    pub(crate) name: &'static str,
    /// It is new with each start, and every holder that this server writes begins with it.
    pub(crate) candidate: String,
}

pub(crate) struct Term {
    pub(crate) fence: Arc<Fence>,
    renewed: Instant,
}

fn holder(lease: &Stored<Lease>) -> &str {
    lease.view().spec().holder_identity().unwrap_or_default()
}

impl Office {
    /// Runs what `duty` gives during each term, beginning with `term` if that has been won already.
    pub(crate) fn serve<D>(self, term: Option<Term>, duty: D) -> impl Future<Output = ()>
    where
        D: Fn() -> Vec<BoxFuture<'static, ()>>,
    {
        let begin = move |term: Term| {
            let tasks = JoinSet::from_iter(duty().into_iter().map(|task| term.fence.around(task)));
            (term, tasks)
        };
        let mut first = term.map(&begin);
        async move {
            loop {
                let (term, mut tasks) = match first.take() {
                    Some(begun) => begun,
                    None => begin(self.campaign().await),
                };
                let why = self.hold(term).await;
                tasks.shutdown().await;
                tracing::warn!("this server no longer holds the Lease {}: {why}", self.name);
            }
        }
    }

    /// Takes the Lease, unless that means waiting for another's to lapse.
    pub(crate) async fn take_if_free(&self) -> Option<Term> {
        let lease = self.lease();
        if lease.as_ref().is_some_and(|lease| self.is_anothers(lease)) { None } else { self.take(lease).await.ok() }
    }

    /// Spares the next holder the wait. The term's tasks must have ended.
    pub(crate) async fn resign(&self) {
        if self.lease().is_some_and(|lease| holder(&lease).starts_with(&self.candidate)) {
            self.vacate().await;
        }
    }

    /// If this fails, the Lease lapses.
    pub(crate) async fn vacate(&self) {
        if let Some(mut lease) = self.lease().map(|lease| lease.decode()) {
            lease.spec().holder_identity().set("");
            let _ = self.write(lease).await;
        }
    }

    async fn campaign(&self) -> Term {
        let mut last_failure = None;
        loop {
            match self.take(self.vacancy().await).await {
                Ok(term) => {
                    tracing::info!("this server now holds the Lease {}", self.name);
                    return term;
                }
                Err(lost) if matches!(lost.reason, Reason::AlreadyExists | Reason::Conflict) => {}
                Err(failure) => {
                    if last_failure.is_none() {
                        tracing::warn!("the Lease {} cannot be taken: {failure}", self.name);
                    }
                    last_failure = Some(failure);
                    sleep(RETRY / 4).await;
                }
            }
        }
    }

    /// Gives the Lease as it was when it was found to be free.
    async fn vacancy(&self) -> Option<Stored<Lease>> {
        loop {
            let lease = self.lease()?;
            let seconds = lease.view().spec().lease_duration_seconds().unwrap_or(SECONDS);
            let lapses = Instant::now() + Duration::from_secs(seconds.try_into().unwrap_or(0));
            if !self.is_anothers(&lease) || timeout_at(lapses, self.change_from(&lease)).await.is_err() {
                return Some(lease);
            }
        }
    }

    async fn change_from(&self, seen: &Stored<Lease>) {
        let store = self.registry.store();
        loop {
            let changes = store.watch(seen.collection(), Topic::Name(self.name.into()), store.revision());
            if self.lease().is_none_or(|lease| lease.revision() != seen.revision()) {
                return;
            }
            if async { changes.ok()?.next().await.ok() }.await.is_none() {
                sleep(RETRY / 4).await;
            }
        }
    }

    /// Each term has a holder of its own, so that a write left over from one cannot pass in the next.
    async fn take(&self, vacant: Option<Stored<Lease>>) -> Result<Term, Status> {
        let (now, renewed) = (self.registry.clock().now(), Instant::now());
        let mut lease = vacant.as_ref().map(Stored::decode).unwrap_or_default();
        let transitions = lease.view().spec().lease_transitions().map_or(0, |count| count.saturating_add(1));
        let own = format!("{}_{}", self.candidate, self.registry.store().revision());
        lease.metadata().namespace().set(NAMESPACE);
        lease.metadata().name().set(self.name);
        lease.spec().holder_identity().set(own.as_str());
        lease.spec().lease_duration_seconds().set(SECONDS);
        lease.spec().lease_transitions().set(transitions);
        lease.spec().acquire_time().set(now);
        self.write(lease).await?;

        let leases = self.registry.objects::<Lease>();
        let place = Place::new(leases.collection(), NAMESPACE, self.name);
        let holds = Box::new(move |lease: &_| leases.cast(lease).is_some_and(|lease| holder(&lease) == own));
        Ok(Term { fence: Arc::new(Fence { place, holds }), renewed })
    }

    /// Renews the Lease until it is lost, and says how.
    async fn hold(&self, mut term: Term) -> String {
        let mut failure = None;
        loop {
            sleep(RETRY).await;
            let Some(lease) = self.lease().filter(|lease| (term.fence.holds)(lease.object())) else {
                return "it has been taken or removed".into();
            };
            let began = Instant::now();
            match timeout_at(term.renewed + RENEW_DEADLINE, self.write(lease.decode())).await {
                Ok(Ok(())) => (term.renewed, failure) = (began, None),
                Ok(Err(status)) => failure = Some(status.message),
                Err(_) => break,
            }
            if term.renewed.elapsed() > RENEW_DEADLINE {
                break;
            }
        }
        failure.unwrap_or_else(|| "it was not renewed in time".into())
    }

    /// No webhook is asked, since one whose pods wait for a leader would then never have any.
    async fn write(&self, mut lease: LeaseDraft) -> Result<(), Status> {
        let (registry, catalog, server) = (&self.registry, self.registry.catalog(), Identity::api_server());
        let request = |name| Request::new(catalog.of::<Lease>(), NAMESPACE, name, &server.user, server.manager);
        let request = |name| Request { is_bookkeeping: true, ..request(name) };
        lease.spec().renew_time().set(registry.clock().now());
        let is_new = lease.view().metadata().resource_version().is_empty();
        match is_new {
            true => registry.create(&request(""), lease.into_map()).await.map(drop),
            false => registry.update(&request(self.name), lease.into_map()).await.map(drop),
        }
    }

    fn lease(&self) -> Option<Stored<Lease>> {
        self.registry.objects().get(NAMESPACE, self.name)
    }

    fn is_anothers(&self, lease: &Stored<Lease>) -> bool {
        !holder(lease).is_empty() && !holder(lease).starts_with(&self.candidate)
    }
}
