//! `coracle envtest`, and what this binary does when envtest runs it as `etcd` or `kube-apiserver`.

mod api_server;
mod etcd;
mod upstream_flags;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::say;

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const LOG: &str = "coracle.log";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder for KUBEBUILDER_ASSETS; its full path is printed
    dir: PathBuf,
}

pub(crate) fn lay_out(Options { dir }: Options) -> Result<()> {
    let (dir, binary) = (std::path::absolute(dir)?, std::env::current_exe()?);
    let links = [ETCD, API_SERVER].map(|name| dir.join(name));
    let is_ours = |target: &Path| target == binary || target.file_name().is_some_and(|name| name == "coracle");
    let is_foreign =
        |link: &&PathBuf| link.symlink_metadata().is_ok() && !link.read_link().is_ok_and(|to| is_ours(&to));
    if let Some(taken) = links.iter().find(is_foreign) {
        bail!("{} is not coracle's: choose another folder", taken.display());
    }
    fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
    for link in links {
        // By renaming, since a suite may be using the folder.
        let draft = tempfile::Builder::new().make_in(&dir, |path| symlink(&binary, path));
        draft.and_then(|draft| Ok(draft.persist(&link)?)).with_context(|| format!("cannot make {}", link.display()))?;
    }
    // envtest does not look for it on the path.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&path).map(|folder| folder.join("kubectl"));
    match places.find(|place| place.is_absolute() && place.is_file()).map(|found| symlink(found, dir.join("kubectl"))) {
        Some(Err(error)) if error.kind() != ErrorKind::AlreadyExists => {
            return Err(error).context("cannot link kubectl");
        }
        _ => say(dir.display()),
    }
    Ok(())
}

/// The path that this binary was run by, if that has the name of one of envtest's programs.
pub(crate) fn disguise() -> Option<PathBuf> {
    let path = PathBuf::from(std::env::args_os().next()?);
    (path.ends_with(ETCD) || path.ends_with(API_SERVER)).then_some(path)
}

pub(crate) async fn stand_in(program: &Path) -> Result<()> {
    let result = if program.ends_with(ETCD) { etcd::run().await } else { api_server::run().await };
    // envtest throws our output away.
    if let (Err(error), Some(folder)) = (&result, program.parent().filter(|folder| *folder != "")) {
        let line = format!("{:.0} {}: {error:#}\n", coracle_clock::wall_time(), program.display());
        let log = File::options().create(true).append(true).open(folder.join(LOG));
        let _ = log.and_then(|mut log| log.write_all(line.as_bytes()));
    }
    result
}

/// Prints help and ends the process if that was asked for. Any other failure is returned, so that it is logged.
fn parse<T: clap::FromArgMatches>(command: clap::Command) -> Result<T> {
    match command.args_override_self(true).try_get_matches().and_then(|matches| T::from_arg_matches(&matches)) {
        Ok(options) => Ok(options),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            let why = error.to_string();
            let why = why.lines().take_while(|line| !line.is_empty()).map(str::trim).collect::<Vec<_>>().join(" ");
            bail!("this is coracle, which cannot honour these flags: {}", why.trim_start_matches("error: "))
        }
    }
}
