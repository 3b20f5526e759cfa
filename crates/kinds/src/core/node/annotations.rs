//! Two annotations from before taints were a field. Nothing acts on them, but they are still checked.

use coracle_api::core::v1::shape;
use coracle_api::{Items, Place, Read};
use coracle_object::Value;

use crate::Problems;
use crate::shared::json_annotation::{items, member, parse, parse_records};
use crate::shared::metadata::Texts;
use crate::shared::taints::validate_taints;

const TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";
const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

pub(super) fn validate_scheduler_annotations(annotations: Texts<'_>, problems: &mut Problems) {
    let (given, place) = (|key| annotations.text(key).filter(|text| !text.is_empty()), annotations.place());
    match given(TAINTS).map(parse_records::<shape::Taint>) {
        Some(Ok(taints)) => validate_taints(Items::read(Some(&taints), place.dotted_key(TAINTS)), problems),
        Some(Err(flaw)) => problems.invalid(place.holding(TAINTS), flaw),
        None => {}
    }
    if let Some(Err(flaw)) =
        given(AVOID_PODS).map(|text| validate_avoided(text, place.dotted_key(AVOID_PODS), problems))
    {
        problems.invalid(place.child("AvoidPods").holding(AVOID_PODS), flaw);
    }
}

/// Fails if the JSON is not of the right shape.
fn validate_avoided(text: &str, list: Place<'_>, problems: &mut Problems) -> Result<(), String> {
    for (index, entry) in items(member(&parse(text)?, "preferAvoidPods")?)?.iter().enumerate() {
        let (owner, place) =
            (member(member(entry, "podSignature")?, "podController")?, list.index(index).child("PodSignature"));
        if owner.is_null() {
            problems.required(place, "");
        } else if *member(owner, "controller")? != Value::Bool(true) {
            problems.invalid(place.child("PodController").child("Controller").holding(false), "must be true");
        }
    }
    Ok(())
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
