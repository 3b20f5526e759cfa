//! The agent's own folders, and files that only their owner can read.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Code, Result, at_file};

pub(crate) fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Code::ConfigNotFound.says("there is no home folder: set HOME"))
}

fn xdg(variable: &str, usual: &str) -> Result<PathBuf> {
    let given = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(given.map_or_else(|| home().map(|home| home.join(usual)), Ok)?.join("coracle-agent"))
}

pub(crate) fn config() -> Result<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

pub(crate) fn state() -> Result<PathBuf> {
    xdg("XDG_STATE_HOME", ".local/state")
}

pub(crate) fn cache() -> Result<PathBuf> {
    xdg("XDG_CACHE_HOME", ".cache")
}

pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The file appears whole or not at all, and outlasts a power cut.
pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    place(path, content, |file| file.persist(path)).map_err(at_file(path))
}

/// The same, but never over another file. Of several callers at once, one succeeds.
pub(crate) fn write_new(path: &Path, content: &[u8]) -> io::Result<()> {
    place(path, content, |file| file.persist_noclobber(path))
}

fn place(
    path: &Path,
    content: &[u8],
    persist: impl FnOnce(NamedTempFile) -> Result<fs::File, tempfile::PersistError>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    make_folder(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    persist(file)?;
    fs::File::open(folder)?.sync_all()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}
