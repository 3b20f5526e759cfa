//! A claim or an Ingress that names no class gets the default one, or the newest if there are several.

use std::cmp::Reverse;

use async_trait::async_trait;
use coracle_api::core::v1::{PersistentVolumeClaimDraft, shape::PersistentVolumeClaim};
use coracle_api::networking::v1::{IngressClass, IngressDraft, shape::Ingress};
use coracle_api::{AnyObject, Shape, View};
use coracle_kinds::{INGRESS_CLASS_ANNOTATION, is_default_storage_class};
use coracle_object::{Map, Status, Text};

use super::{Attempt, Plugin};
use crate::Registry;

pub(super) struct DefaultStorageClass;

#[async_trait]
impl Plugin for DefaultStorageClass {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<PersistentVolumeClaim>()
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        if let Some(claim) =
            object.map(PersistentVolumeClaimDraft::over).filter(|claim| claim.view().storage_class().is_none())
        {
            claim.spec().storage_class_name().set(newest(attempt.registry, is_default_storage_class));
        }
        Ok(())
    }
}

pub(super) struct DefaultIngressClass;

#[async_trait]
impl Plugin for DefaultIngressClass {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<Ingress>()
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        if let Some(ingress) = object.map(IngressDraft::over)
            && !ingress.view().metadata().annotations().contains_key(INGRESS_CLASS_ANNOTATION)
        {
            ingress.spec().ingress_class_name().or(newest(attempt.registry, is_default_ingress_class));
        }
        Ok(())
    }
}

fn is_default_ingress_class(class: IngressClass<'_>) -> bool {
    class.metadata().annotations().text("ingressclass.kubernetes.io/is-default-class") == Some("true")
}

/// Of those made in the same second, the first by name.
fn newest<S: Shape>(registry: &Registry, is_default: fn(View<'_, S>) -> bool) -> Option<Text> {
    let defaults = registry.objects::<S>().all().into_iter().filter(|class| is_default(class.view()));
    let newest =
        defaults.min_by_key(|class| Reverse(*AnyObject::of(class.view().as_map()).metadata().creation_timestamp()));
    newest.map(|class| class.name().into())
}
