//! The `scale` subresource: a small object that stands for its parent's `spec.replicas`.

use std::sync::Arc;

use coracle_api::AnyObject;
use coracle_api::autoscaling::v1::{Scale, ScaleDraft, shape};
use coracle_kinds::Type;
use coracle_kinds::{Problems, ScaleRules};
use coracle_merge::Scope;
use coracle_object::{Map, Problem, Qualified, Status};
use coracle_store::Object;

use super::update::{Edit, check_version};
use super::{check_preconditions, metadata};
use crate::admission::{Attempt, Operation};
use crate::{Registry, Reply, Request};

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
        let old = served.decode(stored)?;
        let old_scale = scale_of(&old, rules);
        let (mut scale, applied) = match edit {
            Edit::Replace(scale) => ((*scale).clone(), None),
            Edit::Patch(patch) => match patch.apply_to_scale(request, &old_scale, &old, &writer)? {
                Some((mut scale, parent)) => {
                    ScaleDraft::over(&mut scale).spec().replicas().set(rules.read(&parent).wanted);
                    (scale, Some(parent))
                }
                None => (patch.apply(request, Some(&old_scale), &writer)?, None),
            },
        };
        ScaleDraft::over(&mut scale).metadata().managed_fields().clear();
        let attempt = Attempt::new(self, request, Operation::Update, Some(&old_scale));
        attempt.mutate(Some(&mut scale)).await?;
        validate(request, &scale, stored)?;

        let mut object = applied.as_ref().unwrap_or(&old).clone();
        rules.write(&mut object, *Scale::of(&scale).spec().replicas());
        if applied.is_none() {
            coracle_merge::record_update(served.type_.record(), Some(&old), &mut object, &writer);
        }
        self.check_update(request, &*served.update, &mut object, &old)?;
        attempt.validate(Some(&scale_of(&object, rules))).await?;
        let Some(written) = self.save_update(request, stored, &mut object, &old).await? else { return Ok(None) };
        Ok(Some(Reply::of::<shape::Scale>(scale_of(&served.decode(&written)?, rules))))
    }
}

fn validate(request: &Request<'_>, scale: &Map, stored: &Object) -> Result<(), Status> {
    let (view, mut problems) = (Scale::of(scale), Problems::default());
    metadata::validate(scale, None, request.served.resource.namespaced, &mut problems);
    if view.spec().replicas() < 0 {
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
