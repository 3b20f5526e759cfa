//! `coracle clock`.

use std::time::Duration;

use anyhow::Result;
use http::Method;
use jiff::SignedDuration;
use serde_json::json;

use crate::connect::Whereabouts;
use crate::{remote, say};

const ROUTE: &str = "/coracle/v1/clock";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the cluster's time
    Show(Whereabouts),
    /// Move time forward, firing each timer on the way, and wait until the cluster has settled
    Advance {
        /// Such as 90s, 1h30m or 7d; 0 only waits
        #[arg(value_parser = coracle_client::duration::parse)]
        duration: Duration,
        #[command(flatten)]
        cluster: Whereabouts,
    },
}

pub(crate) async fn run(command: Command) -> Result<()> {
    let clock = match command {
        Command::Show(cluster) => remote::get(&cluster.connect().await?, ROUTE).await?,
        Command::Advance { duration, cluster } => {
            let order = json!({ "advanceSeconds": duration.as_secs_f64() }).to_string();
            remote::call(&cluster.connect_patiently().await?, Method::POST, ROUTE, order.into()).await?
        }
    };
    let now = remote::text(&clock["now"]);
    match SignedDuration::try_from_secs_f64(clock["leadSeconds"].as_f64().unwrap_or(0.0))? {
        SignedDuration::ZERO => say(now),
        lead => say(format_args!("{now} ({lead:#} ahead)")),
    }
    Ok(())
}
