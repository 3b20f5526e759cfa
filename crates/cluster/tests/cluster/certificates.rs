//! Certificates from other authorities, and the renewal of the cluster's own.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_clock::Clock;
use coracle_cluster::{Access, Cluster};
use kube::Client;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::CertificateDer;
use serde_json::json;

use crate::{Files, MAPS, administrator, bare, code, config, who};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Its certificate in PEM, and what signs for it.
fn authority(name: &str) -> (String, Issuer<'static, KeyPair>) {
    let (mut params, key) =
        (CertificateParams::default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.self_signed(&key).unwrap().pem(), Issuer::new(params, key))
}

async fn client_of(cluster: &Cluster, issuer: &Issuer<'_, KeyPair>, name: &str) -> Client {
    let (mut params, key) =
        (CertificateParams::default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]), "7");
    let mut config = config(cluster).await;
    config.auth_info.client_certificate_data = Some(STANDARD.encode(params.signed_by(&key, issuer).unwrap().pem()));
    config.auth_info.client_key_data = Some(STANDARD.encode(key.serialize_pem()).into());
    config.try_into().unwrap()
}

#[tokio::test]
async fn only_the_front_proxy_is_believed_about_who_is_asking() {
    let (files, mut access, [proxies, users]) = (Files::new(), Access::default(), ["proxies", "users"].map(authority));
    access.client_ca_file = files.with("users", &users.0);
    access.requestheader_client_ca_file = files.with("proxies", &proxies.0);
    access.requestheader_allowed_names = vec!["proxy".into()];
    access.requestheader_username_headers = vec!["X-Unused".into(), "X-User".into()];
    access.requestheader_uid_headers = vec!["X-Uid".into()];
    access.requestheader_group_headers = vec!["X-Group".into()];
    access.requestheader_extra_headers_prefix = vec!["X-Extra-".into()];
    let cluster = bare().access(access.clone()).start().await.unwrap();

    let headers = [("x-user", "ann"), ("x-uid", "1"), ("x-group", "a"), ("x-group", "b"), ("x-extra-a.io%2fk", "v")];
    let proxy = client_of(&cluster, &proxies.1, "proxy").await;
    let ann = json!({"username": "ann", "uid": "1", "groups": ["a", "b", "system:authenticated"], "extra": {"a.io/k": ["v"]}});
    assert_eq!(who(&proxy, &headers).await, ann);
    assert_eq!(who(&proxy, &[]).await, 401);
    assert_eq!(who(&client_of(&cluster, &proxies.1, "other").await, &headers).await, 401);
    let user = who(&client_of(&cluster, &users.1, "proxy").await, &headers).await;
    assert_eq!([&user["username"], &user["uid"]], ["proxy", "7"]);

    (access.requestheader_client_ca_file, access.requestheader_allowed_names) =
        (access.client_ca_file.clone(), Vec::new());
    assert!(bare().access(access).start().await.err().unwrap().to_string().contains("--requestheader-allowed-names"));
}

async fn handshake(cluster: &Cluster, groups: &[&'static dyn SupportedKxGroup]) -> rustls::ClientConnection {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(config(cluster).await.root_cert.unwrap().into_iter().map(CertificateDer::from));
    #[expect(deprecated, reason = "it is the provider that the server uses")]
    let provider = CryptoProvider { kx_groups: groups.into(), ..rustls::crypto::ring::default_provider() };
    let builder = rustls::ClientConfig::builder_with_provider(provider.into());
    let config =
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let socket = tokio::net::TcpStream::connect(cluster.url().trim_start_matches("https://")).await.unwrap();
    let stream =
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), socket).await;
    stream.unwrap().into_inner().1
}

async fn serving_certificate(cluster: &Cluster) -> CertificateDer<'static> {
    handshake(cluster, &[X25519]).await.peer_certificates().unwrap()[0].clone()
}

#[tokio::test]
async fn a_client_is_asked_for_p384_only_if_it_has_nothing_else() {
    let cluster = bare().start().await.unwrap();
    for groups in [&[X25519, SECP256R1, SECP384R1][..], &[SECP256R1, SECP384R1], &[SECP384R1]] {
        let session = handshake(&cluster, groups).await;
        assert_eq!(session.negotiated_key_exchange_group().unwrap().name(), groups[0].name());
        assert_eq!(session.handshake_kind(), Some(rustls::HandshakeKind::Full));
    }
}

#[tokio::test]
async fn certificates_are_renewed_with_a_third_of_their_year_left() {
    let machine = Clock::running();
    let cluster = bare().machine_clock(machine.clone()).start().await.unwrap();
    let (first_client, list) = (administrator(&cluster).await, format!("GET {MAPS}"));
    let held = async || (cluster.kubeconfig(), serving_certificate(&cluster).await);
    let wait = |days: u32| machine.advance(DAY * days);
    for _ in 0..2 {
        let old = held().await;
        wait(240).await;
        assert_eq!(held().await, old);
        let (announced, ()) = tokio::join!(cluster.renewed_kubeconfig(), wait(5));
        let new = held().await;
        assert!(new.0 == announced && new.0 != old.0 && new.1 != old.1);
        assert_eq!(
            [code(&first_client, &list, &[]).await, code(&administrator(&cluster).await, &list, &[]).await],
            [200; 2]
        );
    }
}

#[tokio::test]
async fn moving_the_clusters_clock_neither_hastens_nor_delays_renewal() {
    let (machine, folder) = (Clock::running(), tempfile::tempdir().unwrap());
    let cluster = bare().machine_clock(machine.clone()).start().await.unwrap();
    let (file, first) = (folder.path().join("a"), cluster.kubeconfig());
    cluster.save_snapshot(&file).await.unwrap();
    cluster.advance(DAY * 1000).await.unwrap();
    assert_eq!(cluster.kubeconfig(), first);
    cluster.restore_snapshot(&file).await.unwrap();
    machine.advance(DAY * 245).await;
    assert_ne!(cluster.kubeconfig(), first);
}
