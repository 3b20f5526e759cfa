//! The flags for audit and fairness, and the limit on connections.

use std::net::TcpStream;

use crate::{Home, Running};

const CORACLE: &str = env!("CARGO_BIN_EXE_coracle");
const POLICY: &str = "\u{feff}apiVersion: audit.k8s.io/v1\r\nkind: Policy\r\nrules:\r\n- level: Metadata\r\n";

#[test]
fn the_audit_log_can_go_to_standard_output() {
    let home = Home::new();
    home.write("policy.yaml", POLICY);
    let flags = "--ephemeral --kubeconfig config --audit-policy-file policy.yaml --audit-log-path - \
                 --enable-priority-and-fairness=false";
    let mut cluster = home.up(&Vec::from_iter(flags.split(' ')));
    cluster.after("is ready at");
    home.run(CORACLE, "node add 1");
    assert!(cluster.after(r#""stage":"ResponseComplete""#).contains("/coracle/v1/version"));
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let home = Home::new();
    home.write("policy.yaml", POLICY);
    home.write("bad.yaml", POLICY.replace("Metadata", "Meta"));
    for (flags, phrase) in [
        ("--audit-policy-file bad.yaml --audit-log-path log", "bad.yaml: the rule at line 4"),
        ("--audit-policy-file policy.yaml --audit-log-path policy.yaml/log", "cannot open the audit log"),
        ("--max-requests-inflight 0 --max-mutating-requests-inflight 0", "needs a limit above 0"),
    ] {
        let refusal = home.refusal(&Vec::from_iter(flags.split(' ').chain(["--ephemeral"])));
        assert!(refusal.contains(phrase), "{refusal}");
    }
}

#[test]
fn one_connection_too_many_is_told_the_limit() {
    let (home, script) =
        (Home::new(), "ulimit -n 200; exec \"$0\" up --ephemeral --listen 127.0.0.1:0 --kubeconfig config");
    let mut cluster = Running::start(home.command("sh").args(["-c", script, CORACLE]));
    let address = cluster.after("is ready at https://");
    let crowd = Vec::from_iter((0..150).map(|_| TcpStream::connect(&address).unwrap()));
    let refusal = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let kubeconfig = kube::config::Kubeconfig::read_from(home.path("config")).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        config.default_retry = false;
        kube::Client::try_from(config).unwrap().apiserver_version().await.unwrap_err()
    });
    assert!(refusal.to_string().contains("limit of 150 connections"), "{refusal}");
    drop(crowd);
    home.run(CORACLE, "node add 1");
}
