//! Two annotations from before taints were a field. Nothing acts on them, but they are still checked.

use coracle_api::core::v1::{Taint, shape};
use coracle_api::{Items, Place, Read, Shape};
use coracle_object::schema::Link;
use coracle_object::{Map, Oddities, Value, conform_record, json};

use crate::Problems;
use crate::shared::metadata::Texts;
use crate::shared::taints::validate_taints;

const TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";
const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

pub(super) fn validate_scheduler_annotations(annotations: Texts<'_>, problems: &mut Problems) {
    let (given, place) = (|key| annotations.text(key).filter(|text| !text.is_empty()), annotations.place());
    match given(TAINTS).map(read_taints) {
        Some(Ok(taints)) => validate_taints(Items::<Taint<'_>>::read(Some(&taints), place.child(TAINTS)), problems),
        Some(Err(flaw)) => problems.invalid(place.holding(TAINTS), flaw),
        None => {}
    }
    match given(AVOID_PODS).map(read_avoided) {
        Some(Ok(entries)) => {
            for (index, entry) in entries.iter().enumerate() {
                validate_avoided(entry, place.child(AVOID_PODS).index(index), problems);
            }
        }
        Some(Err(flaw)) => problems.invalid(place.child("AvoidPods").holding(AVOID_PODS), flaw),
        None => {}
    }
}

fn read_taints(text: &str) -> Result<Value, String> {
    let record = Link::Static(shape::Taint::RECORD);
    let conform = |taint| conform_record(taint, &record, &mut Oddities::default()).map_err(|error| error.to_string());
    items(&read_json(text)?)?.iter().map(conform).collect()
}

fn read_avoided(text: &str) -> Result<Vec<Value>, String> {
    match read_json(text)? {
        Value::Null => Ok(Vec::new()),
        Value::Map(map) => Ok(items(map.get("preferavoidpods").unwrap_or(&Value::Null))?.to_vec()),
        other => Err(format!("expected an object, found {}", other.sort())),
    }
}

fn validate_avoided(entry: &Value, place: Place<'_>, problems: &mut Problems) {
    let place = place.child("PodSignature");
    match entry.get("podsignature").and_then(|signature| signature.get("podcontroller")?.as_map()) {
        None => problems.required(place, ""),
        Some(owner) if owner.get("controller").and_then(Value::as_bool) == Some(true) => {}
        Some(_) => problems.invalid(place.child("PodController").child("Controller").holding(false), "must be true"),
    }
}

fn items(list: &Value) -> Result<&[Value], String> {
    let none = || list.is_null().then_some(&[][..]);
    list.as_list().or_else(none).ok_or_else(|| format!("expected an array, found {}", list.sort()))
}

/// Keys come back in lower case, since upstream ignores their case here.
fn read_json(text: &str) -> Result<Value, String> {
    fn folded(value: &Value) -> Value {
        match value {
            Value::Map(map) => {
                map.iter().map(|(key, value)| (key.to_lowercase(), folded(value))).collect::<Map>().into()
            }
            Value::List(items) => items.iter().map(folded).collect(),
            scalar => scalar.clone(),
        }
    }
    json::parse(text.as_bytes()).map(|value| folded(&value)).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::node::Nodes;
    use crate::testing::Trial;

    #[test]
    fn both_hold_json_of_their_own_shape() {
        let avoiding = |entry| format!(r#"{{"preferAvoidPods": [{entry}]}}"#);
        let controlled =
            |flag| avoiding(format!(r#"{{"podSignature": {{"podController": {{"controller": {flag}}}}}}}"#));
        for (key, text, problem) in [
            (TAINTS, r#"[{"Key": "a", "effect": "NoSchedule"}]"#.into(), String::new()),
            (TAINTS, r#"[{"key": "a"}]"#.into(), format!("Required metadata.annotations.{TAINTS}[0].effect")),
            (TAINTS, "{}".into(), "Invalid metadata.annotations".into()),
            (AVOID_PODS, controlled(true), String::new()),
            (AVOID_PODS, "[".into(), "Invalid metadata.annotations.AvoidPods".into()),
            (AVOID_PODS, avoiding("{}".into()), format!("Required metadata.annotations.{AVOID_PODS}[0].PodSignature")),
            (
                AVOID_PODS,
                controlled(false),
                format!("Invalid metadata.annotations.{AVOID_PODS}[0].PodSignature.PodController.Controller"),
            ),
        ] {
            let created = Trial::of(Nodes).create(&format!("metadata: {{annotations: {{{key}: '{text}'}}}}"));
            assert_eq!(created.problems.concat(), problem);
        }
    }
}
