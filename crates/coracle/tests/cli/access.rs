use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use kube::config::Kubeconfig;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Home, Running};

#[test]
fn options_of_access_that_cannot_work_are_refused_before_anything_is_written() {
    let home = Home::new();
    let heading = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n";
    home.write("typo", format!("{heading}jwt: [{{issuer: {{uri: x}}}}]"));
    home.write("anonymous", format!("{heading}anonymous: {{enabled: true}}"));
    home.write("exec", "users: [{name: u, user: {exec: {}}}]");
    home.write("empty", "");
    for (flags, phrase) in [
        ("--authentication-config typo", "typo: jwt[0].issuer.uri: unknown field"),
        ("--authentication-config empty", "expected 1 document"),
        ("--authentication-config anonymous --anonymous-auth=false", "--anonymous-auth cannot"),
        ("--authorization-mode AlwaysAllow --anonymous-auth", "AlwaysAllow"),
        ("--authorization-mode Node,ABAC", "\"ABAC\""),
        ("--authorization-mode Webhook", "needs --authorization-webhook-config-file"),
        ("--authorization-mode Webhook --authorization-webhook-config-file exec", "unknown field `exec`"),
        ("--requestheader-username-headers X-User", "need --requestheader-client-ca-file"),
        ("--client-ca-file empty", "certificates in PEM"),
        ("--service-account-signing-key-file typo", "holds no key"),
        ("--service-account-max-token-expiration 1m", "between an hour"),
    ] {
        let said = home.refusal(&Vec::from_iter(flags.split(' ').chain(["--data-dir", "data"])));
        assert!(said.contains(phrase) && !home.path("data").exists(), "{flags}: {said}");
    }
}

#[test]
fn a_fault_in_a_webhooks_token_is_named_and_the_token_is_not() {
    let home = Home::new();
    let rest = "contexts: [{context: {user: u}}]\nclusters: [{cluster: {server: 'https://127.0.0.1'}}]";
    for (user, phrase) in [
        ("t24680", "users[0].user: the value has the wrong type"),
        ("{token: 24680}", "users[0].user.token: the value has the wrong type"),
        (r#"{token: "24680\n24680"}"#, "on one line"),
    ] {
        home.write("webhook", format!("{rest}\nusers: [{{name: u, user: {user}}}]"));
        let said = home.refusal(&["--authorization-mode=Webhook", "--authorization-webhook-config-file=webhook"]);
        assert!(said.contains(phrase) && !said.contains("24680"), "{said}");
    }
}

#[tokio::test]
async fn no_log_holds_a_token_or_a_secrets_value_and_no_one_else_can_read_the_data() {
    // This is good base64 too.
    const CANARY: &str = "Canary00";
    let home = Home::new();
    home.write("tokens", format!("{CANARY},ann,1,system:masters"));
    let mut command = home.command("sh");
    command.args([
        "-c",
        r#"umask 0 && exec "$0" "$@""#,
        env!("CARGO_BIN_EXE_coracle"),
        "up",
        "--listen",
        "127.0.0.1:0",
    ]);
    command.args(["--data-dir", "data", "--token-auth-file", "tokens", "--enable-bootstrap-token-auth"]);
    let mut cluster = Running::start(command.stderr(File::create(home.path("log")).unwrap()));
    cluster.after("Ctrl-C");
    let kubeconfig = Kubeconfig::read_from(home.path("data/kubeconfig")).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    (config.auth_info, config.default_retry) = (Default::default(), false);
    let client = kube::Client::try_from(config).unwrap();
    let send = async |token: &str, method: &str, url: &str, media: &str, body: Value| {
        let request =
            http::Request::builder().method(method).uri(url).header("content-type", format!("application/{media}"));
        let request =
            request.header("authorization", format!("Bearer {token}")).body(body.to_string().into_bytes().into());
        client.send(request.unwrap()).await.unwrap().status().as_u16()
    };

    let secrets = "/api/v1/namespaces/default/secrets";
    let secret = json!({"metadata": {"name": "s"}, "data": {"k": CANARY}});
    assert_eq!(send(CANARY, "POST", secrets, "json", secret.clone()).await, 201);
    for media in ["json-patch+json", "merge-patch+json", "strategic-merge-patch+json", "apply-patch+yaml"] {
        for bad in
            [json!({"k": [CANARY]}), json!([CANARY]), json!({"$patch": CANARY}), json!({"k": format!("{CANARY}!")})]
        {
            let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": bad});
            assert!(send(CANARY, "PATCH", &format!("{secrets}/s?fieldManager=m"), media, body).await >= 400);
        }
    }
    // A webhook with no Service behind it makes a failure that is logged.
    let webhook = json!({
        "name": "a.b.io", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
    });
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    send(CANARY, "POST", webhooks, "json", json!({"metadata": {"name": "w"}, "webhooks": [webhook]})).await;
    assert_eq!(send(CANARY, "POST", secrets, "json", secret).await, 500);
    for token in [format!("{CANARY}x"), format!("{CANARY}.{CANARY}.{CANARY}"), "canary.canary0000000000".into()] {
        assert_eq!(send(&token, "GET", "/api", "json", Value::Null).await, 401);
        let review = json!({"spec": {"token": token}});
        assert_eq!(send(CANARY, "POST", "/apis/authentication.k8s.io/v1/tokenreviews", "json", review).await, 201);
    }
    assert!(cluster.stop(Signal::TERM).success());

    let log = fs::read_to_string(home.path("log")).unwrap();
    assert!(log.contains(secrets) && !log.to_lowercase().contains("canary"), "{log}");
    for path in fs::read_dir(home.path("data")).unwrap().map(|entry| entry.unwrap().path()).chain([home.path("data")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}
