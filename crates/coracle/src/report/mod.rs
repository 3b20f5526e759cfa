//! `coracle report`.

mod page;
mod pending;
mod table;
mod tally;

use std::path::PathBuf;

use anyhow::{Context, Result};
use coracle_api::core::v1::{Node, Pod, shape};
use coracle_client::Pages;
use tally::Tally;

use crate::connect::Whereabouts;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print tables, or JSON
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Write a page with charts to this file, and print nothing
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    cluster: Whereabouts,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let (client, url) = options.cluster.reach().await?;
    let mut tally = Tally::default();
    let listed = async {
        let nodes = Pages::new(&client, "/api/v1/nodes").in_protobuf::<shape::NodeList>();
        nodes.for_each(|node| tally.add_node(Node::of(node))).await.context("cannot list nodes")?;
        let pods = Pages::new(&client, "/api/v1/pods").in_protobuf::<shape::PodList>();
        pods.for_each(|pod| tally.add_pod(Pod::of(pod))).await.context("cannot list pods")
    };
    listed.await.with_context(|| format!("cannot read the cluster at {url}"))?;
    let report = tally.finish(url.to_string().trim_end_matches('/'));
    match (&options.html, options.output) {
        (Some(file), _) => {
            std::fs::write(file, page::render(&report)?).with_context(|| format!("cannot write {}", file.display()))
        }
        (None, Format::Json) => output::print_json(&report),
        (None, Format::Text) => output::print(|out| table::write(&report, out)),
    }
}
