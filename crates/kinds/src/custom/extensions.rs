//! What Kubernetes' own keywords ask of a value: whole objects where it embeds them, and lists without repeats.

use coracle_api::Trail;
use coracle_api::meta::v1::ObjectMeta;
use coracle_object::schema::Identity;
use coracle_object::{Map, Path, Problem, ProblemKind, Value};
use foldhash::HashMap;

use super::node::Node;
use crate::apiextensions::kind_name;
use crate::{Problems, validate_any_metadata};

impl Node {
    /// Shows `visit` every map and list that has a schema. Here a map's key is spelled in brackets.
    fn visit(&self, value: &Value, path: Path<'_>, visit: &mut dyn FnMut(&Node, &Value, Path<'_>)) {
        match (value, &self.items) {
            (Value::Map(map), _) => {
                visit(self, value, path);
                for (key, value) in map.iter() {
                    match (self.property(key), self.values()) {
                        (Some(property), _) => property.visit(value, path.key(key), visit),
                        (None, Some(values)) => values.visit(value, path.entry(key), visit),
                        (None, None) => {}
                    }
                }
            }
            (Value::List(items), Some(node)) => {
                visit(self, value, path);
                items.iter().enumerate().for_each(|(at, item)| node.visit(item, path.index(at), visit));
            }
            _ => {}
        }
    }

    /// Judges each whole object in `value`, which stands at `place` and may be one itself.
    pub(crate) fn check_embedded(&self, value: &Value, place: &str, problems: &mut Problems) {
        self.visit(value, Path::Root.key(place), &mut |node, value, path| {
            if let Some(object) = value.as_map().filter(|_| node.is_object) {
                check_heading(object, path, problems);
            }
        });
    }

    /// The same, for the objects in a custom resource but not for that itself.
    pub(super) fn check_embedded_within(&self, object: &Value, problems: &mut Problems) {
        self.visit(object, Path::Root, &mut |node, value, path| {
            if let Some(object) = value.as_map().filter(|_| node.is_object && !matches!(path, Path::Root)) {
                check_heading(object, path, problems);
            }
        });
    }

    pub(super) fn repeated_items(&self, object: &Value) -> Problems {
        let mut problems = Problems::default();
        self.visit(object, Path::Root, &mut |node, value, path| {
            if let Some(items) = value.as_list().filter(|_| !matches!(node.identity, Identity::Atomic)) {
                node.check_unique(items, path, &mut problems);
            }
        });
        problems
    }

    fn check_unique(&self, items: &[Value], path: Path<'_>, problems: &mut Problems) {
        let is_keyless = |item: &Value| !matches!(item, Value::Null | Value::Map(_));
        if let Some(at) = items.iter().position(is_keyless).filter(|_| matches!(self.identity, Identity::Keys(_))) {
            let why = "must be an object, since its list has keys";
            return problems.push(Problem::invalid(path.index(at).to_string(), items[at].clone(), why));
        }
        let mut counts = HashMap::<String, usize>::default();
        for (at, item) in items.iter().enumerate() {
            let key = self.key_of(item).unwrap_or_else(|| item.clone());
            let count = counts.entry(key.to_string()).or_default();
            *count += 1;
            if *count == 2 && problems.len() < Problems::LIMIT {
                problems.push(Problem {
                    kind: ProblemKind::Duplicate,
                    ..Problem::invalid(path.index(at).to_string(), key, "")
                });
            }
        }
    }
}

fn check_heading(object: &Map, path: Path<'_>, problems: &mut Problems) {
    for field in ["apiVersion", "kind"] {
        let flaw = match object.get(field).and_then(Value::as_str) {
            None => {
                problems.push(Problem::required(path.key(field).to_string(), ""));
                continue;
            }
            Some("") => Some("must not be empty".into()),
            Some(kind) if field == "kind" => kind_name(kind).err(),
            Some(version) => (version.matches('/').count() > 1).then(|| "must be VERSION or GROUP/VERSION".into()),
        };
        if let Some(flaw) = flaw {
            problems.push(Problem::invalid(path.key(field).to_string(), object.get(field).cloned(), flaw));
        }
    }
    let Some(metadata) = object.get("metadata").and_then(Value::as_map) else { return };
    let (trail, mut found) = (Trail::default(), Problems::default());
    let metadata = ObjectMeta::on_trail(metadata, &trail);
    validate_any_metadata(metadata, !metadata.namespace().is_empty(), &mut found);
    // It may well be a template, and so have no name yet.
    let is_nameless = |problem: &&Problem| (problem.kind, problem.field.as_str()) == (ProblemKind::Required, "name");
    for problem in found.as_slice().iter().filter(|problem| !is_nameless(problem)) {
        problems.push(Problem { field: format!("{path}.metadata.{}", problem.field), ..problem.clone() });
    }
}
