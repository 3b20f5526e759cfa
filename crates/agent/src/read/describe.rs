//! `describe`: what is particular about an object, without what the server filled in.

use coracle_api::core::v1::{Container, ContainerStatus, Pod, PodSpec};
use coracle_object::{Map, Quantity, Value};
use coracle_policy::resources::effective_requests;
use itertools::Itertools;

use super::columns::pairs;
use super::{columns, events};
use crate::answer::{Answer, Doc, record};
use crate::call::address;
use crate::diagnose;
use crate::error::{Code, Result};
use crate::link::{Link, Query, Targets, selector_of};
use crate::loose::{self, Loose};

const MAX_OBJECTS: usize = 10;
const MAX_EVENTS: usize = 5;

/// Fields of built-in kinds that say nothing while they have these values, which are JSON.
const DEFAULTS: [(&str, &str); 24] = [
    ("dnsPolicy", r#""ClusterFirst""#),
    ("enableServiceLinks", "true"),
    ("preemptionPolicy", r#""PreemptLowerPriority""#),
    ("priority", "0"),
    ("restartPolicy", r#""Always""#),
    ("schedulerName", r#""default-scheduler""#),
    ("serviceAccountName", r#""default""#),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", r#""/dev/termination-log""#),
    ("terminationMessagePolicy", r#""File""#),
    ("imagePullPolicy", r#""IfNotPresent""#),
    ("defaultMode", "420"),
    ("failureThreshold", "3"),
    ("successThreshold", "1"),
    ("periodSeconds", "10"),
    ("timeoutSeconds", "1"),
    ("scheme", r#""HTTP""#),
    ("protocol", r#""TCP""#),
    ("progressDeadlineSeconds", "600"),
    ("revisionHistoryLimit", "10"),
    ("strategy", r#"{"rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"},"type":"RollingUpdate"}"#),
    ("sessionAffinity", r#""None""#),
    ("internalTrafficPolicy", r#""Cluster""#),
    ("ipFamilyPolicy", r#""SingleStack""#),
];

#[derive(clap::Args)]
pub(crate) struct Describe {
    #[command(flatten)]
    targets: Targets,
}

impl Describe {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let found = self.targets.unredacted(link).await?;
        if found.len() > MAX_OBJECTS {
            let count = found.len();
            return Err(
                Code::SelectionLimit.says(format_args!("{count} objects match, and describe takes {MAX_OBJECTS}"))
            );
        }
        let objects = found.iter().map(|(_, object)| object);
        link.learn_secrets_of(objects.clone().filter(|object| object.kind() == "Pod")).await?;
        link.learn_secrets_behind(objects).await?;
        let (mut described, mut next) = (Vec::new(), None);
        for (kind, object) in found {
            let object = link.call.redactor.object(object);
            let own = if kind.is_built_in() { built_in(&object) } else { any(&object, object.clone()) };
            described.push(own.and(surroundings(link, &object).await?).without_blanks());
            next = next.or(columns::is_unhealthy(&object).then(|| format!("diagnose {}", address(&object))));
        }
        Ok(match described.into_iter().exactly_one() {
            Ok(one) => Answer::of(one),
            Err(all) => Answer::default().with("objects", Doc::from_iter(all)),
        }
        .next(next))
    }
}

/// `rest` is what is left to show of the object.
fn any(object: &Map, mut rest: Map) -> Doc {
    let mut annotations = object.entries("metadata.annotations").clone();
    annotations.remove("deployment.kubernetes.io/revision");
    let conditions = object.items("status.conditions").iter().filter(|condition| is_notable(condition)).map(|it| {
        record! { "type": it.text("type"), "status": it.text("status"), "reason": it.text("reason"), "message": it.text("message") }
    });
    loose::remove(&mut rest, &["status", "conditions"]);
    rest.retain(|key, value| !["apiVersion", "kind", "metadata"].contains(&key) && !Doc::from(value).is_blank());
    let heading = record! {
        "object": object.title(),
        "namespace": object.namespace(),
        "state": columns::state(object),
        "age": columns::age(object),
        "owner": object.meta().controller().map(|owner| format!("{}/{}", owner.kind().to_lowercase(), owner.name())),
        "labels": pairs(object.entries("metadata.labels")),
        "annotations": &annotations,
        "finalizers": object.find("metadata.finalizers"),
        "conditions": Doc::table(conditions),
    };
    heading.and((&rest).into())
}

fn is_notable(condition: &Value) -> bool {
    let is_bad_news = ["Pressure", "Unavailable", "Fail", "Degraded", "Disruption"]
        .iter()
        .any(|it| condition.text("type").contains(it));
    condition.text("status") != if is_bad_news { "False" } else { "True" }
}

fn built_in(object: &Map) -> Doc {
    let mut rest = object.clone();
    let mut particulars = Doc::Null;
    if let Some(path) = object.template_path() {
        let spec = loose::slot(&mut rest, &format!("{path}.spec")).make_map();
        particulars = containers(&Map::clone(spec), object);
        spec.retain(|key, _| !key.to_lowercase().ends_with("containers") && key != "serviceAccount");
        let is_added =
            |it: &Value| it.text("name").starts_with("kube-api-access-") || it.int("tolerationSeconds") == 300;
        ["volumes", "tolerations"].iter().for_each(|key| spec.slot(key).make_list().retain(|it| !is_added(it)));
    }
    let unwanted: &[&str] = match object.kind() {
        "Pod" => &["status"],
        "Node" => &["status", "spec.podCIDRs"],
        "Service" => &["spec.clusterIPs", "spec.ipFamilies"],
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => {
            &["status.observedGeneration", "status.readyReplicas", "status.replicas", "spec.replicas"]
        }
        _ => &[],
    };
    unwanted.iter().for_each(|path| drop(loose::remove(&mut rest, &Vec::from_iter(path.split('.')))));
    if let Some(selector) = selector_of(object) {
        *loose::slot(&mut rest, "spec.selector") = selector.into();
    }
    for key in ["spec", "status"] {
        rest.get_mut(key).into_iter().for_each(prune);
    }
    let status = match object.kind() {
        "Pod" => record! { "ip": object.text("status.podIP"), "message": object.text("status.message") },
        "Node" => record! {
            "addresses": object.items("status.addresses").iter().map(|it| it.text("address")).join(" "),
            "system": ["kubeletVersion", "osImage", "containerRuntimeVersion"].map(|it| object.find("status.nodeInfo").text(it)).join(" "),
            "allocatable": pairs(object.entries("status.allocatable")),
        },
        _ => Doc::Null,
    };
    any(object, rest).and(status).and(particulars)
}

pub(crate) fn prune(value: &mut Value) {
    match value {
        Value::List(items) => items.to_mut().iter_mut().for_each(prune),
        Value::Map(fields) => {
            fields
                .retain(|key, value| !DEFAULTS.iter().any(|(name, usual)| *name == key && value.to_string() == *usual));
            fields.iter_mut().for_each(|(_, value)| prune(value));
            // These two mean something even when they are empty.
            fields.retain(|key, value| key == "emptyDir" || key.ends_with("Selector") || !Doc::from(value).is_blank());
        }
        _ => {}
    }
}

fn containers(spec: &Map, object: &Map) -> Doc {
    let described = |container: Container<'_>| {
        let mut rest = Value::from(container);
        prune(&mut rest);
        let mut rest = rest.into_map().unwrap_or_default();
        rest.retain(|key, _| !["name", "image", "env", "resources", "volumeMounts", "ports"].contains(&key));
        let all = container.as_map();
        let mounts =
            all.items("volumeMounts").iter().filter(|mount| !mount.text("name").starts_with("kube-api-access-"));
        let status = Pod::of(object).status().all_containers().find(|status| *status.name() == *container.name());
        let summary = record! {
            "ports": container.ports().iter().map(|port| *port.container_port()).join(" "),
            "requests": pairs(all.entries("resources.requests")),
            "limits": pairs(all.entries("resources.limits")),
            "env": Doc::from_iter(all.items("env").iter().map(variable)),
            "mounts": mounts.map(|mount| format!("{} at {}", mount.text("name"), mount.text("mountPath"))).collect_vec(),
        };
        let heading = record! { "name": container.name(), "image": container.image() };
        heading.and(status.map(container_state).into()).and(summary).and((&rest).into()).without_blanks()
    };
    let spec = PodSpec::of(spec);
    record! {
        "initContainers": Doc::from_iter(spec.init_containers().iter().map(described)),
        "containers": Doc::from_iter(spec.containers().iter().map(described)),
        "ephemeralContainers": Doc::from_iter(spec.ephemeral_containers().iter().map(|it| described(it.cast()))),
    }
}

fn variable(variable: &Value) -> String {
    match variable.entries("valueFrom").iter().next() {
        Some((sort, source)) => {
            let parts = ["name", "key", "fieldPath", "resource"].map(|key| source.text(key));
            format!("{} from {sort} {}", variable.text("name"), parts.iter().filter(|part| !part.is_empty()).join("/"))
        }
        None => format!("{}={}", variable.text("name"), variable.text("value")),
    }
}

fn container_state(status: ContainerStatus<'_>) -> Doc {
    let told = |state: &Map| {
        let (name, details) = state.iter().next()?;
        let exit = details.get("exitCode").map(|code| format!("exit {code}")).unwrap_or_default();
        let parts = [name.as_str(), details.text("reason"), &exit, details.text("message").trim()];
        Some(parts.iter().filter(|part| !part.is_empty()).join(" "))
    };
    record! {
        "state": told(status.state().as_map()),
        "ready": status.ready(),
        "restarts": Some(*status.restart_count()).filter(|count| *count > 0),
        "last": told(status.last_state().as_map()),
    }
}

/// What other objects tell of it.
async fn surroundings(link: &Link<'_>, object: &Map) -> Result<Doc> {
    let mut skipped = Vec::new();
    let mut related = async |kind: &str, labels: String, fields: String| {
        let listed = async {
            link.list(&Query { labels, fields, ..Query::all(link.kind(kind).await?, object.namespace()) }).await
        };
        diagnose::unless_refused(listed.await, kind, &mut skipped)
    };
    let own = match object.kind() {
        "Node" => {
            let pods = related("pods", String::new(), format!("spec.nodeName={}", object.name())).await?;
            pods.map(|pods| load(object, &pods)).into()
        }
        "Service" => {
            let label = format!("kubernetes.io/service-name={}", object.name());
            let slices = related("endpointslices", label, String::new()).await?;
            let endpoints = slices.iter().flatten().flat_map(|slice| slice.items("endpoints"));
            let (ready, all) =
                (endpoints.clone().filter(|it| diagnose::is_ready_endpoint(it)).count(), endpoints.count());
            record! { "endpoints": slices.is_some().then(|| format!("{ready}/{all} ready")) }
        }
        _ => Doc::Null,
    };
    let about = format!("involvedObject.kind={},involvedObject.name={}", object.kind(), object.name());
    let mut events = related("events", String::new(), about).await?.unwrap_or_default();
    // An earlier object of the same name had events too. A kubelet gives its node's name for a uid.
    events.retain(|event| ["", object.uid(), object.name()].contains(&event.text("involvedObject.uid")));
    let rows = events::folded(&events, false, false);
    let older = Some(rows.len().saturating_sub(MAX_EVENTS)).filter(|count| *count > 0);
    Ok(own.and(
        record! { "events": Doc::table(rows.into_iter().take(MAX_EVENTS)), "moreEvents": older, "skipped": skipped },
    ))
}

fn load(node: &Map, pods: &[Map]) -> Doc {
    let live = Vec::from_iter(pods.iter().map(Pod::of).filter(|pod| !pod.status().is_finished()));
    let requests = Vec::from_iter(live.iter().map(|pod| effective_requests(*pod)));
    let requested = ["cpu", "memory"].map(|resource| {
        let total = requests.iter().filter_map(|it| it.get(resource).copied()).reduce(|a, b| a + b).unwrap_or_default();
        format!("{resource}={total} ({}%)", share(total, node.find("status.allocatable").text(resource)).unwrap_or(0))
    });
    record! { "pods": live.len(), "requested": requested.join(" ") }
}

/// In percent.
pub(super) fn share(part: Quantity, whole: &str) -> Option<i64> {
    let whole = whole.parse::<Quantity>().ok()?;
    part.nanos().checked_mul(100)?.checked_div(whole.nanos())?.try_into().ok()
}
