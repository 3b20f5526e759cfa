//! The API through `kube`, with objects read by coracle's own views.

use anyhow::{Result, anyhow};
use coracle_api::{Draft, Shape};
use coracle_object::json;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};

pub(crate) const MANAGER: &str = "coracle-node";

/// With no namespace, those of the whole cluster.
pub(crate) fn objects<S: Shape>(client: &Client, namespace: &str) -> Api<DynamicObject> {
    objects_of(client, S::TYPE.api_version, S::TYPE.kind, namespace)
}

pub(crate) fn objects_of(client: &Client, api_version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match namespace {
        "" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}

pub(crate) fn draft<S: Shape>(object: &DynamicObject) -> Draft<S> {
    let value = serde_json::to_vec(object).ok().and_then(|text| json::parse(&text).ok());
    Draft::from_map(value.and_then(|value| value.as_map().cloned()).unwrap_or_default())
}

pub(crate) async fn get<S: Shape>(client: &Client, namespace: &str, name: &str) -> kube::Result<Option<Draft<S>>> {
    Ok(objects::<S>(client, namespace).get_opt(name).await?.as_ref().map(draft))
}

/// One that is there already is left as it is.
pub(crate) async fn create<S: Shape>(client: &Client, namespace: &str, object: Draft<S>) -> Result<()> {
    let mut map = object.into_map();
    map.insert("apiVersion", S::TYPE.api_version);
    map.insert("kind", S::TYPE.kind);
    let object = serde_json::from_slice(&json::to_vec(&map.into()))?;
    let how = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
    match objects::<S>(client, namespace).create(&how, &object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => created.map(drop).map_err(plain),
    }
}

/// The server's own sentence, or else the first cause.
pub(crate) fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message.replace(char::is_control, " ")),
        other => anyhow!(anyhow::Error::from(other).root_cause().to_string()),
    }
}
