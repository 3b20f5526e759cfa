//! Certificates, and the root that signs them.

use coracle_mesh::testing::Connection;
use coracle_mesh::wire::Metadata;
use coracle_mesh::wire::certificates::{CertificateRequest, ON_BEHALF_OF};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, PublicKeyData};
use tonic::Code;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;

use crate::{Bed, builder, pod};

const FOR_THE_MESH: &str = "audiences: [istio-ca]";

/// It asks for far more than it may have.
fn request(key: &KeyPair, on_behalf_of: &str) -> CertificateRequest {
    let mut params = CertificateParams::new(["bank.example".into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let csr = params.serialize_request(key).unwrap().pem().unwrap();
    CertificateRequest { csr, validity_seconds: 3600, metadata: Some(Metadata::with(ON_BEHALF_OF, on_behalf_of)) }
}

/// The identity that is granted, once all else about the certificate has been checked.
async fn granted(bed: &Bed, connection: &Connection, on_behalf_of: &str) -> Result<String, Code> {
    let key = KeyPair::generate().unwrap();
    let chain = connection.certify(request(&key, on_behalf_of)).await.map_err(|status| status.code())?.chain;
    assert_eq!(chain[1..], [bed.root()]);
    let [leaf, root] = [&chain[0], &chain[1]].map(|text| parse_x509_pem(text.as_bytes()).unwrap().1);
    let (leaf, root) = (leaf.parse_x509().unwrap(), root.parse_x509().unwrap());
    leaf.verify_signature(Some(root.public_key())).unwrap();
    let (usage, validity) = (leaf.extended_key_usage().unwrap().unwrap().value, leaf.validity());
    assert!(usage.client_auth && usage.server_auth && !leaf.is_ca());
    assert_eq!(validity.not_after.timestamp() - validity.not_before.timestamp(), 3600 + 120);
    assert_eq!(*leaf.public_key().subject_public_key.data, *key.der_bytes());
    match leaf.subject_alternative_name().unwrap().unwrap().value.general_names[..] {
        [GeneralName::URI(identity)] => Ok(identity.into()),
        ref names => panic!("{names:?}"),
    }
}

fn identity(account: &str) -> String {
    format!("spiffe://cluster.local/ns/default/sa/{account}")
}

#[tokio::test]
async fn a_workload_gets_its_own_identity_and_no_other() {
    let bed = Bed::new().await;
    bed.apply(&pod(1, "name: p", "nodeName: m, serviceAccountName: web")).await;
    bed.apply(&pod(2, "name: q", "nodeName: m, serviceAccountName: bank")).await;
    let bound = format!("{FOR_THE_MESH}, boundObjectRef: {{apiVersion: v1, kind: Pod, name: p}}");
    let connection = bed.connect_with(Some(&bed.token("default", "web", &bound).await)).await;
    assert_eq!(granted(&bed, &connection, "").await, Ok(identity("web")));
    assert_eq!(granted(&bed, &connection, &identity("bank")).await, Err(Code::PermissionDenied));
}

#[tokio::test]
async fn a_nodes_proxy_gets_only_the_identities_of_live_pods_on_its_node() {
    let bed = Bed::new().await;
    bed.apply("{kind: Node, metadata: {name: m}}").await;
    bed.apply(&pod(1, "name: z, namespace: istio-system", "nodeName: m, serviceAccountName: ztunnel")).await;
    bed.apply(&pod(2, "name: a", "nodeName: m, serviceAccountName: here")).await;
    bed.apply(&pod(3, "name: b", "nodeName: other, serviceAccountName: there")).await;
    bed.apply(&pod(4, "name: c", "nodeName: m, serviceAccountName: done").replace("Running", "Failed")).await;
    bed.apply(&pod(5, "name: static, annotations: {kubernetes.io/config.mirror: x}", "nodeName: m")).await;
    for object in ["kind: Pod, name: z", "kind: Node, name: m"] {
        let spec = format!("{FOR_THE_MESH}, boundObjectRef: {{apiVersion: v1, {object}}}");
        let connection = bed.connect_with(Some(&bed.token("istio-system", "ztunnel", &spec).await)).await;
        assert_eq!(granted(&bed, &connection, &identity("here")).await, Ok(identity("here")));
        let elsewhere = identity("here").replace("default", "kube-system");
        for refused in [identity("there"), identity("done"), identity("default"), elsewhere] {
            assert_eq!(granted(&bed, &connection, &refused).await, Err(Code::PermissionDenied), "{refused}");
        }
        let foreign = identity("here").replace("cluster.local", "elsewhere");
        assert_eq!(granted(&bed, &connection, &foreign).await, Err(Code::InvalidArgument));
    }
    assert_eq!(granted(&bed, &bed.connect().await, &identity("here")).await, Err(Code::PermissionDenied));
}

#[tokio::test]
async fn a_missing_or_bad_token_or_another_audience_is_refused_and_reported() {
    let bed = Bed::new().await;
    let (for_the_api, good) = (bed.token("default", "a", "").await, bed.token("default", "a", FOR_THE_MESH).await);
    let forged = format!("{}.{}", good.rsplit_once('.').unwrap().0, for_the_api.rsplit_once('.').unwrap().1);
    for token in [None, Some(&*forged), Some(&*for_the_api)] {
        let connection = bed.connect_with(token).await;
        assert_eq!(granted(&bed, &connection, "").await, Err(Code::Unauthenticated));
        assert_eq!(connection.discover().await.err().unwrap().code(), Code::Unauthenticated);
    }
    let report = bed.report();
    for (at, cause) in ["no token", "invalid bearer token", "not meant for"].into_iter().enumerate() {
        let refusal = &report["refusals"][at];
        assert!(refusal["reason"].as_str().unwrap().contains(cause) && refusal["count"] == 2, "{refusal}");
    }
}

#[tokio::test]
async fn a_bad_signing_request_is_refused() {
    let bed = Bed::new().await;
    let (connection, good) = (bed.connect().await, request(&KeyPair::generate().unwrap(), ""));
    let mut der = parse_x509_pem(good.csr.as_bytes()).unwrap().1.contents;
    *der.last_mut().unwrap() ^= 1;
    let unsigned = pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der));
    for (csr, validity_seconds, code) in [
        (String::new(), 0, Code::InvalidArgument),
        (bed.root(), 0, Code::InvalidArgument),
        (unsigned, 0, Code::InvalidArgument),
        (good.csr.clone(), -1, Code::InvalidArgument),
        (good.csr.clone(), i64::MAX, Code::InvalidArgument),
        (good.csr.repeat(1000), 0, Code::OutOfRange),
    ] {
        let refusal = connection.certify(CertificateRequest { csr, validity_seconds, metadata: None }).await;
        assert_eq!(refusal.unwrap_err().code(), code);
    }
}

#[tokio::test]
async fn the_root_outlasts_a_restart_and_its_own_deletion_and_is_in_every_namespace() {
    let folder = tempfile::tempdir().unwrap();
    let bed = Bed::of(builder().data_dir(folder.path())).await;
    let root = bed.root();
    bed.delete("Secret", "istio-system/istio-ca-secret").await;
    bed.cluster.shutdown().await;

    let bed = Bed::of(builder().data_dir(folder.path())).await;
    bed.apply("{kind: Namespace, metadata: {name: new}}").await;
    bed.apply("{kind: ConfigMap, metadata: {name: istio-ca-root-cert}, data: {root-cert.pem: spoilt}}").await;
    assert_eq!(bed.get("ConfigMap", "new/istio-ca-root-cert")["data"]["root-cert.pem"], root);
    assert_eq!(bed.root(), root);
    assert!(granted(&bed, &bed.connect().await, "").await.is_ok());
}

#[tokio::test]
async fn a_root_of_the_users_own_is_taken_up_and_a_spoilt_one_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let bed = Bed::of(builder().data_dir(folder.path())).await;
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let own = params.self_signed(&key).unwrap().pem();
    let secret = |rest: &str, key: &KeyPair| {
        format!(
            "{{kind: Secret, metadata: {{name: istio-ca-secret, namespace: istio-system}},
              stringData: {{ca-cert.pem: {:?}, ca-key.pem: {:?}}}}}",
            format!("{own}{rest}"),
            key.serialize_pem()
        )
    };
    let (mangled, stranger) = (pem::encode(&pem::Pem::new("CERTIFICATE", "x")), KeyPair::generate().unwrap());
    for (rest, key) in [("", &key), (&*key.serialize_pem(), &key), (&*mangled, &key), ("", &stranger)] {
        bed.apply(&secret(rest, key)).await;
        assert_eq!(bed.root(), own);
        assert!(granted(&bed, &bed.connect().await, "").await.is_ok());
    }
    bed.cluster.shutdown().await;
    let refusal = builder().data_dir(folder.path()).start().await.err().unwrap().to_string();
    assert!(refusal.contains("istio-ca-secret is no root for the mesh: its key is not that of"), "{refusal}");
}
