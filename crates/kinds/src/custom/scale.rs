//! Where a custom kind keeps what its `scale` subresource shows.

use coracle_api::apiextensions::v1::CustomResourceSubresourceScale;
use coracle_object::{Map, Problem, Text, Value};

use crate::{Problems, ScaleRules, Scaled};

#[derive(Clone)]
pub(super) struct ScalePaths {
    pub(super) wanted: Vec<Text>,
    running: Vec<Text>,
    selector: Vec<Text>,
}

pub(super) fn keys_of(path: &str) -> Vec<Text> {
    path.split('.').skip(1).map(Text::new).collect()
}

impl ScalePaths {
    pub(super) fn of(scale: CustomResourceSubresourceScale<'_>) -> Self {
        Self {
            wanted: keys_of(&scale.spec_replicas_path()),
            running: keys_of(&scale.status_replicas_path()),
            selector: keys_of(scale.label_selector_path().unwrap_or_default()),
        }
    }

    pub(super) fn validate_spec(&self, object: &Map, problems: &mut Problems) {
        validate_count(object, &self.wanted, problems);
    }

    pub(super) fn validate_status(&self, object: &Map, problems: &mut Problems) {
        validate_count(object, &self.running, problems);
        if let Some(selector) = object.at(&self.selector).filter(|selector| selector.as_str().is_none()) {
            problems.push(Problem::invalid(spelled(&self.selector), selector.clone(), "should be a string"));
        }
    }
}

fn spelled(path: &[Text]) -> String {
    format!(".{}", path.join("."))
}

fn count(value: &Value) -> Option<i32> {
    value.as_int()?.try_into().ok()
}

fn validate_count(object: &Map, path: &[Text], problems: &mut Problems) {
    let mut on_the_way = (1..path.len()).filter_map(|length| object.at(&path[..length]));
    let obstacle = on_the_way.find(|value| !matches!(value, Value::Null | Value::Map(_)));
    if let Some(value) = obstacle.or(object.at(path).filter(|value| count(value).is_none_or(|count| count < 0))) {
        problems.push(Problem::invalid(spelled(path), value.clone(), "should be a non-negative integer of 32 bits"));
    }
}

impl ScaleRules for ScalePaths {
    fn read(&self, object: &Map) -> Scaled {
        let [wanted, running] = [&self.wanted, &self.running].map(|path| object.at(path).and_then(count).unwrap_or(0));
        Scaled {
            wanted,
            running,
            selector: object.at(&self.selector).and_then(Value::as_str).unwrap_or_default().into(),
        }
    }

    fn missing_count(&self, object: &Map) -> Option<String> {
        object.at(&self.wanted).is_none().then(|| spelled(&self.wanted))
    }

    fn write(&self, object: &mut Map, replicas: i32) {
        let mut root = Value::Map(std::mem::take(object));
        *root.slot_at(&self.wanted) = replicas.into();
        *object = root.into_map().unwrap_or_default();
    }
}
