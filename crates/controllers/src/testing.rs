//! What the tables of decisions share.

use coracle_api::{AnyObject, Shape, View};
use coracle_control::{Action, Plan};
use jiff::Timestamp;

pub(crate) const NOW: Timestamp = Timestamp::constant(1_700_000_000, 0);

pub(crate) fn ago(seconds: i64) -> Timestamp {
    coracle_clock::after(NOW, -seconds)
}

/// Each action in a few words: `update/status ReplicaSet web`.
pub(crate) fn steps(plan: &Plan) -> Vec<String> {
    let name = |object| {
        let metadata = AnyObject::of(object).metadata();
        format!("{}{}", metadata.generate_name(), metadata.name())
    };
    let steps = plan.actions.iter().map(|action| match action {
        Action::Create { kind, object } => format!("create {} {}", kind.meta().kind, name(object)),
        Action::Update { kind, subresource: "", object } => format!("update {} {}", kind.meta().kind, name(object)),
        Action::Update { kind, subresource, object } => {
            format!("update/{subresource} {} {}", kind.meta().kind, name(object))
        }
        Action::Delete { kind, name, .. } => format!("delete {} {}", kind.meta().kind, name.name),
        other => format!("{other:?}"),
    });
    steps.collect()
}

/// The first object of the kind `S` that the plan creates, updates or patches.
pub(crate) fn written<S: Shape>(plan: &Plan) -> Option<View<'_, S>> {
    plan.actions.iter().find_map(|action| match action {
        Action::Create { kind, object }
        | Action::Update { kind, object, .. }
        | Action::Patch { kind, patch: object, .. }
            if kind.is::<S>() =>
        {
            Some(View::of(object))
        }
        _ => None,
    })
}
