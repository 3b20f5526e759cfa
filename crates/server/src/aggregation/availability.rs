//! Keeps each APIService's `Available` condition. Each that has a Service gets a task of its own, so a server that
//! hangs delays no other, and without any there is nothing to wake.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::apiregistration::v1::shape::APIService;
use coracle_api::apiregistration::v1::{APIServiceCondition, APIServiceConditionDraft};
use coracle_api::core::v1::shape::Service;
use coracle_api::discovery::v1::shape::EndpointSlice;
use coracle_clock::Busy;
use coracle_object::{Status, Text};
use coracle_policy::User;
use coracle_registry::{Request, ServicePort, Stored};
use coracle_store::{Object, Revision, Watch, WatchEnded};
use foldhash::HashSet;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Aggregator, Backend, backend_of};

/// These pauses are in the machine's time, as the server that is asked is.
const PAUSE_WHEN_WELL: Duration = Duration::from_secs(30);
const FIRST_PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

const PASSED: &str = "Passed";
const FAILED_PROBE: &str = "FailedDiscoveryCheck";
const LOCAL: &str = "Local";
/// It counts as available, so that an installer which waits for that goes on.
const SKIPPED: &str = "Skipped";

pub(super) fn says_that_it_answers(condition: APIServiceCondition<'_>) -> bool {
    condition.type_() == "Available" && condition.status() == "True" && condition.reason() != SKIPPED
}

struct Finding {
    reason: &'static str,
    message: String,
}

/// Runs until the store closes.
pub async fn monitor(aggregator: Arc<Aggregator>) {
    let (registry, apis) = (&aggregator.registry, &aggregator.api_services);
    let (mut tasks, mut tended) = (JoinSet::new(), HashSet::<Text>::default());
    loop {
        let mut changes = registry.store().follow(&[apis.collection()], registry.clock());
        let (mut candidates, mut busy) = (apis.all(), None);
        loop {
            for api in candidates.iter().filter(|api| backend_of(api).is_some() && tended.insert(api.name().into())) {
                tasks.spawn(aggregator.clone().tend(api.name().into(), registry.clock().busy()));
            }
            drop(busy);
            (candidates, busy) = tokio::select! {
                batch = changes.next() => match batch {
                    Ok(batch) => {
                        let changed = batch.deliveries.iter().filter_map(|each| apis.cast(each.change.new.as_ref()?));
                        (changed.collect(), batch.busy)
                    }
                    Err(WatchEnded::Lagged) => break,
                    Err(WatchEnded::Closed) => return,
                },
                // It may have been made anew just as its task ended.
                Some(Ok((name, busy))) = tasks.join_next() => {
                    tended.remove(&name);
                    (Vec::from_iter(apis.get("", &name)), Some(busy))
                }
            };
        }
    }
}

impl Aggregator {
    /// Ends when the APIService is gone, or has no Service any more.
    async fn tend(self: Arc<Self>, name: Text, mut busy: Busy) -> (Text, Busy) {
        let registry = &self.registry;
        let services = [registry.objects::<Service>().collection(), registry.objects::<EndpointSlice>().collection()];
        let followed = [self.api_services.collection(), services[0], services[1]];
        let mut retry = FIRST_PAUSE_AFTER_FAILURE;
        loop {
            let mut changes = registry.store().follow(&followed, registry.clock());
            let Some(api) = self.api_services.get("", &name) else { break };
            let Some(backend) = backend_of(&api) else {
                let message = "Local APIServices are always available".into();
                let _ = self.report(&api, &Finding { reason: LOCAL, message }).await;
                break;
            };
            let finding = self.examine(&backend).await;
            if finding.reason == PASSED {
                // First, so that whoever waits for the condition finds discovery ready.
                let offer = self.fetch_offer(&backend).await;
                self.offers.lock().insert(name.clone(), offer);
            }
            let reported = self.report(&api, &finding).await;
            let pause = if reported.is_err() || finding.reason == FAILED_PROBE { retry } else { PAUSE_WHEN_WELL };
            retry = if pause == retry { LONGEST_PAUSE_AFTER_FAILURE.min(retry * 2) } else { FIRST_PAUSE_AFTER_FAILURE };

            drop(busy);
            let seen = reported.unwrap_or(api.revision());
            let change = timeout(pause, self.next_change(&mut changes, &name, seen, &backend.service)).await;
            busy = registry.clock().busy();
            if let Ok(Err(WatchEnded::Closed)) = change {
                // The monitor has seen that too, and ends this task.
                std::future::pending::<()>().await;
            }
        }
        self.offers.lock().remove(&name);
        (name, busy)
    }

    async fn next_change(
        &self,
        changes: &mut Watch,
        name: &str,
        seen: Revision,
        service: &ServicePort,
    ) -> Result<Option<Busy>, WatchEnded> {
        let is_of_service = |object: &Arc<Object>| {
            let names = [Some(object.name()), object.label("kubernetes.io/service-name")];
            object.namespace() == service.namespace && names.contains(&Some(&service.name))
        };
        let is_own =
            |object: &Arc<Object>| object.collection() == self.api_services.collection() && object.name() == name;
        loop {
            let batch = changes.next().await?;
            let mut changed = batch.deliveries.iter().map(|delivery| &delivery.change);
            if changed
                .any(|change| change.sides().any(|side| is_of_service(side) || is_own(side) && change.revision > seen))
            {
                return Ok(batch.busy);
            }
        }
    }

    async fn examine(&self, backend: &Backend) -> Finding {
        if let Some(why) = self.registry.why_skipped(&backend.service) {
            return Finding { reason: SKIPPED, message: format!("It is left out of discovery: {why}.") };
        }
        if let Err(finding) = self.check_service(&backend.service) {
            return finding;
        }
        match self.probe(backend).await {
            Ok(()) => Finding { reason: PASSED, message: "all checks passed".into() },
            Err(why) => Finding { reason: FAILED_PROBE, message: why.0 },
        }
    }

    fn check_service(&self, ServicePort { namespace, name, port }: &ServicePort) -> Result<(), Finding> {
        if self.registry.settings().service_addresses.get(namespace, name).is_some() {
            return Ok(());
        }
        let lack = |reason, what: &str| Finding { reason, message: format!("service/{name} in {namespace:?} {what}") };
        let service = self.registry.objects::<Service>().get(namespace, name);
        let service = service.ok_or_else(|| lack("ServiceNotFound", "is not present"))?;
        let spec = service.view().spec();
        if spec.type_() != "ClusterIP" {
            return Ok(());
        }
        let declared = spec.ports().iter().find(|declared| declared.port() == *port);
        let declared = declared.ok_or_else(|| lack("ServicePortError", &format!("has no port {port}")))?;
        let serves = |slice: &Stored<EndpointSlice>| {
            slice.view().endpoints().iter().any(|endpoint| *endpoint.conditions().ready() != Some(false))
                && slice
                    .view()
                    .ports()
                    .iter()
                    .any(|port| *port.name() == Some(*declared.name()) && port.port().is_some())
        };
        match &self.registry.endpoint_slices(namespace, name)[..] {
            [] => Err(lack("EndpointsNotFound", "has no EndpointSlices")),
            slices if !slices.iter().any(serves) => {
                Err(lack("MissingEndpoints", "has no ready endpoint for that port"))
            }
            _ => Ok(()),
        }
    }

    /// Gives the APIService's revision once it says so.
    async fn report(&self, api: &Stored<APIService>, finding: &Finding) -> Result<Revision, Status> {
        let condition = APIServiceConditionDraft::build(|condition| {
            condition.type_().set("Available");
            condition.status().set(if matches!(finding.reason, PASSED | LOCAL | SKIPPED) { "True" } else { "False" });
            condition.reason().set(finding.reason);
            condition.message().set(&*finding.message);
        });
        let mut told = api.view().to_draft();
        told.status().conditions().report(condition, self.registry.clock().now());
        if told.view() == api.view() {
            return Ok(api.revision());
        }
        if finding.reason == SKIPPED {
            tracing::warn!(api_service = api.name(), "{}", finding.message);
        }
        let user = User::authenticated("system:apiserver", [User::MASTERS]);
        let request = Request::new(api.served(), "", api.name(), &user, "kube-apiserver").to_subresource("status")?;
        let written = self.registry.update(&request, told.into_map()).await?;
        Ok(written.reply.object().map_or(api.revision(), |written| written.revision()))
    }
}
