//! The `coracle` command.

mod access;
mod connect;
mod encryption;
mod kubeconfig;
mod manifests;
mod node;
mod output;
mod report;
mod traffic;
mod up;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Objects are many small allocations that pass between threads, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about = "A Kubernetes 1.34 control plane in one small binary")]
enum Command {
    /// Run a cluster in the foreground, until SIGINT or SIGTERM
    Up(Box<up::Options>),
    /// Change the nodes of a running cluster
    #[command(subcommand)]
    Node(Box<node::Command>),
    /// Show any cluster's capacity, how its nodes are packed, and why pods are pending
    Report(report::Options),
    /// Find all that a cluster would say of manifests, without starting one
    Check(manifests::check::Options),
    /// Rewrite manifests from removed API versions to served ones
    Convert(manifests::convert::Options),
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    match run(command) {
        Ok(status) => status,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "coracle: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Up(options) => complete(up::run(*options)),
        Command::Node(command) => complete(node::run(*command)),
        Command::Report(options) => complete(report::run(options)),
        Command::Check(options) => manifests::check::run(options),
        Command::Convert(options) => manifests::convert::run(options),
    }
}

fn complete(task: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(task);
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

/// Prints a line, unless no one is left to read it: a closed pipe is no reason to stop a cluster.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
