//! Whether a node can give a running pod the resources that its spec now asks for.

use coracle_api::core::v1::{Container, ContainerStatus, Node, Pod, PodDraft};
use coracle_object::{Quantity, Text};
use coracle_policy::resources::effective_requests;
use foldhash::HashMap;

const RESIZABLE: [&str; 2] = ["cpu", "memory"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Room {
    Enough,
    /// Other pods have too much of this resource.
    Deferred(&'static str),
    /// The whole node has too little of it.
    Infeasible(&'static str),
}

/// An amount of each of [`RESIZABLE`].
type Size = [Quantity; 2];

/// Whether any container asks for more than it has been given. To ask for less needs no room.
pub(super) fn is_growing(pod: Pod<'_>) -> bool {
    if pod.status().container_statuses().is_empty() {
        return false;
    }
    let statuses = statuses(pod);
    pod.spec().all_containers().any(|container| {
        let given = statuses.get(*container.name()).filter(|status| status.state().terminated().is_none());
        let (asked, given) = (container.resources().requests(), given.map(|status| status.allocated_resources()));
        given.is_some_and(|given| RESIZABLE.iter().any(|name| asked.get(name) > given.get(name)))
    })
}

pub(super) fn room(pod: Pod<'_>, node: Node<'_>, neighbours: impl Iterator<Item = PodDraft>) -> Room {
    let wanted = asked_by(pod.to_draft());
    let total = neighbours.map(given_to).fold(wanted, |sum, size| [sum[0] + size[0], sum[1] + size[1]]);
    let short_of = |size: Size| {
        let exceeds =
            |(name, amount): &(&str, Quantity)| node.status().allocatable().get(name).is_some_and(|all| *amount > *all);
        RESIZABLE.into_iter().zip(size).find(exceeds).map(|(name, _)| name)
    };
    short_of(wanted).map(Room::Infeasible).or(short_of(total).map(Room::Deferred)).unwrap_or(Room::Enough)
}

/// Whether a resource has changed that the container cannot take while it runs.
pub(super) fn needs_restart(container: Container<'_>, status: ContainerStatus<'_>) -> bool {
    let policies = container.resize_policy().iter().filter(|policy| policy.restart_policy() == "RestartContainer");
    let (asked, Some(given)) = (container.resources(), *status.resources()) else { return false };
    let mut resources = policies.map(|policy| *policy.resource_name());
    resources.any(|name| {
        asked.requests().get(name) != given.requests().get(name) || asked.limits().get(name) != given.limits().get(name)
    })
}

fn statuses(pod: Pod<'_>) -> HashMap<Text, ContainerStatus<'_>> {
    pod.status().all_containers().map(|status| (Text::new(*status.name()), status)).collect()
}

fn asked_by(mut pod: PodDraft) -> Size {
    pod.status().reset();
    let totals = effective_requests(pod.view());
    RESIZABLE.map(|name| totals.get(name).copied().unwrap_or(Quantity::ZERO))
}

fn given_to(pod: PodDraft) -> Size {
    let (statuses, mut granted) = (statuses(pod.view()), pod.clone());
    granted.spec().for_each_container(|container| {
        if let Some(status) = statuses.get(*container.view().name()) {
            container.resources().requests().set(status.allocated_resources());
        }
    });
    asked_by(granted)
}
