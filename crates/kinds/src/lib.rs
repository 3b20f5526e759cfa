//! The rules of each built-in kind: one folder for an API group, and one file for a kind's [`Strategy`].
//!
//! Nothing here does I/O or knows of HTTP. The write pipeline sees each strategy as a [`Kind`].

mod admissionregistration;
mod apiextensions;
mod apiregistration;
mod apps;
mod authentication;
mod authorization;
mod autoscaling;
mod batch;
mod certificates;
mod choice;
mod coordination;
mod core;
pub mod custom;
mod discovery;
mod events;
mod flowcontrol;
mod kind;
mod networking;
mod node;
mod policy;
mod problems;
mod rbac;
mod resource;
mod scheduling;
mod seen;
mod shared;
mod storage;
mod strategy;
pub mod table;
#[cfg(test)]
mod testing;
mod type_;
mod version_order;

pub use apiextensions::{Approval, has_usable_bundle};
pub use certificates::{requested_common_name, requested_organizations};
pub use core::service;
pub use kind::{Action, Conversion, Kind, Names, Rules, ScaleRules, Subresource, UpdateRules};
pub use networking::INGRESS_CLASS_ANNOTATION;
pub use problems::{Problems, Warnings};
pub use scheduling::system_priority_classes;
pub use shared::metadata::{validate_any_metadata, validate_metadata_update};
pub use shared::pod::MIRROR as MIRROR_ANNOTATION;
pub use storage::is_default_storage_class;
pub use strategy::{Context, Dependents, Nature, Resource, Scaled, Strategy, Subresources, Update, Version};
pub use type_::Type;
pub use version_order::maturity;

/// Every kind that is served.
pub fn built_in() -> Vec<Kind> {
    let groups = [
        core::kinds(), //
        apps::kinds(),
        batch::kinds(),
        events::kinds(),
        authentication::kinds(),
        authorization::kinds(),
        autoscaling::kinds(),
        certificates::kinds(),
        networking::kinds(),
        policy::kinds(),
        rbac::kinds(),
        storage::kinds(),
        scheduling::kinds(),
        coordination::kinds(),
        node::kinds(),
        discovery::kinds(),
        resource::kinds(),
        flowcontrol::kinds(),
        admissionregistration::kinds(),
        apiextensions::kinds(),
        apiregistration::kinds(),
    ];
    groups.into_iter().flatten().collect()
}
