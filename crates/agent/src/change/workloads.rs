//! `scale`, `autoscale`, `expose`, `run`, and the `rollout` verbs that write.

use coracle_object::{Map, Value};
use serde_json::json;

use super::{Scope, new_object, pairs};
use crate::error::{Code, Result, usage};
use crate::link::{Link, Targets};
use crate::loose::{self, Loose, object, slot};
use crate::plan::{Proposal, Step};
use crate::read::rollout::revisions;

#[derive(clap::Args)]
pub(crate) struct Workloads {
    /// TYPE NAME..., TYPE/NAME..., or TYPE with a selector
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Workloads {
    pub(crate) async fn restart(&self, link: &Link<'_>) -> Result<Proposal> {
        let now = coracle_clock::wall_time();
        let stamp = |object: &mut Map| match object.kind() {
            _ if object.is_set("spec.paused") => Err(usage("it is paused, and must be resumed first")),
            "Deployment" | "StatefulSet" | "DaemonSet" => {
                slot(object, "spec.template.metadata.annotations")
                    .make_map()
                    .insert("kubectl.kubernetes.io/restartedAt", now);
                Ok(())
            }
            _ => Err(usage("it has no rollouts")),
        };
        self.scope.edit(link, &self.targets, stamp).await
    }

    pub(crate) async fn set_paused(&self, link: &Link<'_>, is_paused: bool) -> Result<Proposal> {
        let set = |object: &mut Map| {
            *slot(object, "spec.paused") = is_paused.into();
            (object.kind() == "Deployment").then_some(()).ok_or_else(|| usage("only a Deployment can be paused"))
        };
        self.scope.edit(link, &self.targets, set).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Rollback {
    /// The workload
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// The revision to go back to [default: the one before the present one]
    #[arg(long, value_name = "NUMBER")]
    to_revision: Option<i64>,
}

impl Rollback {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let (kind, workload) = Targets::of(&self.target).one_unredacted(link).await?;
        let revisions = revisions(link, &workload).await?;
        let wanted = match self.to_revision.filter(|number| *number != 0) {
            Some(number) => revisions.iter().find(|revision| revision.number == number),
            None => revisions.iter().nth_back(1),
        };
        let history = format!("rollout history {}", crate::call::address(&workload));
        let wanted =
            wanted.ok_or_else(|| Code::ResourceNotFound.says("there is no such revision").fixed_by(history))?;
        let mut template = wanted.content.entries("spec.template").clone();
        template.remove("$patch");
        loose::remove(&mut template, &["metadata", "labels", "pod-template-hash"]);
        let restore = |object: &mut Map| {
            *slot(object, "spec.template") = template.into();
            Ok(())
        };
        Ok(Step::edit(&kind, &workload, restore)?.into())
    }
}

#[derive(clap::Args)]
pub(crate) struct Scale {
    #[command(flatten)]
    workloads: Workloads,
    /// How many pods
    #[arg(long, value_name = "COUNT")]
    replicas: u32,
    /// Only if it has this many now
    #[arg(long, value_name = "COUNT")]
    current_replicas: Option<i64>,
}

impl Scale {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let patch = object!({ "spec": { "replicas": self.replicas } });
        let Workloads { targets, scope } = &self.workloads;
        let proposal = scope
            .steps(link, targets, |kind, object| Ok(Step::merge(kind, object, patch.clone()).through("scale")))
            .await?;
        for Step { target, .. } in &proposal.steps {
            let scale = link.unredacted_if_any(&target.subresource_url()).await?;
            let count =
                scale.ok_or_else(|| usage(format_args!("{} cannot be scaled", target.title())))?.int("spec.replicas");
            if self.current_replicas.is_some_and(|expected| expected != count) {
                return Err(Code::ResourceConflict.says(format_args!("{} has {count} replicas", target.title())));
            }
        }
        Ok(proposal)
    }
}

#[derive(clap::Args)]
pub(crate) struct Autoscale {
    /// The workload
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// The fewest pods
    #[arg(long, value_name = "COUNT")]
    min: Option<u32>,
    /// The most pods
    #[arg(long, value_name = "COUNT")]
    max: u32,
    /// The use of CPU to aim at, as a share of what is requested
    #[arg(long, value_name = "PERCENT")]
    cpu_percent: Option<u32>,
    /// The autoscaler's name [default: the workload's]
    #[arg(long)]
    name: Option<String>,
}

impl Autoscale {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let target = Targets::of(&self.target).one(link).await?;
        let metrics = self.cpu_percent.map(|percent| {
            json!([{ "type": "Resource", "resource": { "name": "cpu", "target": { "type": "Utilization", "averageUtilization": percent } } }])
        });
        let content = object!({ "spec": {
            "scaleTargetRef": { "apiVersion": target.text("apiVersion"), "kind": target.kind(), "name": target.name() },
            "minReplicas": self.min, "maxReplicas": self.max, "metrics": metrics,
        } });
        let name = self.name.as_deref().unwrap_or(target.name());
        Ok(new_object(link, "horizontalpodautoscalers.v2.autoscaling", name, content).await?.into())
    }
}

#[derive(clap::Args)]
pub(crate) struct Expose {
    /// The object whose pods the Service leads to
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// The Service's port [default: those that its containers declare]
    #[arg(long)]
    port: Option<u16>,
    /// The container's port, by number or name [default: --port]
    #[arg(long, value_name = "PORT", requires = "port")]
    target_port: Option<String>,
    /// The protocol of --port
    #[arg(long, value_parser = ["TCP", "UDP", "SCTP"], requires = "port")]
    protocol: Option<String>,
    /// The Service's type
    #[arg(long = "type", value_name = "TYPE", value_parser = ["ClusterIP", "NodePort", "LoadBalancer"])]
    sort: Option<String>,
    /// The Service's name [default: the workload's]
    #[arg(long)]
    name: Option<String>,
}

pub(super) fn number_or_name(text: &str) -> serde_json::Value {
    text.parse::<i64>().map_or(text.into(), Into::into)
}

impl Expose {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let target = Targets::of(&self.target).one(link).await?;
        let selector = match target.kind() {
            "Pod" => target.entries("metadata.labels"),
            "Service" | "ReplicationController" => target.entries("spec.selector"),
            _ => target.entries("spec.selector.matchLabels"),
        };
        if selector.is_empty() || !target.items("spec.selector.matchExpressions").is_empty() {
            return Err(usage(format_args!("{} has no plain labels for a Service to select", target.title())));
        }
        let declared =
            target.template().into_iter().flat_map(|it| it.items("spec.containers")).flat_map(|it| it.items("ports"));
        let ports = match self.port {
            Some(port) => vec![json!({ "port": port, "targetPort": self.target_port.as_deref().map(number_or_name), "protocol": self.protocol })],
            None => Vec::from_iter(declared.enumerate().map(|(at, port)| {
                json!({ "name": format!("port-{}", at + 1), "port": port.int("containerPort"), "protocol": port.find("protocol") })
            })),
        };
        if ports.is_empty() {
            return Err(usage("it declares no port: give --port"));
        }
        let spec = json!({ "selector": Value::from(selector.clone()), "ports": ports, "type": self.sort });
        let content = object!({ "metadata": { "labels": target.find("metadata.labels") }, "spec": spec });
        Ok(new_object(link, "services", self.name.as_deref().unwrap_or(target.name()), content).await?.into())
    }
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The pod's name
    name: String,
    /// The container's image
    #[arg(long)]
    image: String,
    /// A variable, as KEY=VALUE
    #[arg(long, value_name = "KEY=VALUE")]
    env: Vec<String>,
    /// The pod's labels [default: run=NAME]
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',')]
    labels: Vec<String>,
    /// A port to declare
    #[arg(long)]
    port: Option<u16>,
    /// When a container that has ended is started again
    #[arg(long, value_parser = ["Always", "OnFailure", "Never"], default_value = "Always")]
    restart: String,
    /// Take the words after -- for the command, and not for its arguments
    #[arg(long, requires = "arguments")]
    command: bool,
    /// The container's arguments
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

impl Run {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let variables =
            Vec::from_iter(pairs(&self.env)?.iter().map(|(name, value)| json!({ "name": name, "value": value })));
        let labels = if self.labels.is_empty() { object!({ "run": self.name }) } else { pairs(&self.labels)? };
        let container = json!({
            "name": self.name, "image": self.image, "env": variables, "ports": self.port.map(|port| [json!({ "containerPort": port })]),
            (if self.command { "command" } else { "args" }): self.arguments,
        });
        let content = object!({ "metadata": { "labels": Value::from(labels) }, "spec": { "containers": [container], "restartPolicy": self.restart } });
        Ok(new_object(link, "pods", &self.name, content).await?.into())
    }
}
