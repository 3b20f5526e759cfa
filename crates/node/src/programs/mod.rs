//! Keeps containerd, the kubelet and kube-proxy running.

pub(crate) mod config;
mod log;
pub(crate) mod tether;

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use self::log::Log;
use crate::layout;
use crate::machine::{Link, Membership};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIME_TO_STOP: Duration = Duration::from_secs(10);

pub(crate) struct Program {
    name: &'static str,
    arguments: Vec<OsString>,
}

impl Program {
    fn new(name: &'static str, arguments: &[&str]) -> Self {
        Self { name, arguments: arguments.iter().map(OsString::from).collect() }
    }

    pub(crate) fn containerd() -> Self {
        Self::new("containerd", &["--config", layout::CONTAINERD_CONFIG])
    }

    pub(crate) fn kubelet(membership: &Membership, link: Link) -> Self {
        let flags = [
            ["--config", layout::KUBELET_CONFIG],
            ["--kubeconfig", layout::KUBELET_KUBECONFIG],
            ["--bootstrap-kubeconfig", layout::BOOTSTRAP_KUBECONFIG],
            ["--hostname-override", &membership.name],
            ["--node-ip", &link.address.to_string()],
        ];
        let mut kubelet = Self::new("kubelet", flags.as_flattened());
        if let Some(folder) = &membership.options.kubelet_config_dir {
            kubelet.arguments.extend(["--config-dir".into(), folder.into()]);
        }
        kubelet
    }

    pub(crate) fn proxy() -> Self {
        Self::new("kube-proxy", &["--config", layout::PROXY_CONFIG])
    }

    /// Starts it once `precondition` is met, and again whenever it ends, until `stopped`.
    pub(crate) async fn supervise(self, precondition: impl Future<Output = ()>, mut stopped: watch::Receiver<bool>) {
        let mut running = None;
        let keep_running = async {
            precondition.await;
            let mut pause = FIRST_PAUSE;
            loop {
                let started = Instant::now();
                if let Err(end) = self.run(&mut running).await {
                    tracing::warn!("{end:#}");
                }
                pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
                sleep(pause).await;
            }
        };
        tokio::select! {
            _ = keep_running => {}
            _ = stopped.wait_for(|is_stopped| *is_stopped) => {}
        }
        if let Some((mut child, mut log)) = running {
            if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                let _ = kill_process(id, Signal::TERM);
            }
            if timeout(TIME_TO_STOP, log.keep_until(child.wait())).await.is_err() {
                let _ = child.kill().await;
            }
        }
    }

    /// Any end is a failure.
    async fn run(&self, running: &mut Option<(Child, Log)>) -> Result<()> {
        let (name, (reader, writer)) = (self.name, std::io::pipe()?);
        let log = Log::new(name, pipe::Receiver::from_owned_fd(reader.into())?)?;
        let child = tether::command(name)
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn();
        let (child, log) = running.insert((child.with_context(|| format!("cannot start {name}"))?, log));
        let status = log.keep_until(child.wait()).await?;
        bail!("{name} ended ({status}), and will be started again. {}", log.last_words())
    }
}

/// The kubelet gives up at once without it.
pub(crate) async fn until_containerd_listens() {
    while UnixStream::connect(layout::CONTAINERD_SOCKET).await.is_err() {
        sleep(Duration::from_millis(50)).await;
    }
}
