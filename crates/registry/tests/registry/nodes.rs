//! The Node authorizer and NodeRestriction.

use coracle_api::authentication::v1::shape::TokenRequest;
use coracle_api::authorization::v1::shape::{SelfSubjectAccessReview as Own, SelfSubjectRulesReview as Rules};
use coracle_api::certificates::v1::shape::CertificateSigningRequest;
use coracle_api::coordination::v1::shape::Lease;
use coracle_api::core::v1::shape::{Node, PersistentVolume, PersistentVolumeClaim, Pod, ServiceAccount};
use coracle_api::policy::v1::shape::Eviction;
use coracle_api::rbac::v1::shape::{Role, RoleBinding};
use coracle_api::resource::v1::shape::ResourceSlice;
use coracle_api::storage::v1::shape::{CSIDriver, CSINode, VolumeAttachment};
use coracle_policy::User;

use crate::shorthand::{assert_refused, at, claim, pod};
use crate::{Api, code};

const MIRROR: &str = "annotations: {kubernetes.io/config.mirror: x}";

/// The pod `mine` is on the node `a`, and `theirs` on `b`. Each names objects of its own name.
async fn two_nodes() -> (Api, Api) {
    let api = Api::new().await;
    for (name, node) in [("mine", "a"), ("theirs", "b")] {
        let volumes = format!(
            "[{{name: s, secret: {{secretName: {name}}}}}, {{name: c, configMap: {{name: {name}}}}}, \
             {{name: v, persistentVolumeClaim: {{claimName: {name}}}}}]"
        );
        let secret =
            |use_: &str| format!("{use_}SecretRef: {{namespace: default, name: {name}-{}}}", use_.to_lowercase());
        let volume = format!(
            "spec: {{capacity: {{storage: 1}}, accessModes: [ReadWriteOnce], claimRef: {{namespace: default, name: {name}}}, \
             csi: {{driver: d, volumeHandle: h, {}, {}}}}}",
            secret("nodeStage"),
            secret("controllerPublish"),
        );
        let attachment = format!("spec: {{attacher: d, nodeName: {node}, source: {{persistentVolumeName: {name}}}}}");
        api.make::<Node>(node, "").await.unwrap();
        api.make::<ServiceAccount>(name, "").await.unwrap();
        let spec = format!("nodeName: {node}, serviceAccountName: {name}, volumes: {volumes}");
        api.make::<Pod>(name, &pod(&spec)).await.unwrap();
        api.make::<PersistentVolumeClaim>(name, &claim("1", &format!("volumeName: {name}"))).await.unwrap();
        api.make::<PersistentVolume>(name, &volume).await.unwrap();
        api.make::<VolumeAttachment>(name, &attachment).await.unwrap();
        api.make::<ResourceSlice>(name, &slice(node)).await.unwrap();
    }
    let node = Api { user: User::authenticated("system:node:a", ["system:nodes"]), ..api.clone() };
    (api, node)
}

fn slice(node: &str) -> String {
    format!("spec: {{driver: d, nodeName: {node}, pool: {{name: p, resourceSliceCount: 1}}}}")
}

async fn may(api: &Api, attributes: &str) -> bool {
    let review = api.ask::<Own, Own>("", &format!("spec: {{resourceAttributes: {{{attributes}}}}}")).await.unwrap();
    *review.view().status().allowed()
}

#[tokio::test]
async fn a_node_reads_what_its_pods_use_for_as_long_as_they_are_there() {
    let (api, node) = two_nodes().await;
    let through_the_pod = [
        "verb: get, resource: pods, namespace: default, name: NAME",
        "verb: watch, resource: secrets, namespace: default, name: NAME",
        "verb: get, resource: secrets, namespace: default, name: NAME-nodestage",
        "verb: list, resource: configmaps, namespace: default, name: NAME",
        "verb: patch, resource: persistentvolumeclaims, subresource: status, namespace: default, name: NAME",
        "verb: get, resource: persistentvolumes, name: NAME",
        "verb: create, resource: serviceaccounts, subresource: token, namespace: default, name: NAME",
    ];
    let direct = [
        "verb: get, group: storage.k8s.io, resource: volumeattachments, name: NAME",
        "verb: update, group: resource.k8s.io, resource: resourceslices, name: NAME",
    ];
    for question in through_the_pod.iter().chain(&direct) {
        assert!(may(&node, &question.replace("NAME", "mine")).await, "{question}");
        assert!(!may(&node, &question.replace("NAME", "theirs")).await, "{question}");
        assert!(!may(&api.as_user("system:node:a"), &question.replace("NAME", "mine")).await, "{question}");
    }
    for closed in [
        "verb: get, resource: secrets, namespace: kube-system, name: mine",
        "verb: get, resource: secrets, namespace: default, name: mine-controllerpublish",
        "verb: list, resource: secrets, namespace: default",
        "verb: update, resource: secrets, namespace: default, name: mine",
    ] {
        assert!(!may(&node, closed).await, "{closed}");
    }
    api.delete::<Pod>("mine", "gracePeriodSeconds: 0").await.unwrap();
    for question in through_the_pod {
        assert!(!may(&node, &question.replace("NAME", "mine")).await, "{question}");
    }
    let rules = node.ask::<Rules, Rules>("", "spec: {namespace: default}").await.unwrap();
    assert_eq!(at(&rules, "status.incomplete"), "true");
}

#[tokio::test]
async fn a_node_lists_pods_only_by_its_own_name() {
    let (_, node) = two_nodes().await;
    for (selector, want) in [
        ("rawSelector: 'status.phase=Running,spec.nodeName=a'", true),
        ("requirements: [{key: spec.nodeName, operator: In, values: [a]}]", true),
        ("requirements: [{key: spec.nodeName, operator: In, values: [a, b]}]", false),
        ("rawSelector: spec.nodeName!=a", false),
        ("rawSelector: spec.nodeName=b", false),
    ] {
        assert_eq!(may(&node, &format!("verb: list, resource: pods, fieldSelector: {{{selector}}}")).await, want);
    }
}

#[tokio::test]
async fn a_node_cannot_draw_pods_to_itself() {
    let (api, node) = two_nodes().await;
    api.merge::<Node>("a", "metadata: {labels: {node-role.kubernetes.io/db: ''}}").await.unwrap();
    for (path, patch, want) in [
        ("a", "metadata: {labels: {kubernetes.io/os: linux, x.node.kubernetes.io/y: z, team: a, xk8s.io/a: b}}", 200),
        ("a/status", "status: {phase: Running}", 200),
        ("b/status", "status: {phase: Running}", 403),
        ("a", "metadata: {labels: {node-restriction.kubernetes.io/pci: 'true'}}", 403),
        ("a/status", "metadata: {labels: {a.k8s.io/b: c}}", 403),
        ("a", "metadata: {labels: {node-role.kubernetes.io/db: null}}", 403),
        ("a", "metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: x, uid: x}]}", 403),
        ("a", "spec: {taints: null}", 403),
    ] {
        assert_eq!(code(node.merge::<Node>(path, patch).await), want, "{patch}");
    }
    api.delete::<Node>("a", "{}").await.unwrap();
    assert_refused(node.make::<Node>("c", "").await, 403, "its own name");
    assert_refused(
        node.make::<Node>("a", "metadata: {labels: {kubernetes.io/role: x}}").await,
        403,
        "kubernetes.io/role",
    );
    node.make::<Node>("a", "spec: {taints: [{key: k, effect: NoSchedule}]}").await.unwrap();
}

#[tokio::test]
async fn a_node_makes_only_mirror_pods_that_need_nothing_else() {
    let (api, node) = two_nodes().await;
    let uid = at(&api.get::<Node>("a").unwrap(), "metadata.uid");
    let owner =
        |uid: &str| format!("ownerReferences: [{{apiVersion: v1, kind: Node, name: a, uid: {uid}, controller: true}}]");
    let good = format!("{MIRROR}, {}", owner(&uid));
    for (metadata, spec, want) in [
        (owner(&uid), "nodeName: a", 403),
        (MIRROR.to_owned(), "nodeName: a", 403),
        (format!("{MIRROR}, {}", owner("other")), "nodeName: a", 403),
        (good.clone(), "nodeName: b", 403),
        (good.clone(), "nodeName: a, volumes: [{name: v, configMap: {name: theirs}}]", 403),
        (good.clone(), "nodeName: a, volumes: [{name: v, csi: {driver: d}}]", 403),
        (good.clone(), "nodeName: a, resourceClaims: [{name: r, resourceClaimTemplateName: t}]", 403),
        (good.clone(), "nodeName: a, volumes: [{name: v, hostPath: {path: /}}]", 200),
    ] {
        let made = node.make::<Pod>("static", &format!("metadata: {{{metadata}}}, {}", pod(spec))).await;
        assert_eq!(code(made), want, "{metadata} {spec}");
    }
}

#[tokio::test]
async fn a_node_writes_only_what_is_its_own() {
    let (_, node) = two_nodes().await;
    for (name, own_name, want) in [("theirs", "b", 403), ("mine", "a", 200)] {
        let eviction = coracle_api::Draft::<Eviction>::from_yaml(&format!("metadata: {{name: {name}}}")).unwrap();
        let codes = [
            code(node.merge::<Pod>(&format!("{name}/status"), "status: {message: m}").await),
            code(node.registry.create(&node.request::<Pod>(&format!("{name}/eviction")), eviction.into_map()).await),
            code(node.delete::<Pod>(name, "gracePeriodSeconds: 0").await),
            code(node.make::<CSINode>(own_name, "").await),
            code(node.make::<ResourceSlice>(own_name, &slice(own_name)).await),
            code(node.delete::<ResourceSlice>(name, "{}").await),
        ];
        assert_eq!(codes, [want; 6], "{name}");
    }
    assert_refused(node.make::<Lease>("a", "").await, 403, "namespace");
}

#[tokio::test]
async fn a_status_from_a_node_changes_nothing_else() {
    let (_, node) = two_nodes().await;
    let claims = "status: {resourceClaimStatuses: [{name: r, resourceClaimName: theirs}]}";
    assert_refused(node.merge::<Pod>("mine/status", claims).await, 403, "claims");
    assert_refused(node.merge::<Pod>("mine/status", "metadata: {labels: {app: bank}}").await, 403, "labels");
    for (patch, want) in
        [("status: {capacity: {storage: 2}}", 200), ("status: {phase: Lost}", 403), ("metadata: {labels: {a: b}}", 403)]
    {
        assert_eq!(code(node.merge::<PersistentVolumeClaim>("mine/status", patch).await), want, "{patch}");
    }
}

#[tokio::test]
async fn a_node_gets_tokens_only_for_its_pods_and_their_audiences() {
    let (api, node) = two_nodes().await;
    api.make::<CSIDriver>("d", "spec: {tokenRequests: [{audience: storage}]}").await.unwrap();
    let ask = async |pod: &str, audiences: &str| {
        let uid = at(&api.get::<Pod>(pod).unwrap(), "metadata.uid");
        let spec = format!(
            "spec: {{audiences: [{audiences}], boundObjectRef: {{apiVersion: v1, kind: Pod, name: {pod}, uid: {uid}}}}}"
        );
        code(node.ask::<ServiceAccount, TokenRequest>(&format!("{pod}/token"), &spec).await)
    };
    assert_refused(node.ask::<ServiceAccount, TokenRequest>("mine/token", "").await, 403, "bind a token to a pod");
    assert_eq!([ask("mine", "").await, ask("mine", "storage").await], [200; 2]);
    assert_eq!([ask("theirs", "").await, ask("mine", "vault").await, ask("mine", "storage, vault").await], [403; 3]);

    let rule = "rules: [{verbs: [request-serviceaccounts-token-audience], apiGroups: [''], resources: [vault]}]";
    api.make::<Role>("r", rule).await.unwrap();
    let binding = "roleRef: {kind: Role, name: r}, subjects: [{kind: Group, name: 'system:nodes'}]";
    api.make::<RoleBinding>("r", binding).await.unwrap();
    assert_eq!(ask("mine", "vault").await, 200);
}

#[tokio::test]
async fn a_node_asks_for_no_other_nodes_certificate() {
    let (_, node) = two_nodes().await;
    for (name, want) in [("system:node:b", 403), ("system:node:a", 200)] {
        let (mut subject, key) = (
            rcgen::CertificateParams::default(),
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
        );
        subject.distinguished_name.push(rcgen::DnType::CommonName, name);
        let pem = base64::Engine::encode(
            &base64::prelude::BASE64_STANDARD,
            subject.serialize_request(&key).unwrap().pem().unwrap(),
        );
        let spec =
            format!("spec: {{signerName: kubernetes.io/kubelet-serving, usages: [server auth], request: '{pem}'}}");
        assert_eq!(code(node.make::<CertificateSigningRequest>("r", &spec).await), want);
    }
}
