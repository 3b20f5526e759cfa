//! `coracle node token`, `join` and `reset`.

use std::time::Duration;

use anyhow::{Result, ensure};
use coracle_node::{Invitation, Machine, Node, Pin, Server, Token, VOLUMES};

use crate::connect::Whereabouts;
use crate::say;

const LONGEST_TOKEN: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(clap::Args)]
pub(crate) struct TokenOptions {
    /// How long the command works, up to 168h
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = coracle_client::duration::positive)]
    ttl: Duration,
    #[command(flatten)]
    cluster: Whereabouts,
}

#[derive(clap::Args)]
pub(crate) struct JoinOptions {
    /// The cluster's API. Leave it out to run a node that has already joined
    #[arg(value_name = "URL", requires_all = ["token", "discovery_token_ca_cert_hash"])]
    server: Option<Server>,
    /// A bootstrap token
    #[arg(long, requires = "server")]
    token: Option<Token>,
    /// The pin of the cluster's certificate authority
    #[arg(long, value_name = "sha256:HEX", requires = "server")]
    discovery_token_ca_cert_hash: Option<Pin>,
    #[command(flatten)]
    machine: coracle_node::Options,
}

#[derive(clap::Args)]
pub(crate) struct ResetOptions {
    /// Also delete what pods have kept in local volumes
    #[arg(long)]
    delete_volumes: bool,
}

pub(super) async fn token(TokenOptions { ttl, cluster }: TokenOptions) -> Result<()> {
    ensure!(ttl <= LONGEST_TOKEN, "a token can last at most 168h");
    let Invitation { server, token, pin } = coracle_node::invite(&cluster.connect().await?, ttl).await?;
    let server = server.to_string();
    let server = shlex::try_quote(&server)?;
    say(format_args!("coracle node join {server} --token {token} --discovery-token-ca-cert-hash {pin}"));
    Ok(())
}

pub(super) async fn join(options: JoinOptions) -> Result<()> {
    let stop = crate::stop_signal()?;
    let mut running = None;
    let result = tokio::select! {
        failure = join_and_run(options, &mut running) => failure,
        _ = stop => Ok(()),
    };
    if let Some(node) = running {
        node.stop().await;
    }
    result
}

/// Returns only if something fails. The node is left in `running`, for the caller to stop.
async fn join_and_run(options: JoinOptions, running: &mut Option<Node>) -> Result<()> {
    let node = match (options.server, options.token, options.discovery_token_ca_cert_hash) {
        (Some(server), Some(token), Some(pin)) => {
            Machine::inspect().await?.join(&Invitation { server, token, pin }, options.machine).await?
        }
        _ => {
            ensure!(options.machine == Default::default(), "a node keeps its flags: join again to change them");
            Machine::inspect().await?.resume().await?
        }
    };
    say("Starting containerd, the kubelet and kube-proxy. Ctrl-C stops them, and leaves pods running.");
    Err(follow(running.insert(node)).await)
}

pub(crate) async fn follow(node: &mut Node) -> anyhow::Error {
    node.follow(|name| say(format_args!("This machine is the node {name}, which is Ready."))).await
}

pub(super) async fn reset(ResetOptions { delete_volumes }: ResetOptions) -> Result<()> {
    match coracle_node::reset(delete_volumes).await? {
        true => say("This machine is no longer a node. `kubectl delete node` removes it from its cluster."),
        false => say("This machine is not a node."),
    }
    if coracle_node::has_volumes() {
        say(format_args!("Its volumes are kept in {VOLUMES}: --delete-volumes removes them."));
    }
    Ok(())
}
