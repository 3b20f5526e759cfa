//! Machines made of namespaces, on a network that leads nowhere else. All of it ends with the test.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use crate::{Home, Running};

pub(crate) const CORACLE: &str = env!("CARGO_BIN_EXE_coracle");

/// The machines' router, which stands for the world outside. It has no route to any pod.
pub(crate) const ROUTER: &str = "10.200.0.254";

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/real_nodes");

const KUBELET_CONFIG: &str = "\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enforceNodeAllocatable: []
evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
nodeLeaseDurationSeconds: 8
staticPodPath: /run/static-pod.yaml
fileCheckFrequency: 1s
";

pub(crate) struct Lab {
    /// `n1` at 10.200.0.1, and `n2` at 10.200.0.2.
    pub(crate) machines: Vec<Machine>,
    router: Running,
    pub(crate) home: Home,
}

pub(crate) struct Machine {
    pub(crate) name: String,
    init: Running,
    /// As the test sees it.
    init_id: Pid,
    home: PathBuf,
    cgroups: Vec<PathBuf>,
    coracle: Option<Running>,
}

impl Lab {
    /// Two bare machines. `None`, and a line that says so, if namespaces cannot be made here.
    pub(crate) fn new() -> Option<Self> {
        if !Command::new("unshare").args(["--net", "--mount", "true"]).output().is_ok_and(|it| it.status.success()) {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            // Written past the capture of a passing test's output.
            writeln!(std::io::stderr(), "SKIPPED {test}: it takes root to make namespaces").unwrap();
            return None;
        }
        let home = Home::new();
        home.write("kubelet.d/lab.conf", KUBELET_CONFIG);
        home.run("bash", &format!("{SCRIPTS}/image.sh"));
        let mut router = home.command("unshare");
        let script = format!(
            "ip link set lo up; ip link add switch up type bridge; ip address add {ROUTER}/24 dev switch; echo ready; read"
        );
        let mut router = Running::start(router.args(["--net", "bash", "-ec", &script]).stdin(Stdio::piped()));
        router.after("ready");
        let mut lab = Self { machines: Vec::new(), router, home };
        for number in [1, 2] {
            let machine = Machine::boot(&lab.home, format!("n{number}"));
            let (name, id) = (&machine.name, machine.init_id.as_raw_nonzero());
            lab.outside(&format!("ip link add {name} up master switch type veth peer name eth0 netns {id}"));
            machine.run(&format!("ip address add 10.200.0.{number}/24 dev eth0; ip link set eth0 up"));
            machine.run(&format!("ip route add default via {ROUTER}"));
            lab.machines.push(machine);
        }
        Some(lab)
    }

    /// A cluster on `n1` that `n2` has joined, with the image `localhost/busybox:1` on both.
    pub(crate) fn with_cluster(flags: &str) -> Option<Self> {
        let mut lab = Self::new()?;
        lab.up(flags);
        let join = lab.join_command("");
        lab.machines[1].start(&format!("{join} {}", Machine::FLAGS));
        lab.machines.iter_mut().for_each(Machine::until_ready);
        Some(lab)
    }

    /// Starts the control plane and its node on `n1`.
    pub(crate) fn up(&mut self, flags: &str) {
        let line = format!("up --local-node --data-dir data --kubeconfig n1.config {} {flags}", Machine::FLAGS);
        self.machines[0].start(&line).after("Ctrl-C");
        let config = fs::read_to_string(self.home.path("n1.config")).unwrap();
        self.home.write("config", config.replace("127.0.0.1", "10.200.0.1"));
    }

    /// Without its first word.
    pub(crate) fn join_command(&self, flags: &str) -> String {
        self.outside(&format!("{CORACLE} node token {flags}")).strip_prefix("coracle ").unwrap().to_owned()
    }

    /// A shell command on the router, where kubectl reaches the cluster.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.home.command("nsenter");
        command.arg(format!("--net={}", self.router_netns().display())).args(["bash", "-ec", line]);
        command
    }

    pub(crate) fn router_netns(&self) -> PathBuf {
        format!("/proc/{}/ns/net", self.router.child.id()).into()
    }

    #[track_caller]
    pub(crate) fn outside(&self, line: &str) -> String {
        succeeded(line, self.command(line).output().unwrap())
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, line: &str) -> String {
        self.outside(&format!("kubectl {line}"))
    }

    #[track_caller]
    pub(crate) fn apply(&self, manifest: &str) {
        self.home.write("manifest.yaml", manifest);
        self.kubectl("apply -f manifest.yaml");
    }

    /// Runs a command on the router until what it prints holds `expected`, and gives that.
    #[track_caller]
    pub(crate) fn until(&self, line: &str, expected: &str) -> String {
        eventually(|| {
            let output = self.command(line).output().unwrap();
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            if said.contains(expected) { Ok(said) } else { Err(format!("`{line}` to say {expected:?}, not {said:?}")) }
        })
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.command("kubectl get nodes,csr,pods,events -A -o wide --request-timeout 5s").output();
            eprintln!("{}", String::from_utf8_lossy(&state.unwrap().stdout));
            self.machines.iter().for_each(|it| eprintln!("{}", it.run("tail -n 15 /var/log/coracle-node/* || true")));
        }
    }
}

impl Machine {
    pub(crate) const FLAGS: &str = "--pause-image localhost/busybox:1 --kubelet-config-dir kubelet.d";

    fn boot(home: &Home, name: String) -> Self {
        let mut command = home.command("bash");
        let mut init = Running::start(command.arg(format!("{SCRIPTS}/machine.sh")).arg(&name).stdin(Stdio::piped()));
        let cgroups = init.after("cgroups ").split(' ').map(PathBuf::from).collect();
        init.after("ready");
        Self { init_id: child_of(&init), name, init, home: home.path(""), cgroups, coracle: None }
    }

    /// A shell command on this machine, in the test's home folder.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new("nsenter");
        let enter = "for own in $(cat /run/cgroups); do echo $$ >$own/cgroup.procs; done";
        command.args(["--target", &self.init_id.as_raw_nonzero().to_string(), "--net", "--mount", "--pid"]);
        command.args(["--cgroup", "--uts", "--ipc", "--wd", "bash", "-ec", &format!("{enter}; {line}")]);
        command.env("HOME", &self.home).env("KUBECONFIG", self.home.join("config"));
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        succeeded(line, self.command(line).output().unwrap())
    }

    /// What a command says when it fails.
    #[track_caller]
    pub(crate) fn refusal(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Runs `coracle` with these arguments, until it is stopped.
    pub(crate) fn start(&mut self, arguments: &str) -> &mut Running {
        self.coracle.insert(Running::start(&mut self.command(&format!("exec {CORACLE} {arguments}"))))
    }

    pub(crate) fn stop(&mut self, signal: Signal) {
        let mut coracle = self.coracle.take().unwrap();
        kill_process(child_of(&coracle), signal).unwrap();
        assert_eq!(coracle.child.wait().unwrap().success(), signal != Signal::KILL);
    }

    pub(crate) fn until_ready(&mut self) {
        let import = "ctr --address /run/coracle-node/containerd.sock --namespace k8s.io images import image.tar";
        eventually(|| match self.command(import).output().unwrap() {
            output if output.status.success() => Ok(()),
            output => Err(format!("the image: {}", String::from_utf8_lossy(&output.stderr))),
        });
        self.coracle.as_mut().unwrap().after("which is Ready");
    }

    /// One of the machine's files, as the test can open it.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.init_id.as_raw_nonzero()).into()
    }

    /// The network namespace of a pod on this machine.
    pub(crate) fn netns_of(&self, uid: &str) -> PathBuf {
        let files = fs::read_dir(self.path("/run/coracle-node/sandboxes")).unwrap();
        let mut sandboxes =
            files.map(|file| serde_json::from_slice::<Value>(&fs::read(file.unwrap().path()).unwrap()).unwrap());
        let sandbox = sandboxes.find(|sandbox| sandbox["uid"] == uid).unwrap();
        // From outside, the link `/var/run` would lead to the test's own `/run`.
        self.path(sandbox["netns"].as_str().unwrap().trim_start_matches("/var"))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // The first process ends with its input, and takes all others with it.
        drop(self.init.child.stdin.take());
        self.coracle.iter_mut().for_each(|coracle| drop(coracle.child.wait()));
        let _ = self.init.child.wait();
        let groups = self.cgroups.iter().flat_map(|top| walkdir::WalkDir::new(top).contents_first(true)).flatten();
        groups.filter(|entry| entry.file_type().is_dir()).for_each(|group| drop(fs::remove_dir(group.path())));
    }
}

/// What `unshare` or `nsenter` has started.
fn child_of(parent: &Running) -> Pid {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.child.id())).unwrap();
    Pid::from_raw(children.trim().parse().unwrap()).unwrap()
}

#[track_caller]
fn succeeded(line: &str, output: Output) -> String {
    let [out, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{line}: {out}{log}");
    out.trim().to_owned()
}

/// An attempt that fails says what it was waiting for.
#[track_caller]
pub(crate) fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let (deadline, mut pause) = (Instant::now() + Duration::from_secs(120), Duration::from_millis(50));
    loop {
        match attempt() {
            Ok(result) => return result,
            Err(awaited) => assert!(Instant::now() < deadline, "gave up waiting for {awaited}"),
        }
        std::thread::sleep(pause);
        pause = Duration::from_millis(400).min(pause * 2);
    }
}

/// A socket that `open` makes stays in the namespace.
pub(crate) fn within<T: Send>(netns: &Path, open: impl FnOnce() -> T + Send) -> T {
    let enter = || {
        move_into_link_name_space(File::open(netns).unwrap().as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        open()
    };
    std::thread::scope(|scope| scope.spawn(enter).join().unwrap())
}
