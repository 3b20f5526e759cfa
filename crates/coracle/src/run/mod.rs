//! `coracle run`: a cluster for the length of one command.

pub(crate) mod janitor;

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

use anyhow::{Context, Result, anyhow};
use coracle_cluster::Cluster;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use self::janitor::Janitor;
use crate::flags::ClusterFlags;
use crate::{failure, kubeconfig, warn};

const PREFIX: &str = "coracle-run-";

/// As `env` and `timeout` have them, so that a script can tell these from the command's own.
pub(crate) const NO_CLUSTER: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// What to run, with KUBECONFIG set
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The hidden command by which a process enters itself for cleaning up, and then becomes the user's command.
pub(crate) const BECOME: &str = "become-for-run";

#[derive(clap::Args)]
pub(crate) struct Become {
    folder: PathBuf,
    program: OsString,
    arguments: Vec<OsString>,
}

impl Become {
    /// Returns only if it fails.
    pub(crate) fn run(self) -> ExitCode {
        let entered = janitor::enter(&self.folder);
        let error = entered.err().unwrap_or_else(|| process::Command::new(&self.program).args(self.arguments).exec());
        let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        failure(&anyhow!("cannot run {}: {error}", self.program.display()), status.into())
    }
}

type Signals = UnboundedReceiver<(i32, Cause)>;

pub(crate) async fn run(options: Options) -> Result<ExitCode> {
    let mut signals = listen_for_signals()?;
    let folder = tempfile::TempDir::with_prefix(PREFIX)?;
    let _janitor = Janitor::hire(folder.path()).context("cannot start the process that cleans up")?;
    let kubeconfig = options.cluster.kubeconfig.clone().unwrap_or_else(|| folder.path().join("kubeconfig"));
    let kubeconfig = std::path::absolute(kubeconfig)?;

    let cluster = tokio::select! {
        cluster = start(&options.cluster, &kubeconfig) => cluster?,
        Some(signal) = first_to_stop(&mut signals) => return Ok(killed_by(signal)),
    };
    let mut command = process::Command::new(std::env::current_exe()?);
    command.arg(BECOME).arg(folder.path()).arg("--").args(&options.command).env("KUBECONFIG", &kubeconfig);
    let code = supervise(command, folder.path(), &mut signals).await;
    cluster.shutdown().await;
    code
}

async fn start(flags: &ClusterFlags, kubeconfig: &Path) -> Result<Cluster> {
    kubeconfig::check_replaceable(kubeconfig)?;
    let builder = flags.builder(0, flags.data_dir.as_deref())?;
    let (cluster, applied) = flags.start(builder.test_controls(true)).await?;
    for object in &applied {
        object.warnings.iter().for_each(|warning| warn(format_args!("{object}: {warning}")));
    }
    // So that what was applied has got as far as it can without time passing.
    cluster.registry().clock().settled().await;
    kubeconfig::write(kubeconfig, cluster.kubeconfig())?;
    Ok(cluster)
}

async fn supervise(mut command: process::Command, folder: &Path, signals: &mut Signals) -> Result<ExitCode> {
    // In a group of its own all that it starts can be reached, but it could not read from a terminal.
    let has_terminal = File::open("/dev/tty").is_ok();
    if !has_terminal {
        command.process_group(0);
    }
    let mut child = command.spawn().context("cannot start the command")?;
    let (id, kill) = (Pid::from_child(&child), if has_terminal { kill_process } else { kill_process_group });
    // Only now, since some programs are slow or break if they inherit a high limit on open files.
    crate::traffic::allow_more_connections();
    loop {
        if let Some(status) = child.try_wait()? {
            if has_terminal {
                janitor::strike_off(folder);
            }
            return Ok(status.signal().map_or_else(|| (status.code().unwrap_or(1) as u8).into(), killed_by));
        }
        match signals.recv().await.context("signals are no longer delivered")? {
            (SIGCHLD, _) => {}
            // The terminal has told the command too, and many take a second Ctrl-C for an order to skip cleaning up.
            (SIGINT | SIGQUIT, Cause::Kernel) if has_terminal => {}
            // It may have ended just now.
            (signal, _) => _ = Signal::from_named_raw(signal).map(|signal| kill(id, signal)),
        }
    }
}

/// Tokio's own signals do not say who sent them.
fn listen_for_signals() -> Result<Signals> {
    let mut signals = SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let (sender, receiver) = unbounded_channel();
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(move || signals.forever().try_for_each(|origin| sender.send((origin.signal, origin.cause))))?;
    Ok(receiver)
}

async fn first_to_stop(signals: &mut Signals) -> Option<i32> {
    loop {
        match signals.recv().await? {
            (SIGCHLD, _) => {}
            (signal, _) => return Some(signal),
        }
    }
}

fn killed_by(signal: i32) -> ExitCode {
    (128 + signal as u8).into()
}
