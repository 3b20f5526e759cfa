//! `coracle node add`.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceSlice};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};

use super::blueprint::Blueprint;
use crate::connect::{Whereabouts, plain};
use crate::say;

const AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many nodes to add
    #[arg(value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    count: u16,
    #[command(flatten)]
    blueprint: Blueprint,
    #[command(flatten)]
    cluster: Whereabouts,
}

pub(super) async fn run(Options { count, blueprint, cluster }: Options) -> Result<()> {
    let client = cluster.connect().await?;
    let present = Api::<Node>::all(client.clone()).list_metadata(&ListParams::default()).await.map_err(plain)?;
    let numbers = present.iter().filter_map(|node| node.name_any().strip_prefix("node-")?.parse::<u32>().ok());
    let first = u64::from(numbers.max().unwrap_or(0)) + 1;
    let adder = Adder { client, blueprint, first };

    // One node of each zone is tried first, so that a flag which the cluster refuses leaves nothing half made.
    let (trial, for_real) = (PostParams { dry_run: true, ..manager() }, manager());
    adder.add_classes(&trial).await?;
    for turn in 0..adder.blueprint.variety().min(count.into()) {
        adder.add_node(turn, &trial).await?;
    }
    adder.add_classes(&for_real).await?;
    let added = stream::iter(0..count.into()).map(|turn| adder.add_node(turn, &for_real)).buffered(AT_ONCE);
    added.map_ok(|name| say(format_args!("node/{name} created"))).try_collect().await
}

fn manager() -> PostParams {
    PostParams { field_manager: Some("coracle".into()), ..PostParams::default() }
}

struct Adder {
    client: Client,
    blueprint: Blueprint,
    first: u64,
}

impl Adder {
    /// A class that exists is left as it is.
    async fn add_classes(&self, how: &PostParams) -> Result<()> {
        for class in self.blueprint.device_classes() {
            match Api::<DeviceClass>::all(self.client.clone()).create(how, &class).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                Err(refusal) => return Err(plain(refusal)),
                Ok(class) if !how.dry_run => {
                    say(format_args!("deviceclass.resource.k8s.io/{} created", class.name_any()))
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }

    async fn add_node(&self, turn: usize, how: &PostParams) -> Result<String> {
        let name = format!("node-{}", self.first + turn as u64);
        let add = async {
            let node = Api::<Node>::all(self.client.clone()).create(how, &self.blueprint.node(&name, turn)).await?;
            for slice in self.blueprint.resource_slices(&node) {
                Api::<ResourceSlice>::all(self.client.clone()).create(how, &slice).await?;
            }
            Ok(())
        };
        add.await.map_err(plain).with_context(|| format!("cannot add {name}"))?;
        Ok(name)
    }
}
