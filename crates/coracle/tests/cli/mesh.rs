//! `--mesh-listen` and `coracle mesh`.

use coracle_mesh::Type;
use coracle_mesh::testing::Connection;
use coracle_mesh::wire::discovery::{ErrorDetail, Node, Request};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::Kubeconfig;
use kube::runtime::wait::await_condition;
use serde_json::Value;

use crate::Home;

const MANIFEST: &str = "
apiVersion: security.istio.io/v1beta1
kind: AuthorizationPolicy
metadata: {name: admin}
spec: {action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}
";

#[tokio::test]
async fn status_shows_a_proxy_what_it_refused_and_who_was_refused() {
    let home = Home::new();
    home.write("policy.yaml", MANIFEST);
    let mut up = home.up(&["--ephemeral", "--kubeconfig=config", "--mesh-listen=127.0.0.1:0", "--apply=policy.yaml"]);
    let address = up.after("ztunnel at https://").parse().unwrap();
    assert!(up.after("Warning: spec.rules[0].to[0].operation.paths").ends_with("denies as if that matched"));

    let kubeconfig = Kubeconfig::read_from(home.path("config")).unwrap();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    let client = kube::Client::try_from(config).unwrap();
    let maps = kube::Api::<ConfigMap>::default_namespaced(client.clone());
    let root = await_condition(maps, "istio-ca-root-cert", |map: Option<&ConfigMap>| map.is_some()).await.unwrap();
    let root = &root.unwrap().data.unwrap()["root-cert.pem"];
    let asked = http::Request::post("/api/v1/namespaces/default/serviceaccounts/default/token");
    let token: Value =
        client.request(asked.body(br#"{"spec":{"audiences":["istio-ca"]}}"#.into()).unwrap()).await.unwrap();

    assert!(Connection::open(address, root, None).await.unwrap().discover().await.is_err());
    let connection = Connection::open(address, root, token["status"]["token"].as_str()).await.unwrap();
    let mut stream = connection.discover().await.unwrap();
    let node = Some(Node { id: "ztunnel~one".into(), metadata: None });
    stream.send(Type::Authorization, Request { node, ..Request::default() });
    let (nonce, error) = (stream.receive().await.unwrap().nonce, Some(ErrorDetail { message: "no\x1b[2J".into() }));
    stream.send(Type::Authorization, Request { nonce, error, ..Request::default() });
    stream.send(Type::Address, Request::default());
    stream.receive().await.unwrap();

    let (code, shown, _) = home.coracle("mesh status", "");
    let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in [
        "authorizations: 1, at version 1 1 stream open",
        "ztunnel~one cluster.local/ns/default/sa/default -",
        "Refused 1 (has none)",
        "ztunnel~one - authorizations 1 no\\u{1b}[2J",
        "1 it showed no token",
    ] {
        assert!(code == 0 && shown.contains(phrase), "{phrase}: {shown}");
    }
}

#[test]
fn status_says_when_the_mesh_is_off() {
    let home = Home::new();
    let mut up = home.up(&["--ephemeral", "--kubeconfig=config"]);
    up.after("is ready");
    assert_eq!(home.coracle("mesh status", "").2, "coracle: this cluster was started without --mesh-listen\n");
}
