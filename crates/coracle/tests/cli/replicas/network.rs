//! Machines, each a network namespace, on a bridge in the test's own.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::{Home, Running};

/// Machine `n` has the address `10.7.0.n`, from 1.
pub(super) struct Network(Vec<Running>);

pub(super) fn address(machine: usize) -> String {
    format!("10.7.0.{machine}")
}

fn ip(mut command: Command, line: &str) {
    assert!(command.args(line.split(' ')).status().unwrap().success(), "ip {line}");
}

impl Network {
    pub(super) fn of(machines: usize, home: &Home) -> Self {
        let here = |line: &str| ip(Command::new("ip"), line);
        ["link add hub type bridge", "address add 10.7.0.100/24 dev hub", "link set hub up"].into_iter().for_each(here);
        let mut network = Self(Vec::new());
        for machine in 1..=machines {
            // It holds the namespace open, and ends with its input.
            let mut keeper = Command::new("unshare");
            let keeper =
                Running::start(keeper.args(["--net", "sh", "-c", "echo made; exec cat"]).stdin(Stdio::piped()));
            keeper.lines.recv_timeout(Duration::from_secs(60)).unwrap();
            here(&format!("link add to{machine} type veth peer name eth0 netns {}", keeper.child.id()));
            here(&format!("link set to{machine} master hub up"));
            network.0.push(keeper);
            for line in
                [&*format!("address add {}/24 dev eth0", address(machine)), "link set eth0 up", "link set lo up"]
            {
                ip(network.command(home, machine, "ip"), line);
            }
        }
        network
    }

    pub(super) fn command(&self, home: &Home, machine: usize, program: &str) -> Command {
        let mut command = home.command("nsenter");
        command.args(["--net", "--target", &self.0[machine - 1].child.id().to_string(), program]);
        command
    }

    /// Packets between this machine and each other one vanish, or no longer do. The test still reaches them all.
    pub(super) fn set_cut_off(&self, home: &Home, machine: usize, is_cut_off: bool) {
        let verb = if is_cut_off { "add" } else { "delete" };
        for other in (1..=self.0.len()).filter(|other| *other != machine) {
            for (from, to) in [(machine, other), (other, machine)] {
                ip(self.command(home, from, "ip"), &format!("route {verb} blackhole {}/32", address(to)));
            }
        }
    }
}
