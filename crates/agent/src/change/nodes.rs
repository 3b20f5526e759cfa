//! `cordon`, `uncordon`, `taint` and `drain`.

use std::collections::BTreeSet;

use coracle_object::{Map, Value};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Scope;
use crate::call::safe;
use crate::error::{Code, Result, usage};
use crate::link::{Link, Query, Targets};
use crate::loose::{Loose, object, slot};
use crate::plan::{Action, Proposal, Step};

#[derive(clap::Args)]
pub(crate) struct Nodes {
    /// The nodes
    #[arg(value_name = "NODE", required_unless_present = "selector", conflicts_with = "selector")]
    names: Vec<String>,
    /// The nodes with these labels
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
}

impl Nodes {
    pub(crate) async fn set_unschedulable(&self, link: &Link<'_>, is_unschedulable: bool) -> Result<Proposal> {
        let names = self.names.iter().map(|name| name.trim_start_matches("nodes/").trim_start_matches("node/"));
        let mut targets = Targets::of(["nodes"].into_iter().chain(names));
        targets.selectors.selector.clone_from(&self.selector);
        let patch = object!({ "spec": { "unschedulable": is_unschedulable } });
        Ok(targets
            .unredacted(link)
            .await?
            .iter()
            .map(|(kind, node)| Step::merge(kind, node, patch.clone()))
            .collect_vec()
            .into())
    }
}

#[derive(clap::Args)]
pub(crate) struct Taint {
    /// The nodes, as `nodes NAME...`, and then KEY[=VALUE]:EFFECT to set or KEY[:EFFECT]- to remove
    #[arg(value_name = "TARGET... TAINT", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Allow a taint's value to be replaced
    #[arg(long)]
    overwrite: bool,
}

impl Taint {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let first = self.words.iter().position(|word| word.contains([':', '=']) || word.ends_with('-'));
        let (targets, taints) = self.words.split_at(first.ok_or_else(|| usage("give a taint, as KEY[=VALUE]:EFFECT"))?);
        self.scope.edit(link, targets, |node| taints.iter().try_for_each(|taint| self.apply(node, taint))).await
    }

    fn apply(&self, node: &mut Map, word: &str) -> Result<()> {
        if node.kind() != "Node" {
            return Err(usage("only a node has taints"));
        }
        let (spelled, removes) = word.strip_suffix('-').map_or((word, false), |rest| (rest, true));
        let (pair, effect) = spelled.split_once(':').unwrap_or((spelled, ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let is_meant =
            |taint: &Value| taint.text("key") == key && (effect.is_empty() || taint.text("effect") == effect);
        let taints = slot(node, "spec.taints").make_list();
        match taints.iter_mut().find(|taint| is_meant(taint)) {
            _ if removes => taints.retain(|taint| !is_meant(taint)),
            _ if effect.is_empty() => {
                return Err(usage("a taint needs an effect: NoSchedule, PreferNoSchedule or NoExecute"));
            }
            Some(taint) if self.overwrite || taint.text("value") == value => taint.make_map().insert("value", value),
            Some(_) => {
                return Err(Code::ResourceConflict.says(format_args!("{key} has another value: add --overwrite")));
            }
            None => taints.push(object!({ "key": key, "value": value, "effect": effect }).into()),
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Drain {
    #[command(flatten)]
    nodes: Nodes,
    /// Go on though DaemonSets' pods will stay
    #[arg(long)]
    ignore_daemonsets: bool,
    /// Also evict pods whose emptyDir volumes will be lost
    #[arg(long)]
    delete_emptydir_data: bool,
    /// Also evict pods that no controller will replace
    #[arg(long)]
    force: bool,
    /// Only the pods with these labels
    #[arg(long, value_name = "LABELS")]
    pod_selector: Option<String>,
    /// How long a pod has to stop
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    grace_period: Option<u32>,
}

impl Drain {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let (mut proposal, kind) = (self.nodes.set_unschedulable(link, true).await?, link.kind("pods").await?);
        let mut obstacles = Vec::new();
        for node in proposal.steps.iter().map(|step| step.target.name.clone()).collect_vec() {
            proposal.risks.push(format!("node/{node} is drained"));
            let tenants =
                Tenants { node, labels: self.pod_selector.clone().unwrap_or_default(), uids: BTreeSet::new() };
            let pods = tenants.list(link).await?;
            proposal.tenants.push(Tenants { uids: pods.iter().map(|pod| pod.uid().to_owned()).collect(), ..tenants });
            for pod in pods {
                let controller = pod.meta().controller().map(|owner| owner.kind().get());
                let is_live = is_live(&pod);
                let has_scratch = pod.items("spec.volumes").iter().any(|volume| volume.get("emptyDir").is_some());
                let lacking = match controller {
                    _ if pod.meta().annotations().contains_key("kubernetes.io/config.mirror") => continue,
                    Some("DaemonSet") if is_live && self.ignore_daemonsets => continue,
                    Some("DaemonSet") if is_live => Some("--ignore-daemonsets"),
                    None if is_live && !self.force => Some("--force"),
                    _ => (is_live && has_scratch && !self.delete_emptydir_data).then_some("--delete-emptydir-data"),
                };
                obstacles.extend(lacking.map(|flag| (flag, format!("{}/{}", pod.namespace(), pod.name()))));
                proposal.steps.push(Step::on(
                    &kind,
                    &pod,
                    Action::Evict { grace_seconds: self.grace_period, is_patient: true },
                ));
            }
        }
        let by_flag = obstacles.into_iter().into_group_map().into_iter().sorted();
        match by_flag.map(|(flag, pods)| format!("{flag} for {} pods, such as {}", pods.len(), pods[0])).join("; ") {
            needs if needs.is_empty() => Ok(proposal),
            needs => Err(Code::ResourceConflict.says(format_args!("this drain needs {needs}")).fixed_by("help drain")),
        }
    }
}

fn is_live(pod: &Map) -> bool {
    !matches!(pod.text("status.phase"), "Succeeded" | "Failed")
}

/// The pods that a node had when its drain was planned.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tenants {
    node: String,
    labels: String,
    uids: BTreeSet<String>,
}

impl Tenants {
    async fn list(&self, link: &Link<'_>) -> Result<Vec<Map>> {
        let (labels, fields) = (self.labels.clone(), format!("spec.nodeName={}", self.node));
        link.list_unredacted(&Query { labels, fields, ..Query::all(link.kind("pods").await?, "") }).await
    }

    /// The drain would leave it there, and still be complete.
    pub(crate) async fn require_no_newcomer(&self, link: &Link<'_>) -> Result<()> {
        let belongs =
            |pod: &Map| pod.meta().controller().is_some_and(|owner| matches!(*owner.kind(), "DaemonSet" | "Node"));
        let pods = self.list(link).await?;
        pods.iter().find(|pod| !self.uids.contains(pod.uid()) && is_live(pod) && !belongs(pod)).map_or(Ok(()), |pod| {
            let why =
                format!("{} has come to {} since the plan was made: cordon it, and plan again", pod.title(), self.node);
            Err(Code::PreviewStale.says(why).fixed_by(format!("cordon {}", safe(&self.node))))
        })
    }
}
