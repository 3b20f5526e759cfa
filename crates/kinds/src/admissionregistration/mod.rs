//! The group `admissionregistration.k8s.io`.

mod binding;
mod client_config;
mod expressions;
mod matching;
mod policy;
mod webhooks;

pub(crate) use client_config::validate_client_config;

use crate::{Kind, Resource};

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(webhooks::MutatingConfigurations),
        Kind::of(policy::Policies),
        Kind::of(binding::Bindings),
        Kind::of(webhooks::ValidatingConfigurations),
    ]
}

const FAILURE_POLICIES: &[&str] = &["Fail", "Ignore"];

const fn resource(plural: &'static str) -> Resource {
    Resource { categories: &["api-extensions"], requires_version: true, ..Resource::cluster_wide(plural) }
}
