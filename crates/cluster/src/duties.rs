//! How servers that share an etcd divide the work that only one may do at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coracle_registry::Registry;
use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join, join_all};
use tokio::task::JoinSet;

use crate::Error;
use crate::components::{self, Setting};
use crate::election::Office;
use crate::presence::Presence;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duty {
    /// What no stock component would take over: simulation, and the controllers inside upstream's API server.
    Own,
    Controllers,
    Scheduler,
}

impl Duty {
    pub(crate) const ALL: [Self; 3] = [Self::Own, Self::Controllers, Self::Scheduler];

    fn lease(self) -> &'static str {
        match self {
            Self::Own => "coracle",
            Self::Controllers => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }
}

/// The duties that this server stands for.
pub(crate) struct Duties {
    offices: Vec<(Duty, Office)>,
    presence: Option<Presence>,
    setting: Arc<Setting>,
    is_furnished: Arc<AtomicBool>,
}

impl Duties {
    pub(crate) fn new(registry: &Arc<Registry>, setting: Arc<Setting>) -> Self {
        let candidate = format!("coracle-{}_{}", setting.advertised.unwrap_or(setting.address), uuid::Uuid::new_v4());
        let office =
            |duty: Duty| Office { registry: registry.clone(), name: duty.lease(), candidate: candidate.clone() };
        let chosen = Duty::ALL.into_iter().filter(|duty| setting.selection.has_any_of(*duty));
        let presence = setting.advertised.map(|at| Presence { registry: registry.clone(), address: at.ip() });
        Self {
            offices: chosen.map(|duty| (duty, office(duty))).collect(),
            presence,
            setting,
            is_furnished: Arc::default(),
        }
    }

    /// Takes up at once those that no one holds, and waits for the others.
    pub(crate) async fn start(&self, tasks: &mut JoinSet<()>) -> Result<(), Error> {
        if let Some(presence) = &self.presence {
            presence.announce().await;
            tasks.spawn(presence.clone().keep_up());
        }
        for (duty, office) in self.offices.iter().cloned() {
            let (registry, setting) = (office.registry.clone(), self.setting.clone());
            let is_furnished = self.is_furnished.clone();
            let is_first = move || duty == Duty::Own && !is_furnished.swap(true, Ordering::Relaxed);
            let term = office.take_if_free().await;
            let furnished = match term.as_ref().filter(|_| is_first()) {
                Some(term) => term.fence.around(components::furnish(&registry, &setting)).await,
                None => Ok(()),
            };
            tasks.spawn(office.serve(term, move || {
                let mut all = components::of(duty, &registry, &setting);
                all.extend(is_first().then(|| furnish_late(registry.clone(), setting.clone()).boxed()));
                all
            }));
            furnished?;
        }
        Ok(())
    }

    /// The Leases in a snapshot name holders that are not here.
    pub(crate) async fn vacate(&self) {
        join_all(self.offices.iter().map(|(_, office)| office.vacate())).await;
    }

    /// An etcd that is out of reach must not hold up a shutdown.
    pub(crate) async fn resign(&self) {
        let resigning = join_all(self.offices.iter().map(|(_, office)| office.resign()));
        let leaving = OptionFuture::from(self.presence.as_ref().map(Presence::withdraw));
        let _ = tokio::time::timeout(Duration::from_millis(500), join(resigning, leaving)).await;
    }
}

async fn furnish_late(registry: Arc<Registry>, setting: Arc<Setting>) {
    if let Err(failure) = components::furnish(&registry, &setting).await {
        tracing::error!("{failure}");
    }
}
