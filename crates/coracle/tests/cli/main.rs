//! The binary, run as a user runs it. Tests that need outside programs are ignored, and `cargo xtask e2e` runs them.

#![cfg(test)]

mod access;
mod agent;
mod check;
mod controls;
mod convert;
mod envtest;
mod helm;
mod kubectl;
mod manual;
mod mesh;
mod node;
mod operators;
mod python;
#[cfg(target_os = "linux")]
mod real_nodes;
mod replicas;
mod report;
mod run;
mod traffic;
mod up;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/web.yaml");

/// A folder that stands for the user's home, and is also where commands run.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.0.path())
            .env("HOME", self.0.path())
            .env_remove("XDG_STATE_HOME")
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("XDG_CACHE_HOME")
            .env_remove("CORACLE_AGENT_ALLOW")
            .env_remove("CORACLE_AGENT_PROFILE")
            .env("KUBECONFIG", self.path("config"));
        command
    }

    /// What a program prints, when it succeeds.
    #[track_caller]
    fn run(&self, program: &str, line: &str) -> String {
        let output = self.command(program).args(line.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{program} {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The exit status of `coracle`, and what it prints to each stream.
    fn coracle(&self, line: &str, input: &str) -> (i32, String, String) {
        self.write(".input", input);
        let mut command = self.command(env!("CARGO_BIN_EXE_coracle"));
        let input = std::fs::File::open(self.path(".input")).unwrap();
        let output = command.args(line.split_whitespace()).stdin(input).output().unwrap();
        let [out, log] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        (output.status.code().unwrap(), out, log)
    }

    #[track_caller]
    fn kubectl(&self, line: &str) -> String {
        self.run("kubectl", line)
    }

    /// `coracle up` on a free port, unless `flags` choose one.
    fn up_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_coracle"));
        command.arg("up").args(flags).args(["--listen", "127.0.0.1:0"].iter().filter(|_| !flags.contains(&"--listen")));
        command
    }

    fn up(&self, flags: &[&str]) -> Running {
        Running::start(&mut self.up_command(flags))
    }

    /// What `coracle up` says when it refuses to start.
    fn refusal(&self, flags: &[&str]) -> String {
        let output = self.up_command(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }
}

/// A program whose output is being read. Dropping it kills it.
struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines }
    }

    /// Reads on to the line that holds `phrase`, and gives what follows it there.
    #[track_caller]
    fn after(&mut self, phrase: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.lines.recv_timeout(Duration::from_secs(120)).ok());
        let found = lines.find_map(|line| line.split_once(phrase).map(|(_, rest)| rest.to_owned()));
        found.unwrap_or_else(|| panic!("it ended or hung without saying {phrase:?}"))
    }

    fn stop(mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
