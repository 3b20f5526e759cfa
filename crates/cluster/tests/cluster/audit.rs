use coracle_cluster::Cluster;
use kube::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peer::{Peer, reply};
use crate::{MAPS, administrator, bare, code, config, create, json, send};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

struct Audited {
    cluster: Cluster,
    client: Client,
    folder: TempDir,
}

impl Audited {
    async fn start(policy: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("policy");
        std::fs::write(&file, format!("{{apiVersion: audit.k8s.io/v1, kind: Policy, {policy}}}")).unwrap();
        let cluster = bare().audit(file, folder.path().join("logs/audit")).start().await.unwrap();
        Self { client: administrator(&cluster).await, cluster, folder }
    }

    fn text(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("logs/audit")).unwrap()
    }

    /// What each event has at these places.
    fn events(&self, pointers: &[&str]) -> Value {
        let parts = |event: Value| Value::from_iter(pointers.iter().map(|pointer| json!(event.pointer(pointer))));
        self.text().lines().map(|line| parts(serde_json::from_str(line).unwrap())).collect()
    }
}

#[tokio::test]
async fn each_stage_is_recorded_under_the_id_that_the_client_is_given() {
    let audited = Audited::start("rules: [{level: None, nonResourceURLs: [/version]}, {level: Metadata}]").await;
    let (client, mut config) = (&audited.client, config(&audited.cluster).await);
    let unrecorded = send(client, "GET /version", &[], "").await;
    assert_eq!(unrecorded.headers()["audit-id"].len(), 36);
    let posing = [("audit-id", "a\"b"), ("impersonate-user", "ann"), ("x-forwarded-for", "192.0.2.1, x")];
    assert_eq!(send(client, &format!("GET {MAPS}/m"), &posing, "").await.headers()["audit-id"], "a\"b");
    let pointers = ["/auditID", "/impersonatedUser/username", "/user/groups/0", "/sourceIPs", "/objectRef/name"];
    let refused = json!(["a\"b", "ann", "system:masters", ["192.0.2.1", "127.0.0.1"], "m"]);
    assert_eq!(audited.events(&pointers)[1], refused);

    config.auth_info = Default::default();
    code(&config.try_into().unwrap(), "GET /api", &[("authorization", "Bearer wrong")]).await;
    code(client, &format!("GET {MAPS}?watch&timeoutSeconds=1"), &[]).await;
    let want = json!([
        ["RequestReceived", "get", null, null],
        ["ResponseComplete", "get", 403, "forbid"],
        ["ResponseStarted", "get", 401, null],
        ["RequestReceived", "watch", null, null],
        ["ResponseStarted", "watch", 200, "allow"],
        ["ResponseComplete", "watch", 200, "allow"],
    ]);
    let pointers = ["/stage", "/verb", "/responseStatus/code", "/annotations/authorization.k8s.io~1decision"];
    assert_eq!(audited.events(&pointers), want);
}

#[tokio::test]
async fn the_level_decides_which_bodies_are_kept() {
    let rules = "{level: Request, verbs: [patch]}, {level: RequestResponse, verbs: [get], omitManagedFields: false}";
    let policy =
        format!("omitStages: [RequestReceived], omitManagedFields: true, rules: [{rules}, {{level: RequestResponse}}]");
    let audited = Audited::start(&policy).await;
    let (client, agent) = (&audited.client, [("content-type", "application/apply-patch+yaml")]);
    create(client, MAPS, json!({"metadata": {"name": "m"}, "data": {"k": "1"}})).await;
    send(
        client,
        &format!("PATCH {MAPS}/m?fieldManager=a&force"),
        &agent,
        "{apiVersion: v1, kind: ConfigMap, data: {k: '2'}}",
    )
    .await;
    for line in [format!("GET {MAPS}/m"), format!("GET {MAPS}"), format!("DELETE {MAPS}/m")] {
        code(client, &line, &[("accept", "application/vnd.kubernetes.protobuf")]).await;
    }
    let pointers = [
        "/objectRef/name",
        "/requestObject/data/k",
        "/responseObject/kind",
        "/responseObject/metadata/managedFields/0/apiVersion",
        "/responseObject/items/0/data/k",
        "/responseStatus/status",
    ];
    let want = json!([
        ["m", "1", "ConfigMap", null, null, null],
        ["m", "2", null, null, null, null],
        ["m", null, "ConfigMap", "v1", null, null],
        [null, null, "ConfigMapList", null, "2", null],
        ["m", null, "Status", null, null, "Success"],
    ]);
    assert_eq!(audited.events(&pointers), want);
}

#[tokio::test]
async fn pod_security_says_what_it_would_refuse() {
    let audited = Audited::start("rules: [{level: Metadata, resources: [{resources: [pods]}]}]").await;
    let labels = json!({"pod-security.kubernetes.io/audit": "baseline"});
    create(&audited.client, "/api/v1/namespaces", json!({"metadata": {"name": "a", "labels": labels}})).await;
    create(&audited.client, "/api/v1/namespaces/a/serviceaccounts", json!({"metadata": {"name": "default"}})).await;
    let pod =
        json!({"metadata": {"name": "p"}, "spec": {"hostPID": true, "containers": [{"name": "c", "image": "i"}]}});
    create(&audited.client, "/api/v1/namespaces/a/pods", pod).await;
    let annotations = &audited.events(&["/annotations"])[1][0];
    assert_eq!(annotations["pod-security.kubernetes.io/enforce-policy"], "privileged:latest");
    let violations = annotations["pod-security.kubernetes.io/audit-violations"].as_str().unwrap();
    assert!(violations.starts_with(r#"would violate PodSecurity "baseline:latest": host namespaces"#), "{violations}");
}

#[tokio::test]
async fn no_policy_brings_a_token_or_a_secrets_value_into_the_log() {
    use base64::Engine;
    use http_body_util::BodyExt;

    const VALUE: &str = "hunter2hunter2";
    let encoded = |text: &str| base64::engine::general_purpose::STANDARD.encode(text);
    let peer = Peer::serve(Peer::bind().await, "127.0.0.1", None, move |request| async move {
        let asked: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
        let patch = json!([{"op": "add", "path": "/data/added", "value": encoded(VALUE)}]).to_string();
        let response = json!({
            "uid": asked["request"]["uid"], "allowed": asked["request"]["operation"] == "CREATE",
            "patchType": "JSONPatch", "patch": encoded(&patch), "status": {"message": VALUE},
        });
        reply(200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    });
    let audited = Audited::start("rules: [{level: RequestResponse}]").await;
    let client = &audited.client;
    let webhook = json!({
        "name": "a.b.c", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", peer.port), "caBundle": peer.bundle},
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["secrets"]}],
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    create(client, configurations, json!({"metadata": {"name": "w"}, "webhooks": [webhook]})).await;

    let secret = json!({"metadata": {"name": "s"}, "stringData": {"k": VALUE}});
    assert_eq!(create(client, SECRETS, secret.clone()).await["data"]["added"], encoded(VALUE));
    let merge = [("content-type", "application/merge-patch+json")];
    let refusal = send(client, &format!("PATCH {SECRETS}/s"), &merge, secret.to_string()).await;
    assert!(json(&refusal)["message"].as_str().unwrap().contains(VALUE));
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    create(client, accounts, json!({"metadata": {"name": "a"}})).await;
    let token = create(client, &format!("{accounts}/a/token"), json!({"spec": {}})).await["status"]["token"].take();
    create(client, "/apis/authentication.k8s.io/v1/tokenreviews", json!({"spec": {"token": token}})).await;
    let token = token.as_str().unwrap();
    code(client, &format!("GET {SECRETS}?access_token={token}"), &[("authorization", &format!("Bearer {token}"))])
        .await;

    let text = audited.text();
    assert!(text.contains("mutation.webhook.admission.k8s.io/round_0_index_0") && text.lines().count() == 14);
    assert_eq!([VALUE, &encoded(VALUE), token].map(|secret| text.contains(secret)), [false; 3]);
}
