//! `coracle check`.

mod answer;
mod fields;
mod pods;
mod sandbox;
mod stage;
mod stand_ins;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use coracle_registry::ServiceRanges;
use itertools::Itertools;
use serde::Serialize;

use super::finding::{Finding, Severity};
use super::read;
use crate::output::{self, Format, counted};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A manifest file, a folder of them, or `-` for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = namespace_name)]
    namespace: String,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Pass over custom resources whose definitions are not in the files
    #[arg(long)]
    skip_unknown_kinds: bool,
    /// Where Services get their addresses: one range, or one of each IP family with a comma between
    #[arg(long, value_name = "CIDRS", default_value = "10.96.0.0/16")]
    service_cluster_ip_range: ServiceRanges,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

fn namespace_name(name: &str) -> Result<String, String> {
    coracle_object::names::dns_label(name).map(|()| name.to_owned()).map_err(|why| why.to_string())
}

/// Its JSON is a promise.
#[derive(Serialize)]
struct Verdict {
    objects: usize,
    errors: usize,
    warnings: usize,
    problems: Vec<Finding>,
}

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let mut findings = Vec::new();
    let manifests = read::manifests(&options.paths, &mut findings);
    // Without an I/O driver, nothing on it can open a socket.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    findings.extend(runtime.block_on(trial::hold(&manifests, &options))?);

    let problems: Vec<Finding> = findings.into_iter().unique().sorted_by_key(Finding::position).collect();
    let count = |severity| problems.iter().filter(|finding| finding.remark.severity == severity).count();
    let (objects, errors, warnings) = (manifests.len(), count(Severity::Error), count(Severity::Warning));
    match options.output {
        Format::Json => output::print_json(&Verdict { objects, errors, warnings, problems })?,
        Format::Text => output::print(|out| {
            problems.iter().try_for_each(|finding| writeln!(out, "{finding}"))?;
            let [objects, errors] = [counted(objects, "object"), counted(errors, "error")];
            writeln!(out, "{objects}: {errors}, {}", counted(warnings, "warning"))
        })?,
    }
    Ok(if errors > 0 || options.strict && warnings > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
