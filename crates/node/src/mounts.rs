//! Deleting a folder also deletes all that is mounted in it, which may be anyone's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::system;

/// In the order that they were mounted.
pub(crate) fn points() -> Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mounts").context("cannot read /proc/self/mounts")?;
    let table = String::from_utf8_lossy(&table);
    Ok(table.lines().filter_map(|line| Some(line.split(' ').nth(1)?.replace("\\040", " ").into())).collect())
}

pub(crate) fn remove_unless_mounted(folder: impl AsRef<Path>) -> Result<()> {
    if let Ok(real) = fs::canonicalize(&folder)
        && let Some(point) = points()?.iter().find(|point| point.starts_with(&real))
    {
        bail!("something is mounted on {point:?}, and would be deleted too: unmount it first");
    }
    system::remove(folder)
}
