//! `delete` and `evict`.

use std::path::PathBuf;

use coracle_object::Map;

use super::Scope;
use super::manifests::{Files, absent};
use crate::access::Grant;
use crate::error::{Code, Result, usage};
use crate::link::{Kind, Link, Targets};
use crate::plan::{Action, Proposal, Step};

#[derive(clap::Args)]
pub(crate) struct Delete {
    /// TYPE NAME..., TYPE/NAME..., or TYPE with a selector
    #[arg(value_name = "TARGET", required_unless_present = "filename")]
    targets: Vec<String>,
    /// The objects of these manifests
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["targets", "all", "selector", "field_selector", "all_namespaces"])]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    scope: Scope,
    /// What becomes of its dependents
    #[arg(long, default_value = "background", value_parser = ["background", "foreground", "orphan"])]
    cascade: String,
    /// How long a pod has to stop
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32))]
    grace_period: Option<u32>,
    /// Do not wait for a pod to stop. A person must approve
    #[arg(long)]
    force: bool,
    /// Take an object that is already gone for no change
    #[arg(long)]
    ignore_not_found: bool,
}

impl Delete {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let propagation = heck::ToUpperCamelCase::to_upper_camel_case(self.cascade.as_str());
        let grace_seconds = self.grace_period.or(self.force.then_some(0));
        let step = |kind: &Kind, object: &Map| {
            Step::on(kind, object, Action::Delete { propagation: propagation.clone(), grace_seconds })
        };
        if !self.filename.is_empty() {
            let each = |kind: &Kind, object: Map, live: Option<Map>| match live {
                None if !self.ignore_not_found => Err(absent(&object)),
                live => Ok(live.map(|live| step(kind, &live))),
            };
            let mut proposal = Files { filename: self.filename.clone() }.steps(link, each).await?;
            proposal.steps.reverse();
            return Ok(proposal);
        }
        let mut steps = Vec::new();
        for query in self.scope.targets(&self.targets)?.resolve(link).await? {
            match link.list_unredacted(&query).await {
                Err(error) if error.code == Code::ResourceNotFound && self.ignore_not_found => {}
                found => steps.extend(found?.iter().map(|object| step(&query.kind, object))),
            }
        }
        Ok(Proposal { grants: Vec::from_iter(self.scope.is_broad().then_some(Grant::BulkDelete)), ..steps.into() })
    }
}

#[derive(clap::Args)]
pub(crate) struct Evict {
    /// The pods
    #[arg(value_name = "POD", required = true)]
    pods: Vec<String>,
    /// How long a pod has to stop
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    grace_period: Option<u32>,
}

impl Evict {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let mut steps = Vec::new();
        for name in &self.pods {
            let (kind, pod) = Targets::named(name, "pods").one_unredacted(link).await?;
            if kind.full_name() != "pods" {
                return Err(usage("only a pod can be evicted"));
            }
            steps.push(Step::on(&kind, &pod, Action::Evict { grace_seconds: self.grace_period, is_patient: false }));
        }
        Ok(steps.into())
    }
}
