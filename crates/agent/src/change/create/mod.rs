//! `create`, from files or from flags.

mod data;
mod network;
mod rbac;
mod workloads;

use std::path::PathBuf;

use coracle_object::{Map, Value};

use super::manifests::Files;
use super::token::Token;
use super::workloads::number_or_name;
use super::{new_object, pairs};
use crate::error::{Result, usage};
use crate::link::Link;
use crate::loose::object;
use crate::plan::Proposal;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Create {
    /// A file or folder of manifests, or - for standard input
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    #[command(subcommand)]
    generator: Option<Generator>,
}

#[derive(clap::Subcommand)]
enum Generator {
    /// A Namespace
    #[command(visible_alias = "ns")]
    Namespace {
        /// The new object's name
        name: String,
    },
    /// A ServiceAccount
    #[command(visible_alias = "sa")]
    Serviceaccount {
        /// The new object's name
        name: String,
    },
    /// A ConfigMap
    #[command(visible_alias = "cm")]
    Configmap(data::Entries),
    /// A Secret
    #[command(subcommand)]
    Secret(data::Secret),
    /// A Deployment
    #[command(visible_alias = "deploy")]
    Deployment(workloads::Deployment),
    /// A Job
    Job(workloads::Job),
    /// A CronJob
    #[command(visible_alias = "cj")]
    Cronjob(workloads::CronJob),
    /// A Service for the pods with the label app=NAME
    #[command(visible_alias = "svc")]
    Service(network::Service),
    /// An Ingress
    #[command(visible_alias = "ing")]
    Ingress(network::Ingress),
    /// A Role
    Role(rbac::Role),
    /// A ClusterRole
    Clusterrole(rbac::Role),
    /// A RoleBinding
    Rolebinding(rbac::Binding),
    /// A ClusterRoleBinding
    Clusterrolebinding(rbac::Binding),
    /// A ResourceQuota
    #[command(visible_alias = "resourcequota")]
    Quota {
        /// The new object's name
        name: String,
        /// Such as pods=10,cpu=4
        #[arg(long, value_name = "AMOUNTS", value_delimiter = ',', required = true)]
        hard: Vec<String>,
        /// Count only pods of these sorts, such as BestEffort
        #[arg(long, value_name = "SCOPE", value_delimiter = ',')]
        scopes: Vec<String>,
    },
    /// A PodDisruptionBudget
    #[command(visible_alias = "pdb")]
    Poddisruptionbudget {
        /// The new object's name
        name: String,
        /// The labels of its pods
        #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', required = true)]
        selector: Vec<String>,
        /// How many must stay, as a number or a percentage
        #[arg(
            long,
            value_name = "COUNT",
            required_unless_present = "max_unavailable",
            conflicts_with = "max_unavailable"
        )]
        min_available: Option<String>,
        /// How many may be away, as a number or a percentage
        #[arg(long, value_name = "COUNT")]
        max_unavailable: Option<String>,
    },
    /// A PriorityClass
    #[command(visible_alias = "pc")]
    Priorityclass {
        /// The new object's name
        name: String,
        /// The priority. Higher goes first
        #[arg(long, allow_negative_numbers = true)]
        value: i32,
        /// Give it to pods that name no class
        #[arg(long)]
        global_default: bool,
        /// What it is for
        #[arg(long)]
        description: Option<String>,
        /// Whether its pods push others out
        #[arg(long, value_parser = ["PreemptLowerPriority", "Never"])]
        preemption_policy: Option<String>,
    },
    /// A ServiceAccount's token, into a file
    Token(Token),
}

impl Create {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        use Generator::*;
        let generator = match (&self.generator, self.filename.is_empty()) {
            (Some(generator), true) => generator,
            (None, false) => return Files { filename: self.filename.clone() }.create(link).await,
            _ => return Err(usage("create takes either -f or a type")),
        };
        let (kind, name, content) = match generator {
            Namespace { name } => ("namespaces", name, Map::new()),
            Serviceaccount { name } => ("serviceaccounts", name, Map::new()),
            Configmap(entries) => ("configmaps", &entries.name, entries.config_map(link.call)?),
            Secret(secret) => ("secrets", secret.name(), secret.content(link.call)?),
            Deployment(it) => ("deployments.apps", &it.name, it.content()),
            Job(it) => ("jobs.batch", &it.name, it.content(link).await?),
            Cronjob(it) => ("cronjobs.batch", &it.name, it.content()),
            Service(it) => ("services", &it.name, it.content()?),
            Ingress(it) => ("ingresses.networking.k8s.io", &it.name, it.content()?),
            Role(it) => ("roles.rbac.authorization.k8s.io", &it.name, it.content(link).await?),
            Clusterrole(it) => ("clusterroles.rbac.authorization.k8s.io", &it.name, it.content(link).await?),
            Rolebinding(it) => ("rolebindings.rbac.authorization.k8s.io", &it.name, it.content()?),
            Clusterrolebinding(it) => ("clusterrolebindings.rbac.authorization.k8s.io", &it.name, it.content()?),
            Quota { name, hard, scopes } => {
                ("resourcequotas", name, object!({ "spec": { "hard": Value::from(pairs(hard)?), "scopes": scopes } }))
            }
            Poddisruptionbudget { name, selector, min_available, max_unavailable } => {
                let [least, most] = [min_available, max_unavailable].map(|count| count.as_deref().map(number_or_name));
                let selector = serde_json::json!({ "matchLabels": Value::from(pairs(selector)?) });
                (
                    "poddisruptionbudgets.policy",
                    name,
                    object!({ "spec": { "selector": selector, "minAvailable": least, "maxUnavailable": most } }),
                )
            }
            Priorityclass { name, value, global_default, description, preemption_policy } => {
                let content = object!({ "value": value, "globalDefault": global_default, "description": description, "preemptionPolicy": preemption_policy });
                ("priorityclasses.scheduling.k8s.io", name, content)
            }
            Token(token) => return token.propose(link).await,
        };
        Ok(new_object(link, kind, name, content).await?.into())
    }
}
