//! `coracle node reset`. Each step can be done again, and the record of having joined goes last.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use walkdir::WalkDir;

use super::{Membership, cri, lock, preflight};
use crate::programs::{Program, config};
use crate::{layout, linux, mounts, system};

const ATTEMPTS: u32 = 50;

/// Ends the node's containers, and removes all that it set up but its volumes. It says whether there was a node.
pub async fn reset(deletes_volumes: bool) -> Result<bool> {
    ensure!(rustix::process::geteuid().is_root(), "coracle is not running as root: use sudo");
    let is_a_node = Membership::exists();
    let _lock = is_a_node.then(lock).transpose()?;
    if is_a_node {
        // Ours ended with the lock's last holder. Any other has the same folders and tables.
        let is_alone = !preflight::is_taken(preflight::KUBELET_PORT);
        ensure!(is_alone, "another kubelet is running, and would lose its files: stop it first");
        remove_pods().await.context("cannot remove the node's pods")?;
        restore_network().await?;
        remove_cgroups();
        remove_folders()?;
    }
    if deletes_volumes {
        volumes().try_for_each(mounts::remove_unless_mounted)?;
        remove_unless_provided(layout::VOLUMES);
    }
    Ok(is_a_node)
}

pub fn has_volumes() -> bool {
    volumes().next().is_some()
}

/// Their disk may hold other things too.
fn volumes() -> impl Iterator<Item = PathBuf> {
    let is_volume = |path: &PathBuf| {
        path.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.starts_with(layout::VOLUME_PREFIX))
    };
    preflight::contents(layout::VOLUMES).into_iter().filter(is_volume)
}

/// An empty folder that an administrator made a mount point or a link stays.
fn remove_unless_provided(folder: &str) {
    let _ = fs::remove_dir(folder);
}

/// Containers outlive containerd, and only it knows them all.
async fn remove_pods() -> Result<()> {
    if !Path::new(layout::CONTAINERD_CONFIG).exists() {
        return Ok(());
    }
    config::link_own_plugin()?;
    let (stop, stopped) = watch::channel(false);
    let remove = async {
        let mut removed = cri::remove_pods().await;
        // It refuses calls until it has found its containers again.
        for _ in 0..ATTEMPTS {
            if removed.is_ok() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            removed = cri::remove_pods().await;
        }
        stop.send_replace(true);
        removed
    };
    tokio::join!(Program::containerd().supervise(async {}, stopped), remove).1
}

async fn restore_network() -> Result<()> {
    // Adding a table first makes it no error that it was missing.
    let tables = [layout::FIREWALL_TABLE, layout::MESH_TABLE, "ip kube-proxy", "ip6 kube-proxy"];
    let script = tables.map(|table| format!("add table {table}\ndelete table {table}\n")).concat();
    system::run("nft", &["-f", "-"], &script).await?;
    system::run("ip", &["route", "flush", "proto", layout::ROUTE_PROTOCOL], "").await?;
    system::run("ip", &["address", "flush", "dev", "lo", "to", &layout::DNS_ADDRESS.to_string()], "").await.map(drop)
}

/// The kernel keeps one that is in use.
fn remove_cgroups() {
    let tops = WalkDir::new("/sys/fs/cgroup").max_depth(2).into_iter().flatten();
    let tops: Vec<_> = tops.filter(|it| it.file_name() == "kubepods" || it.file_name() == "kubepods.slice").collect();
    let groups = tops.iter().flat_map(|top| WalkDir::new(top.path()).contents_first(true)).flatten();
    groups.filter(|entry| entry.file_type().is_dir()).for_each(|group| drop(fs::remove_dir(group.path())));
}

fn remove_folders() -> Result<()> {
    let ours = [layout::LOGS, layout::RUN, layout::STATE];
    let folders: Vec<_> = layout::KUBELET_FOLDERS.iter().chain(&ours).flat_map(fs::canonicalize).collect();
    for mount in mounts_within(&folders)?.iter().rev() {
        // One may have gone with another, and any that stays is found next.
        let _ = linux::unmount(mount);
    }
    if let Some(mount) = mounts_within(&folders)?.first() {
        bail!("cannot unmount {}, and removing its folder would delete what it holds", mount.display());
    }
    let kubelets = layout::KUBELET_FOLDERS.into_iter().flat_map(preflight::contents);
    let contents = kubelets.chain(ours.into_iter().flat_map(preflight::contents));
    contents.filter(|path| path != layout::MEMBERSHIP).try_for_each(system::remove)?;
    system::remove(layout::ZTUNNEL_SOCKET)?;
    system::remove(layout::MEMBERSHIP)?;
    ours.into_iter().for_each(remove_unless_provided);
    Ok(())
}

fn mounts_within(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let points = mounts::points()?.into_iter();
    Ok(points.filter(|point| folders.iter().any(|folder| point.starts_with(folder) && point != folder)).collect())
}
