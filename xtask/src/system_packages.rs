//! What the tests of real nodes need from the system itself.

use std::process::Command;

use anyhow::{Result, ensure};

/// Debian's name for each, and a command that succeeds if it is installed.
const PACKAGES: &[(&str, &str)] = &[
    ("busybox-static", "command -v busybox && ! ldd $(command -v busybox)"),
    ("containerd", "command -v containerd"),
    ("containernetworking-plugins", "ls /opt/cni/bin /usr/lib/cni /usr/libexec/cni | grep -x ptp"),
    ("iproute2", "command -v ip"),
    ("nftables", "command -v nft"),
    ("procps", "command -v ps"),
    ("runc", "command -v runc"),
];

fn succeeds(line: &str) -> bool {
    Command::new("sh").args(["-c", line]).output().is_ok_and(|output| output.status.success())
}

/// Without root those tests are skipped, so nothing is needed.
pub(crate) fn install() -> Result<()> {
    let missing: Vec<&str> = PACKAGES.iter().filter(|(_, probe)| !succeeds(probe)).map(|(name, _)| *name).collect();
    if missing.is_empty() || !succeeds("test $(id -u) = 0") {
        return Ok(());
    }
    let listed = missing.join(", ");
    eprintln!("Installing {listed} with apt-get");
    let apt = |arguments: &[&str]| {
        let status =
            Command::new("apt-get").env("DEBIAN_FRONTEND", "noninteractive").arg("-qq").args(arguments).status();
        status.is_ok_and(|status| status.success())
    };
    // One source that is out of reach fails the update, and need not fail the install.
    apt(&["update"]);
    ensure!(apt(&[&["install", "--yes", "--no-install-recommends"], &missing[..]].concat()), "cannot install {listed}");
    Ok(())
}
