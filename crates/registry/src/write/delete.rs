//! Deletion: at once, after a grace period, or when the last finalizer goes.

use std::sync::Arc;

use coracle_api::finalizers::{FOREGROUND, ORPHAN};
use coracle_api::meta::v1::{DeleteOptions, DeleteOptionsDraft, ObjectMetaDraft};
use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_kinds::Dependents;
use coracle_object::{Details, Map, Problem, Qualified, Reason, Status};
use coracle_store::{Object, Revision, Write};
use futures_util::future::join_all;
use jiff::Timestamp;

use super::check_preconditions;
use crate::admission::{Attempt, Operation};
use crate::{ListOptions, Listing, Registry, Reply, Request, Served};

/// How many objects of a collection are deleted together.
const BATCH: usize = 256;

/// What a delete does to an object.
#[derive(Debug, PartialEq)]
enum Step {
    /// It is already going, as fast as was asked.
    Leave,
    /// Its new marks are stored, and it stays for now.
    Mark,
    /// Watchers see it marked, and then it goes.
    MarkAndRemove,
    Remove,
}

#[derive(Clone, Copy)]
enum Admission<'a> {
    /// For the request that the client made, which may be to a whole collection.
    Due(&'a Request<'a>),
    Passed,
}

impl Registry {
    /// Also says whether the object is gone.
    pub async fn delete(&self, request: &Request<'_>, options: &DeleteOptionsDraft) -> Result<(Reply, bool), Status> {
        warn_of_default_policy(request, options.view());
        validate_delete_options(options.view())?;
        if request.served.resource.permanent.contains(&request.name) {
            let why = "it belongs to the system and cannot be deleted";
            return Err(Status::forbidden(request.served.qualified_resource(), request.name, why));
        }
        self.delete_one(request, options, Admission::Due(request)).await
    }

    /// For a caller that needs no admission or has had its own, and whose `options` are valid.
    pub async fn delete_admitted(&self, request: &Request<'_>, options: &DeleteOptionsDraft) -> Result<(), Status> {
        self.delete_one(request, options, Admission::Passed).await.map(drop)
    }

    async fn delete_one(
        &self,
        request: &Request<'_>,
        options: &DeleteOptionsDraft,
        admission: Admission<'_>,
    ) -> Result<(Reply, bool), Status> {
        let (mut stored, mut is_marked) = (self.stored(request)?, false);
        loop {
            let old = self.load(request.served, &stored).await?;
            let mut object = old.clone();
            let step = decide(request.served, &mut object, options.view(), self.clock.now());
            if !is_marked {
                let wanted = options.view().preconditions().or_blank();
                check_preconditions(request, &stored, *wanted.uid(), *wanted.resource_version())?;
            }
            if !is_marked
                && step != Step::Leave
                && let Admission::Due(asked) = admission
            {
                let attempt = Attempt::new(self, asked, Operation::Delete, Some(&old));
                let attempt = Attempt { delete_options: Some(options.view().as_map()), ..attempt };
                attempt.mutate(None).await?;
                attempt.validate(None).await?;
            }
            let done = match step {
                Step::Leave => return Ok((Reply::Object(stored), false)),
                Step::Remove => self.remove(request, &stored, &old).await?.map(|last| (reply_for(request, last), true)),
                Step::Mark | Step::MarkAndRemove => match self.replace(request, &stored, &mut object).await? {
                    Some(marked) if step == Step::MarkAndRemove && !request.is_dry_run => {
                        (stored, is_marked) = (marked, true);
                        continue;
                    }
                    marked => marked.map(|marked| (Reply::Object(marked), step == Step::MarkAndRemove)),
                },
            };
            match (done, self.stored(request)) {
                (Some(done), _) => return Ok(done),
                (None, Ok(newer)) if !is_marked || newer.uid() == stored.uid() => stored = newer,
                (None, Err(missing)) if !is_marked => return Err(missing),
                // Whoever saw the mark finished the job.
                (None, _) => return Ok((reply_for(request, stored), true)),
            }
        }
    }

    /// Returns the objects as they were listed.
    pub async fn delete_collection(
        &self,
        request: &Request<'_>,
        list: &ListOptions,
        options: &DeleteOptionsDraft,
    ) -> Result<Listing, Status> {
        warn_of_default_policy(request, options.view());
        validate_delete_options(options.view())?;
        let listing = self.list(request.served, list).await?;
        for objects in listing.items.chunks(BATCH) {
            let deletes = objects.iter().map(async |object| {
                let one =
                    Request::new(request.served, object.namespace(), object.name(), request.user, request.manager);
                self.delete_one(&Request { is_dry_run: request.is_dry_run, ..one }, options, Admission::Due(request))
                    .await
                    .err()
            });
            if let Some(failure) =
                join_all(deletes).await.into_iter().flatten().find(|status| status.reason != Reason::NotFound)
            {
                return Err(failure);
            }
        }
        Ok(listing)
    }

    /// Removes the object if it is still at `revision`, as the end of a time to live does: nothing may refuse it.
    pub async fn expire(&self, request: &Request<'_>, revision: Revision) -> Result<(), Status> {
        if let Some(stored) = self.stored(request).ok().filter(|stored| stored.revision() == revision) {
            self.commit(Write::Delete(stored)).await?;
        }
        Ok(())
    }

    /// Takes the object out of the store. Gives its last state, or `None` if another write came first.
    pub(super) async fn remove(
        &self,
        request: &Request<'_>,
        stored: &Arc<Object>,
        old: &Map,
    ) -> Result<Option<Arc<Object>>, Status> {
        if request.is_dry_run {
            return Ok(Some(stored.clone()));
        }
        let Some(change) = self.commit(Write::Delete(stored.clone())).await? else { return Ok(None) };
        if let Some(hook) = &request.served.hook {
            hook.after_delete(self, old).await;
        }
        let last =
            || Object::new(stored.collection(), (***stored).clone(), stored.body()).with_revision(change.revision);
        Ok(Some(if request.served.resource.returns_deleted { Arc::new(last()) } else { stored.clone() }))
    }
}

fn reply_for(request: &Request<'_>, last: Arc<Object>) -> Reply {
    let served = request.served;
    if served.resource.returns_deleted {
        return Reply::Object(last);
    }
    let (name, group, kind, uid) =
        (last.name().into(), served.group().into(), served.plural().into(), last.uid().into());
    Reply::success(None, Some(Details { name, group, kind, uid, ..Details::default() }))
}

fn warn_of_default_policy(request: &Request<'_>, options: DeleteOptions<'_>) {
    if let Some(warning) = request.served.resource.default_policy_warning
        && options.propagation_policy().is_none()
        && options.orphan_dependents().is_none()
    {
        request.warn(warning);
    }
}

pub(crate) fn validate_delete_options(options: DeleteOptions<'_>) -> Result<(), Status> {
    const POLICIES: [&str; 3] = ["Foreground", "Background", "Orphan"];
    let policy = *options.propagation_policy();
    let problems = [
        policy
            .filter(|_| options.orphan_dependents().is_some())
            .map(|policy| Problem::invalid("propagationPolicy", policy, "may not be set with orphanDependents")),
        policy
            .filter(|policy| !POLICIES.contains(policy))
            .map(|policy| Problem::unsupported("propagationPolicy", policy, &POLICIES)),
        options
            .dry_run()
            .texts()
            .find(|stage| *stage != "All")
            .map(|stage| Problem::unsupported("dryRun", stage, &["All"])),
    ];
    match &problems.into_iter().flatten().collect::<Vec<_>>()[..] {
        [] => Ok(()),
        problems => Err(Status::invalid(Qualified { name: "DeleteOptions", group: "meta.k8s.io" }, "", problems)),
    }
}

/// Marks `object` as the delete asks, and says what is to be done with it.
fn decide(served: &Served, object: &mut Map, options: DeleteOptions<'_>, now: Timestamp) -> Step {
    let was_going = AnyObject::of(object).metadata().is_being_deleted();
    if !was_going && served.rules.begin_deletion(object, now) {
        let metadata = AnyObjectDraft::over(object).metadata();
        metadata.deletion_timestamp().set(now);
        if !served.resource.ignores_first_policy {
            choose_policy(metadata, options, served.resource.dependents);
        }
        return Step::Mark;
    }
    if served.rules.is_held(object) {
        return Step::Leave;
    }

    let requested = options.grace_period_seconds().map(|seconds| if seconds < 0 { 1 } else { seconds });
    let first_period = if was_going { None } else { served.rules.grace_period(object, requested) };
    let metadata = AnyObjectDraft::over(object).metadata();
    let granted = metadata.view().deletion_grace_period_seconds().filter(|seconds| *seconds > 0);
    let period = match (metadata.view().deletion_timestamp().zip(granted), requested) {
        (Some((deadline, granted)), Some(shorter)) if shorter < granted => {
            // The new period counts from the first delete. Only a request for none may end it at once.
            let deadline = coracle_clock::after(deadline, shorter - granted);
            Some(if deadline < now { (now, shorter.min(1)) } else { (deadline, shorter) })
        }
        (Some(_), _) => return Step::Leave,
        (None, _) => first_period.map(|seconds| (coracle_clock::after(now, seconds), seconds)),
    };

    choose_policy(metadata, options, served.resource.dependents);
    let has_finalizers = !metadata.view().finalizers().is_empty();
    let (deadline, seconds) = match period {
        Some(period) => period,
        None if has_finalizers => (metadata.view().deletion_timestamp().map_or(now, |marked| marked.min(now)), 0),
        None => return Step::Remove,
    };
    metadata.deletion_timestamp().set(deadline);
    metadata.deletion_grace_period_seconds().set(seconds);
    if let generation @ 1.. = *metadata.view().generation()
        && !was_going
    {
        metadata.generation().set(generation.saturating_add(1));
    }
    if has_finalizers || seconds > 0 { Step::Mark } else { Step::MarkAndRemove }
}

/// Leaves the object with the one finalizer, if any, that tells the garbage collector what to do with its dependents.
fn choose_policy(metadata: &mut ObjectMetaDraft, options: DeleteOptions<'_>, default: Dependents) {
    let present = [ORPHAN, FOREGROUND].into_iter().find(|name| metadata.view().finalizers().contains(name));
    let wanted = match (*options.orphan_dependents(), *options.propagation_policy()) {
        _ if default == Dependents::Unsupported => None,
        (Some(true), _) | (_, Some("Orphan")) => Some(ORPHAN),
        (_, Some("Foreground")) => Some(FOREGROUND),
        (None, None) => present.or((default == Dependents::Orphaned).then_some(ORPHAN)),
        _ => None,
    };
    if wanted != present {
        metadata.finalizers().retain(|name| Some(name) != present);
        metadata.finalizers().extend(wanted);
    }
}
