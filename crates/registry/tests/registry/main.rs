#![cfg(test)]

mod access;
mod authorization_webhook;
mod bootstrap;
mod certificates;
mod class_admission;
mod delete;
mod devices;
mod disk;
mod eviction;
mod metadata;
mod nodes;
mod owners;
mod pod_admission;
mod policies;
mod quota;
mod read;
mod resource_admission;
mod reviews;
mod security_admission;
mod services;
mod shorthand;
mod tokens;
mod webhooks;
mod write;

use std::sync::Arc;

use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_api::{Draft, Shape};
use coracle_clock::Clock;
use coracle_object::{Map, Status};
use coracle_policy::User;
use coracle_registry::{Catalog, Patch, Registry, Reply, Request, Settings};
use coracle_store::{Memory, Store};
use jiff::Timestamp;

/// A registry on a stopped clock, and someone who uses its namespace `default`.
#[derive(Clone)]
struct Api {
    registry: Arc<Registry>,
    catalog: Arc<Catalog>,
    user: User,
    is_dry_run: bool,
}

impl Api {
    /// With the account that pods need.
    async fn new() -> Self {
        let api = Self::bare().await;
        api.create::<coracle_api::core::v1::shape::ServiceAccount>("metadata: {name: default}").await.unwrap();
        api
    }

    async fn bare() -> Self {
        Self::over(Store::open(Memory).unwrap(), Settings::default()).await
    }

    async fn over(store: Store, settings: Settings) -> Self {
        let registry = Registry::new(store, Clock::stopped_at(Timestamp::constant(1_700_000_000, 0)), settings);
        registry.bootstrap().await.unwrap();
        let user = User::authenticated("admin", [User::MASTERS]);
        Self { catalog: registry.catalog(), registry, user, is_dry_run: false }
    }

    fn as_user(&self, name: &str) -> Self {
        Self { user: User::authenticated(name, []), ..self.clone() }
    }

    /// `path` is `NAME` or `NAME/SUBRESOURCE`.
    fn request<'a, S: Shape>(&'a self, path: &'a str) -> Request<'a> {
        let (served, (name, subresource)) = (self.catalog.of::<S>(), path.split_once('/').unwrap_or((path, "")));
        let request =
            Request::new(served, if served.resource.namespaced { "default" } else { "" }, name, &self.user, "test");
        Request { is_dry_run: self.is_dry_run, is_audited: true, ..request.to_subresource(subresource).unwrap() }
    }

    fn decode<S: Shape>(&self, reply: Reply) -> Map {
        match reply {
            Reply::Object(object) => self.catalog.of::<S>().decode(&object).unwrap(),
            Reply::Value(_, value) => value,
        }
    }

    fn get<S: Shape>(&self, name: &str) -> Option<Draft<S>> {
        at_once(self.registry.get(&self.request::<S>(name), 0))
            .ok()
            .map(|reply| Draft::from_map(self.decode::<S>(reply)))
    }

    async fn create<S: Shape>(&self, yaml: &str) -> Result<Draft<S>, Status> {
        let reply =
            self.registry.create(&self.request::<S>(""), Draft::<S>::from_yaml(yaml).unwrap().into_map()).await?;
        Ok(Draft::from_map(self.decode::<S>(reply)))
    }

    async fn update<S: Shape>(&self, path: &str, object: Draft<S>) -> Result<Draft<S>, Status> {
        let written = self.registry.update(&self.request::<S>(path), object.into_map()).await?;
        Ok(Draft::from_map(self.decode::<S>(written.reply)))
    }

    async fn patch<S: Shape>(&self, path: &str, media_type: &str, patch: &str) -> Result<Draft<S>, Status> {
        let written =
            self.registry.patch(&self.request::<S>(path), &Patch::parse(media_type, patch.as_bytes(), false)?).await?;
        Ok(Draft::from_map(self.decode::<S>(written.reply)))
    }

    /// Whether the object is gone.
    async fn delete<S: Shape>(&self, name: &str, options: &str) -> Result<bool, Status> {
        Ok(self.registry.delete(&self.request::<S>(name), &DeleteOptionsDraft::from_yaml(options).unwrap()).await?.1)
    }
}

/// The HTTP code of a refusal, or 200.
fn code<T>(result: Result<T, Status>) -> u16 {
    result.map_or_else(|status| status.code, |_| 200)
}

const POD: &str = "{metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}";
const DEPLOYMENT: &str = "{metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, \
    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}";

/// A read waits only for a conversion webhook.
fn at_once<T>(read: impl Future<Output = T>) -> T {
    futures_util::FutureExt::now_or_never(read).unwrap()
}
