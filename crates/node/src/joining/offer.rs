//! The cluster's side, which an administrator's client sees to.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_api::core::v1::{SecretDraft, shape::ConfigMap};
use coracle_api::storage::v1::{StorageClassDraft, shape::StorageClass};
use coracle_clock::wall_time;
use coracle_object::yaml;
use futures_util::future::try_join_all;
use ipnet::Ipv4Net;
use kube::api::{ListParams, Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::{Client, Config, ResourceExt};
use serde_json::{Value, json};

use super::discovery::described;
use super::{CLUSTER_INFO, Invitation, POD_RANGE_KEY, Pin, SETTINGS, SYSTEM, Server, Token};
use crate::Node;
use crate::api::{self, plain};
use crate::helper::PROVISIONER;

const GROUP: &str = "system:bootstrappers:coracle";
const CONTROL_PLANE_ROLE: &str = "coracle:control-plane-node";
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// Makes all that joining needs. Other machines reach the cluster at `server`.
pub async fn open_to_nodes(kubeconfig: &str, server: &Server, pod_range: Ipv4Net) -> Result<Client> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
    let authority = kubeconfig.clusters.first().and_then(|it| it.cluster.as_ref()?.certificate_authority_data.clone());
    let client = Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?)?;
    let description = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "", "cluster": {"server": server, "certificate-authority-data": authority}}],
    });
    let map = |(namespace, name): (&str, &str), data: Value| {
        let metadata = json!({"namespace": namespace, "name": name});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    let mut objects = vec![
        map(CLUSTER_INFO, json!({"kubeconfig": description.to_string()})),
        map(SETTINGS, json!({POD_RANGE_KEY: pod_range})),
    ];
    for document in yaml::documents(include_str!("access.yaml")) {
        objects.push(serde_json::to_value(&document?.value)?);
    }
    let applied = try_join_all(objects.iter().map(|object| apply(&client, object)));
    tokio::try_join!(applied, provide_storage_class(&client)).context("cannot make what joining needs")?;
    Ok(client)
}

/// Names the one node, if any, that may serve under this server's address, and the one token that may become that node.
pub async fn share_address(client: &Client, address: Ipv4Addr, with: Option<(&Node, &Token)>) -> Result<()> {
    let users =
        with.map(|(node, token)| [format!("system:node:{}", node.name), format!("system:bootstrap:{}", token.id)]);
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": format!("{CONTROL_PLANE_ROLE}:{address}")},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": CONTROL_PLANE_ROLE},
        "subjects": Vec::from_iter(users.iter().flatten().map(|name| json!({"kind": "User", "name": name}))),
    });
    apply(client, &binding).await.with_context(|| format!("cannot say which node is at {address}"))
}

async fn apply(client: &Client, object: &Value) -> Result<()> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let objects = api::objects_of(client, text("/apiVersion"), text("/kind"), text("/metadata/namespace"));
    let how = PatchParams::apply(api::MANAGER).force();
    objects.patch(text("/metadata/name"), &how, &Patch::Apply(object)).await.map(drop).map_err(plain)
}

/// It is the default unless the cluster already has one.
async fn provide_storage_class(client: &Client) -> Result<()> {
    let classes = api::objects::<StorageClass>(client, "").list(&ListParams::default()).await.map_err(plain)?;
    let has_default = classes.iter().any(|class| class.annotations().get(DEFAULT_CLASS).is_some_and(|it| it == "true"));
    let class = StorageClassDraft::build(|class| {
        class.metadata().name().set("local");
        class.metadata().annotations().insert(DEFAULT_CLASS, if has_default { "false" } else { "true" });
        class.provisioner().set(PROVISIONER);
        class.volume_binding_mode().set("WaitForFirstConsumer");
    });
    api::create(client, "", class).await
}

/// Makes a bootstrap token, with which any number of machines can join until it expires.
pub async fn invite(client: &Client, lifetime: Duration) -> Result<Invitation> {
    let closed = "the cluster takes no real nodes: start it with --local-node or --joinable";
    let info = api::get::<ConfigMap>(client, CLUSTER_INFO.0, CLUSTER_INFO.1).await.map_err(plain)?.context(closed)?;
    let (server, authorities) = described(info.view())?;
    let pin = authorities.first().and_then(|it| Pin::of(it.contents())).context("cluster-info has no authority")?;
    let (token, end) = (Token::random()?, wall_time().checked_add(lifetime)?);
    let secret = SecretDraft::build(|secret| {
        secret.metadata().name().set(format!("bootstrap-token-{}", token.id));
        secret.type_().set("bootstrap.kubernetes.io/token");
        secret.string_data().extend([
            ("token-id", token.id.as_str()),
            ("token-secret", &token.secret),
            ("expiration", &format!("{end:.0}")),
            ("auth-extra-groups", GROUP),
            ("usage-bootstrap-authentication", "true"),
            ("usage-bootstrap-signing", "true"),
        ]);
    });
    api::create(client, SYSTEM, secret).await.context("cannot make a token")?;
    Ok(Invitation { server, token, pin })
}
