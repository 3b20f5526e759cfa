//! The objects that every cluster starts with. A later start puts back what is missing, and otherwise writes nothing.

mod extension_authentication;
mod flow_control;
mod legacy_tokens;
mod rbac;
mod services;
mod table;

use coracle_api::core::v1::NamespaceDraft;
use coracle_api::{AnyObject, Draft, Shape};
use coracle_object::{Map, Status};
pub use extension_authentication::{Authorities, FRONT_PROXY_NAME};

use crate::write::Batch;
use crate::{Registry, Served};

const NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

impl Registry {
    /// Makes and mends them, in one sync. It must finish before any other write begins.
    pub async fn bootstrap(&self) -> Result<(), Status> {
        // Only another server on the same store can get in between.
        while !self.initial_writes()?.commit().await? {}
        Ok(())
    }

    fn initial_writes(&self) -> Result<Batch<'_>, Status> {
        let mut batch = Batch::new(self);
        for name in NAMESPACES {
            ensure_typed(&mut batch, NamespaceDraft::build(|namespace| namespace.metadata().name().set(name)))?;
        }
        for class in coracle_kinds::system_priority_classes() {
            ensure_typed(&mut batch, class)?;
        }
        for (served, object) in table::objects(&self.built_in).map_err(Status::internal)? {
            ensure(&mut batch, served, object)?;
        }
        if let Some(authorities) = &self.settings.authorities {
            ensure_typed(&mut batch, extension_authentication::config_map(authorities))?;
        }
        ensure_typed(&mut batch, legacy_tokens::config_map(self.clock.now()))?;
        services::ensure(&mut batch)?;
        Ok(batch)
    }
}

/// What a stored object needs in order to be as good as the initial one.
enum Repair {
    Update(Map),
    /// What is wrong cannot be changed.
    Recreate,
}

fn ensure_typed<S: Shape>(batch: &mut Batch<'_>, object: Draft<S>) -> Result<(), Status> {
    ensure(batch, batch.registry.built_in.of::<S>(), object.into_map())
}

fn ensure(batch: &mut Batch<'_>, served: &Served, wanted: Map) -> Result<(), Status> {
    let metadata = AnyObject::of(&wanted).metadata();
    let Some(stored) = batch.registry.store.get(served.collection, &metadata.namespace(), &metadata.name()) else {
        batch.create(served, wanted);
        return Ok(());
    };
    let old = served.decode(&stored)?;
    let repair = match served.type_.meta().kind {
        "ClusterRole" | "Role" => rbac::repair_role(&old, &wanted),
        "ClusterRoleBinding" | "RoleBinding" => rbac::repair_binding(&old, &wanted),
        "FlowSchema" | "PriorityLevelConfiguration" => flow_control::repair(&old, &wanted),
        "ConfigMap" if stored.name() == extension_authentication::NAME => {
            extension_authentication::repair(&old, &wanted)
        }
        _ => None,
    };
    match repair {
        Some(Repair::Update(mut object)) => {
            batch.record_change(served, &mut object, Some(&old));
            batch.put(served, object, Some(&stored));
        }
        Some(Repair::Recreate) => {
            batch.delete(&stored);
            batch.create(served, wanted);
        }
        None => {}
    }
    Ok(())
}
