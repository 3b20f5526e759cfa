//! What is worth a column, for the kinds that are asked about most.

use coracle_api::core::v1::{Container, ContainerStatus, Node, Pod, PodSpec, Service, ServicePort};
use coracle_clock::wall_time;
use coracle_object::Map;
use itertools::Itertools;

use crate::answer::{Doc, record};
use crate::link::Kind;
use crate::loose::Loose;

type Columns = fn(&Map) -> Doc;

/// `None` for a kind whose columns the server chooses.
pub(crate) fn of_kind(kind: &Kind) -> Option<Columns> {
    named(&kind.kind).filter(|_| kind.is_built_in())
}

fn named(kind: &str) -> Option<Columns> {
    Some(match kind {
        "Pod" => pod,
        "Node" => node,
        "Service" => service,
        "Deployment" | "StatefulSet" | "ReplicaSet" | "DaemonSet" | "ReplicationController" => {
            |it| record! { "ready": readiness(it), "images": images(it) }
        }
        "Job" => {
            |it| record! { "status": state(it), "succeeded": it.int("status.succeeded"), "failed": it.int("status.failed") }
        }
        "PersistentVolumeClaim" => |it| {
            let (size, class) = (it.text("spec.resources.requests.storage"), it.text("spec.storageClassName"));
            record! { "status": state(it), "size": size, "class": class }
        },
        "Namespace" => |it| record! { "status": state(it) },
        "ConfigMap" => |it| record! { "keys": keys(it) },
        "Secret" => |it| record! { "type": it.text("type"), "keys": keys(it) },
        "Event" => |it| {
            let (subject, message) = super::events::gist(it);
            record! { "type": it.text("type"), "object": subject, "reason": it.text("reason"), "message": message }
        },
        _ => return None,
    })
}

/// The columns of one object, or none.
pub(crate) fn of_object(object: &Map) -> Doc {
    named(object.kind()).map_or(Doc::Record(Vec::new()), |columns| columns(object))
}

fn pod(object: &Map) -> Doc {
    let pod = Pod::of(object);
    let restarts: i64 = pod.status().all_containers().map(|container| i64::from(*container.restart_count())).sum();
    record! { "status": state(object), "restarts": restarts, "node": pod.spec().node_name() }
}

fn node(object: &Map) -> Doc {
    let node = Node::of(object);
    let roles =
        node.metadata().labels().keys().filter_map(|key| key.strip_prefix("node-role.kubernetes.io/")).join(" ");
    record! { "status": state(object), "roles": roles, "version": node.status().node_info().kubelet_version() }
}

fn service(object: &Map) -> Doc {
    let (spec, status) = (Service::of(object).spec(), Service::of(object).status());
    let balancers = status.load_balancer().ingress().iter().flat_map(|ingress| [*ingress.ip(), *ingress.hostname()]);
    let external = balancers.chain(object.texts("spec.externalIPs")).chain([*spec.external_name()]);
    let external = external.filter(|address| !address.is_empty()).join(" ");
    let port = |port: ServicePort<'_>| {
        let (number, target) = (port.port().to_string(), port.target_port().to_string());
        let target = if target == number { String::new() } else { format!("->{target}") };
        let protocol = if port.protocol() == "TCP" { String::new() } else { format!("/{}", port.protocol()) };
        let on_nodes = if port.node_port() == 0 { String::new() } else { format!("(node {})", port.node_port()) };
        number + &target + &protocol + &on_nodes
    };
    let ports = spec.ports().iter().map(port).join(" ");
    record! { "type": spec.type_(), "ip": object.text("spec.clusterIP"), "external": external, "ports": ports }
}

fn keys(object: &Map) -> String {
    object.entries("data").keys().chain(object.entries("binaryData").keys()).join(" ")
}

pub(crate) fn images(object: &Map) -> String {
    let spec = PodSpec::of(object.template().map_or(Map::empty(), |template| template.entries("spec")));
    spec.containers().iter().map(|container: Container<'_>| *container.image()).join(" ")
}

/// How many pods are ready, and how many are wanted, for a kind that keeps a number of them.
pub(crate) fn replicas(object: &Map) -> Option<(i64, i64)> {
    match object.kind() {
        "DaemonSet" => Some((object.int("status.numberReady"), object.int("status.desiredNumberScheduled"))),
        "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            Some((object.int("status.readyReplicas"), object.int("spec.replicas")))
        }
        _ => None,
    }
}

fn readiness(object: &Map) -> Option<String> {
    replicas(object).map(|(ready, wanted)| format!("{ready}/{wanted}"))
}

pub(crate) fn holds(object: &Map, condition: &str) -> bool {
    object.condition(condition).text("status") == "True"
}

/// A word or two for how any object is doing.
pub(crate) fn state(object: &Map) -> String {
    match object.kind() {
        _ if object.meta().is_being_deleted() => "Terminating".into(),
        "Pod" => pod_state(Pod::of(object)),
        "Node" => {
            let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
            let first = if holds(object, "Ready") { "Ready" } else { "NotReady" };
            let cordon = object.is_set("spec.unschedulable").then_some("SchedulingDisabled");
            [first].into_iter().chain(pressures.into_iter().filter(|it| holds(object, it))).chain(cordon).join(" ")
        }
        "Job" => {
            ["Complete", "Failed", "Suspended"].into_iter().find(|it| holds(object, it)).unwrap_or("Running").into()
        }
        _ => match (readiness(object), object.condition("Ready").text("status")) {
            (Some(ready), _) => format!("{ready} ready"),
            (_, "") => object.text("status.phase").into(),
            (_, "True") => "Ready".into(),
            _ => "NotReady".into(),
        },
    }
}

/// Unlike the phase, it is `Running` only if the pod is also ready.
fn pod_state(pod: Pod<'_>) -> String {
    let status = pod.status();
    let trouble = |container: ContainerStatus<'_>| match (*container.state().waiting(), *container.state().terminated())
    {
        (Some(waiting), _) if waiting.reason() != "PodInitializing" => Some(waiting.reason().to_string()),
        (_, Some(ended)) if ended.exit_code() != 0 => Some(ended.reason().to_string()),
        _ => None,
    };
    let unscheduled = status.conditions().of_type("PodScheduled").filter(|it| it.status() == "False");
    let reasons = [
        Some(status.reason().to_string()),
        unscheduled.map(|condition| condition.reason().to_string()),
        status.init_container_statuses().iter().find_map(trouble).map(|reason| format!("Init {reason}")),
        status.container_statuses().iter().find_map(trouble),
    ];
    match *status.phase() {
        "Succeeded" => "Completed".into(),
        "Running" if status.conditions().is_true("Ready") => "Running".into(),
        phase => {
            let otherwise = if phase == "Running" { "NotReady" } else { phase };
            reasons.into_iter().flatten().find(|reason| !reason.is_empty()).unwrap_or(otherwise.into())
        }
    }
}

pub(crate) fn is_unhealthy(object: &Map) -> bool {
    let is_false = |condition| matches!(object.condition(condition).text("status"), "False" | "Unknown");
    match object.kind() {
        _ if object.meta().is_being_deleted() => true,
        "Pod" => !matches!(state(object).as_str(), "Running" | "Completed"),
        "Node" => state(object) != "Ready",
        "Event" => object.text("type") == "Warning",
        _ => {
            replicas(object).is_some_and(|(ready, wanted)| ready < wanted)
                || ["Ready", "Available", "Progressing", "Established"].into_iter().any(is_false)
                || ["Failed", "Degraded", "Stalled"].into_iter().any(|it| holds(object, it))
                || matches!(object.text("status.phase"), "Pending" | "Failed" | "Lost")
        }
    }
}

pub(crate) fn age(object: &Map) -> String {
    time_since(*object.meta().creation_timestamp())
}

/// The cluster's clock may be ahead of ours.
pub(crate) fn time_since(time: Option<jiff::Timestamp>) -> String {
    coracle_kinds::table::age(time, wall_time().max(time.unwrap_or_default()))
}

/// `app=web tier=front`.
pub(crate) fn pairs(entries: &Map) -> String {
    entries.iter().map(|(key, value)| format!("{key}={}", Doc::from(value).plain())).join(" ")
}
