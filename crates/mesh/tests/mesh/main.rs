//! The mesh as a proxy sees it over the network, and as those who write its kinds see it.

#![cfg(test)]

mod addresses;
mod authority;
mod discovery;
mod kinds;
mod policies;
mod proxy;
mod seeded;

use std::time::Duration;

use coracle_api::AnyObject;
use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_cluster::{Builder, Cluster};
use coracle_mesh::testing::Connection;
use coracle_object::{Map, Oddities, Status, yaml};
use coracle_policy::User;
use coracle_registry::{Catalog, Patch, Reply, Request, Served};
use serde_json::Value;

use crate::proxy::Proxy;

/// Pods need no account here, and nothing but the mesh acts on them.
fn builder() -> Builder {
    let builder = Cluster::builder().nodes(0).controllers("none").disable_admission_plugins("ServiceAccount");
    builder.mesh_listen(([127, 0, 0, 1], 0).into())
}

fn parse(text: &str) -> Map {
    yaml::parse(text.as_bytes(), &mut Oddities::default()).unwrap().into_map().unwrap()
}

fn json(text: &str) -> Value {
    serde_json::to_value(coracle_object::Value::from(parse(text))).unwrap()
}

/// A pod that is Ready at 10.0.0.`host`. The other two are fields of its metadata and of its spec.
fn pod(host: u8, metadata: &str, spec: &str) -> String {
    format!(
        "{{kind: Pod, metadata: {{{metadata}}},
          spec: {{containers: [{{name: c, image: i, ports: [{{name: http, containerPort: 8080}}]}}], {spec}}},
          status: {{phase: Running, podIP: 10.0.0.{host}, podIPs: [{{ip: 10.0.0.{host}}}],
                   conditions: [{{type: Ready, status: 'True'}}]}}}}"
    )
}

/// Only what the mesh reads of Gateway API.
fn gateway_definitions() -> [String; 2] {
    [("Gateway", "gateways", "Namespaced"), ("GatewayClass", "gatewayclasses", "Cluster")]
        .map(|(kind, plural, scope)| loose_definition("gateway.networking.k8s.io", kind, plural, scope))
}

fn loose_definition(group: &str, kind: &str, plural: &str, scope: &str) -> String {
    format!(
        "{{kind: CustomResourceDefinition,
          metadata: {{name: {plural}.{group}, annotations: {{api-approved.kubernetes.io: unapproved}}}},
          spec: {{group: {group}, scope: {scope}, names: {{kind: {kind}, plural: {plural}}}, versions: [
            {{name: v1, served: true, storage: true, subresources: {{status: {{}}}},
             schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
    )
}

/// A cluster. Each method that changes it returns once it has settled.
struct Bed {
    cluster: Cluster,
    admin: User,
}

impl Bed {
    async fn new() -> Self {
        Self::of(builder()).await
    }

    async fn of(builder: Builder) -> Self {
        let bed =
            Self { cluster: builder.start().await.unwrap(), admin: User::authenticated("admin", [User::MASTERS]) };
        bed.settle().await;
        bed
    }

    async fn settle(&self) {
        self.cluster.advance(Duration::ZERO).await.unwrap();
    }

    fn request<'a>(&'a self, catalog: &'a Catalog, kind: &str, namespace: &'a str, name: &'a str) -> Request<'a> {
        let served: &Served = catalog.stored().find(|served| served.type_.meta().kind == kind).unwrap();
        let namespace = if namespace.is_empty() && served.resource.namespaced { "default" } else { namespace };
        Request::new(served, namespace, name, &self.admin, "test")
    }

    /// Applies an object and then its status, and gives the warnings. It does not wait for the cluster to settle.
    async fn write(&self, text: &str) -> Result<Vec<String>, Status> {
        let (registry, object) = (self.cluster.registry(), parse(text));
        let (catalog, metadata) = (registry.catalog(), AnyObject::of(&object).metadata());
        let kind = object.get("kind").unwrap().as_str().unwrap();
        let request = self.request(&catalog, kind, *metadata.namespace(), *metadata.name());
        let mut config = object.clone();
        request.served.type_.label(&mut config);
        let patch = Patch::forced_apply(config);
        registry.patch(&request, &patch).await?;
        let warnings = request.warnings.lock().as_slice().to_vec();
        if object.contains_key("status") {
            registry.patch(&request.to_subresource("status")?, &patch).await?;
        }
        Ok(warnings)
    }

    async fn apply(&self, text: &str) -> Vec<String> {
        let warnings = self.write(text).await.unwrap_or_else(|status| panic!("{status}\n{text}"));
        self.settle().await;
        warnings
    }

    /// `name` may start with a namespace and a slash.
    async fn erase(&self, kind: &str, name: &str) -> Result<(), Status> {
        let (registry, (namespace, name)) = (self.cluster.registry(), name.split_once('/').unwrap_or(("", name)));
        let (catalog, options) = (registry.catalog(), DeleteOptionsDraft::from_yaml("gracePeriodSeconds: 0").unwrap());
        registry.delete(&self.request(&catalog, kind, namespace, name), &options).await.map(drop)
    }

    async fn delete(&self, kind: &str, name: &str) {
        self.erase(kind, name).await.unwrap();
        self.settle().await;
    }

    /// Null if there is none.
    fn get(&self, kind: &str, name: &str) -> Value {
        let (registry, (namespace, name)) = (self.cluster.registry(), name.split_once('/').unwrap_or(("", name)));
        let catalog = registry.catalog();
        let Request { served, namespace, .. } = self.request(&catalog, kind, namespace, name);
        let object = registry.store().get(served.collection, namespace, name).map(|it| served.decode(&it).unwrap());
        serde_json::to_value(coracle_object::Value::from(object)).unwrap()
    }

    /// `spec` is that of a TokenRequest.
    async fn token(&self, namespace: &str, account: &str, spec: &str) -> String {
        self.apply(&format!("{{kind: ServiceAccount, metadata: {{namespace: {namespace}, name: {account}}}}}")).await;
        let (registry, asked) = (self.cluster.registry(), parse(&format!("spec: {{{spec}}}")));
        let catalog = registry.catalog();
        let request = self.request(&catalog, "ServiceAccount", namespace, account).to_subresource("token").unwrap();
        let Reply::Value(_, reply) = registry.create(&request, asked).await.unwrap() else { panic!("it was stored") };
        reply.get("status").unwrap().get("token").unwrap().as_str().unwrap().into()
    }

    fn root(&self) -> String {
        self.get("ConfigMap", "istio-ca-root-cert")["data"]["root-cert.pem"].as_str().unwrap().into()
    }

    async fn connect_with(&self, token: Option<&str>) -> Connection {
        Connection::open(self.cluster.mesh_address().unwrap(), &self.root(), token).await.unwrap()
    }

    async fn connect(&self) -> Connection {
        self.connect_with(Some(&self.token("istio-system", "ztunnel", "audiences: [istio-ca]").await)).await
    }

    /// One that has subscribed to everything, and has been sent it.
    async fn proxy(&self) -> Proxy {
        let mut proxy = Proxy::new(&self.connect().await).await;
        proxy.stream.subscribe(&Default::default());
        proxy.step().await;
        proxy.step().await;
        proxy
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.cluster.registry().settings().mesh.as_ref().unwrap().report()).unwrap()
    }

    /// The report, once it passes `test`.
    async fn report_when(&self, test: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..3000 {
            if let Some(report) = Some(self.report()).filter(&test) {
                return report;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("it stayed at {}", self.report());
    }
}
