//! `coracle mesh`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::Value;

use crate::connect::Whereabouts;
use crate::output::{self, Format, counted, table};
use crate::remote::{self, items, text};

const TYPES: [&str; 2] = ["addresses", "authorizations"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the proxies that are connected, what each has acknowledged, and what was refused
    Status {
        /// Print tables, or JSON
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
        #[command(flatten)]
        cluster: Whereabouts,
    },
}

pub(crate) async fn run(Command::Status { output, cluster }: Command) -> Result<()> {
    let status = remote::get(&cluster.connect().await?, "/coracle/v1/mesh").await?;
    match output {
        Format::Json => output::print_json(&status),
        Format::Text => output::print(|out| write(&status, out)),
    }
}

fn write(status: &Value, out: &mut dyn Write) -> io::Result<()> {
    let proxies = items(&status["proxies"]);
    for type_ in TYPES {
        writeln!(out, "{type_}: {}, at version {}", status[type_]["count"], status[type_]["version"])?;
    }
    writeln!(out, "{} open", counted(proxies.len(), "stream"))?;

    let rows = proxies.iter().map(|proxy| {
        let facts = ["id", "identity", "node", "since"].map(|key| text(&proxy[key]).to_owned());
        facts.into_iter().chain(TYPES.map(|type_| progress(&proxy[type_]))).collect()
    });
    table(out, "PROXY\tIDENTITY\tNODE\tSINCE\tADDRESSES\tAUTHORIZATIONS", rows)?;

    let by_proxies = proxies.iter().flat_map(|proxy| TYPES.map(|type_| (proxy, type_))).filter_map(|(proxy, type_)| {
        let (count, reason) = (proxy[type_]["refusals"].to_string(), proxy[type_]["lastRefusal"].as_str()?);
        Some(vec![text(&proxy["id"]).into(), text(&proxy["node"]).into(), type_.into(), count, reason.into()])
    });
    table(out, "REFUSED BY\tNODE\tTYPE\tTIMES\tLAST REASON", Vec::from_iter(by_proxies).into_iter())?;

    let calls = items(&status["refusals"]).iter().map(|refusal| {
        let [address, identity, time, reason] =
            ["address", "identity", "time", "reason"].map(|key| text(&refusal[key]));
        vec![address.into(), identity.into(), time.into(), refusal["count"].to_string(), reason.into()]
    });
    table(out, "REFUSED CALLER\tIDENTITY\tLAST\tTIMES\tREASON", calls)
}

/// `Acknowledged 7`, or `Waiting 9 (has 7)`.
fn progress(progress: &Value) -> String {
    let Some(state) = progress["state"].as_str() else { return String::new() };
    let [sent, acknowledged] = ["sent", "acknowledged"].map(|key| progress[key].as_u64());
    let shown = |version: Option<u64>| version.map_or("none".into(), |version| version.to_string());
    let behind = if sent == acknowledged { String::new() } else { format!(" (has {})", shown(acknowledged)) };
    format!("{state} {}{behind}{}", shown(sent), if progress["onDemand"] == true { ", on demand" } else { "" })
}
