//! The `scale` subresource: a small object that stands for its parent's `spec.replicas`.

use std::sync::Arc;

use coracle_api::AnyObject;
use coracle_api::autoscaling::v1::{Scale, ScaleDraft, shape};
use coracle_kinds::Type;
use coracle_kinds::{Problems, ScaleRules};
use coracle_merge::{Scope, Writer};
use coracle_object::{Map, Problem, Qualified, Status};
use coracle_store::Object;

use super::update::{Edit, check_version};
use super::{check_preconditions, metadata};
use crate::admission::{Attempt, Operation};
use crate::{Registry, Reply, Request};

/// Stands in a Scale for the count that a custom object lacks, so that a patch which leaves it alone can be told.
const UNSET: i32 = i32::MIN;

pub(crate) fn scale_of(parent: &Map, rules: &dyn ScaleRules) -> Map {
    let (mut scale, scaled, of_parent) = (ScaleDraft::new(), rules.read(parent), AnyObject::of(parent).metadata());
    let metadata = scale.metadata();
    metadata.name().set(of_parent.name());
    metadata.namespace().set(of_parent.namespace());
    metadata.uid().set(of_parent.uid());
    metadata.resource_version().set(of_parent.resource_version());
    metadata.creation_timestamp().set(of_parent.creation_timestamp());
    scale.spec().replicas().set(scaled.wanted);
    scale.status().replicas().set(scaled.running);
    scale.status().selector().set(scaled.selector);
    Type::of::<shape::Scale>().label(scale.as_map_mut());
    scale.into_map()
}

impl Registry {
    pub(super) async fn edit_scale(
        &self,
        request: &Request<'_>,
        edit: &Edit<'_>,
        rules: &dyn ScaleRules,
        stored: &Arc<Object>,
    ) -> Result<Option<Reply>, Status> {
        let (served, writer) = (request.served, self.writer(request, Scope::ALL));
        let old = self.load(served, stored).await?;
        let (old_scale, missing) = (scale_of(&old, rules), rules.missing_count(&old));
        let mut current = old_scale.clone();
        if missing.is_some() {
            ScaleDraft::over(&mut current).spec().replicas().set(UNSET);
        }
        let edited = self.with_versions(served, false, |versions| match edit {
            Edit::Replace(scale) => Ok(((*scale).clone(), None)),
            Edit::Patch(patch) => {
                match patch.apply_to_scale(request, &current, &old, &Writer { versions, ..writer })? {
                    Some((mut scale, parent)) => {
                        ScaleDraft::over(&mut scale).spec().replicas().set(rules.read(&parent).wanted);
                        Ok((scale, Some(parent)))
                    }
                    None => Ok((patch.apply(request, Some(&current), &writer)?, None)),
                }
            }
        });
        let (mut scale, applied) = edited.await?;
        if let Some(path) = missing.as_ref().filter(|_| Scale::of(&scale).spec().replicas() == UNSET) {
            return Err(Status::bad_request(format_args!("the spec replicas field {path:?} cannot be empty")));
        }
        ScaleDraft::over(&mut scale).metadata().managed_fields().clear();
        let attempt = Attempt::new(self, request, Operation::Update, Some(&old_scale));
        attempt.mutate(Some(&mut scale)).await?;
        validate(request, &scale, stored)?;

        let mut object = applied.as_ref().unwrap_or(&old).clone();
        rules.write(&mut object, *Scale::of(&scale).spec().replicas());
        if applied.is_none() {
            let owned = self.with_versions(served, false, |versions| {
                let (mut object, writer) = (object.clone(), Writer { versions, ..writer });
                coracle_merge::record_update(served.type_.record(), Some(&old), &mut object, &writer);
                Ok(object)
            });
            object = owned.await?;
        }
        self.check_update(request, &*served.update, &mut object, &old).await?;
        attempt.validate(Some(&scale_of(&object, rules))).await?;
        let Some(written) = self.save_update(request, stored, &mut object, &old).await? else { return Ok(None) };
        Ok(Some(Reply::of::<shape::Scale>(scale_of(&self.load(served, &written).await?, rules))))
    }
}

fn validate(request: &Request<'_>, scale: &Map, stored: &Object) -> Result<(), Status> {
    let (view, mut problems) = (Scale::of(scale), Problems::default());
    metadata::validate(scale, None, request.served.resource.namespaced, &mut problems);
    // A custom kind's is refused as the count that it becomes.
    if view.spec().replicas() < 0 && !request.served.is_custom() {
        problems.push(Problem::invalid("spec.replicas", view.spec().replicas(), "must be greater than or equal to 0"));
    }
    if !problems.is_empty() {
        return Err(Status::invalid(
            Qualified { name: "Scale", group: "autoscaling" },
            request.name,
            problems.as_slice(),
        ));
    }
    check_preconditions(request, stored, Some(*view.metadata().uid()).filter(|uid| !uid.is_empty()), None)?;
    check_version(request, scale, stored)
}
