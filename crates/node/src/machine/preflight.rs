//! Finds all that keeps a machine from being a node, and changes nothing.

use std::env;
use std::fs::DirEntry;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Membership;
use crate::programs::config::STOCK_PLUGINS;
use crate::{layout, system};

const FROM_UPSTREAM: &str = "put release 1.34 on PATH, from https://kubernetes.io/releases/download/";

/// With how to get each.
const PROGRAMS: &[(&str, &str)] = &[
    ("containerd", "install the package containerd"),
    ("containerd-shim-runc-v2", "install the package containerd"),
    ("runc", "install the package runc"),
    ("nft", "install the package nftables"),
    ("ip", "install the package iproute2 (iproute on Fedora)"),
    ("mount", "install the package mount (util-linux on Fedora)"),
    ("nsenter", "install the package util-linux"),
    ("kubelet", FROM_UPSTREAM),
    ("kube-proxy", FROM_UPSTREAM),
];

/// Upstream's rule: no newer than the control plane, and at most three releases older.
const MINOR_VERSIONS: RangeInclusive<u32> = 31..=34;

const PLUGIN_FOLDERS: &str = "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni";
pub(super) const KUBELET_PORT: u16 = 10250;
const PORTS: [(u16, &str); 4] =
    [(10248, "kubelet"), (KUBELET_PORT, "kubelet"), (10249, "kube-proxy"), (10256, "kube-proxy")];

/// The node's own DNS address is not there yet. Only a server that takes every address would have this one.
const DNS_STAND_IN: (Ipv4Addr, u16) = (Ipv4Addr::new(127, 254, 20, 10), 53);

/// It has three lines of headings, and then the virtual servers.
const IPVS_TABLE: &str = "/proc/net/ip_vs";

/// Gives the folder of the stock CNI plugins.
pub(super) async fn check() -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "only Linux can be a node");
    let mut problems = Vec::new();
    if !rustix::process::geteuid().is_root() {
        problems.push("coracle is not running as root: use sudo".to_owned());
    }
    for (program, remedy) in PROGRAMS {
        if which::which(program).is_err() {
            problems.push(format!("{program} is missing: {remedy}"));
        } else if *remedy == FROM_UPSTREAM {
            problems.extend(check_version(program).await.err().map(|flaw| format!("{flaw:#}: {remedy}")));
        }
    }
    let folders = env::var_os("CNI_PATH").unwrap_or_else(|| PLUGIN_FOLDERS.into());
    let plugins = env::split_paths(&folders).find(|folder| STOCK_PLUGINS.iter().all(|it| folder.join(it).is_file()));
    if plugins.is_none() {
        let (names, folders) = (STOCK_PLUGINS.join(", "), folders.display());
        problems.push(format!(
            "the CNI plugins {names} are not in {folders}: install the package containernetworking-plugins, or set CNI_PATH"
        ));
    }
    for (port, user) in PORTS.iter().filter(|(port, _)| is_taken(*port)) {
        problems.push(format!("port {port} is in use: stop the {user} or the coracle that is running"));
    }
    if UdpSocket::bind(DNS_STAND_IN).is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
        problems.push("a DNS server has port 53 of every address: have it listen only on those it serves".to_owned());
    }
    if std::fs::read_to_string(IPVS_TABLE).is_ok_and(|table| table.lines().count() > 3) {
        problems.push("IPVS has virtual servers, which kube-proxy would delete: move them elsewhere".to_owned());
    }
    for folder in layout::KUBELET_FOLDERS.iter().filter(|it| !Membership::exists() && !contents(it).is_empty()) {
        problems.push(format!("{folder} holds another kubelet's files: remove them with the tool that made them"));
    }
    ensure!(problems.is_empty(), "this machine cannot be a node yet:\n  - {}", problems.iter().format("\n  - "));
    Ok(std::path::absolute(plugins.unwrap_or_default())?)
}

pub(super) fn is_taken(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).is_err()
}

async fn check_version(program: &str) -> Result<()> {
    let output = system::run(program, &["--version"], "").await?;
    let version = String::from_utf8_lossy(&output);
    let minor = version.split_once("v1.").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    ensure!(
        minor.is_some_and(|it| MINOR_VERSIONS.contains(&it)),
        "{program} is {:?}, not 1.31 to 1.34",
        version.trim()
    );
    Ok(())
}

/// Without what a kubelet's package or a file system keeps in a folder that is otherwise empty.
pub(super) fn contents(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_content = |entry: &DirEntry| !matches!(entry.file_name().to_str(), Some(".kubelet-keep" | "lost+found"));
    entries.filter(is_content).map(|entry| entry.path()).collect()
}
