//! A second process that cleans up after `coracle run`, which cannot do so itself if it is killed.
//!
//! The command is entered in the run's folder before it begins, and the janitor moves that folder before it looks. So
//! either the janitor finds the command, or the command never begins.

use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use rustix::process::{Pid, Signal, getpgrp, getpid, kill_process, kill_process_group};

/// The hidden command that it runs as.
pub(crate) const COMMAND: &str = "clean-up-after-run";

/// A link, since that appears whole. It leads to the number that kill(2) would take.
const ENTRY: &str = "command";

/// It sets to work when its standard input closes, as that does however this process ends.
pub(super) struct Janitor(Child);

impl Janitor {
    pub(super) fn hire(folder: &Path) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // In a group of its own, it outlives a signal to ours.
        command.arg(COMMAND).arg(folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}

/// Has this process killed in the end, and its group if it leads one.
pub(super) fn enter(folder: &Path) -> io::Result<()> {
    let sign = if getpgrp() == getpid() { "-" } else { "" };
    symlink(format!("{sign}{}", getpid().as_raw_pid()), folder.join(ENTRY))
}

/// For a process that has ended, and whose number may go to another.
pub(super) fn strike_off(folder: &Path) {
    // It is missing if the command never began.
    let _ = fs::remove_file(folder.join(ENTRY));
}

pub(crate) fn clean_up(folder: &Path) -> io::Result<()> {
    // Anyone can type this command.
    if !folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(super::PREFIX.as_bytes())) {
        return Err(io::Error::other("that is no folder of `coracle run`"));
    }
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let moved = folder.with_extension("gone");
    fs::rename(folder, &moved)?;
    let number = moved.join(ENTRY).read_link().ok().and_then(|number| number.to_str()?.parse::<i32>().ok());
    if let Some((number, id)) = number.and_then(|number| Some((number, Pid::from_raw(number.checked_abs()?)?))) {
        // It may have ended already.
        let _ = if number < 0 { kill_process_group } else { kill_process }(id, Signal::KILL);
    }
    fs::remove_dir_all(moved)
}
