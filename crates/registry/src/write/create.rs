use std::sync::Arc;

use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_kinds::Problems;
use coracle_merge::Writer;
use coracle_object::{Map, Reason, Status, Text};
use coracle_store::{Object, Write};

use super::{metadata, receive, record_owner, refuse_if_any};
use crate::admission::{Attempt, Operation};
use crate::catalog::Handler;
use crate::{Registry, Reply, Request};

/// How many generated names are tried before a create is refused.
const NAME_ATTEMPTS: usize = 8;

impl Registry {
    /// `object` must conform to the endpoint's record.
    pub async fn create(&self, request: &Request<'_>, mut object: Map) -> Result<Reply, Status> {
        let served = request.served;
        let attempt = Attempt::new(self, request, Operation::Create, None);
        served.require_type(request.endpoint, &object, false)?;
        request.endpoint.type_.label(&mut object);
        metadata::place(request, &mut object)?;
        if let Handler::Operation(operation) = &request.endpoint.handler {
            let is_whole_kind = request.subresource().is_empty();
            if is_whole_kind {
                object = receive(served, object)?;
                metadata::clear_system_fields(&mut object);
                self.record_sender(request, &mut object);
            }
            attempt.mutate(Some(&mut object)).await?;
            if is_whole_kind {
                let mut problems = Problems::default();
                served.rules.validate(&object, &mut problems);
                refuse_if_any(request, &object, &problems)?;
            }
            attempt.validate(Some(&object)).await?;
            return operation.perform(self, request, object).await;
        }

        let mut object = receive(served, object)?;
        metadata::clear_system_fields(&mut object);
        metadata::drop_repeated_owners(request, &mut object);
        let writer = self.writer(request, served.resource.scope);
        if AnyObject::of(&object).metadata().managed_fields().is_empty() {
            record_owner(served, None, &mut object, &writer);
        } else {
            let owned = self.with_versions(served, false, |versions| {
                let mut object = object.clone();
                record_owner(served, None, &mut object, &Writer { versions, ..writer });
                Ok(object)
            });
            object = owned.await?;
        }
        attempt.mutate(Some(&mut object)).await?;

        let is_named = !AnyObject::of(&object).metadata().name().is_empty();
        let mut name = Text::default();
        for _ in 0..if is_named { 1 } else { NAME_ATTEMPTS } {
            let mut candidate = object.clone();
            if let Some(created) = self.insert(request, &mut candidate).await? {
                let version = *AnyObject::of(&object).metadata().resource_version();
                if request.is_dry_run && !version.is_empty() && version.parse::<u64>().is_err() {
                    // Upstream gives back what it was sent, and a stored object can hold only a number.
                    AnyObjectDraft::over(&mut candidate).metadata().resource_version().set(version);
                    return Ok(Reply::Value(served.type_.clone(), served.as_served(&candidate)));
                }
                return Ok(Reply::Object(created));
            }
            name = AnyObject::of(&candidate).metadata().name().get().into();
        }
        let mut taken = Status::already_exists(served.qualified_resource(), &name);
        if self.store.get(served.collection, request.namespace, &name).is_some_and(|holder| holder.is_being_deleted()) {
            taken.message.insert_str(0, "object is being deleted: ");
        }
        Err(if is_named { taken } else { taken.retry_after(1) })
    }

    /// All of a create that comes after mutating admission. `None` if the name is taken.
    pub(super) async fn insert(&self, request: &Request<'_>, object: &mut Map) -> Result<Option<Arc<Object>>, Status> {
        metadata::stamp_new(object, self.clock.now());
        let reservation = self.reserve(request, object, None).await?;
        let result = self.check_and_insert(request, object).await;
        self.settle(request, reservation, result.as_ref().map(Option::is_some)).await;
        result
    }

    async fn check_and_insert(&self, request: &Request<'_>, object: &mut Map) -> Result<Option<Arc<Object>>, Status> {
        let (served, mut problems) = (request.served, Problems::default());
        served.rules.prepare_create(object, &self.context(request));
        metadata::validate(object, None, served.resource.namespaced, &mut problems);
        self.validate_by_hook(request, object, None, &mut problems).await;
        served.rules.validate(object, &mut problems);
        refuse_if_any(request, object, &problems)?;
        served.rules.warn(object, &mut request.warnings.lock());
        served.rules.finish(object);
        Attempt::new(self, request, Operation::Create, None).validate(Some(object)).await?;

        let version: Text = AnyObject::of(object).metadata().resource_version().get().into();
        let encoded = self.encode_within_limit(request, object).await?;
        if request.is_dry_run {
            let is_free = self.store.get(served.collection, encoded.namespace(), encoded.name()).is_none();
            return Ok(is_free.then(|| Arc::new(encoded.with_revision(version.parse().unwrap_or(0)))));
        }
        if version.parse::<u64>().is_ok_and(|version| version > 0) {
            return Err(Status::new(Reason::Unknown, "resourceVersion should not be set on objects to be created"));
        }
        Ok(self.commit(Write::Create(encoded)).await?.and_then(|change| change.new))
    }
}
