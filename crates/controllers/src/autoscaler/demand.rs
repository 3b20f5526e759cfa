//! What an autoscaler needs to know of a pod.

use coracle_api::core::v1::{Pod, ResourceRequirements, shape};
use coracle_clock::after;
use coracle_object::Text;
use coracle_registry::Summary;
use jiff::Timestamp;

use super::readings::{Reading, total};

/// For this long after its start, a pod may burn CPU that says nothing of its load.
const WARM_UP_SECONDS: i64 = 300;
/// A pod that turned unready this soon after its start has never been ready.
const FIRST_PROBE_SECONDS: i64 = 30;

/// In thousandths, by resource.
type Requests = Vec<(Text, i64)>;

pub(super) struct Demand {
    pub(super) phase: Text,
    started: Option<Timestamp>,
    /// The status of its Ready condition, and since when.
    ready: Option<(Text, Timestamp)>,
    of_pod: Requests,
    /// Ordinary containers and sidecars.
    of_containers: Vec<(Text, Requests)>,
}

impl Summary for Demand {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let (spec, status) = (pod.spec(), pod.status());
        let requests = |of: ResourceRequirements<'_>| -> Requests {
            of.requests().iter().map(|(name, amount)| (name.into(), amount.millis())).collect()
        };
        let lasting = spec.containers().iter().chain(spec.init_containers().iter().filter(|one| one.is_sidecar()));
        let ready = status.conditions().of_type("Ready");
        Self {
            phase: Text::new(*status.phase()),
            started: *status.start_time(),
            ready: ready.map(|it| (Text::new(*it.status()), it.last_transition_time().unwrap_or(Timestamp::MIN))),
            of_pod: requests(spec.resources().or_blank()),
            of_containers: lasting.map(|one| (Text::new(*one.name()), requests(one.resources()))).collect(),
        }
    }
}

impl Demand {
    pub(super) fn is_ready(&self) -> bool {
        self.phase == "Running" && self.ready.as_ref().is_some_and(|(status, _)| status == "True")
    }

    /// Whether a reading of its CPU may be that of its start.
    pub(super) fn is_warming_up(&self, reading: &Reading, now: Timestamp) -> bool {
        let (Some(started), Some((status, changed))) = (self.started, &self.ready) else { return true };
        if now < after(started, WARM_UP_SECONDS) {
            status == "False" || reading.since.is_some_and(|since| since < *changed)
        } else {
            status == "False" && *changed < after(started, FIRST_PROBE_SECONDS)
        }
    }

    pub(super) fn request(&self, resource: &str, container: &str) -> Option<i64> {
        let find = |requests: &Requests| requests.iter().find(|(name, _)| name == resource).map(|(_, amount)| *amount);
        let amounts = self.of_containers.iter().map(|(name, requests)| (name.as_str(), find(requests)));
        find(&self.of_pod).filter(|_| container.is_empty()).or_else(|| total(amounts, container))
    }
}
