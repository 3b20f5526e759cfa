//! A control plane's processes, and what they cost. CPU and memory are read from Linux's `/proc`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::Kubeconfig;
use serde_json::json;
use tempfile::TempDir;

use crate::api::{Api, TOKEN};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Upstream,
    Coracle,
}

pub(crate) struct Plane {
    processes: Vec<Child>,
    folder: TempDir,
    port: u16,
    authority: Vec<u8>,
    /// From the first process's launch until a pod could be created.
    pub(crate) start_time: Duration,
}

impl Plane {
    /// With no nodes, and none that is added is ever taken for lost.
    pub(crate) async fn start(side: Side, has_controllers: bool) -> Result<Self> {
        match side {
            Side::Upstream => Self::upstream(has_controllers).await,
            Side::Coracle if has_controllers => Self::coracle("--nodes=0 --node-monitor-grace-period=1h").await,
            Side::Coracle => Self::coracle("--nodes=0 --controllers=none").await,
        }
    }

    pub(crate) async fn coracle(flags: &str) -> Result<Self> {
        let mut plane = Self::new()?;
        plane.kill_and_start(flags).await.map(|()| plane)
    }

    /// Starts a coracle on the same data folder.
    pub(crate) async fn kill_and_start(&mut self, flags: &str) -> Result<()> {
        self.kill();
        let (kubeconfig, began) = (self.folder.path().join("kubeconfig"), Instant::now());
        let _ = fs::remove_file(&kubeconfig);
        let program = std::env::var("CORACLE").unwrap_or(env!("CARGO_BIN_EXE_coracle").into());
        let files = "--data-dir=data --kubeconfig=kubeconfig --token-auth-file=tokens.csv";
        self.spawn(&program, &format!("up --listen=127.0.0.1:{} {files} {flags}", self.port))?;
        let config = self.once_up(async || Ok(Kubeconfig::read_from(&kubeconfig)?)).await?;
        let authority = config.clusters.into_iter().find_map(|named| named.cluster?.certificate_authority_data);
        self.authority = STANDARD.decode(authority.context("the kubeconfig has no authority")?)?;
        self.await_path("/readyz").await?;
        self.start_time = began.elapsed();
        Ok(())
    }

    async fn upstream(has_controllers: bool) -> Result<Self> {
        let mut plane = Self::new()?;
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let (port, etcd, peer) = (plane.port, free_port()?, free_port()?);
        let cluster = json!({ "server": format!("https://127.0.0.1:{port}"), "certificate-authority": "own.crt" });
        let kubeconfig = json!({
            "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
            "clusters": [{ "name": "a", "cluster": cluster }], "users": [{ "name": "a", "user": { "token": TOKEN } }],
        });
        plane.authority = own.cert.pem().into();
        fs::write(plane.folder.path().join("own.crt"), &plane.authority)?;
        fs::write(plane.folder.path().join("own.key"), own.signing_key.serialize_pem())?;
        fs::write(plane.folder.path().join("kubeconfig"), kubeconfig.to_string())?;

        let (etcd, began) = (format!("http://127.0.0.1:{etcd}"), Instant::now());
        let urls = format!("--listen-client-urls={etcd} --advertise-client-urls={etcd}");
        plane.spawn("etcd", &format!("--data-dir=data {urls} --listen-peer-urls=http://127.0.0.1:{peer}"))?;
        let flags = format!(
            "--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1
             --endpoint-reconciler-type=none --tls-cert-file=own.crt --tls-private-key-file=own.key
             --token-auth-file=tokens.csv --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
             --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=own.crt --service-account-signing-key-file=own.key"
        );
        plane.spawn("kube-apiserver", &flags)?;
        plane.await_path("/readyz").await?;
        if has_controllers {
            let unhindered = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0
                 --kube-api-qps=10000 --kube-api-burst=10000";
            plane.spawn("kube-controller-manager", &format!("{unhindered} --node-monitor-grace-period=1h"))?;
            plane.spawn("kube-scheduler", unhindered)?;
            plane.await_path("/api/v1/namespaces/default/serviceaccounts/default").await?;
        }
        plane.start_time = began.elapsed();
        Ok(plane)
    }

    fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("coracle-bench-")?;
        fs::write(folder.path().join("tokens.csv"), format!("{TOKEN},admin,1,system:masters\n"))?;
        Ok(Self {
            processes: Vec::new(),
            folder,
            port: free_port()?,
            authority: Vec::new(),
            start_time: Duration::ZERO,
        })
    }

    fn spawn(&mut self, program: &str, words: &str) -> Result<()> {
        let log = File::options().append(true).create(true).open(self.folder.path().join("log"))?;
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(&self.folder).stdout(log.try_clone()?).stderr(log);
        self.processes.push(command.spawn().with_context(|| format!("cannot start {program}"))?);
        Ok(())
    }

    async fn await_path(&self, path: &str) -> Result<()> {
        self.once_up(async || self.connect().await?.open(path, "*/*").await.map(drop)).await
    }

    /// Gives up, with the servers' log, as soon as one of them has ended.
    async fn once_up<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let unless_ended = async || if self.mebibytes().is_ok() { attempt().await.map(Some) } else { Ok(None) };
        let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let found = until(Duration::from_millis(2), unless_ended).await?;
        found.with_context(|| format!("a server has ended:\n{}", log()))
    }

    pub(crate) async fn connect(&self) -> Result<Api> {
        Api::connect(self.port, &self.authority).await
    }

    fn sum(&self, file: &str, read: impl Fn(&str) -> Option<f64>) -> Result<f64> {
        let one = |process: &Child| {
            read(&fs::read_to_string(format!("/proc/{}/{file}", process.id()))?).context("a server has ended")
        };
        self.processes.iter().map(one).sum()
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        // The time in user and in kernel mode, in hundredths of a second.
        let ticks = |stat: &str| stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).map(number).sum();
        Ok(self.sum("stat", ticks)? / 100.0)
    }

    /// The CPU that `work` costs the servers, in microseconds for each of its `count` parts.
    pub(crate) async fn cpu_for(&self, count: usize, work: impl Future<Output = Result<()>>) -> Result<f64> {
        let before = self.cpu_seconds()?;
        work.await?;
        Ok((self.cpu_seconds()? - before) * 1e6 / count as f64)
    }

    pub(crate) fn mebibytes(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    pub(crate) fn peak_mebibytes(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, key: &str) -> Result<f64> {
        let size =
            |status: &str| number(status.lines().find_map(|it| it.strip_prefix(key)?.trim().strip_suffix(" kB"))?);
        Ok(self.sum("status", size)? / 1024.0)
    }

    pub(crate) fn disk_mebibytes(&self) -> Result<f64> {
        let files = walkdir::WalkDir::new(self.folder.path().join("data")).into_iter();
        Ok(files.map(|file| Ok(file?.metadata()?.blocks())).sum::<Result<u64>>()? as f64 / 2048.0)
    }

    fn kill(&mut self) {
        for mut process in self.processes.drain(..) {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Tries again, with a pause, until it succeeds.
pub(crate) async fn until<T>(pause: Duration, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(why) if began.elapsed() > PATIENCE => bail!("after {PATIENCE:?}: {why:#}"),
            Err(_) => tokio::time::sleep(pause).await,
        }
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok()
}
