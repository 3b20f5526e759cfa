//! The figures of docs/performance.md. `cargo xtask bench` runs this with upstream's programs on the PATH.
//! `CORACLE` may give the absolute path of another binary to measure.

mod api;
mod beside;
mod chart;
mod large;
mod objects;
mod plane;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use beside::Figure;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use plane::Side;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    #[arg(default_values = ["footprint", "requests", "rollout"])]
    groups: Vec<Group>,
    /// How often upstream and coracle take turns. Each figure is the middle one
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The sizes of a large cluster [default: 15000,150000, and 15000 for churn]
    #[arg(long, value_delimiter = ',', value_parser = RangedU64ValueParser::<usize>::new().range(300..))]
    pods: Vec<usize>,
    /// How long churn lasts
    #[arg(long, default_value_t = 60)]
    minutes: u32,
    /// Draw the ratios into this SVG file, named from the project's root
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Cargo gives this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _from_cargo: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// Beside upstream: start time and memory
    Footprint,
    /// Beside upstream: CPU for each sort of request
    Requests,
    /// Beside upstream: from Deployments to bound pods
    Rollout,
    /// A large cluster: its rollout, latency, lists, watches and restart
    Scale,
    /// That rollout, with anti-affinity and topology spread on every pod
    Spread,
    /// Memory and disk while pods are replaced without end
    Churn,
    /// CPU with nothing to do
    Idle,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (options, mut ratios) = (Options::parse(), Vec::new());
    let sizes = |usual: &[usize]| if options.pods.is_empty() { usual.to_vec() } else { options.pods.clone() };
    for group in &options.groups {
        match group {
            Group::Footprint => ratios.extend(compare(options.runs, beside::footprint).await?),
            Group::Requests => ratios.extend(compare(options.runs, beside::requests).await?),
            Group::Rollout => ratios.extend(compare(options.runs, beside::rollout).await?),
            Group::Scale => in_turn(sizes(&[15_000, 150_000]), large::scale).await?,
            Group::Spread => in_turn(sizes(&[15_000, 150_000]), large::spread).await?,
            Group::Churn => in_turn(sizes(&[15_000]), async |pods| large::churn(pods, options.minutes).await).await?,
            Group::Idle => large::idle().await?,
        }
    }
    let Some(file) = options.chart else { return Ok(()) };
    // Cargo runs a benchmark in its crate's folder.
    std::fs::write(Path::new("../..").join(&file), chart::draw(&ratios))
        .with_context(|| format!("cannot write {}", file.display()))
}

async fn in_turn(sizes: Vec<usize>, measure: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    for pods in sizes {
        measure(pods).await?;
    }
    Ok(())
}

/// Prints the rows of a table, and gives their ratios.
async fn compare(runs: u16, measure: impl AsyncFn(Side) -> Result<Vec<Figure>>) -> Result<Vec<(&'static str, f64)>> {
    let mut turns = Vec::new();
    for _ in 0..runs {
        turns.push([measure(Side::Upstream).await?, measure(Side::Coracle).await?]);
    }
    let rows = turns[0][0].iter().enumerate().map(|(row, (name, unit, _))| {
        let [upstream, coracle] = [0, 1].map(|side| {
            let mut amounts = Vec::from_iter(turns.iter().map(|turn| turn[side][row].2));
            amounts.sort_by(f64::total_cmp);
            amounts[amounts.len() / 2]
        });
        let ratio = upstream / coracle;
        println!("| {name} | {} {unit} | {} {unit} | {}x |", rounded(upstream), rounded(coracle), rounded(ratio));
        (*name, ratio)
    });
    Ok(rows.collect())
}

/// To two digits, or to a whole number.
fn rounded(amount: f64) -> String {
    format!("{amount:.0$}", usize::from(amount < 10.0) + usize::from(amount < 1.0))
}
