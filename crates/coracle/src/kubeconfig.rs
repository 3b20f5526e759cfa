//! Writes the kubeconfig of a cluster, and never over anyone else's.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use coracle_cluster::Cluster;
use coracle_object::{Oddities, Value, yaml};

/// Far more than a kubeconfig of coracle's takes.
const MAX_BYTES: u64 = 1 << 20;

/// A file may be replaced if it is missing or empty, or if all its entries are coracle's.
pub(crate) fn check_replaceable(path: &Path) -> Result<()> {
    let mut text = Vec::new();
    let length = match File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(()),
        read => read.with_context(|| format!("cannot use {} as the kubeconfig", path.display()))?,
    };
    let is_ours = |config: Value| {
        let names_only_us = |section| {
            let entries = config.get(section).and_then(Value::as_list).unwrap_or_default();
            !entries.is_empty()
                && entries.iter().all(|entry| entry.get("name").and_then(Value::as_str) == Some("coracle"))
        };
        ["clusters", "contexts", "users"].into_iter().all(names_only_us)
    };
    let is_replaceable =
        text.trim_ascii().is_empty() || yaml::parse(&text, &mut Oddities::default()).is_ok_and(is_ours);
    ensure!(
        is_replaceable && (length as u64) < MAX_BYTES,
        "{} holds things that coracle did not write: give --kubeconfig another file",
        path.display()
    );
    Ok(())
}

/// The file appears whole or not at all, and only its owner can read it.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let write = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it is not the name of a file")?;
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write the kubeconfig {}", path.display()))
}

/// Writes the file anew whenever its certificate is renewed. It never returns.
pub(crate) async fn keep_fresh(path: &Path, cluster: &Cluster) -> Result<()> {
    loop {
        let text = cluster.renewed_kubeconfig().await;
        if let Err(error) = check_replaceable(path).and_then(|()| write(path, text)) {
            tracing::error!("the administrator's certificate ends in four months, and was not replaced: {error:#}");
        }
    }
}
