//! The `coracle` command.

mod access;
mod clock;
mod connect;
mod encryption;
mod envtest;
mod etcd;
mod fault;
mod flags;
mod kubeconfig;
mod manifests;
mod manual;
mod mesh;
mod node;
mod output;
mod report;
mod run;
mod snapshot;
mod traffic;
mod up;

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::{ExitCode, Termination};

use anyhow::Result;
use clap::Parser;
use coracle_client::{remote, warn};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Objects are many small allocations that pass between threads, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about = "A Kubernetes 1.34 control plane in one small binary")]
enum Command {
    /// Run a cluster in the foreground, until SIGINT or SIGTERM
    Up(Box<up::Options>),
    /// Run a command with KUBECONFIG set to a throwaway cluster
    Run(Box<run::Options>),
    /// Show or move a cluster's time
    #[command(subcommand)]
    Clock(clock::Command),
    /// Make a cluster fail its clients on purpose
    #[command(subcommand)]
    Fault(fault::Command),
    /// Save all of a cluster's objects, or bring them back
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Lay out stand-ins for envtest's etcd and kube-apiserver
    Envtest(envtest::Options),
    #[command(name = run::BECOME, hide = true)]
    Become(run::Become),
    #[command(name = run::janitor::COMMAND, hide = true)]
    Janitor { folder: PathBuf },
    /// Add simulated nodes to a cluster, or make this machine a real one
    #[command(subcommand)]
    Node(Box<node::Command>),
    /// Look into a cluster's ambient mesh
    #[command(subcommand)]
    Mesh(mesh::Command),
    /// Show any cluster's capacity, how its nodes are packed, and why pods are pending
    Report(report::Options),
    /// Find all that a cluster would say of manifests, without starting one
    Check(manifests::check::Options),
    /// Rewrite manifests from removed API versions to served ones
    Convert(manifests::convert::Options),
    /// Work on any cluster with short, redacted answers and planned writes, as AI agents need
    // Its own parser reads its words, so that no other command pays for building that.
    #[command(disable_help_flag = true)]
    Agent {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _words: Vec<std::ffi::OsString>,
    },
    /// Print a script that completes coracle's commands in a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command into a folder
    Manual {
        /// Where the pages go
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    if let Some(status) = coracle_node::run_if_disguised() {
        return status;
    }
    // For kube and tonic, which take the process's own.
    let _ = coracle_identity::tls_provider().install_default();
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    // These log failures that they also return, and past the agent's redactor.
    let silenced = ["kube_client", "rmcp"].map(|library| (library, LevelFilter::OFF));
    log.finish().with(Targets::new().with_default(LevelFilter::INFO).with_targets(silenced)).init();
    let ended = match envtest::disguise() {
        Some(program) => complete(envtest::stand_in(&program)),
        None => run(Command::parse()),
    };
    ended.unwrap_or_else(|error| failure(&error, ExitCode::FAILURE))
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Up(options) => complete(up::run(*options)),
        Command::Run(options) => complete(run::run(*options)).or_else(|why| Ok(failure(&why, run::NO_CLUSTER.into()))),
        Command::Become(command) => Ok(command.run()),
        Command::Janitor { folder } => Ok(run::janitor::clean_up(&folder)?.report()),
        Command::Clock(command) => complete(clock::run(command)),
        Command::Fault(command) => complete(fault::run(command)),
        Command::Snapshot(command) => complete(snapshot::run(command)),
        Command::Envtest(options) => envtest::lay_out(options).map(Termination::report),
        Command::Node(command) => complete(node::run(*command)),
        Command::Mesh(command) => complete(mesh::run(command)),
        Command::Report(options) => complete(report::run(options)),
        Command::Check(options) => manifests::check::run(options),
        Command::Convert(options) => manifests::convert::run(options),
        Command::Agent { .. } => Ok(coracle_agent::main(std::env::args_os().skip(2))),
        Command::Completion { shell } => manual::print_completion(shell).map(Termination::report),
        Command::Manual { folder } => manual::write_pages(&folder).map(Termination::report),
    }
}

fn complete(task: impl Future<Output = Result<impl Termination>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(task);
    runtime.shutdown_background();
    result.map(Termination::report)
}

/// Waits for SIGINT or SIGTERM, and names it. From this call on, neither ends the process by itself.
fn stop_signal() -> Result<impl Future<Output = &'static str>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => "SIGINT",
            _ = terminate.recv() => "SIGTERM",
        }
    })
}

fn failure(error: &anyhow::Error, status: ExitCode) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "coracle: {error:#}");
    status
}

/// Prints a line, unless no one is left to read it: a closed pipe is no reason to stop a cluster.
fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
