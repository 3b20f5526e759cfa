use coracle_cluster::Access;
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Value, json};

use crate::peer::{Peer, reply};
use crate::{Files, MAPS, administrator, bare, code, config, create, json, send, who, without_credentials};

#[tokio::test]
async fn only_good_credentials_get_in_and_only_roles_get_further() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&tokens, "root,boss,1,system:masters\nplain,ann,2\n").unwrap();
    let (cluster, other) =
        (bare().token_auth_file(tokens.path()).start().await.unwrap(), bare().start().await.unwrap());
    let with = async |auth_info| {
        Client::try_from({
            let mut config = config(&cluster).await;
            config.auth_info = auth_info;
            config
        })
    };
    let (nobody, stranger) =
        (with(Default::default()).await.unwrap(), with(config(&other).await.auth_info).await.unwrap());

    let list = &format!("GET {MAPS}");
    for (client, token, want) in [
        (&nobody, "", [403, 200]),
        (&nobody, "Bearer wrong", [401, 401]),
        (&nobody, "Bearer plain", [403, 200]),
        (&nobody, "bearer root", [200, 200]),
        (&stranger, "", [401, 401]),
        (&stranger, "Bearer root", [200, 200]),
        (&administrator(&cluster).await, "", [200, 200]),
    ] {
        let headers = [("authorization", token)];
        assert_eq!([code(client, list, &headers).await, code(client, "GET /readyz", &headers).await], want, "{token}");
    }
    let posing =
        [("authorization", "Bearer plain"), ("impersonate-user", "boss"), ("impersonate-group", "system:masters")];
    assert_eq!(code(&nobody, list, &posing).await, 403);
}

#[tokio::test]
async fn an_administrator_who_impersonates_has_only_that_users_rights() {
    let cluster = bare().start().await.unwrap();
    let refusal =
        send(&administrator(&cluster).await, &format!("GET {MAPS}"), &[("impersonate-user", "ann")], "").await;
    assert_eq!(
        json(&refusal)["message"],
        r#"configmaps is forbidden: User "ann" cannot list resource "configmaps" in API group "" in the namespace "default""#
    );
}

#[tokio::test]
async fn each_part_of_an_identity_needs_its_own_leave_to_be_impersonated() {
    let files = Files::new();
    let cluster = bare().token_auth_file(files.with("tokens", "t,ann,1").unwrap()).start().await.unwrap();
    let (admin, client) = (administrator(&cluster).await, without_credentials(&cluster).await);
    let rules = json!([
        {"verbs": ["impersonate"], "apiGroups": [""], "resources": ["serviceaccounts"]},
        {"verbs": ["impersonate"], "apiGroups": ["*"], "resources": ["users", "groups", "uids", "userextras/k"], "resourceNames": ["x"]},
    ]);
    let (rbac, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": "r"}));
    create(&admin, &format!("{rbac}/clusterroles"), json!({"metadata": metadata, "rules": rules})).await;
    let binding = json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": [{"kind": "User", "name": "ann"}]});
    create(&admin, &format!("{rbac}/clusterrolebindings"), binding).await;

    let parts = ["impersonate-user", "impersonate-group", "impersonate-uid", "impersonate-extra-k"];
    let posing = async |values: [&str; 4]| {
        who(&client, &Vec::from_iter(parts.into_iter().zip(values).chain([("authorization", "Bearer t")]))).await
    };
    let whole = json!({"username": "x", "uid": "x", "groups": ["x", "system:authenticated"], "extra": {"k": ["x"]}});
    assert_eq!(posing(["x"; 4]).await, whole);
    for wrong in 0..4 {
        assert_eq!(posing(std::array::from_fn(|index| if index == wrong { "y" } else { "x" })).await, 403);
    }
    assert_eq!(posing(["system:serviceaccount:a:b", "x", "x", "x"]).await["username"], "system:serviceaccount:a:b");
    assert_eq!(posing(["system:serviceaccount:a:b:c", "x", "x", "x"]).await, 403);
}

#[tokio::test]
async fn a_webhook_is_reached_as_its_kubeconfig_says() {
    let judge = Peer::serve(Peer::bind().await, "judge", None, async |request| {
        let is_us = request.headers()["authorization"] == "Bearer ours" && request.uri().path() == "/decide";
        let review: Value = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
        let selects = review["spec"]["resourceAttributes"]["labelSelector"]["requirements"][0]["key"] == "public";
        reply(200, json!({"status": {"allowed": is_us && selects, "reason": "not public"}}))
    });
    let (files, mut access) = (Files::new(), Access::default());
    files.with("token", "ours\n");
    let server = json!({"server": format!("https://127.0.0.1:{}/decide", judge.port), "tls-server-name": "judge", "certificate-authority-data": judge.bundle});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "j", "user": "u"}}],
        "clusters": [{"name": "j", "cluster": server}], "users": [{"name": "u", "user": {"tokenFile": "token"}}],
    });
    access.authorization_webhook_config_file = files.with("kubeconfig", kubeconfig.to_string());
    access.authorization_mode = vec!["RBAC".into(), "Webhook".into()];
    let cluster = bare().access(access).start().await.unwrap();
    let client = without_credentials(&cluster).await;
    assert_eq!(code(&client, &format!("GET {MAPS}?labelSelector=public"), &[]).await, 200);
    let refusal = json(&send(&client, &format!("GET {MAPS}"), &[], "").await);
    assert!(refusal["message"].as_str().unwrap().ends_with(": not public"), "{refusal}");
}

#[tokio::test]
async fn anonymous_requests_are_turned_away_if_they_are_off_or_all_is_allowed() {
    let [mut off, mut all_allowed] = [(); 2].map(|()| Access::default());
    (off.anonymous_auth, all_allowed.authorization_mode) = (Some(false), vec!["AlwaysAllow".into()]);
    for (access, for_a_user) in [(off, 403), (all_allowed, 200)] {
        let cluster = bare().access(access).start().await.unwrap();
        assert_eq!(code(&without_credentials(&cluster).await, "GET /readyz", &[]).await, 401);
        let posing = [("impersonate-user", "ann")];
        assert_eq!(code(&administrator(&cluster).await, &format!("GET {MAPS}"), &posing).await, for_a_user);
    }
}
