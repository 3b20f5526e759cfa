//! Updates and patches, which differ only in how they arrive at the new object.

use std::sync::Arc;

use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_kinds::custom::has_same_content;
use coracle_kinds::{Action, Problems, UpdateRules};
use coracle_merge::Writer;
use coracle_object::{Map, Problem, Reason, Status};
use coracle_policy::rbac::{Access, Target};
use coracle_store::Object;

use super::{Patch, Written, check_preconditions, metadata, receive, record_owner, refuse_if_any};
use crate::admission::{Attempt, Operation};
use crate::{Registry, Reply, Request, Served};

pub(super) enum Edit<'a> {
    Replace(&'a Map),
    Patch(&'a Patch),
}

impl Edit<'_> {
    fn is_apply(&self) -> bool {
        matches!(self, Self::Patch(patch) if patch.is_apply())
    }
}

impl Registry {
    /// `object` must conform to the endpoint's record.
    pub async fn update(&self, request: &Request<'_>, mut object: Map) -> Result<Written, Status> {
        request.served.require_type(request.endpoint, &object, false)?;
        request.endpoint.type_.label(&mut object);
        metadata::place(request, &mut object)?;
        metadata::drop_repeated_owners(request, &mut object);
        self.edit(request, &Edit::Replace(&object)).await
    }

    pub async fn patch(&self, request: &Request<'_>, patch: &Patch) -> Result<Written, Status> {
        self.edit(request, &Edit::Patch(patch)).await
    }

    /// Each round that loses a race starts over from the winner's object.
    async fn edit(&self, request: &Request<'_>, edit: &Edit<'_>) -> Result<Written, Status> {
        let served = request.served;
        let action = served.subresource(request.subresource()).map(|subresource| &subresource.action);
        loop {
            let Some(stored) = self.find(request)? else {
                match self.create_by_edit(request, edit).await? {
                    Some(created) => return Ok(Written { reply: Reply::Object(created), is_new: true }),
                    None => continue,
                }
            };
            if let Edit::Replace(object) = edit {
                let uid = Some(*AnyObject::of(object).metadata().uid()).filter(|uid| !uid.is_empty());
                check_preconditions(request, &stored, uid, None)?;
            }
            let reply = match action {
                Some(Action::Scale(rules)) => self.edit_scale(request, edit, &**rules, &stored).await?,
                Some(Action::Update(rules) | Action::Replace(rules)) => {
                    self.edit_object(request, edit, &**rules, &stored).await?
                }
                None => self.edit_object(request, edit, &*served.update, &stored).await?,
            };
            if let Some(reply) = reply {
                return Ok(Written { reply, is_new: false });
            }
        }
    }

    /// The new object with its defaults and owners.
    async fn edited(
        &self,
        request: &Request<'_>,
        edit: &Edit<'_>,
        rules: &dyn UpdateRules,
        old: Option<&Map>,
    ) -> Result<Map, Status> {
        let (served, writer) = (request.served, self.writer(request, rules.scope()));
        let edited = self.with_versions(served, edit.is_apply(), |versions| {
            let writer = Writer { versions, ..writer };
            let sent = match edit {
                Edit::Replace(object) => (*object).clone(),
                Edit::Patch(patch) => patch.apply(request, old.map(|old| served.as_served(old)).as_ref(), &writer)?,
            };
            // A read gives only the stored version's defaults. Those of another would make every apply a change.
            if edit.is_apply() && served.is_custom() && old.is_some_and(|old| has_same_content(&sent, old)) {
                return Ok(sent);
            }
            let mut object = receive(served, sent)?;
            if !edit.is_apply() {
                record_owner(served, old, &mut object, &writer);
            }
            Ok(object)
        });
        let mut object = edited.await?;
        if let Edit::Patch(_) = edit {
            // Only now, as upstream does: a patch that repeats an owner reference comes to own it.
            metadata::drop_repeated_owners(request, &mut object);
        }
        Ok(object)
    }

    async fn create_by_edit(&self, request: &Request<'_>, edit: &Edit<'_>) -> Result<Option<Arc<Object>>, Status> {
        let served = request.served;
        let creates = match edit {
            Edit::Replace(_) => served.resource.creates_on_update,
            Edit::Patch(patch) => patch.is_apply(),
        };
        if !creates || !request.subresource().is_empty() {
            return Err(request.not_found());
        }
        self.authorize(request.user, &Access { verb: "create", target: Target::Resource(request.resource()) }).await?;

        let mut object = self.edited(request, edit, &*served.update, None).await?;
        if let uid @ [_, ..] = AnyObject::of(&object).metadata().uid().as_bytes() {
            let uid = String::from_utf8_lossy(uid);
            return Err(request.conflict(format_args!("uid mismatch: there is no object with the uid {uid}")));
        }
        metadata::clear_system_fields(&mut object);
        AnyObjectDraft::over(&mut object).metadata().resource_version().clear();
        Attempt::new(self, request, Operation::Create, None).mutate(Some(&mut object)).await?;
        self.insert(request, &mut object).await
    }

    async fn edit_object(
        &self,
        request: &Request<'_>,
        edit: &Edit<'_>,
        rules: &dyn UpdateRules,
        stored: &Arc<Object>,
    ) -> Result<Option<Reply>, Status> {
        let old = self.load(request.served, stored).await?;
        let mut object = self.edited(request, edit, rules, Some(&old)).await?;
        let attempt = Attempt::new(self, request, Operation::Update, Some(&old));
        attempt.mutate(Some(&mut object)).await?;
        check_version(request, &object, stored)?;

        let reservation = self.reserve(request, &mut object, Some(&old)).await?;
        let result = async {
            self.check_update(request, rules, &mut object, &old).await?;
            attempt.validate(Some(&object)).await?;
            self.save_update(request, stored, &mut object, &old).await
        };
        let result = result.await;
        let is_stored = result.as_ref().map(|saved| saved.is_some() && !is_released(request.served, &object, &old));
        self.settle(request, reservation, is_stored).await;
        Ok(result?.map(Reply::Object))
    }

    /// Prepares and validates.
    pub(super) async fn check_update(
        &self,
        request: &Request<'_>,
        rules: &dyn UpdateRules,
        object: &mut Map,
        old: &Map,
    ) -> Result<(), Status> {
        let (served, old_metadata, mut problems) = (request.served, AnyObject::of(old).metadata(), Problems::default());
        let new_metadata = AnyObjectDraft::over(object).metadata();
        new_metadata.generation().set(old_metadata.generation());
        new_metadata.resource_version().set(old_metadata.resource_version());
        rules.prepare(object, old, &self.context(request));
        metadata::carry_over(object, old_metadata);

        metadata::validate(object, Some(old), served.resource.namespaced, &mut problems);
        self.validate_by_hook(request, object, Some(old), &mut problems).await;
        rules.validate(object, old, &mut problems);
        refuse_if_any(request, object, &problems)?;
        problems.excused().iter().for_each(|problem| request.warn(problem));
        rules.warn(object, old, &mut request.warnings.lock());
        served.rules.finish(object);
        Ok(())
    }

    /// Stores a valid update, or deletes the object if that has just lost its last finalizer.
    pub(super) async fn save_update(
        &self,
        request: &Request<'_>,
        stored: &Arc<Object>,
        object: &mut Map,
        old: &Map,
    ) -> Result<Option<Arc<Object>>, Status> {
        let served = request.served;
        if is_released(served, object, old) {
            let last = Arc::new(served.encode(object).with_revision(stored.revision()));
            return Ok(self.remove(request, stored, old).await?.map(|_| last));
        }
        if coracle_merge::same_owners(object, old) {
            // If nothing differs but the times at which owners last wrote, nothing has changed.
            let mut untimed = object.clone();
            AnyObjectDraft::over(&mut untimed)
                .metadata()
                .managed_fields()
                .set(AnyObject::of(old).metadata().managed_fields());
            if served.hub().record().same(&untimed, old) {
                *object = untimed;
            }
        }
        self.replace(request, stored, object).await
    }
}

/// Whether the update takes away the last thing that kept a deleted object.
fn is_released(served: &Served, object: &Map, old: &Map) -> bool {
    let (metadata, old) = (AnyObject::of(object).metadata(), AnyObject::of(old).metadata());
    let is_due = old.is_being_deleted() && old.deletion_grace_period_seconds().unwrap_or(0) == 0;
    is_due && metadata.finalizers().is_empty() && !served.rules.is_held(object)
}

/// The object must be meant to replace the stored revision, or whichever is stored.
pub(super) fn check_version(request: &Request<'_>, object: &Map, stored: &Object) -> Result<(), Status> {
    let stated = *AnyObject::of(object).metadata().resource_version();
    match if stated.is_empty() { Ok(0) } else { stated.parse() } {
        Ok(0) if request.served.resource.requires_version && request.endpoint.type_ == request.served.type_ => {
            let problem = Problem::invalid("metadata.resourceVersion", 0, "must be specified for an update");
            Err(Status::invalid(request.served.qualified_resource(), request.name, &[problem]))
        }
        Ok(revision) if revision == 0 || revision == stored.revision() => Ok(()),
        Ok(_) => Err(request
            .conflict("the object has been modified; please apply your changes to the latest version and try again")),
        Err(_) => Err(Status::new(Reason::Unknown, format_args!("the resourceVersion {stated:?} is not a number"))),
    }
}
