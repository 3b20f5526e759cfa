//! All that the mesh writes to the cluster. Every replica serves proxies, but only the leader runs these.

mod conditions;
mod furniture;
mod host_addresses;

use std::sync::Arc;

use coracle_control::{Action, Identity, Name, run};
use coracle_object::Map;
use coracle_policy::User;
use coracle_registry::Registry;
use coracle_store::CollectionId;
use futures_util::future::BoxFuture;

pub(crate) use self::furniture::furnish;
use crate::Mesh;
use crate::names::ROOT_NAMESPACE;

pub(crate) fn all(mesh: &Arc<Mesh>, registry: &Arc<Registry>) -> [BoxFuture<'static, ()>; 3] {
    [
        run(furniture::Furniture::new(mesh, registry), registry),
        run(conditions::Conditions::new(registry), registry),
        run(host_addresses::HostAddresses::new(registry), registry),
    ]
}

fn identity(component: &'static str) -> Identity {
    Identity { component, user: User::service_account(ROOT_NAMESPACE, "istiod"), manager: "coracle-mesh" }
}

fn decode(registry: &Registry, collection: CollectionId, name: &Name) -> Option<Map> {
    let stored = registry.store().get(collection, &name.namespace, &name.name)?;
    registry.catalog().by_collection(collection)?.decode(&stored).ok()
}

/// `None` if `change` makes no difference, or the kind has been defined without a status.
fn write_status(
    registry: &Registry,
    collection: CollectionId,
    old: &Map,
    change: impl FnOnce(&mut Map),
) -> Option<Action> {
    let mut object = old.clone();
    change(object.slot("status").make_map());
    let kind = registry.catalog().by_collection(collection)?.endpoint("status")?.type_.clone();
    (object != *old).then_some(Action::Update { kind, subresource: "status", object })
}

fn names(registry: &Registry, collection: CollectionId, namespace: Option<&str>) -> Vec<Name> {
    registry.store().snapshot(collection).iter(namespace).map(|object| Name::of(object)).collect()
}
