//! What a value holds once it is decrypted: protobuf in its envelope, or JSON for the kinds that extend the API.

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::apiregistration::v1::shape::APIService;
use coracle_api::core::v1::shape::{Endpoints, RangeAllocation};
use coracle_api::meta::v1::shape::ObjectMeta;
use coracle_object::protobuf::{self, MAGIC, Source, TypeMeta};
use coracle_object::schema::Link;
use coracle_object::{Map, Oddities, Text, Value, conform_record, json, text};
use coracle_registry::{Catalog, MASTER_LEASES, RANGES, Served, encode_custom, note, write_custom_json};
use coracle_store::{Object, Place};
use foldhash::HashMap;

use super::definitions;
use super::unknown::{self, Notices};

pub(super) struct Values {
    catalog: Catalog,
    /// The built-in kinds, in the version that the store holds.
    kinds: HashMap<Text, Arc<Served>>,
    notices: Notices,
}

pub(super) fn type_of_note(collection: &str) -> Option<TypeMeta<'static>> {
    match collection {
        RANGES => Some(RangeAllocation::TYPE),
        MASTER_LEASES => Some(Endpoints::TYPE),
        _ => None,
    }
}

/// Upstream stores the kinds that became stable in 1.34 as their last beta, which has the same fields.
fn stored_type(kind: &Served) -> TypeMeta<'_> {
    let type_ = kind.type_.meta();
    match (type_.api_version, type_.kind) {
        ("resource.k8s.io/v1", _) => TypeMeta { api_version: "resource.k8s.io/v1beta2", ..type_ },
        (_, "VolumeAttributesClass") => TypeMeta { api_version: "storage.k8s.io/v1beta1", ..type_ },
        (_, "CustomResourceDefinition") => TypeMeta { api_version: definitions::STORED_VERSION, ..type_ },
        _ => type_,
    }
}

fn reason(cause: impl ToString) -> String {
    cause.to_string()
}

/// The parser's messages give a place and quote nothing, so they show no secret.
fn parse(text: &[u8]) -> Result<Map, String> {
    let value = json::parse(text).map_err(|cause| format!("it is neither protobuf nor usable JSON: {cause}"))?;
    value.into_map().ok_or_else(|| "it is JSON, but no object".into())
}

fn wrap(type_: TypeMeta<'_>, message: &[u8], out: &mut Vec<u8>) {
    protobuf::wrap_prefix(type_, message.len(), out);
    out.extend_from_slice(message);
    protobuf::wrap_suffix(out);
}

impl Values {
    pub(super) fn new(catalog: Catalog) -> Self {
        let kinds = catalog.stored().map(|kind| (text!("{}", kind.qualified_resource()), kind.clone())).collect();
        Self { catalog, kinds, notices: Notices::default() }
    }

    pub(super) fn encode(&self, collection: &str, object: &Object) -> Result<Vec<u8>, String> {
        let mut out = Vec::with_capacity(object.body().len() + 128);
        match (self.kinds.get(collection), type_of_note(collection)) {
            (Some(kind), _) if kind.is::<CustomResourceDefinition>() => {
                kind.write_json(object.body(), true, &mut out).map_err(reason)?;
                out = json::to_vec(&definitions::to_stored(parse(&out)?).into());
            }
            (Some(kind), _) if kind.is::<APIService>() => {
                kind.write_json(object.body(), true, &mut out).map_err(reason)?;
            }
            (Some(kind), _) => wrap(stored_type(kind), object.body(), &mut out),
            (None, Some(type_)) => wrap(type_, object.body(), &mut out),
            (None, None) => write_custom_json(object, &mut out).map_err(reason)?,
        }
        Ok(out)
    }

    pub(super) fn decode(&self, collection: &str, place: &Place, value: &[u8]) -> Result<Object, String> {
        let Some(kind) = self.kinds.get(collection) else {
            return match type_of_note(collection) {
                Some(_) => Ok(note(place.collection, &place.name, protobuf::unwrap(value).map_err(reason)?.1)),
                None => Ok(encode_custom(place.collection, self.custom_object(collection, value)?)),
            };
        };
        let (version, object) = match value.starts_with(MAGIC) {
            true => self.read_protobuf(collection, kind, value)?,
            false => self.read_json(collection, kind, value)?,
        };
        let mut object = version.conversion.as_ref().map_or_else(|| object.clone(), |it| (it.to_stored)(&object));
        // An earlier release may have written it, before some field had a default.
        kind.rules.default(&mut object);
        Ok(kind.encode(&mut object).moved_to(place.collection))
    }

    fn version<'a>(&'a self, kind: &'a Served, stated: TypeMeta<'_>) -> Result<&'a Served, String> {
        let served = self.catalog.by_type(stated).map(|it| &**it).filter(|it| it.collection == kind.collection);
        served.or((stated == stored_type(kind)).then_some(kind)).ok_or_else(|| {
            let [api_version, kind] = [stated.api_version, stated.kind].map(|it| &it[..it.floor_char_boundary(100)]);
            format!("it is a {kind:?} of {api_version:?}, which Kubernetes 1.34 does not store there")
        })
    }

    fn read_protobuf<'a>(
        &'a self,
        collection: &str,
        kind: &'a Served,
        value: &[u8],
    ) -> Result<(&'a Served, Map), String> {
        let (stated, message) = protobuf::unwrap(value).map_err(reason)?;
        let version = self.version(kind, stated)?;
        // The two versions of a definition differ, and no server stores either so.
        let record = version.type_.message().filter(|_| stated.api_version != definitions::STORED_VERSION);
        let record = record.ok_or("it is not JSON")?;
        let object = protobuf::decode(message, record, Source::Client).map_err(reason)?;
        unknown::find(message, record, &mut |field| self.notices.give(collection, field));
        Ok((version, object))
    }

    fn read_json<'a>(&'a self, collection: &str, kind: &'a Served, value: &[u8]) -> Result<(&'a Served, Map), String> {
        let (mut loose, mut oddities) = (parse(value)?, Oddities::default());
        let version = self.version(kind, type_in(&loose))?;
        if type_in(&loose).api_version == definitions::STORED_VERSION {
            loose = definitions::from_stored(loose);
        }
        let object = version.type_.conform(&loose.into(), &mut oddities);
        oddities.notes().iter().for_each(|field| self.notices.give(collection, field.clone()));
        Ok((version, object.map_err(|mismatch| format!("its field {} has the wrong type", mismatch.path))?))
    }

    fn custom_object(&self, collection: &str, value: &[u8]) -> Result<Map, String> {
        let (mut object, mut oddities) = (parse(value)?, Oddities::default());
        if type_in(&object).api_version.is_empty() {
            return Err("it has no apiVersion".into());
        }
        let metadata = conform_record(object.slot("metadata"), &Link::Static(ObjectMeta::RECORD), &mut oddities);
        object.insert("metadata", metadata.map_err(|mismatch| format!("its metadata is no good: {mismatch}"))?);
        oddities.notes().iter().for_each(|field| self.notices.give(collection, field.clone()));
        Ok(object)
    }
}

fn type_in(object: &Map) -> TypeMeta<'_> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| object.get(key).and_then(Value::as_str).unwrap_or(""));
    TypeMeta { api_version, kind }
}
