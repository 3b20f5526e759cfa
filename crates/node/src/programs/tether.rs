//! Starts a program so that it dies with coracle, even a coracle that is killed.
//!
//! A process can ask that only for itself. So coracle runs itself under another name, asks, and becomes the program.

use std::io::Write;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, ExitCode};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::linux;

pub(crate) const NAME: &str = "coracle-tether";

pub(super) fn command(program: &str) -> Command {
    // This path leads to the running binary even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    // In a group of its own, Ctrl-C reaches it only through coracle.
    command.arg0(NAME).arg(process::id().to_string()).arg(program).process_group(0).kill_on_drop(true);
    command
}

pub(crate) fn run() -> ExitCode {
    if let Err(error) = become_program() {
        let _ = writeln!(std::io::stderr(), "{NAME}: {error:#}");
    }
    ExitCode::FAILURE
}

fn become_program() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let (parent, program) = arguments.next().zip(arguments.next()).context("expected a parent's id and a program")?;
    linux::die_with_parent()?;
    ensure!(parent == *parent_id().to_string(), "coracle has already ended");
    let error = process::Command::new(&program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}
