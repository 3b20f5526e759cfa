//! A default must be a value that its own schema allows.

use coracle_api::apiextensions::v1::JSONSchemaProps as Schema;
use coracle_cel::limits::REQUEST_COST;
use coracle_cel::{Budget, Rules};
use coracle_object::{Oddities, Problem, Text, Value, map};

use crate::Problems;
use crate::custom::{HEADING, Node};

pub(super) fn validate(root: Schema<'_>, problems: &mut Problems) {
    validate_node(root, &Node::of_object(root), None, &mut Budget::new(REQUEST_COST), problems);
}

/// An object, and the way down from it to some part of its `apiVersion`, `kind` or `metadata`. `None` is a list's item.
#[derive(Clone)]
struct InHeading<'a>(&'a Node, Vec<Option<Text>>);

fn validate_node(
    schema: Schema<'_>,
    node: &Node,
    heading: Option<InHeading<'_>>,
    budget: &mut Budget,
    problems: &mut Problems,
) {
    let heading = heading.filter(|_| !node.is_object);
    if let Some(default) = *schema.default() {
        let (default, place) = (default.parsed(), schema.default().place().to_string());
        let before = problems.len();
        match &heading {
            Some(heading) => validate_in_heading(&default, heading, &place, problems),
            None => validate_whole(&default, node, &place, problems),
        }
        if problems.len() == before && node.check(&default, None, &place, problems).is_break() {
            return;
        }
        if problems.len() == before {
            problems.extend(Rules::validate_default(&schema.into(), node.is_object, &default, &place, budget));
        }
    }
    let further = |step| heading.clone().map(|InHeading(object, way)| InHeading(object, [way, vec![step]].concat()));
    // Upstream does not look under additionalProperties.
    if let Some((items, node)) = schema.item_schema().zip(node.items.as_deref()) {
        validate_node(items, node, further(None), budget, problems);
    }
    for ((name, property), (key, inner)) in schema.properties().iter().zip(&node.properties) {
        let begins = (node.is_object && HEADING.contains(&name)).then(|| InHeading(node, vec![Some(key.clone())]));
        validate_node(property, inner, begins.or_else(|| further(Some(key.clone()))), budget, problems);
    }
}

fn validate_whole(default: &Value, node: &Node, place: &str, problems: &mut Problems) {
    let mut oddities = Oddities::default();
    match node.pruned(default, &mut oddities) {
        Ok(_) if oddities.notes().iter().any(|note| !note.contains("metadata.")) => {
            problems.push(Problem::invalid(place, default.clone(), "must not have unknown fields"));
        }
        Ok(pruned) => node.check_embedded(&pruned, place, problems),
        Err(flaw) => problems.push(Problem::invalid(format!("{place}.{}", flaw.path), default.clone(), flaw.why)),
    }
}

/// Tries it in an object that has nothing else.
fn validate_in_heading(default: &Value, InHeading(object, way): &InHeading<'_>, place: &str, problems: &mut Problems) {
    let mut trial = Value::from(map! { "apiVersion": "example.com/v1", "kind": "Example" });
    let slot = way.iter().fold(&mut trial, |value, step| match step {
        Some(key) => value.make_map().slot(key),
        None => value.make_list().push_mut(Value::Null),
    });
    *slot = default.clone();
    let mut found = Problems::default();
    let flaw = match object.pruned(&trial, &mut Oddities::default()) {
        Ok(pruned) => {
            object.check_embedded(&pruned, "", &mut found);
            found.as_slice().first().map(ToString::to_string)
        }
        Err(mismatch) => Some(mismatch.to_string()),
    };
    if let Some(flaw) = flaw {
        problems.push(Problem::invalid(place, default.clone(), format!("must result in valid metadata: {flaw}")));
    }
}
