//! The write pipeline over a store in memory. It has no server, and no way out to the network.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use coracle_api::AnyObject;
use coracle_clock::Clock;
use coracle_control::run;
use coracle_controllers::{definitions, policy_status, resource_quotas};
use coracle_object::{Map, Reason};
use coracle_policy::User;
use coracle_registry::{AdmissionPlugins, Patch, Registry, Request, Served, ServiceRanges, Settings};
use coracle_store::{Memory, Store};
use tokio::task::JoinSet;

use super::answer::Answer;

pub(super) struct Sandbox {
    pub(super) registry: Arc<Registry>,
    user: User,
    /// Those whose work admission depends on, or that find faults of their own.
    _controllers: JoinSet<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    Kept,
    /// A dry run, which does not mind if the name is taken.
    Tried,
    /// Kept, and not shown to admission policies.
    Unjudged,
}

impl Sandbox {
    pub(super) async fn start(service_ranges: ServiceRanges) -> Result<Self> {
        let admission_plugins = AdmissionPlugins::choose("", "MutatingAdmissionWebhook,ValidatingAdmissionWebhook");
        let admission_plugins = admission_plugins.map_err(|why| anyhow!(why))?;
        let settings = Settings { service_ranges, admission_plugins, ..Settings::default() };
        let registry = Registry::new(Store::open(Memory)?, Clock::running(), settings);
        registry.bootstrap().await?;
        let controllers = [
            run(definitions(&registry), &registry),
            run(policy_status(&registry), &registry),
            run(resource_quotas(&registry), &registry),
        ];
        let user = User::authenticated("admin", [User::MASTERS]);
        Ok(Self { registry, user, _controllers: controllers.into_iter().collect() })
    }

    /// Creates the object, or applies it over one that every cluster has.
    pub(super) async fn send(&self, served: &Served, object: &Map, write: Write) -> Answer {
        let metadata = AnyObject::of(object).metadata();
        let (namespace, name) = (*metadata.namespace(), *metadata.name());
        let is_change =
            write != Write::Tried && self.registry.store().get(served.collection, namespace, name).is_some();
        let request = Request {
            is_dry_run: write == Write::Tried,
            is_bookkeeping: write == Write::Unjudged,
            ..Request::new(served, namespace, if is_change { name } else { "" }, &self.user, "coracle")
        };
        let reply = match is_change {
            true => self.registry.patch(&request, &Patch::forced_apply(object.clone())).await.map(|done| done.reply),
            false => self.registry.create(&request, object.clone()).await,
        };
        let outcome = match reply {
            Ok(reply) => Ok(reply.object().cloned()),
            Err(refusal) if write == Write::Tried && refusal.reason == Reason::AlreadyExists => Ok(None),
            Err(refusal) => Err(refusal),
        };
        Answer { outcome, warnings: request.warnings.into_inner().as_slice().to_vec() }
    }
}
