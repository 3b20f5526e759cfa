//! What real nodes and their containers use, as their kubelets report it. A kubelet is asked only when someone wants
//! to know.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::v1::{Node, shape};
use coracle_object::quantity::Notation;
use coracle_object::{Quantity, Text};
use coracle_outbound::read_body;
use coracle_registry::{Kubelet, Stored, Summary, Usage};
use coracle_store::Object;
use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::Nodes;

/// A kubelet measures every ten seconds, so asking it more often than this shows nothing new.
const FRESH_TIME: Duration = Duration::from_secs(5);
const WINDOW: &str = "10s";
const REPLY_TIME: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 16 << 20;
const MOST_AT_ONCE: usize = 32;

/// The use of a pod's containers, or of a node as one container with no name.
#[derive(Clone)]
pub(super) struct Measured {
    pub(super) at: Timestamp,
    pub(super) window: &'static str,
    pub(super) usage: Vec<Usage>,
}

/// By node. One that gave no report is missing.
#[derive(Default)]
pub(super) struct Reports(HashMap<Text, Arc<Report>>);

struct Report {
    node: Option<Measured>,
    /// By namespace and name, which a static pod shares with its mirror.
    pods: HashMap<(Text, Text), Measured>,
}

impl Reports {
    pub(super) fn of_node(&self, node: &Object) -> Option<Measured> {
        self.0.get(node.name())?.node.clone()
    }

    /// A kubelet is believed only about the pods that are bound to its node.
    pub(super) fn of_pod(&self, pod: &Object) -> Option<Measured> {
        self.0.get(pod.node())?.pods.get(&(pod.namespace().into(), pod.name().into())).cloned()
    }
}

/// A node's last answer. It hangs on the Node, and so goes when that does. Those who ask together share one call.
#[derive(Default)]
struct Latest(Mutex<Option<(Instant, Option<Arc<Report>>)>>);

impl Summary for Latest {
    type Shape = shape::Node;

    fn of(_: Node<'_>) -> Self {
        Self::default()
    }
}

impl Nodes {
    pub(super) fn has_kubelets(&self) -> bool {
        self.registry.objects::<shape::Node>().any(|node| node.summary::<Kubelet>().has_reported())
    }

    pub(super) async fn reports(&self, names: impl IntoIterator<Item = Text>) -> Reports {
        let all = self.registry.objects::<shape::Node>();
        let nodes = names.into_iter().filter_map(|name| all.get("", &name));
        let asking =
            Vec::from_iter(nodes.filter(|node| node.summary::<Kubelet>().has_reported()).map(|it| self.latest(it)));
        Reports(stream::iter(asking).buffer_unordered(MOST_AT_ONCE).filter_map(std::future::ready).collect().await)
    }

    async fn latest(&self, node: Stored<shape::Node>) -> Option<(Text, Arc<Report>)> {
        let mut latest = node.summary::<Latest>().0.lock().await;
        if latest.as_ref().is_none_or(|(at, _)| at.elapsed() > FRESH_TIME) {
            let report = timeout(REPLY_TIME, self.fetch(node.name())).await.ok().flatten();
            *latest = Some((Instant::now(), report.map(Arc::new)));
        }
        Some((node.name().into(), latest.as_ref()?.1.clone()?))
    }

    async fn fetch(&self, node: &str) -> Option<Report> {
        let mut destination = self.registry.at_kubelet(node, "/stats/summary".into()).ok()?;
        destination.query.push(("only_cpu_and_memory", "true".into()));
        let reply = self.get(&destination, false).await.ok().filter(|reply| reply.status().is_success())?;
        let Stats { node, pods } = serde_json::from_slice(&read_body(reply, REPLY_BYTES).await.ok()?).ok()?;
        let pods = pods
            .into_iter()
            .filter_map(|pod| Some(((pod.pod_ref.namespace, pod.pod_ref.name), measured(&pod.containers)?)));
        Some(Report { node: measured(&[node]), pods: pods.collect() })
    }
}

/// `None` until each has been measured, since a part of a pod's use would pass for the whole.
fn measured(samples: &[Sample]) -> Option<Measured> {
    let usage = samples.iter().map(|Sample { name, cpu, memory }| {
        let cpu = Quantity::from_nanos(cpu.usage_nano_cores?.into(), Notation::Decimal);
        Some(Usage {
            container: name.clone(),
            cpu,
            memory: Quantity::from_units(memory.working_set_bytes?, Notation::Binary),
        })
    });
    let at = samples.iter().filter_map(|sample| sample.cpu.time.parse().ok()).min()?;
    Some(Measured { at, window: WINDOW, usage: usage.collect::<Option<_>>()? })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    node: Sample,
    #[serde(deserialize_with = "or_empty")]
    pods: Vec<PodStats>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStats {
    pod_ref: PodName,
    #[serde(deserialize_with = "or_empty")]
    containers: Vec<Sample>,
}

#[derive(Default, Deserialize)]
struct PodName {
    namespace: Text,
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sample {
    name: Text,
    cpu: Cpu,
    memory: Memory,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cpu {
    #[serde(deserialize_with = "or_empty")]
    time: String,
    usage_nano_cores: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    working_set_bytes: Option<i64>,
}

/// Go writes an empty list, and an unknown time, as `null`.
fn or_empty<'de, T: Default + Deserialize<'de>, D: serde::Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
