//! A registry on a stopped clock, written to in YAML.

use std::sync::Arc;

use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_api::{Draft, Shape};
use coracle_clock::Clock;
use coracle_object::{Oddities, Status, Value, json, yaml};
use coracle_policy::User;
use coracle_registry::{Catalog, Patch, Registry, Reply, Request, Settings};
use coracle_store::{Memory, Store};
use jiff::Timestamp;
use parking_lot::Mutex;

/// Asks as an administrator, in `default` where the kind has namespaces.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) registry: Arc<Registry>,
    catalog: Arc<Catalog>,
    pub(crate) user: User,
    pub(crate) namespace: &'static str,
    pub(crate) is_dry_run: bool,
    /// Those of the last request.
    pub(crate) warnings: Arc<Mutex<Vec<String>>>,
}

impl Api {
    pub(crate) async fn new() -> Self {
        Self::with(Settings::default()).await
    }

    pub(crate) async fn with(settings: Settings) -> Self {
        Self::over(Store::open(Memory).unwrap(), settings).await.unwrap()
    }

    pub(crate) async fn over(store: Store, settings: Settings) -> Result<Self, Status> {
        let registry = Registry::new(store, Clock::stopped_at(Timestamp::constant(1_700_000_000, 0)), settings);
        registry.bootstrap().await?;
        let (catalog, user) = (registry.catalog(), User::authenticated("tester", [User::MASTERS]));
        Ok(Self { registry, catalog, user, namespace: "default", is_dry_run: false, warnings: Arc::default() })
    }

    /// With the account that pods need.
    pub(crate) async fn for_pods() -> Self {
        let api = Self::new().await;
        api.create::<coracle_api::core::v1::shape::ServiceAccount>("default", "").await.unwrap();
        api
    }

    fn request<'a, S: Shape>(&'a self, path: &'a str) -> Request<'a> {
        let (served, (name, subresource)) = (self.catalog.of::<S>(), path.split_once('/').unwrap_or((path, "")));
        let namespace = if served.resource.namespaced { self.namespace } else { "" };
        let request = Request::new(served, namespace, name, &self.user, "test").to_subresource(subresource).unwrap();
        Request { is_dry_run: self.is_dry_run, ..request }
    }

    fn read<S: Shape>(&self, request: &Request<'_>, reply: &Reply) -> Draft<S> {
        *self.warnings.lock() = request.warnings.lock().as_slice().to_vec();
        Draft::from_map(request.served.decode(reply.object().unwrap()).unwrap())
    }

    /// `fields` is YAML without the outer braces.
    pub(crate) async fn create<S: Shape>(&self, name: &str, fields: &str) -> Result<Draft<S>, Status> {
        let (request, mut object) = (self.request::<S>(""), Draft::<S>::from_yaml(&format!("{{{fields}}}")).unwrap());
        coracle_api::AnyObjectDraft::over(object.as_map_mut()).metadata().name().set(name);
        Ok(self.read(&request, &self.registry.create(&request, object.into_map()).await?))
    }

    /// Sends a `T` to an endpoint of `S` that answers with another.
    pub(crate) async fn ask<S: Shape, T: Shape>(&self, path: &str, fields: &str) -> Result<Draft<T>, Status> {
        let question = Draft::<T>::from_yaml(&format!("{{{fields}}}")).unwrap().into_map();
        match self.registry.create(&self.request::<S>(path), question).await? {
            Reply::Value { value, .. } => Ok(Draft::from_map(value)),
            Reply::Object(object) => panic!("{object:?} was stored"),
        }
    }

    /// A merge patch of `name` or `name/subresource`.
    pub(crate) async fn patch<S: Shape>(&self, path: &str, fields: &str) -> Result<Draft<S>, Status> {
        let patch = yaml::parse(format!("{{{fields}}}").as_bytes(), &mut Oddities::default()).unwrap();
        let (request, patch) = (self.request::<S>(path), Patch::parse(Patch::MERGE, &json::to_vec(&patch), false)?);
        Ok(self.read(&request, &self.registry.patch(&request, &patch).await?.reply))
    }

    pub(crate) async fn delete<S: Shape>(&self, name: &str) -> Result<(), Status> {
        self.registry.delete(&self.request::<S>(name), &DeleteOptionsDraft::new()).await.map(drop)
    }
}

/// The JSON at a dotted path, in which a number is a list index, without its quotes.
pub(crate) fn at<S: Shape>(object: &Draft<S>, path: &str) -> String {
    let root = Value::from(object.view());
    let found = path.split('.').try_fold(&root, |value, step| match step.parse::<usize>() {
        Ok(index) => value.as_list()?.get(index),
        Err(_) => value.get(step),
    });
    found.unwrap_or(&Value::Null).to_string().replace('"', "")
}

/// Checks that the request was refused with this code, and that the message has this phrase.
#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, Status>, code: u16, phrase: &str) {
    let refusal = result.unwrap_err();
    assert!(refusal.code == code && refusal.message.contains(phrase), "{} {refusal}", refusal.code);
}

/// The fields of a pod with one container, whose spec also has `fields`.
pub(crate) fn pod(fields: &str) -> String {
    format!("spec: {{containers: [{{name: c, image: i}}], {fields}}}")
}
