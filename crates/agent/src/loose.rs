//! Reads objects of any kind, for which there is no typed view.

use coracle_api::AnyObject;
use coracle_api::meta::v1::ObjectMeta;
use coracle_object::{Map, Value, json};

/// What is missing, or of another sort, reads as empty. A path is keys with dots between.
pub(crate) trait Loose {
    fn root(&self) -> &Map;

    fn find(&self, path: &str) -> &Value {
        let mut keys = path.split('.');
        let first = keys.next().and_then(|key| self.root().get(key));
        first.and_then(|first| keys.try_fold(first, Value::get)).unwrap_or(&Value::Null)
    }

    fn text(&self, path: &str) -> &str {
        self.find(path).as_str().unwrap_or_default()
    }

    fn int(&self, path: &str) -> i64 {
        self.find(path).as_int().unwrap_or_default()
    }

    fn is_set(&self, path: &str) -> bool {
        self.find(path).as_bool().unwrap_or_default()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.find(path).as_list().unwrap_or_default()
    }

    fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.items(path).iter().filter_map(Value::as_str)
    }

    fn entries(&self, path: &str) -> &Map {
        self.find(path).root()
    }

    fn meta(&self) -> ObjectMeta<'_> {
        AnyObject::of(self.root()).metadata()
    }

    fn kind(&self) -> &str {
        self.text("kind")
    }

    fn name(&self) -> &str {
        *self.meta().name()
    }

    fn namespace(&self) -> &str {
        *self.meta().namespace()
    }

    fn uid(&self) -> &str {
        *self.meta().uid()
    }

    /// `deployment/web`.
    fn title(&self) -> String {
        format!("{}/{}", self.kind().to_lowercase(), self.name())
    }

    fn condition(&self, type_: &str) -> &Map {
        let found = self.items("status.conditions").iter().find(|it| it.text("type").eq_ignore_ascii_case(type_));
        found.map_or(Map::empty(), Loose::root)
    }

    fn is_owned_by(&self, owner: &Map) -> bool {
        self.meta().owner_references().iter().any(|reference| reference.uid() == owner.uid())
    }

    /// Where the pod or the pod template is, in a kind that has one. It is empty for a pod itself.
    fn template_path(&self) -> Option<&'static str> {
        let paths = ["spec.template", "spec.jobTemplate.spec.template", "template"];
        let found = paths.into_iter().find(|path| !self.find(path).items("spec.containers").is_empty());
        found.or((self.kind() == "Pod").then_some(""))
    }

    fn template(&self) -> Option<&Map> {
        self.template_path().map(|path| if path.is_empty() { self.root() } else { self.entries(path) })
    }
}

impl Loose for Map {
    fn root(&self) -> &Map {
        self
    }
}

impl Loose for Value {
    fn root(&self) -> &Map {
        self.as_map().unwrap_or(Map::empty())
    }
}

/// The place at a path, to write to. It and the maps on the way are made if they are missing.
pub(crate) fn slot<'a>(object: &'a mut Map, path: &str) -> &'a mut Value {
    match path.trim_start_matches('.').split_once('.') {
        Some((key, rest)) => slot(object.slot(key).make_map(), rest),
        None => object.slot(path.trim_start_matches('.')),
    }
}

pub(crate) fn remove(object: &mut Map, keys: &[&str]) -> Option<Value> {
    match keys {
        [] => None,
        [key] => object.remove(key),
        [key, rest @ ..] => {
            let Value::Map(inner) = object.get_mut(key)? else { return None };
            let removed = remove(inner, rest)?;
            if inner.is_empty() {
                object.remove(key);
            }
            Some(removed)
        }
    }
}

pub(crate) fn from_serde(value: &serde_json::Value) -> Value {
    json::parse(value.to_string().as_bytes()).unwrap_or_default()
}

/// An object written as in `serde_json::json!`, less its nulls.
macro_rules! object {
    ($($json:tt)+) => {{
        let written = $crate::loose::from_serde(&serde_json::json!($($json)+));
        coracle_merge::merge_patch(&coracle_object::Map::new(), $crate::loose::Loose::root(&written))
    }};
}
pub(crate) use object;

/// A value that serde can also read.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub(crate) struct Stored(pub(crate) Value);

impl<'de> serde::Deserialize<'de> for Stored {
    fn deserialize<D: serde::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        serde_json::Value::deserialize(reader).map(|value| Self(from_serde(&value)))
    }
}

impl From<Map> for Stored {
    fn from(object: Map) -> Self {
        Self(object.into())
    }
}

impl Loose for Stored {
    fn root(&self) -> &Map {
        self.0.root()
    }
}
