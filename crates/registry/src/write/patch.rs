use coracle_api::AnyObject;
use coracle_merge::Writer;
use coracle_object::protobuf::{self, TypeMeta};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Oddities, Problem, Qualified, Status, Value, conform_record, json, yaml};

use super::metadata;
use crate::Request;
use crate::codec::set_type;

/// A patch that has been parsed, and can be tried on one revision after another.
pub struct Patch {
    form: Form,
    /// Repeated keys in the patch itself.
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

    /// `media_type` is one of [`Patch::MEDIA_TYPES`]. `force` matters only to an apply.
    pub fn parse(media_type: &str, body: &[u8], force: bool) -> Result<Self, Status> {
        let malformed = |why: &dyn std::fmt::Display| Status::bad_request(format_args!("error decoding patch: {why}"));
        let mut oddities = Oddities::default();
        let value = match json::parse_noting(body, &mut oddities) {
            // Most appliers send JSON, which is quicker read as such.
            Err(_) if media_type == Self::APPLY => {
                yaml::parse(body, &mut oddities).map_err(|error| malformed(&error))?
            }
            parsed => parsed.map_err(|error| malformed(&error))?,
        };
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

    pub(super) fn is_apply(&self) -> bool {
        matches!(self.form, Form::Apply { .. })
    }

    /// The patched object, conforming to `record`. Only an apply can do without `old`.
    pub(super) fn apply(
        &self,
        request: &Request<'_>,
        record: &'static Record,
        old: Option<&Map>,
        writer: &Writer<'_>,
    ) -> Result<Map, Status> {
        let (current, type_meta) = (old.unwrap_or(Map::empty()), request.endpoint.type_meta);
        let loose = match &self.form {
            Form::Json(operations) => coracle_merge::json_patch(as_printed(current, record, type_meta)?, operations)?,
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
        let mut object =
            conform_record(&loose, &Link::Static(record), &mut oddities).map_err(|why| invalid(why.to_string()))?;
        request.tolerate(&oddities).map_err(invalid)?;
        let patched = AnyObject::of(&object);
        if !["", type_meta.kind].contains(&patched.kind())
            || !["", type_meta.api_version].contains(&patched.api_version())
        {
            return Err(invalid(wrong_type(type_meta).message));
        }
        set_type(&mut object, type_meta);
        metadata::place(request, &mut object)?;
        metadata::drop_repeated_owners(request, &mut object);
        Ok(object)
    }
}

fn wrong_type(TypeMeta { api_version, kind }: TypeMeta<'_>) -> Status {
    Status::bad_request(format_args!("the object must have apiVersion {api_version} and kind {kind}"))
}

/// The object with all that its JSON shows, since a JSON patch may point into `resources: {}`.
fn as_printed(object: &Map, record: &Record, type_meta: TypeMeta<'_>) -> Result<Value, Status> {
    let mut text = Vec::new();
    json::transcode(&protobuf::to_vec(object, record), record, Some(type_meta), &mut text).map_err(Status::internal)?;
    json::parse(&text).map_err(Status::internal)
}
