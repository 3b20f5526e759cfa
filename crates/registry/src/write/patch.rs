use coracle_api::autoscaling::v1::shape::Scale;
use coracle_api::{AnyObject, Shape};
use coracle_kinds::Type;
use coracle_merge::{Writer, json_form};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Oddities, Path, Problem, Qualified, Status, Value, json, yaml};

use super::metadata;
use crate::{Request, Served};

/// A patch that has been parsed, and can be tried on one revision after another.
pub struct Patch {
    form: Form,
    /// Repeated and unknown keys of the patch itself.
    oddities: Oddities,
}

enum Form {
    Json(Value),
    Merge(Map),
    Strategic(Map),
    Apply { config: Map, force: bool },
}

impl Patch {
    pub const JSON: &str = "application/json-patch+json";
    pub const MERGE: &str = "application/merge-patch+json";
    pub const STRATEGIC: &str = "application/strategic-merge-patch+json";
    pub const APPLY: &str = "application/apply-patch+yaml";
    pub const MEDIA_TYPES: [&str; 4] = [Self::JSON, Self::MERGE, Self::STRATEGIC, Self::APPLY];

    /// Those that an endpoint takes. A custom kind has no patch strategies.
    pub fn media_types(served: &Served) -> &'static [&'static str] {
        if served.is_custom() { &[Self::JSON, Self::MERGE, Self::APPLY] } else { &Self::MEDIA_TYPES }
    }

    /// `media_type` is one of [`Patch::MEDIA_TYPES`]. `force` matters only to an apply.
    pub fn parse(media_type: &str, body: &[u8], force: bool) -> Result<Self, Status> {
        let malformed = |why: &dyn std::fmt::Display| Status::bad_request(format_args!("error decoding patch: {why}"));
        let mut oddities = Oddities::default();
        let mut value = match json::parse_noting(body, &mut oddities) {
            // Most appliers send JSON, which is quicker read as such.
            Err(_) if media_type == Self::APPLY => {
                yaml::parse(body, &mut oddities).map_err(|error| malformed(&error))?
            }
            parsed => parsed.map_err(|error| malformed(&error))?,
        };
        match media_type {
            Self::APPLY | Self::STRATEGIC => make_whole_floats_integers(&mut value),
            Self::JSON => note_unknown_members(value.as_list().unwrap_or_default(), &mut oddities),
            _ => {}
        }
        let form = match (media_type, value) {
            (Self::JSON, operations) => Form::Json(operations),
            (Self::MERGE, Value::Map(patch)) => Form::Merge(patch),
            (Self::STRATEGIC, Value::Map(patch)) => Form::Strategic(patch),
            (Self::APPLY, Value::Map(config)) => Form::Apply { config, force },
            (_, other) => return Err(malformed(&format_args!("expected an object, found {}", other.sort()))),
        };
        Ok(Self { form, oddities })
    }

    /// An apply of a configuration that has already been parsed, which takes over any field that it conflicts on.
    pub fn forced_apply(config: Map) -> Self {
        Self { form: Form::Apply { config, force: true }, oddities: Oddities::default() }
    }

    pub fn merge(patch: Map) -> Self {
        Self { form: Form::Merge(patch), oddities: Oddities::default() }
    }

    pub(super) fn is_apply(&self) -> bool {
        matches!(self.form, Form::Apply { .. })
    }

    /// For an apply to a Scale, the Scale that it states and the `parent` with its new count and owners.
    pub(super) fn apply_to_scale(
        &self,
        request: &Request<'_>,
        scale: &Map,
        parent: &Map,
        writer: &Writer<'_>,
    ) -> Result<Option<(Map, Map)>, Status> {
        let Form::Apply { config, force } = &self.form else { return Ok(None) };
        // The owners are the parent's, so conflicts are sought only there.
        let forced =
            Self { form: Form::Apply { config: config.clone(), force: true }, oddities: self.oddities.clone() };
        let of_scale = Writer { api_version: Scale::TYPE.api_version, subresource: "", versions: None, ..*writer };
        let scale = forced.apply(request, Some(scale), &of_scale)?;
        Ok(Some((scale, coracle_merge::apply(request.served.type_.record(), Some(parent), config, writer, *force)?)))
    }

    /// The patched object, of the endpoint's type. Only an apply can do without `old`.
    pub(super) fn apply(&self, request: &Request<'_>, old: Option<&Map>, writer: &Writer<'_>) -> Result<Map, Status> {
        let (current, type_) = (old.unwrap_or(Map::empty()), &request.endpoint.type_);
        let (type_meta, record) = (type_.meta(), type_.record());
        let loose = match &self.form {
            Form::Json(operations) => coracle_merge::json_patch(json_form(record, current).into(), operations)?,
            Form::Merge(patch) => coracle_merge::merge_patch(current, patch).into(),
            Form::Strategic(patch) => coracle_merge::strategic_patch(current, patch, record)?.into(),
            Form::Apply { config, force } => {
                let stated = |key| config.get(key).and_then(Value::as_str).unwrap_or_default();
                if (TypeMeta { api_version: stated("apiVersion"), kind: stated("kind") }) != type_meta {
                    return Err(wrong_type(type_meta));
                }
                request.tolerate(&self.oddities).map_err(Status::bad_request)?;
                coracle_merge::apply(record, old, config, writer, *force)?.into()
            }
        };
        let invalid = |why: String| {
            let problem = Problem { value: None, ..Problem::invalid("patch", "", why) };
            Status::invalid(Qualified { name: "", group: "" }, "", &[problem])
        };
        let mut oddities = self.oddities.clone();
        let conformed = match type_ {
            Type::Custom(custom) if self.is_apply() => custom.prune_applied(&loose),
            _ => type_.conform(&loose, &mut oddities),
        };
        let mut object = conformed.map_err(|why| invalid(why.to_string()))?;
        request.tolerate(&oddities).map_err(invalid)?;
        request.served.require_type(request.endpoint, &object, true)?;
        let patched = AnyObject::of(&object);
        if !["", type_meta.kind].contains(&patched.kind())
            || !["", type_meta.api_version].contains(&patched.api_version())
        {
            return Err(invalid(wrong_type(type_meta).message));
        }
        type_.label(&mut object);
        metadata::place(request, &mut object)?;
        Ok(object)
    }
}

fn wrong_type(TypeMeta { api_version, kind }: TypeMeta<'_>) -> Status {
    Status::bad_request(format_args!("the object must have apiVersion {api_version} and kind {kind}"))
}

/// Upstream reads `2.0` as an integer in an apply or a strategic patch, though in no other JSON.
fn make_whole_floats_integers(value: &mut Value) {
    match value {
        Value::Float(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
            *value = Value::Int(*float as i64)
        }
        Value::List(items) => items.to_mut().iter_mut().for_each(make_whole_floats_integers),
        Value::Map(map) => map.iter_mut().for_each(|(_, value)| make_whole_floats_integers(value)),
        _ => {}
    }
}

fn note_unknown_members(operations: &[Value], oddities: &mut Oddities) {
    for (index, operation) in operations.iter().enumerate() {
        let members = operation.as_map().into_iter().flat_map(Map::keys);
        for unknown in members.filter(|member| !["op", "path", "from", "value"].contains(&member.as_str())) {
            oddities.unknown(Path::Root.index(index).key(unknown));
        }
    }
}
