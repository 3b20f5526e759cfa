//! A write as webhooks and policies see it, in whichever version of its kind each asks for.

use std::sync::Arc;

use coracle_api::AnyObject;
use coracle_api::core::v1::shape::Namespace;
use coracle_kinds::Type;
use coracle_merge::json_form;
use coracle_object::{Map, Oddities, Qualified, Status, Text, Value};

use crate::admission::Attempt;
use crate::write::receive;
use crate::{Inquiry, Served, Stored};

pub(super) struct Subject<'a> {
    pub(super) attempt: &'a Attempt<'a>,
    /// Empty while it is yet to be generated, and for the delete of a collection.
    pub(super) name: Text,
    /// The kind's other versions that have the endpoint.
    pub(super) equivalents: Vec<Arc<Served>>,
    /// What expressions have asked of the `authorizer`.
    pub(super) inquiry: Inquiry,
}

/// The object and the one that it replaces, in one version. One that is missing is null.
pub(super) struct Shown<'a> {
    pub(super) version: &'a Served,
    pub(super) object: Value,
    pub(super) old: Value,
}

impl<'a> Subject<'a> {
    pub(super) fn new(attempt: &'a Attempt<'a>, object: Option<&Map>) -> Self {
        let request = attempt.request;
        let name = match object {
            Some(object) if request.name.is_empty() => *AnyObject::of(object).metadata().name(),
            _ => request.name,
        };
        let catalog = attempt.registry.catalog();
        let equivalents =
            catalog.other_versions(request.served).filter(|other| other.endpoint(request.subresource()).is_some());
        Self { attempt, name: name.into(), equivalents: equivalents.cloned().collect(), inquiry: Inquiry::default() }
    }

    pub(super) fn is_namespace(&self) -> bool {
        self.attempt.request.served.is::<Namespace>()
    }

    /// A namespace counts as being in itself.
    pub(super) fn namespace(&self) -> &str {
        if self.is_namespace() { &self.name } else { self.attempt.request.namespace }
    }

    pub(super) fn stored_namespace(&self) -> Result<Stored<Namespace>, Status> {
        let missing = || Status::not_found(Qualified { name: "namespaces", group: "" }, self.namespace());
        self.attempt.registry.objects().get("", self.namespace()).ok_or_else(missing)
    }

    /// Whether what is written is of the resource's own kind, and not a `Scale` or the like.
    fn is_whole(&self) -> bool {
        self.attempt.request.endpoint.type_ == self.attempt.request.served.type_
    }

    pub(super) fn type_in<'s>(&'s self, version: &'s Served) -> &'s Type {
        if self.is_whole() { &version.type_ } else { &self.attempt.request.endpoint.type_ }
    }

    pub(super) async fn show<'v>(&self, version: &'v Served, object: Option<&Map>) -> Result<Shown<'v>, Status> {
        let (object, old) = (self.convert(version, object).await?, self.convert(version, self.attempt.old).await?);
        Ok(Shown { version, object, old })
    }

    async fn convert(&self, version: &Served, object: Option<&Map>) -> Result<Value, Status> {
        let Some(object) = object else { return Ok(Value::Null) };
        if !self.is_whole() {
            return Ok(object.clone().into());
        }
        let Attempt { registry, request, .. } = self.attempt;
        Ok(version.as_served(&registry.convert(request.served, object, version).await?).into())
    }

    /// With all that its JSON spells out, such as the `resources: {}` that a patch may point into.
    pub(super) fn spell_out<'v>(&self, shown: Shown<'v>) -> Shown<'v> {
        let spelled =
            |side: &Value| side.as_map().map(|side| json_form(self.type_in(shown.version).record(), side)).into();
        Shown { object: spelled(&shown.object), old: spelled(&shown.old), ..shown }
    }

    /// The reverse of [`Subject::show`], for what a webhook made of the object. It gains its defaults again.
    pub(super) async fn take_back(&self, version: &Served, patched: &Value) -> Result<Map, Status> {
        let type_ = self.type_in(version);
        let mut object = type_.conform(patched, &mut Oddities::default()).map_err(Status::internal)?;
        let (stated, wanted) = (AnyObject::of(&object), type_.meta());
        if !["", wanted.kind].contains(&stated.kind()) || !["", wanted.api_version].contains(&stated.api_version()) {
            return Err(Status::internal("a webhook may not change an object's apiVersion or kind"));
        }
        type_.label(&mut object);
        if !self.is_whole() {
            return Ok(object);
        }
        let object = receive(version, object).map_err(Status::internal)?;
        self.attempt.registry.convert(version, &object, self.attempt.request.served).await
    }
}
