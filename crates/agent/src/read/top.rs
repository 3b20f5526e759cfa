//! `top`.

use std::cmp::Reverse;

use coracle_object::{Quantity, Value};
use itertools::Itertools;

use super::describe::share;
use super::{DEFAULT_ROWS, row_limit};
use crate::answer::{Answer, Doc, record};
use crate::error::{Code, Result, usage};
use crate::link::{Link, Selectors, Targets};
use crate::loose::Loose;

#[derive(clap::Args)]
pub(crate) struct Top {
    /// pods or nodes
    #[arg(value_name = "TYPE")]
    kind: String,
    /// Only this one
    name: Option<String>,
    #[command(flatten)]
    selectors: Selectors,
    /// What the greatest users, which come first, are judged by
    #[arg(long, value_name = "RESOURCE", default_value = "cpu", value_parser = ["cpu", "memory"])]
    sort_by: String,
    /// A row for each container
    #[arg(long)]
    containers: bool,
    /// The most rows
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS, value_parser = row_limit())]
    limit: u16,
}

impl Top {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let plural = link.kind(&self.kind).await?.full_name();
        if plural != "pods" && (plural != "nodes" || self.containers) {
            return Err(usage("top takes pods or nodes, and --containers goes with pods"));
        }
        let metrics = format!("{plural}.metrics.k8s.io");
        link.kind(&metrics).await.map_err(|_| Code::ApiUnavailable.says("the cluster serves no metrics API"))?;
        let targets =
            Targets { selectors: self.selectors.clone(), ..Targets::of([&metrics].into_iter().chain(&self.name)) };
        let measured = targets.unredacted(link).await?;
        let nodes = if plural == "nodes" { link.all("nodes", "").await.unwrap_or_default() } else { Vec::new() };
        let nodes = std::collections::HashMap::<_, _>::from_iter(nodes.iter().map(|node| (node.name(), node)));
        let mut rows = Vec::new();
        for (_, object) in &measured {
            let whole = [Value::from(object.clone())];
            let parts = if plural == "nodes" { &whole } else { object.items("containers") };
            for group in parts.chunks(if self.containers { 1 } else { usize::MAX }) {
                let used = |resource| {
                    let amounts =
                        group.iter().filter_map(|part| part.find("usage").text(resource).parse::<Quantity>().ok());
                    amounts.fold(Quantity::ZERO, |total, amount| total + amount)
                };
                let percent = |resource| {
                    share(used(resource), nodes.get(object.name())?.find("status.allocatable").text(resource))
                };
                let row = record! {
                    "namespace": Some(object.namespace()).filter(|_| self.selectors.all_namespaces),
                    "name": object.name(),
                    "container": self.containers.then(|| group[0].text("name")),
                    "millicores": used("cpu").millis(),
                    "cpuPercent": percent("cpu"),
                    "MiB": used("memory").units() >> 20,
                    "memoryPercent": percent("memory"),
                };
                rows.push((used(&self.sort_by), row));
            }
        }
        let total = Some(rows.len()).filter(|total| *total == 0 || *total > self.limit.into());
        let rows =
            rows.into_iter().sorted_by_key(|(used, _)| Reverse(*used)).take(self.limit.into()).map(|(_, row)| row);
        Ok(Answer::default().with(&plural, Doc::table(rows)).and(record! { "total": total }))
    }
}
