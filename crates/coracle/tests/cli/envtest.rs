//! The stand-ins for envtest's programs, started as envtest starts them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::{Api, Client};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use serde_json::json;

use crate::{Home, Running};

fn laid_out() -> Home {
    let home = Home::new();
    for _ in 0..2 {
        let printed = home.run(env!("CARGO_BIN_EXE_coracle"), "envtest assets");
        assert!(printed.starts_with('/') && printed.ends_with("/assets\n"));
    }
    home
}

fn start(home: &Home, program: &str, port: u16, flags: &str) -> Running {
    let running = Running::start(home.command(home.path("assets").join(program)).args(flags.split_whitespace()));
    let answers =
        || TcpStream::connect(("127.0.0.1", port)).inspect_err(|_| std::thread::sleep(Duration::from_millis(20)));
    assert!((0..6000).any(|_| answers().is_ok()), "{program} did not start");
    running
}

/// Fills a new folder of certificates, and gives the client of a user whom they let in.
async fn issue_certificates(home: &Home, port: u16) -> Client {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    home.write("certs/ca.crt", authority.pem());
    for name in ["apiserver", "sa-signer", "admin"] {
        let (mut params, key) = (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        home.write(&format!("certs/{name}.crt"), params.signed_by(&key, &authority).unwrap().pem());
        home.write(&format!("certs/{name}.key"), key.serialize_pem());
    }
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {
            "server": format!("https://127.0.0.1:{port}"), "certificate-authority": home.path("certs/ca.crt")}}],
        "users": [{"name": "a", "user": {
            "client-certificate": home.path("certs/admin.crt"), "client-key": home.path("certs/admin.key")}}]});
    let config =
        kube::Config::from_custom_kubeconfig(serde_json::from_value(kubeconfig).unwrap(), &Default::default()).await;
    config.unwrap().try_into().unwrap()
}

#[tokio::test]
async fn objects_outlive_a_restart_of_the_api_server_and_nothing_reconciles() {
    let home = laid_out();
    let [etcd_port, port] =
        [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap().port());
    let url = format!("http://127.0.0.1:{etcd_port}");
    let flags =
        format!("--advertise-client-urls={url} --listen-client-urls={url} --data-dir=data --unsafe-no-fsync=true");
    let etcd = start(&home, "etcd", etcd_port, &flags);
    let (mut probe, mut health) = (TcpStream::connect(("127.0.0.1", etcd_port)).unwrap(), String::new());
    probe.write_all(b"GET /health HTTP/1.0\r\n\r\n").and_then(|()| probe.read_to_string(&mut health)).unwrap();
    assert!(health.ends_with(r#"{"health":"true"}"#));

    let flags = format!(
        "--etcd-servers={url} --cert-dir=certs --bind-address=127.0.0.1 --secure-port={port} --allow-privileged=true
         --client-ca-file=certs/ca.crt --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount
         --service-account-issuer=https://127.0.0.1:{port}/ --service-account-key-file=certs/sa-signer.crt
         --service-account-signing-key-file=certs/sa-signer.key --service-cluster-ip-range=10.0.0.0/24
         --feature-gates=WatchList=true --delete-collection-workers=4"
    );
    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    for is_first in [true, false] {
        let client = issue_certificates(&home, port).await;
        let server = start(&home, "kube-apiserver", port, &flags);
        let pods = Api::<Pod>::default_namespaced(client.clone());
        let made = pods.create(&Default::default(), &serde_json::from_value(pod.clone()).unwrap()).await;
        assert_eq!(made.is_ok(), is_first, "{made:?}");
        assert_eq!(pods.get("a").await.unwrap().spec.unwrap().node_name, None);
        assert_eq!(Api::<ServiceAccount>::all(client).list(&Default::default()).await.unwrap().items, []);
        assert!(server.stop(Signal::TERM).success());
    }
    assert!(etcd.stop(Signal::TERM).success());
}

#[test]
fn a_flag_that_cannot_be_honoured_is_named_in_the_log() {
    let home = laid_out();
    let program = home.path("assets/kube-apiserver");
    assert!(!home.run(program.to_str().unwrap(), "--help").contains("--insecure-port"));
    for flag in ["--oidc-client-id=a", "--feature-gates=MutatingAdmissionPolicy=true", "--allow-privileged=false"] {
        let output =
            home.command(&program).args(["--etcd-servers=http://127.0.0.1:1", "--cert-dir=a", flag]).output().unwrap();
        let log = std::fs::read_to_string(home.path("assets/coracle.log")).unwrap();
        let name = flag.split('=').next().unwrap();
        assert!(!output.status.success() && log.lines().last().unwrap().contains(name), "{log}");
    }
}

#[test]
fn real_programs_are_not_replaced() {
    let home = Home::new();
    home.write("assets/kube-apiserver", "real");
    let output = home.command(env!("CARGO_BIN_EXE_coracle")).args(["envtest", "assets"]).output().unwrap();
    assert!(!output.status.success() && !home.path("assets/etcd").exists());
    assert_eq!(std::fs::read(home.path("assets/kube-apiserver")).unwrap(), b"real");
}
