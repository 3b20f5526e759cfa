//! `coracle run`.

use std::process::Command;

use rustix::process::Signal;

use crate::{EXAMPLE, Home, Running};

impl Home {
    /// `coracle run` of a shell script, in which `coracle` is on the path.
    pub(crate) fn script(&self, flags: &[&str], script: &str) -> Command {
        let binary = std::path::Path::new(env!("CARGO_BIN_EXE_coracle"));
        let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        std::fs::create_dir_all(self.path("tmp")).unwrap();
        let mut command = self.command(binary);
        command
            .env("TMPDIR", self.path("tmp"))
            .env("PATH", path)
            .arg("run")
            .args(flags)
            .args(["--", "sh", "-ec", script]);
        command
    }

    /// What such a script prints, when it succeeds.
    #[track_caller]
    pub(crate) fn output_of(&self, flags: &[&str], script: &str) -> String {
        let output = self.script(flags, script).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn is_clean(&self) -> bool {
        self.path("tmp").read_dir().unwrap().count() == 0 && !self.path(".local").exists()
    }
}

#[test]
fn the_output_and_the_status_are_the_commands() {
    let home = Home::new();
    let output = home.script(&["--apply", EXAMPLE], "coracle node add 1; exit 7").output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"node/node-4 created\n"[..]));
    assert!(home.is_clean());

    assert_eq!(home.script(&[], "kill -9 $$").status().unwrap().code(), Some(137));
    assert_eq!(home.script(&["--controllers", "odd"], "true").output().unwrap().status.code(), Some(125));
    let missing = home.command(env!("CARGO_BIN_EXE_coracle")).args(["run", "--", "./missing"]).output().unwrap();
    assert_eq!(missing.status.code(), Some(127));
    assert!(home.is_clean());
}

#[test]
fn a_signal_is_passed_on_and_the_cluster_outlasts_the_commands_cleaning_up() {
    for (signal, name) in [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::HUP, "HUP")] {
        let home = Home::new();
        let script =
            format!("trap 'coracle clock show && exit 9' {name}; echo waiting; while :; do sleep 0.05 || :; done");
        let mut running = Running::start(&mut home.script(&[], &script));
        running.after("waiting");
        assert_eq!((running.stop(signal).code(), home.is_clean()), (Some(9), true), "{name}");
    }
}

#[test]
fn nothing_is_left_even_after_a_kill() {
    let home = Home::new();
    let mut running = Running::start(&mut home.script(&[], "echo waiting; exec sleep 600"));
    running.after("waiting");
    running.child.kill().unwrap();
    // The output closes once the command has gone too.
    assert_eq!(
        running.lines.recv_timeout(std::time::Duration::from_secs(120)),
        Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
    let is_clean = || home.is_clean() || (std::thread::sleep(std::time::Duration::from_millis(50)), false).1;
    assert!((0..2400).any(|_| is_clean()));
}
