//! The `coracle` command.

mod connect;
mod kubeconfig;
mod manifests;
mod node;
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
    Up(up::Options),
    /// Change the nodes of a running cluster
    #[command(subcommand)]
    Node(node::Command),
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "coracle: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = match command {
        Command::Up(options) => runtime.block_on(up::run(options)),
        Command::Node(command) => runtime.block_on(node::run(command)),
    };
    runtime.shutdown_background();
    result
}

/// Prints a line, unless no one is left to read it: a closed pipe is no reason to stop a cluster.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
