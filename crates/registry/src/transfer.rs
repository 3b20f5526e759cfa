//! All of a cluster's objects at once: out as JSON, and back in, as they were and past admission.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::AnyObject;
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_clock::Clock;
use coracle_kinds::Nature;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Oddities, Status, Text, Value, json};
use coracle_store::{CollectionId, Header, Memory, Object, Store, Write};

use crate::codec::unreadable;
use crate::custom::Body;
use crate::shared::NOTES;
use crate::{Registry, Served, Settings};

impl Registry {
    /// Every object as of one revision, in the version that it is stored in. Built-in kinds come first.
    pub fn export(&self) -> impl Iterator<Item = Result<Vec<u8>, Status>> + Send + use<> {
        let (built_in, mut all) = (self.built_in.clone(), self.store.everything());
        all.retain(|(collection, _)| !self.store.name_of(*collection).starts_with(NOTES));
        all.sort_by_key(|(collection, _)| built_in.by_collection(*collection).is_none());
        let objects = all.into_iter().flat_map(|(_, snapshot)| snapshot.iter(None).cloned().collect::<Vec<_>>());
        // A snapshot that lacked an object would pass for whole.
        let gap = self.require_all_readable().err();
        gap.map(Err).into_iter().chain(objects.map(move |object| {
            let (type_, mut out) = (built_in.by_collection(object.collection()).map(|it| &it.type_), Vec::new());
            let written = match type_.and_then(|type_| Some((type_.message()?, type_.meta()))) {
                Some((record, meta)) => json::transcode(object.body(), record, Some(meta), &mut out),
                None => Body::read(object.body()).and_then(|body| body.write_json(&mut out)),
            };
            written.map(|()| out).map_err(|cause| unreadable(&object, cause))
        }))
    }

    /// Puts `staged` in the place of all that is stored, and the clock `lead` ahead. No controller may be running.
    pub async fn replace_with(&self, staged: Staged, lead: Duration) -> Result<(), Status> {
        self.allow_lead(lead)?;
        self.require_all_readable()?;
        let Staged { scratch, objects } = staged;
        let moved = objects.into_values().map(|object| {
            let name = scratch.store.name_of(object.collection());
            object.moved_to(self.store.collection(&name))
        });
        self.store.replace_all(moved.chain(self.lead_record(lead)).collect()).await.map_err(Status::internal)?;
        self.clock.set_lead(lead);
        self.bootstrap().await
    }
}

/// Objects that are encoded, but belong to no cluster yet.
pub struct Staged {
    /// It holds only the definitions, for the catalog that follows from them.
    scratch: Arc<Registry>,
    objects: BTreeMap<(CollectionId, Text, Text), Object>,
}

impl Staged {
    pub fn new() -> Result<Self, Status> {
        let store = Store::open(Memory).map_err(Status::internal)?;
        Ok(Self { scratch: Registry::new(store, Clock::running(), Settings::default()), objects: BTreeMap::new() })
    }

    /// `None` unless such objects can be stored. A custom kind's definition must have been added.
    pub fn kind(&self, type_: TypeMeta<'_>) -> Option<Arc<Served>> {
        let built_in = self.scratch.built_in.by_type(type_).cloned();
        let served = built_in.or_else(|| self.scratch.catalog().by_any_type(type_).cloned())?;
        (served.conversion.is_none() && served.resource.nature == Nature::Stored).then_some(served)
    }

    /// Reads an object of a kind that [`Staged::kind`] gave.
    pub fn conform(served: &Served, loose: &Value) -> Result<Map, String> {
        let object = served.type_.conform(loose, &mut Oddities::default()).map_err(|mismatch| mismatch.to_string())?;
        let metadata = AnyObject::of(&object).metadata();
        if metadata.name().is_empty() || metadata.uid().is_empty() {
            return Err("it needs a name and a uid".into());
        }
        match (served.resource.namespaced, metadata.namespace().is_empty()) {
            (true, true) => Err("it needs a namespace".into()),
            (false, false) => Err("its kind has no namespaces".into()),
            _ => Ok(object),
        }
    }

    /// Gives the size that the object has when stored.
    pub async fn add(&mut self, served: &Served, mut object: Map) -> Result<usize, String> {
        let stored = encode(served, &mut object);
        let (key, size) = ((served.collection, stored.namespace().into(), stored.name().into()), stored.body().len());
        if self.objects.insert(key, stored).is_some() {
            return Err("it comes twice".into());
        }
        if served.is::<CustomResourceDefinition>() {
            let written = self.scratch.store.write(Write::Create(served.encode(&mut object))).await;
            written.map_err(|failure| failure.to_string())?;
        }
        Ok(size)
    }

    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        self.objects.values().map(|object| &**object)
    }

    /// Edits the objects that `picks` says yes to. It must leave their names alone.
    pub fn amend(&mut self, picks: impl Fn(&Served, &Header) -> bool, edit: impl Fn(&mut Map)) -> Result<(), Status> {
        let catalog = self.scratch.catalog();
        for stored in self.objects.values_mut() {
            let Some(kind) = catalog.by_collection(stored.collection()).filter(|kind| picks(kind, stored)) else {
                continue;
            };
            // A custom object stays in the version that it came in.
            let stated = kind.is_custom().then(|| Body::read(stored.body()).ok()).flatten();
            let stated = stated.map(|body| TypeMeta { api_version: body.api_version, ..kind.type_.meta() });
            let served = stated.and_then(|type_| catalog.by_any_type(type_)).unwrap_or(kind);
            let mut object = served.decode(stored)?;
            edit(&mut object);
            *stored = encode(served, &mut object);
        }
        Ok(())
    }
}

fn encode(served: &Served, object: &mut Map) -> Object {
    served.type_.label(object);
    let is_exact = served.custom.as_ref().is_none_or(|custom| !custom.type_.lacks_defaults(object));
    served.encode_as(object, is_exact)
}
