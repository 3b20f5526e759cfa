//! Short ways to write an object and to check what came of it. `fields` is always YAML without the outer braces.

use coracle_api::{AnyObjectDraft, Draft, Shape};
use coracle_object::{Map, Oddities, Status, Value, json, yaml};
use coracle_registry::Patch;

use crate::Api;

impl Api {
    pub(crate) async fn make<S: Shape>(&self, name: &str, fields: &str) -> Result<Draft<S>, Status> {
        let reply = self.registry.create(&self.request::<S>(""), named::<S>(name, fields)).await?;
        Ok(Draft::from_map(self.decode::<S>(reply)))
    }

    /// Sends a `T` to an endpoint of `S` that answers with another.
    pub(crate) async fn ask<S: Shape, T: Shape>(&self, path: &str, fields: &str) -> Result<Draft<T>, Status> {
        let reply = self.registry.create(&self.request::<S>(path), named::<T>("", fields)).await?;
        Ok(Draft::from_map(self.decode::<S>(reply)))
    }

    /// Those of a create or, if the object exists, of a merge patch.
    pub(crate) async fn warnings<S: Shape>(&self, name: &str, fields: &str) -> Vec<String> {
        let request = self.request::<S>(name);
        if self.get::<S>(name).is_some() {
            let patch = Patch::parse(Patch::MERGE, as_json(fields).as_bytes(), false).unwrap();
            self.registry.patch(&request, &patch).await.unwrap();
        } else {
            self.registry.create(&request, named::<S>(name, fields)).await.unwrap();
        }
        request.warnings.lock().as_slice().to_vec()
    }

    pub(crate) async fn merge<S: Shape>(&self, path: &str, fields: &str) -> Result<Draft<S>, Status> {
        self.patch(path, Patch::MERGE, &as_json(fields)).await
    }
}

fn named<S: Shape>(name: &str, fields: &str) -> Map {
    let mut object = Draft::<S>::from_yaml(&format!("{{{fields}}}")).unwrap().into_map();
    AnyObjectDraft::over(&mut object).metadata().name().set(name);
    object
}

fn as_json(fields: &str) -> String {
    let value = yaml::parse(format!("{{{fields}}}").as_bytes(), &mut Oddities::default()).unwrap();
    String::from_utf8(json::to_vec(&value)).unwrap()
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

/// The fields of a pod whose one container has these resources.
pub(crate) fn pod_with(resources: &str) -> String {
    format!("spec: {{containers: [{{name: c, image: i, resources: {{{resources}}}}}]}}")
}

/// The fields of a volume claim, whose spec also has `fields`.
pub(crate) fn claim(size: &str, fields: &str) -> String {
    format!("spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}, {fields}}}")
}
