//! Finds every field that is unknown or of the wrong type, where the pipeline stops at the first.

use coracle_object::{Map, Mismatch, Oddities, Text, Value, json};
use coracle_registry::Served;

use crate::manifests::{Remark, loose};

/// Each costs another pass over the object.
const MAX_MISMATCHES: usize = 100;

pub(super) struct Conformed {
    /// What is left of the object to validate, if anything.
    pub(super) object: Option<Map>,
    pub(super) remarks: Vec<Remark>,
    /// The fields whose values were of the wrong type, and have been replaced.
    replaced: Vec<Text>,
}

impl Conformed {
    pub(super) fn of(config: Map, served: &Served) -> Self {
        let (mut config, mut remarks, mut replaced) = (Value::from(config), Vec::new(), Vec::<Text>::new());
        while replaced.len() < MAX_MISMATCHES {
            let mut oddities = Oddities::default();
            let Mismatch { path, why } = match served.type_.conform(&config, &mut oddities) {
                Err(mismatch) => mismatch,
                Ok(object) => {
                    let unknown = oddities.notes().iter().map(|note| loose::path_in(note));
                    remarks.extend(unknown.map(|field| Remark::error(field, "unknown field")));
                    return Self { object: Some(object), remarks, replaced };
                }
            };
            let is_new = replaced.last().is_none_or(|last| *last != path);
            if is_new {
                remarks.push(Remark::error(&path, why));
                replaced.push(path.as_str().into());
            }
            let Some(value) = loose::get_mut(&mut config, &path).filter(|value| !value.is_null()) else { break };
            *value = if is_new { requoted(value) } else { Value::Null };
        }
        Self { object: None, remarks, replaced }
    }

    /// Whether a remark is about what was put in the place of a bad value, and not about what was written.
    pub(super) fn has_caused(&self, remark: &Remark) -> bool {
        let mut within = self.replaced.iter().filter_map(|field| remark.field.strip_prefix(field.as_str()));
        within.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

/// The usual mistake is quotes, or the lack of them. Putting that right keeps the rest of the object valid.
fn requoted(value: &Value) -> Value {
    match value {
        Value::Text(text) => {
            json::parse(text.as_bytes()).ok().filter(|bare| matches!(bare, Value::Bool(_) | Value::Int(_))).into()
        }
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => value.to_string().into(),
        _ => Value::Null,
    }
}
