use coracle_api::certificates::v1::CertificateSigningRequestDraft;
use coracle_api::certificates::v1::shape::CertificateSigningRequest;
use coracle_api::core::v1::shape::{Secret, ServiceAccount};
use coracle_api::rbac::v1::shape::{ClusterRole, ClusterRoleBinding};
use coracle_control::Action;
use coracle_controllers::Authority;
use coracle_policy::User;
use coracle_registry::TokenError;
use rcgen::{CertificateParams, DnType, KeyPair};

use crate::{World, holding, names};

#[tokio::test]
async fn a_token_in_a_secret_is_believed_while_it_and_its_account_are_there() {
    let world = World::new().await;
    world.start(coracle_controllers::token_secrets(&world.registry, "pem")).await;
    world.create::<ServiceAccount>("{metadata: {name: robot}, secrets: [{name: a}, {name: b}]}").await;
    for (name, account) in [("a", "robot"), ("b", "robot"), ("c", "nobody")] {
        let metadata = format!("{{name: {name}, annotations: {{kubernetes.io/service-account.name: {account}}}}}");
        world.create::<Secret>(&format!("{{metadata: {metadata}, type: kubernetes.io/service-account-token}}")).await;
    }
    assert_eq!(names::<Secret>(&world), ["a", "b"]);
    let token = |name| world.get::<Secret>(name).unwrap().view().data().get("token").unwrap().to_vec();
    let holder =
        async |token: &[u8]| world.registry.authenticate(token).await.map(|bearer| bearer.user.name.to_string());
    let (first, other) = (token("a"), token("b"));
    world.advance(1_000_000_000).await;
    assert_eq!(holder(&first).await.unwrap(), "system:serviceaccount:default:robot");
    let labels = format!("{:?}", world.get::<Secret>("a").unwrap().view().metadata().labels());
    assert_eq!(labels, r#"{"kubernetes.io/legacy-token-last-used":"2055-07-24"}"#);
    assert_eq!(world.registry.authenticate_for(&first, &["vault".into()]).await.err(), Some(TokenError::WrongAudience));

    world.edit::<Secret>("a", |secret| secret.data().remove("token")).await;
    let second = token("a");
    assert_eq!((holder(&first).await, holder(&second).await.is_ok()), (Err(TokenError::Withdrawn), true));
    let invalid = "kubernetes.io/legacy-token-invalid-since";
    world.edit::<Secret>("a", |secret| secret.metadata().labels().insert(invalid, "2020-01-01")).await;
    assert_eq!(holder(&second).await, Err(TokenError::Withdrawn));

    world.delete::<Secret>("a", "{}").await;
    assert_eq!(format!("{:?}", world.get::<ServiceAccount>("robot").unwrap().view().secrets()), r#"[{"name":"b"}]"#);
    world.delete::<ServiceAccount>("robot", "{}").await;
    assert_eq!((names::<Secret>(&world).len(), holder(&other).await), (0, Err(TokenError::Orphaned("Secret"))));
}

#[tokio::test]
async fn a_kubelet_gets_its_certificate_once_it_has_the_role_and_the_request_then_goes() {
    let (world, key) = (World::new().await, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let certificate_pem = CertificateParams::default().self_signed(&key).unwrap().pem();
    let authority = Authority { certificate_pem, key: key.serialize_der() };
    world.start(coracle_controllers::certificate_approval(&world.registry)).await;
    world.start(coracle_controllers::certificate_signing(&world.registry, authority)).await;
    world.start(coracle_controllers::certificate_cleaning(&world.registry)).await;

    let mut subject = CertificateParams::default();
    subject.distinguished_name.push(DnType::CommonName, "system:node:a");
    subject.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    let spec = "{signerName: kubernetes.io/kube-apiserver-client-kubelet, usages: [digital signature, client auth]}";
    let mut request =
        CertificateSigningRequestDraft::from_yaml(&format!("{{metadata: {{name: a}}, spec: {spec}}}")).unwrap();
    request.spec().request().set(subject.serialize_request(&key).unwrap().pem().unwrap().as_bytes());
    Action::create(request).perform(&world.registry, &User::authenticated("joiner", []), "test").await.unwrap();

    for (role, reasons) in [("selfnodeclient", ""), ("nodeclient", "AutoApproved")] {
        let name = format!("system:certificates.k8s.io:certificatesigningrequests:{role}");
        let binding =
            format!("roleRef: {{kind: ClusterRole, name: '{name}'}}, subjects: [{{kind: User, name: joiner}}]");
        world.create::<ClusterRoleBinding>(&format!("{{metadata: {{name: {role}}}, {binding}}}")).await;
        let request = world.get::<CertificateSigningRequest>("a").unwrap();
        let status = request.view().status();
        assert_eq!((&*holding(status.conditions()), status.certificate().is_empty()), (reasons, reasons.is_empty()));
    }
    for (seconds, left) in [(3599, 1), (1, 0)] {
        world.advance(seconds).await;
        assert_eq!(names::<CertificateSigningRequest>(&world).len(), left);
    }
}

#[tokio::test]
async fn a_role_that_is_added_to_view_reaches_admin_and_leaves_again() {
    let world = World::new().await;
    world.start(coracle_controllers::role_aggregation(&world.registry)).await;
    let holders = |resource| {
        let roles = ["view", "edit", "admin"].map(|name| world.get::<ClusterRole>(name).unwrap());
        roles.map(|role| role.view().rules().iter().any(|rule| rule.resources().contains(resource)))
    };
    assert_eq!(
        [holders("pods"), holders("secrets"), holders("roles")],
        [[true; 3], [false, true, true], [false, false, true]]
    );
    let metadata = "{name: part, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}";
    let rule = "{apiGroups: [example.com], resources: [things], verbs: [get]}";
    world.create::<ClusterRole>(&format!("{{metadata: {metadata}, rules: [{rule}]}}")).await;
    assert_eq!(holders("things"), [true; 3]);
    world.delete::<ClusterRole>("part", "{}").await;
    assert_eq!(holders("things"), [false; 3]);
}
