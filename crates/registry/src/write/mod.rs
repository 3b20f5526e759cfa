//! The one write pipeline:
//!
//! decode → default → record ownership → mutating admission → hook → prepare → validate → validating admission → store

mod create;
mod delete;
mod direct;
pub(crate) mod metadata;
mod patch;
mod scale;
mod update;

use std::sync::Arc;
use std::time::Instant;

use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_kinds::{Context, Problems};
use coracle_merge::{Scope, Writer};
use coracle_object::{MAX_DEPTH, Map, Reason, Status, Text, Value};
use coracle_store::{Change, Object, Write, WriteError};
pub(crate) use delete::validate_delete_options;
pub(crate) use direct::Batch;
pub use metadata::generate_name;
pub use patch::Patch;
pub(crate) use scale::scale_of;

use crate::hooks::Reservation;
use crate::metrics::Operation;
use crate::shared::{UNCERTAIN, storage_failure};
use crate::{Registry, Reply, Request, Served};

/// The most that one object may take up in the store. It is etcd's default, so that what fits here fits upstream.
pub const MAX_OBJECT_BYTES: usize = 1536 << 10;

/// `managedFields` repeats an object's shape five levels further down, and the whole must still be readable.
const MAX_CUSTOM_DEPTH: usize = MAX_DEPTH - 5;

/// The result of an update or a patch.
pub struct Written {
    pub reply: Reply,
    pub is_new: bool,
}

impl Registry {
    fn context<'a>(&self, request: &Request<'a>) -> Context<'a> {
        Context { now: self.clock.now(), user: request.user }
    }

    fn writer<'a>(&self, request: &Request<'a>, scope: Scope) -> Writer<'a> {
        let (api_version, subresource) = (request.served.type_.meta().api_version, request.subresource());
        Writer { manager: request.manager, api_version, subresource, scope, now: self.clock.now(), versions: None }
    }

    /// For an object that is sent back and not stored. Upstream records its owner all the same.
    pub(crate) fn record_sender(&self, request: &Request<'_>, object: &mut Map) {
        let writer =
            Writer { api_version: request.endpoint.type_.meta().api_version, ..self.writer(request, Scope::ALL) };
        coracle_merge::record_update(request.endpoint.type_.record(), None, object, &writer);
    }

    async fn reserve(
        &self,
        request: &Request<'_>,
        object: &mut Map,
        old: Option<&Map>,
    ) -> Result<Option<Box<dyn Reservation>>, Status> {
        match &request.served.hook {
            Some(hook) if request.subresource().is_empty() => hook.before_write(self, request, object, old).await,
            _ => Ok(None),
        }
    }

    async fn validate_by_hook(&self, request: &Request<'_>, object: &Map, old: Option<&Map>, problems: &mut Problems) {
        if let Some(hook) = &request.served.hook {
            hook.validate(self, request, object, old, problems).await;
        }
    }

    /// A write that may yet be stored keeps what it has claimed. If it never is, a repair frees that.
    async fn settle(&self, request: &Request<'_>, held: Option<Box<dyn Reservation>>, stored: Result<bool, &Status>) {
        if let Some(reservation) = held.filter(|_| !stored.is_err_and(|failure| failure.has_cause(UNCERTAIN))) {
            reservation.settle(self, stored == Ok(true) && !request.is_dry_run).await;
        }
    }

    /// `None` if another write came first.
    pub(crate) async fn commit(&self, write: Write) -> Result<Option<Change>, Status> {
        let (operation, began) = (Operation::of(&write), Instant::now());
        let result = self.store.write(write).await;
        let has_failed = matches!(result, Err(WriteError::Backend(_) | WriteError::Remote(_)));
        self.metrics.count_write(operation, began.elapsed(), has_failed);
        match result {
            Ok(change) => Ok(Some(change)),
            Err(WriteError::Conflict) => Ok(None),
            Err(WriteError::Closed) => Err(Status::new(Reason::ServiceUnavailable, "the server is shutting down")),
            Err(failure @ WriteError::Fenced) => Err(Status::new(Reason::ServiceUnavailable, failure)),
            Err(WriteError::Remote(cause)) => {
                Err(storage_failure(cause).with_cause(UNCERTAIN, "", "the write may or may not have been stored"))
            }
            Err(failure @ WriteError::Backend(_)) => Err(Status::internal(failure)),
        }
    }

    /// Puts `object` in the place of `stored`, unless that would change nothing. `None` if another write came first.
    async fn replace(
        &self,
        request: &Request<'_>,
        stored: &Arc<Object>,
        object: &mut Map,
    ) -> Result<Option<Arc<Object>>, Status> {
        self.replace_by(request, stored, self.encode_within_limit(request, object).await?).await
    }

    async fn replace_by(
        &self,
        request: &Request<'_>,
        stored: &Arc<Object>,
        encoded: Object,
    ) -> Result<Option<Arc<Object>>, Status> {
        if encoded.body() == stored.body() && !stored.is_stale() {
            Ok(Some(stored.clone()))
        } else if request.is_dry_run {
            Ok(Some(Arc::new(encoded.with_revision(stored.revision()))))
        } else {
            Ok(self.commit(Write::Replace(encoded, stored.revision())).await?.and_then(|change| change.new))
        }
    }

    /// As upstream does, this gives up the record of ownership before it gives up the write.
    async fn encode_within_limit(&self, request: &Request<'_>, object: &mut Map) -> Result<Object, Status> {
        let is_too_deep = |(key, value): (&Text, &Value)| key != "metadata" && value.height() >= MAX_CUSTOM_DEPTH;
        if request.served.is_custom() && object.iter().any(is_too_deep) {
            let why = format_args!("the object is nested deeper than the limit of {MAX_CUSTOM_DEPTH} levels");
            return Err(Status::bad_request(why));
        }
        loop {
            let encoded = self.to_storage(request.served, object).await?;
            let (size, entries) = (encoded.body().len(), AnyObject::of(object).metadata().managed_fields());
            if size <= MAX_OBJECT_BYTES || request.is_dry_run {
                return Ok(encoded);
            }
            if entries.is_empty() || entries.iter().any(|entry| entry.operation() == "Apply") {
                let why = format!("the object takes {size} bytes, and the limit is {MAX_OBJECT_BYTES}");
                return Err(Status::too_large(why));
            }
            AnyObjectDraft::over(object).metadata().managed_fields().clear();
        }
    }

    /// Changes the stored object directly, for an operation that has had its own admission and validation.
    pub(crate) async fn rewrite(
        &self,
        request: &Request<'_>,
        change: impl Fn(&Object, &mut Map) -> Result<(), Status>,
    ) -> Result<Arc<Object>, Status> {
        loop {
            let stored = self.stored(request)?;
            let mut object = self.load(request.served, &stored).await?;
            change(&stored, &mut object)?;
            let encoded = self.encode_within_limit(request, &mut object).await?;
            // Hundreds of bindings wait for one sync, and a decoded pod is several times the size.
            drop(object);
            if let Some(written) = self.replace_by(request, &stored, encoded).await? {
                return Ok(written);
            }
        }
    }
}

/// Takes an object as a client sent it to the version that is stored, and fills in its defaults.
pub(crate) fn receive(served: &Served, sent: Map) -> Result<Map, Status> {
    let mut object = match &served.conversion {
        Some(conversion) => (conversion.to_stored)(&sent),
        None => sent,
    };
    served.rules.check_decoded(&object).map_err(Status::bad_request)?;
    served.rules.default(&mut object);
    Ok(object)
}

/// Gives the writer what it changed. Owners name fields as the version that they wrote in does.
fn record_owner(served: &Served, old: Option<&Map>, object: &mut Map, writer: &Writer<'_>) {
    if served.conversion.is_none() {
        return coracle_merge::record_update(served.type_.record(), old, object, writer);
    }
    let mut shown = served.as_served(object);
    coracle_merge::record_update(
        served.type_.record(),
        old.map(|old| served.as_served(old)).as_ref(),
        &mut shown,
        writer,
    );
    AnyObjectDraft::over(object).metadata().managed_fields().set(AnyObject::of(&shown).metadata().managed_fields());
}

fn refuse_if_any(request: &Request<'_>, object: &Map, problems: &Problems) -> Result<(), Status> {
    if problems.is_empty() {
        return Ok(());
    }
    Err(Status::invalid(request.served.qualified_kind(), &AnyObject::of(object).metadata().name(), problems.as_slice()))
}

pub(crate) fn check_preconditions(
    request: &Request<'_>,
    stored: &Object,
    uid: Option<&str>,
    version: Option<&str>,
) -> Result<(), Status> {
    let failed = |what, wanted, found| {
        Err(request.conflict(format_args!(
            "Precondition failed: {what} in precondition: {wanted}, {what} in object meta: {found}"
        )))
    };
    match (uid, version) {
        (Some(uid), _) if uid != stored.uid() => failed("UID", uid, stored.uid().to_owned()),
        (_, Some(version)) if version.parse() != Ok(stored.revision()) => {
            failed("ResourceVersion", version, stored.revision().to_string())
        }
        _ => Ok(()),
    }
}
