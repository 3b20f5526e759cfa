//! `coracle fault`.

use std::time::Duration;

use anyhow::Result;
use coracle_server::{Fault, WatchFault};
use http::Method;
use jiff::SignedDuration;
use serde_json::Value;

use crate::connect::Whereabouts;
use crate::output::{Format, Inert};
use crate::{remote, say};

const ROUTE: &str = "/coracle/v1/faults";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make some of outside clients' requests or watches fail
    Add(Box<Options>),
    /// Show the faults, and how often each has struck
    List {
        /// Print a table, or JSON
        #[arg(short, long, value_name = "FORMAT", default_value = "text", default_value_if("json", "true", "json"))]
        output: Format,
        /// Short for --output json
        #[arg(long, conflicts_with = "output")]
        json: bool,
        #[command(flatten)]
        cluster: Whereabouts,
    },
    /// Remove one fault, or all
    Clear {
        /// As `fault list` shows it [default: all]
        id: Option<u64>,
        #[command(flatten)]
        cluster: Whereabouts,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("effect").required(true).multiple(true))]
pub(crate) struct Options {
    #[command(flatten)]
    cluster: Whereabouts,

    /// Only these verbs, as roles spell them
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Which requests")]
    verb: Vec<String>,
    /// Only this resource: secrets, deployments.apps, pods/status, pods/* or */status
    #[arg(long, help_heading = "Which requests")]
    resource: Option<String>,
    /// Only in this namespace
    #[arg(long, short, help_heading = "Which requests")]
    namespace: Option<String>,
    /// Only for the object of this name
    #[arg(long, help_heading = "Which requests")]
    name: Option<String>,
    /// Only from this user, such as system:serviceaccount:NAMESPACE:NAME
    #[arg(long, help_heading = "Which requests")]
    user: Option<String>,
    /// Only this share of them, above 0 and up to 1
    #[arg(long, value_name = "P", help_heading = "Which requests")]
    probability: Option<f64>,
    /// The same seed strikes the same requests [default: 0]
    #[arg(long, value_name = "N", requires = "probability", help_heading = "Which requests")]
    seed: Option<u64>,
    /// Only the first N
    #[arg(long, value_name = "N", help_heading = "Which requests")]
    times: Option<u64>,

    /// Refuse with this HTTP status
    #[arg(long, value_name = "CODE", group = "effect", help_heading = "What happens")]
    status: Option<u16>,
    /// Wait this long first
    #[arg(long, value_name = "DURATION", value_parser = coracle_client::duration::parse, group = "effect", help_heading = "What happens")]
    delay: Option<Duration>,
    /// Carry the request out, and then break off, or give --status, in place of the reply
    #[arg(long, group = "effect", help_heading = "What happens")]
    lose_reply: bool,
    /// Break off watches, those that are open too
    #[arg(long, group = "effect", conflicts_with = "expire_watch", help_heading = "What happens")]
    drop_watch: bool,
    /// End watches with 410 Expired, so that their clients list again
    #[arg(long, group = "effect", help_heading = "What happens")]
    expire_watch: bool,
    /// Hold back watches' events for this long
    #[arg(long, value_name = "DURATION", value_parser = coracle_client::duration::parse, group = "effect", help_heading = "What happens")]
    lag_watch: Option<Duration>,
}

pub(crate) async fn run(command: Command) -> Result<()> {
    match command {
        Command::Add(options) => {
            let (client, fault) = (options.cluster.connect().await?, serde_json::to_vec(&options.into_fault())?);
            let added = remote::call(&client, Method::POST, ROUTE, fault).await?;
            say(format_args!("fault {} added", added["id"]));
        }
        Command::List { output, cluster, .. } => {
            let all = remote::get(&cluster.connect().await?, ROUTE).await?;
            say(if output == Format::Json { format!("{all:#}") } else { table(remote::items(&all["items"]))? });
        }
        Command::Clear { id, cluster } => {
            let route = id.map_or_else(|| ROUTE.into(), |id| format!("{ROUTE}/{id}"));
            let removed = remote::call(&cluster.connect().await?, Method::DELETE, &route, Vec::new()).await?;
            remote::items(&removed["items"]).iter().for_each(|it| say(format_args!("fault {} cleared", it["id"])));
        }
    }
    Ok(())
}

impl Options {
    fn into_fault(self) -> Fault {
        Fault {
            verbs: self.verb,
            resource: self.resource,
            namespace: self.namespace,
            name: self.name,
            user: self.user,
            probability: self.probability,
            seed: self.seed.unwrap_or_default(),
            times: self.times,
            status: self.status,
            delay_seconds: self.delay.as_ref().map(Duration::as_secs_f64),
            lose_reply: self.lose_reply,
            watch: self.drop_watch.then_some(WatchFault::Drop).or(self.expire_watch.then_some(WatchFault::Expire)),
            lag_seconds: self.lag_watch.as_ref().map(Duration::as_secs_f64),
        }
    }
}

fn table(faults: &[Value]) -> Result<String> {
    let mut lines = vec!["ID     HITS     FAULT".to_owned()];
    for each in faults {
        let (id, hits) = (each["id"].to_string(), each["hits"].to_string());
        lines.push(format!("{id:<6} {hits:<8} {}", flags(serde_json::from_value(each["fault"].clone())?)));
    }
    Ok(lines.join("\n"))
}

/// The flags that would add it again.
fn flags(fault: Fault) -> String {
    let time =
        |seconds| format!("{:#}", SignedDuration::try_from_secs_f64(seconds).unwrap_or_default()).replace(' ', "");
    let values = [
        ("verb", Some(fault.verbs.join(",")).filter(|verbs| !verbs.is_empty())),
        ("resource", fault.resource),
        ("namespace", fault.namespace),
        ("name", fault.name),
        ("user", fault.user),
        ("probability", fault.probability.map(|chance| chance.to_string())),
        ("seed", fault.probability.map(|_| fault.seed.to_string())),
        ("times", fault.times.map(|times| times.to_string())),
        ("status", fault.status.map(|code| code.to_string())),
        ("delay", fault.delay_seconds.map(time)),
        ("lag-watch", fault.lag_seconds.map(time)),
    ];
    let switches = [
        ("lose-reply", fault.lose_reply),
        ("drop-watch", fault.watch == Some(WatchFault::Drop)),
        ("expire-watch", fault.watch == Some(WatchFault::Expire)),
    ];
    let values = values.into_iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", quoted(&value?))));
    let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| format!("--{flag}"));
    values.chain(switches).collect::<Vec<_>>().join(" ")
}

fn quoted(value: &str) -> String {
    // Quoting fails only for a NUL, which is spelled out by then.
    shlex::try_quote(&Inert(value).to_string()).map(String::from).unwrap_or_default()
}
