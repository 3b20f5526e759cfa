//! Several servers on a real etcd. Each test runs in a network namespace of its own.

mod api;
mod authority;
mod chaos;
#[path = "../../../../store/tests/store/linearizable/checker.rs"]
mod checker;
mod failures;
mod moving;
mod network;
#[path = "../../../../store/tests/store/etcd/process.rs"]
mod process;
mod serving;
mod upstream;

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use api::Api;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use process::Etcd;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{Home, Running};

const ETCD: &str = "--etcd-servers=http://127.0.0.1:2379";
const SHARED: &str = "--cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key \
    --service-account-signing-key-file=accounts.key --token-auth-file=tokens.csv";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/// Runs the calling test again under `unshare`. The harness names a test's thread after it.
fn isolate(test: impl Future<Output = ()>) {
    const INSIDE: &str = "CORACLE_TEST_IS_ISOLATED";
    if std::env::var_os(INSIDE).is_some() {
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
        return tokio::runtime::Runtime::new().unwrap().block_on(test);
    }
    let probe = Command::new("unshare").args(["--map-root-user", "--net", "ip", "link"]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        // Past the harness, which hides what a passing test prints.
        return writeln!(std::io::stderr(), "SKIPPED: this needs `unshare`, `ip`, and leave to make namespaces")
            .unwrap();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net"]).arg(std::env::current_exe().unwrap());
    again.args(["--ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1");
    let output = again.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    print!("{said}");
    assert!(output.status.success() && said.contains("1 passed"));
}

/// A home with the files that all servers share.
struct Site(Home);

struct Server {
    api: Api,
    process: Running,
    log: std::path::PathBuf,
}

impl Site {
    fn new() -> Self {
        let (home, new_key) = (Home::new(), || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
        let (mut params, key) = (CertificateParams::default(), new_key());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "site");
        home.write("ca.crt", params.self_signed(&key).unwrap().pem());
        home.write("ca.key", key.serialize_pem());
        let (authority, key) = (Issuer::new(params, key), new_key());
        let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        home.write("leaf.crt", leaf.signed_by(&key, &authority).unwrap().pem());
        home.write("leaf.key", key.serialize_pem());
        let key = new_key();
        home.write("accounts.key", key.serialize_pem());
        home.write("accounts.pub", key.public_key_pem());
        home.write("tokens.csv", "admin,admin,1,system:masters\nguest,guest,2\n");
        Self(home)
    }

    fn api(&self, address: &str, token: &str) -> Api {
        Api::new(address, &self.0.path("ca.crt"), token)
    }

    /// On loopback, and on the one etcd.
    fn coracle(&self, port: u16, flags: &str) -> Server {
        let command = self.0.command(env!("CARGO_BIN_EXE_coracle"));
        self.coracle_by(command, &format!("127.0.0.1:{port}"), &format!("{ETCD} {flags}"))
    }

    fn coracle_by(&self, mut command: Command, address: &str, flags: &str) -> Server {
        command.args(format!("up --listen={address} --data-dir={address} {SHARED} {flags}").split_whitespace());
        let mut server = self.server(command, address);
        server.process.after("is ready at");
        server
    }

    fn server(&self, mut command: Command, address: &str) -> Server {
        let log = self.0.path(&format!("{address}.log"));
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        Server { api: self.api(address, "admin"), process: Running::start(&mut command), log }
    }

    /// What `coracle up` says when it refuses to start.
    fn refusal(&self, flags: &str) -> String {
        self.0.refusal(&Vec::from_iter(flags.split_whitespace()))
    }
}

impl Server {
    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
    }

    fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.child.wait().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Etcd {
    fn alone(flags: &str) -> Self {
        let etcd = Self::spawn(Command::new("etcd"), "127.0.0.1:2379", "127.0.0.1:2380", flags);
        etcd.wait();
        etcd
    }

    fn ask(&self, path: &str, request: &Value) -> Value {
        serde_json::from_str(&self.http("POST", path, &request.to_string()).unwrap()).unwrap()
    }

    fn entry(&self, key: &str) -> Value {
        self.ask("/v3/kv/range", &json!({"key": STANDARD.encode(key)}))["kvs"][0].clone()
    }

    fn value(&self, key: &str) -> Option<Vec<u8>> {
        self.entry(key)["value"].as_str().map(|value| STANDARD.decode(value).unwrap())
    }

    fn put(&self, key: &str, value: &[u8]) {
        self.ask("/v3/kv/put", &json!({"key": STANDARD.encode(key), "value": STANDARD.encode(value)}));
    }

    fn delete(&self, key: &str) {
        self.ask("/v3/kv/deleterange", &json!({"key": STANDARD.encode(key)}));
    }

    fn revision(&self) -> u64 {
        self.ask("/v3/kv/range", &json!({"key": "eA=="}))["header"]["revision"].as_str().unwrap().parse().unwrap()
    }
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed().as_secs() < 120, "it never came to pass that {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn replica_set(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"replicas": 2, "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}}})
}
