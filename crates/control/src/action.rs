//! The writes that a plan can ask for. Each goes through the whole pipeline, as a client's would.

use std::sync::Arc;

use coracle_api::core::v1::BindingDraft;
use coracle_api::core::v1::shape::{Pod, Secret};
use coracle_api::meta::v1::{DeleteOptionsDraft, ObjectMeta, OwnerReferenceDraft};
use coracle_api::{AnyObject, Draft, Shape};
use coracle_kinds::Type;
use coracle_object::{Map, Status, Text};
use coracle_policy::User;
use coracle_registry::{Patch, Registry, Request};
use coracle_store::{Header, Object, Revision};

use crate::Name;

/// The object as it was written, where the reply was one.
pub type Outcome = Result<Option<Arc<Object>>, Status>;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create {
        kind: Type,
        object: Map,
    },
    /// Fails if the object has changed since the resourceVersion that it carries.
    Update {
        kind: Type,
        subresource: &'static str,
        object: Map,
    },
    /// A server-side apply, which takes over any field that it conflicts on.
    Apply {
        kind: Type,
        subresource: &'static str,
        config: Map,
    },
    /// A JSON merge patch.
    Patch {
        kind: Type,
        name: Name,
        patch: Map,
    },
    Delete {
        kind: Type,
        name: Name,
        options: DeleteOptionsDraft,
    },
    /// A delete that admission has no say in.
    Purge {
        kind: Type,
        name: Name,
    },
    /// See [`Registry::expire`].
    Expire {
        kind: Type,
        name: Name,
        revision: Revision,
    },
    Bind {
        pod: Name,
        uid: Text,
        node: Text,
    },
}

impl Action {
    pub fn create<S: Shape>(object: Draft<S>) -> Self {
        Self::Create { kind: Type::of::<S>(), object: object.into_map() }
    }

    pub fn update<S: Shape>(object: Draft<S>) -> Self {
        Self::Update { kind: Type::of::<S>(), subresource: "", object: object.into_map() }
    }

    pub fn update_status<S: Shape>(object: Draft<S>) -> Self {
        Self::update_subresource("status", object)
    }

    pub fn update_subresource<S: Shape>(subresource: &'static str, object: Draft<S>) -> Self {
        Self::Update { kind: Type::of::<S>(), subresource, object: object.into_map() }
    }

    pub fn apply_status<S: Shape>(config: Draft<S>) -> Self {
        let mut config = config.into_map();
        Type::of::<S>().label(&mut config);
        Self::Apply { kind: Type::of::<S>(), subresource: "status", config }
    }

    /// Deletes this object, and not another that has since taken its name.
    pub fn delete<S: Shape>(object: &Header) -> Self {
        Self::delete_with(Type::of::<S>(), Name::of(object), object.uid(), |_| {})
    }

    pub fn delete_with(kind: Type, name: Name, uid: &str, choose: impl FnOnce(&mut DeleteOptionsDraft)) -> Self {
        let mut options = DeleteOptionsDraft::build(choose);
        options.preconditions().edit().uid().set(uid);
        Self::Delete { kind, name, options }
    }

    pub(crate) fn is_on_a_secret(&self) -> bool {
        match self {
            Self::Create { kind, .. }
            | Self::Update { kind, .. }
            | Self::Apply { kind, .. }
            | Self::Patch { kind, .. }
            | Self::Delete { kind, .. }
            | Self::Purge { kind, .. }
            | Self::Expire { kind, .. } => kind.meta() == Secret::TYPE,
            Self::Bind { .. } => false,
        }
    }

    /// For writes that are made outside any plan.
    pub async fn perform(&self, registry: &Registry, user: &User, manager: &str) -> Outcome {
        let catalog = registry.catalog();
        let request = |kind: &Type, namespace, name| {
            let served = catalog
                .by_any_type(kind.meta())
                .ok_or_else(|| Status::bad_request(format_args!("{} is not served", kind.meta().kind)))?;
            Ok::<_, Status>(Request::new(served, namespace, name, user, manager))
        };
        let reply = match self {
            Self::Create { kind, object } => {
                registry.create(&request(kind, names(object).0, "")?, object.clone()).await?
            }
            Self::Update { kind, subresource, object } => {
                let (namespace, name) = names(object);
                registry
                    .update(&request(kind, namespace, name)?.to_subresource(subresource)?, object.clone())
                    .await?
                    .reply
            }
            Self::Apply { kind, subresource, config } => {
                let (namespace, name) = names(config);
                let request = request(kind, namespace, name)?.to_subresource(subresource)?;
                registry.patch(&request, &Patch::forced_apply(config.clone())).await?.reply
            }
            Self::Delete { kind, name, options } => {
                registry.delete(&request(kind, &name.namespace, &name.name)?, options).await?.0
            }
            Self::Patch { kind, name, patch } => {
                registry.patch(&request(kind, &name.namespace, &name.name)?, &Patch::merge(patch.clone())).await?.reply
            }
            Self::Purge { kind, name } => {
                let request = request(kind, &name.namespace, &name.name)?;
                return registry.delete_admitted(&request, &DeleteOptionsDraft::new()).await.map(|()| None);
            }
            Self::Expire { kind, name, revision } => {
                return registry.expire(&request(kind, &name.namespace, &name.name)?, *revision).await.map(|()| None);
            }
            Self::Bind { pod, uid, node } => {
                let mut binding = BindingDraft::new();
                binding.metadata().name().set(&pod.name);
                binding.metadata().uid().set(uid);
                binding.target().kind().set("Node");
                binding.target().name().set(node);
                let request = request(&Type::of::<Pod>(), &pod.namespace, &pod.name)?.to_subresource("binding")?;
                registry.create(&request, binding.into_map()).await?
            }
        };
        Ok(reply.object().cloned())
    }
}

fn names(object: &Map) -> (&str, &str) {
    let metadata = AnyObject::of(object).metadata();
    (*metadata.namespace(), *metadata.name())
}

/// What makes `owner`, of the kind `S`, the controller of an object.
pub fn owner_reference<S: Shape>(owner: ObjectMeta<'_>) -> OwnerReferenceDraft {
    OwnerReferenceDraft::build(|reference| {
        reference.api_version().set(S::TYPE.api_version);
        reference.kind().set(S::TYPE.kind);
        reference.name().set(owner.name());
        reference.uid().set(owner.uid());
        reference.controller().set(true);
        reference.block_owner_deletion().set(true);
    })
}
