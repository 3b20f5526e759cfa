//! The schema of one version. Each stage assumes that those before it passed.

use coracle_api::apiextensions::v1::JSONSchemaProps;
use coracle_cel::{Pattern, Review};
use coracle_object::{Map, Value};

use super::{defaults, keywords, structural};
use crate::Problems;

/// Half of what other JSON may have, since stored protobuf takes two messages for a level of `items`.
const MOST_LEVELS: usize = 100;

/// A pattern of a dozen bytes can stand for an automaton of megabytes, so the size of a definition does not bound these.
const MOST_STATES: usize = 5_000_000;

/// With a status subresource, the status is judged apart from the rest. These would say something of both.
const OF_THE_WHOLE: [&str; 22] = [
    "$ref",
    "$schema",
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "default",
    "definitions",
    "dependencies",
    "enum",
    "id",
    "maxProperties",
    "minProperties",
    "not",
    "nullable",
    "oneOf",
    "patternProperties",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
];

/// `is_new` is false for a schema that an update leaves as it was.
pub(super) fn validate(root: JSONSchemaProps<'_>, has_status: bool, is_new: bool, problems: &mut Problems) {
    if !nests_within(root.as_map().values(), MOST_LEVELS) {
        return problems.invalid(root.place(), format_args!("may not nest more than {MOST_LEVELS} levels of JSON"));
    }
    if is_new && states_left(root, MOST_STATES).is_none() {
        return problems.invalid(root.place(), format_args!("its patterns may have {MOST_STATES} states in all"));
    }
    let before = problems.len();
    if has_status && !["", "object"].contains(&root.type_()) {
        problems.invalid(root.type_(), "must be object at the root of a version with a status subresource");
    } else if let Some(keyword) = OF_THE_WHOLE.iter().find(|keyword| has_status && root.as_map().contains_key(keyword))
    {
        let why = format_args!("may not have {keyword} at the root of a version with a status subresource");
        problems.invalid(root.place(), why);
    }
    problems.forbid(root.nullable(), "the root cannot be null");

    let unsupported = structural::unsupported_keyword(root);
    let is_sound = unsupported.is_none()
        && passes(problems, |problems| structural::validate(root, problems))
        && passes(problems, |problems| defaults::validate(root, problems));
    let known = problems.len();
    keywords::validate(root, problems);
    let (schema, path) = (&root.into(), &root.place().to_string());
    let review = Review { schema, path, is_sound, problems: &problems.as_slice()[known..], is_unchanged: !is_new };
    problems.extend(review.run());
    if let Some(keyword) = unsupported.filter(|_| problems.len() == before) {
        problems.invalid(root.place(), format_args!("{keyword} is not supported"));
    }
}

/// `parts` are those of a map or list, which is the first level.
fn nests_within(parts: &[Value], levels: usize) -> bool {
    let mut inner = parts.iter().filter_map(|part| part.as_list().or(part.as_map().map(Map::values)));
    levels > 0 && inner.all(|parts| nests_within(parts, levels - 1))
}

fn states_left(schema: JSONSchemaProps<'_>, allowed: usize) -> Option<usize> {
    let own = Some(*schema.pattern()).filter(|text| !text.is_empty()).and_then(|text| Pattern::new(text).ok());
    let left = allowed.checked_sub(own.map_or(0, |pattern| pattern.states()))?;
    schema.parts().chain(schema.branches()).try_fold(left, |left, part| states_left(part, left))
}

fn passes(problems: &mut Problems, stage: impl FnOnce(&mut Problems)) -> bool {
    let before = problems.len();
    stage(problems);
    problems.len() == before && before < Problems::LIMIT
}
