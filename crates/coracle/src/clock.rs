//! `coracle clock`.

use std::time::Duration;

use anyhow::Result;
use http::Method;
use jiff::{SignedDuration, Span, SpanRelativeTo};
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
        #[arg(value_parser = duration)]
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

/// Go's spelling, and days and weeks besides.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_days = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let parsed = coracle_object::duration::parse(text).or_else(with_days);
    parsed.and_then(|duration| duration.try_into().ok()).ok_or("expected a duration such as 90s, 1h30m or 7d")
}
