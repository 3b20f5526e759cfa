use coracle_api::certificates::v1::CertificateSigningRequestDraft;
use coracle_api::certificates::v1::shape::CertificateSigningRequest as Request;
use coracle_api::rbac::v1::shape::{ClusterRole, ClusterRoleBinding};
use coracle_object::Value;
use rcgen::{CertificateParams, DnType, KeyPair};

use crate::{Api, code};

fn request(name: &str, signer: &str, group: &str) -> String {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::OrganizationName, group);
    let pem = parameters.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let yaml = format!("{{metadata: {{name: {name}}}, spec: {{signerName: {signer}, usages: [client auth]}}}}");
    let mut request = CertificateSigningRequestDraft::from_yaml(&yaml).unwrap();
    request.spec().request().set(pem.as_bytes());
    Value::from(request.into_map()).to_string()
}

#[tokio::test]
async fn approving_and_signing_each_need_leave_for_the_signer_or_its_domain() {
    let api = Api::new().await;
    api.create::<Request>(&request("r", "a.io/b", "team")).await.unwrap();
    for (user, verb, signer) in [("ann", "approve", "a.io/*"), ("bob", "sign", "a.io/b"), ("cy", "*", "a.io/c")] {
        let rule = format!("apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: ['{signer}']");
        let (metadata, role) = (format!("metadata: {{name: {user}}}"), format!("{{kind: ClusterRole, name: {user}}}"));
        api.create::<ClusterRole>(&format!("{{{metadata}, rules: [{{{rule}, verbs: ['{verb}']}}]}}")).await.unwrap();
        let binding = format!("{{{metadata}, roleRef: {role}, subjects: [{{kind: User, name: {user}}}]}}");
        api.create::<ClusterRoleBinding>(&binding).await.unwrap();
    }
    let approve = r#"{"status": {"conditions": [{"type": "Approved", "status": "True"}]}}"#;
    let fail = &approve.replace("]", r#", {"type": "Failed", "status": "True"}]"#);
    for (user, path, patch, want) in [
        ("bob", "r/approval", approve, 403),
        ("cy", "r/approval", approve, 403),
        ("ann", "r/approval", approve, 200),
        ("ann", "r/status", r#"{"metadata": {"labels": {"a": "b"}}}"#, 200),
        ("ann", "r/status", fail, 403),
        ("bob", "r/status", fail, 200),
    ] {
        let outcome = api.as_user(user).patch::<Request>(path, "application/merge-patch+json", patch).await;
        assert_eq!(code(outcome), want, "for {user} at {path}");
    }
}

#[tokio::test]
async fn no_one_may_ask_the_cluster_to_make_them_a_master() {
    let (api, own) = (Api::new().await, "kubernetes.io/kube-apiserver-client");
    assert_eq!(code(api.create::<Request>(&request("a", own, "system:masters")).await), 403);
    assert_eq!(code(api.create::<Request>(&request("b", own, "team")).await), 200);
    assert_eq!(code(api.create::<Request>(&request("c", "a.io/b", "system:masters")).await), 200);
}
