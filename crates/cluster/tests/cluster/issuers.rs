//! Tokens that are signed: by an OpenID provider for the cluster, and by the cluster for others.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use coracle_cluster::{Access, Cluster};
use coracle_identity::{Jwt, PublicKey, SigningKey};
use kube::Client;
use serde_json::{Value, json};

use crate::peer::{Peer, reply};
use crate::{Files, administrator, bare, code, create, json, send, who, without_credentials};

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";

fn ours(value: &Value) -> coracle_object::Value {
    coracle_object::json::parse(value.to_string().as_bytes()).unwrap()
}

async fn holder(client: &Client, token: &str) -> Value {
    who(client, &[("authorization", &format!("Bearer {token}"))]).await
}

#[tokio::test]
async fn a_providers_tokens_are_believed_as_its_keys_change() {
    let ([first, second], listener) = ([(); 2].map(|()| SigningKey::generate().unwrap()), Peer::bind().await);
    let url = format!("https://{}/realm", listener.local_addr().unwrap());
    let published = Arc::new(Mutex::new(first.public().to_jwk()));
    let (description, key) = (json!({"issuer": url, "jwks_uri": format!("{url}/keys?app=1")}), published.clone());
    let provider = Peer::serve(listener, "127.0.0.1", None, move |request| {
        std::future::ready(match request.uri().path_and_query().unwrap().as_str() {
            "/realm/.well-known/openid-configuration" => reply(200, description.clone()),
            "/realm/keys?app=1" => {
                reply(200, json!({"keys": [coracle_object::Value::from(key.lock().unwrap().clone())]}))
            }
            _ => reply(404, Value::Null),
        })
    });
    let authority = String::from_utf8(STANDARD.decode(&provider.bundle).unwrap()).unwrap();
    let text = format!(
        "\u{feff}---\napiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n\
         anonymous: {{enabled: true, conditions: [{{path: /readyz}}]}}\njwt:\n\
         - issuer: {{url: '{url}', audiences: [app], certificateAuthority: {authority:?}}}\n  \
           userValidationRules:\n  claimMappings: {{username: {{claim: sub, prefix: 'sso:'}}}}\n"
    );
    let (files, mut access) = (Files::new(), Access::default());
    access.authentication_config = files.with("config", text.replace('\n', "\r\n"));
    let cluster = bare().access(access).start().await.unwrap();
    let (admin, client) = (administrator(&cluster).await, without_credentials(&cluster).await);
    assert_eq!([code(&client, "GET /readyz", &[]).await, code(&client, "GET /version", &[]).await], [200, 401]);
    assert_eq!(provider.connections(), 0);

    let token =
        |key: &SigningKey, name| key.sign(&ours(&json!({"iss": url, "aud": "app", "exp": 4e9, "sub": name}))).unwrap();
    assert_eq!(holder(&client, &token(&first, "ann")).await["username"], "sso:ann");
    let review = create(&admin, REVIEWS, json!({"spec": {"token": token(&first, "bob")}})).await;
    assert_eq!(review["status"]["user"]["username"], "sso:bob");
    assert_eq!(holder(&client, &token(&second, "ann")).await, 401);

    *published.lock().unwrap() = second.public().to_jwk();
    assert_eq!(holder(&client, &token(&second, "ann")).await["username"], "sso:ann");
    assert_eq!(holder(&client, &token(&first, "ann")).await, 401);
    drop(provider);
    assert_eq!(holder(&client, &token(&first, "ann")).await, 401);
    assert_eq!(holder(&client, &token(&second, "bob")).await["username"], "sso:bob");
}

async fn account_token(cluster: &Cluster, spec: Value) -> (String, Value) {
    let admin = administrator(cluster).await;
    create(&admin, ACCOUNTS, json!({"metadata": {"name": "robot"}})).await;
    let issued = create(&admin, &format!("{ACCOUNTS}/robot/token"), json!({"spec": spec})).await;
    let token = issued["status"]["token"].as_str().unwrap();
    (token.into(), serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap())
}

#[tokio::test]
async fn an_account_can_discover_the_key_that_signed_its_token() {
    let cluster = bare().start().await.unwrap();
    let (client, (token, claims)) = (without_credentials(&cluster).await, account_token(&cluster, json!({})).await);
    let headers = [("authorization", &*format!("Bearer {token}"))];
    let description = json(&send(&client, "GET /.well-known/openid-configuration", &headers, "").await);
    assert_eq!(description["issuer"], claims["iss"]);
    let path = description["jwks_uri"].as_str().unwrap().strip_prefix(cluster.url()).unwrap();
    let keys = PublicKey::read_set(&ours(&json(&send(&client, &format!("GET {path}"), &headers, "").await)));
    assert!(Jwt::read(token.as_bytes()).unwrap().verify(&keys).is_some());
}

#[tokio::test]
async fn a_former_key_and_issuer_are_believed_only_while_they_are_listed() {
    let (files, mut access) = (Files::new(), Access::default());
    let start =
        async |access: &Access| bare().data_dir(files.path("data")).access(access.clone()).start().await.unwrap();
    let cluster = start(&access).await;
    let (old, claims) = account_token(&cluster, json!({})).await;
    cluster.shutdown().await;

    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    access.service_account_signing_key_file = files.with("key", key.serialize_pem());
    access.service_account_max_token_expiration = Some(Duration::from_secs(7200));
    for (keeps_key, keeps_name) in [(true, true), (false, true), (true, false)] {
        access.service_account_key_file = Vec::from_iter(keeps_key.then(|| files.path("data/service-accounts.pem")));
        access.service_account_issuer = vec!["new".into()];
        access.service_account_issuer.extend(claims["iss"].as_str().filter(|_| keeps_name).map(String::from));
        let cluster = start(&access).await;
        let (new, claims) = account_token(&cluster, json!({"expirationSeconds": 9000})).await;
        assert_eq!(
            (&claims["iss"], claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap()),
            (&json!("new"), 7200)
        );
        let client = without_credentials(&cluster).await;
        assert_eq!(
            [holder(&client, &new).await != 401, holder(&client, &old).await != 401],
            [true, keeps_key && keeps_name]
        );
        assert_eq!(code(&administrator(&cluster).await, "GET /openid/v1/jwks", &[]).await, 404);
        cluster.shutdown().await;
    }
}

#[tokio::test]
async fn a_token_in_a_secret_that_its_account_lists_brings_a_warning() {
    let cluster = bare().controllers("serviceaccount-token").start().await.unwrap();
    let (admin, client) = (administrator(&cluster).await, without_credentials(&cluster).await);
    create(&admin, ACCOUNTS, json!({"metadata": {"name": "robot"}, "secrets": [{"name": "listed"}]})).await;
    for (name, is_warned) in [("listed", true), ("manual", false)] {
        let secrets = "/api/v1/namespaces/default/secrets";
        let metadata = json!({"name": name, "annotations": {"kubernetes.io/service-account.name": "robot"}});
        create(&admin, secrets, json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"})).await;
        let secret = crate::until(&admin, secrets, name, |secret| secret["data"]["token"].is_string()).await;
        let token = String::from_utf8(STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap()).unwrap();
        let reply = send(&client, "GET /api", &[("authorization", &format!("Bearer {token}"))], "").await;
        assert_eq!((reply.status().as_u16(), reply.headers().contains_key("warning")), (200, is_warned));
    }
}
