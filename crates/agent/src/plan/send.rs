//! Turns a step into its request.

use coracle_object::{Map, Value};
use http::Method;

use super::{Action, PatchType, Step};
use crate::error::{Code, Result};
use crate::link::{JSON, Link, Reply, with_query};
use crate::loose::{Loose, object, slot};

pub(super) const FIELD_MANAGER: &str = "coracle-agent";

#[derive(Clone, Copy)]
pub(super) enum Terms<'a> {
    DryRun,
    /// Only if the target is still this, as it was just read.
    IfStill(Option<&'a Map>),
    /// For a copy of the cluster, where versions differ.
    Regardless,
}

pub(super) async fn send(link: &Link<'_>, step: &Step, terms: Terms<'_>) -> Result<Reply> {
    let (target, dry_run) = (&step.target, if matches!(terms, Terms::DryRun) { "All" } else { "" });
    let (version, uid) = match terms {
        Terms::IfStill(Some(current)) => (Some(current.text("metadata.resourceVersion")), Some(current.uid())),
        // No object has this version, so an apply that is meant to create cannot change a newcomer.
        Terms::IfStill(None) => (Some("1"), None),
        Terms::DryRun | Terms::Regardless => (None, None),
    };
    let versioned = |body: &Map| {
        let mut body = body.clone();
        if let Some(version) = version {
            *slot(&mut body, "metadata.resourceVersion") = version.into();
        }
        Value::from(body)
    };
    let options = [("fieldManager", FIELD_MANAGER), ("fieldValidation", "Strict"), ("dryRun", dry_run)];
    let url = with_query(&target.subresource_url(), options);
    let (method, url, media_type, body) = match &step.action {
        Action::Create(body) => {
            (Method::POST, with_query(&target.kind.url(&target.namespace, ""), options), JSON, body.0.clone())
        }
        Action::Replace(body) => {
            let mut body = versioned(body.root());
            // Some kinds take no update without a version.
            if let (None, Some(before), Terms::DryRun) = (version, &step.before, terms) {
                *slot(body.make_map(), "metadata.resourceVersion") = before.find("metadata.resourceVersion").clone();
            }
            (Method::PUT, url, JSON, body)
        }
        Action::Apply { body, is_forced } => {
            let url = with_query(&url, [("force", if *is_forced { "true" } else { "" })]);
            (Method::PATCH, url, "application/apply-patch+yaml", versioned(body.root()))
        }
        Action::Patch { body, sort: PatchType::Merge } => {
            (Method::PATCH, url, "application/merge-patch+json", versioned(body.root()))
        }
        Action::Patch { body, sort: PatchType::Strategic } => {
            (Method::PATCH, url, "application/strategic-merge-patch+json", versioned(body.root()))
        }
        Action::Patch { body, sort: PatchType::Json } => {
            let pin =
                version.map(|it| object!({ "op": "add", "path": "/metadata/resourceVersion", "value": it }).into());
            let operations = body.0.as_list().unwrap_or_default().iter().cloned().chain(pin);
            (Method::PATCH, url, "application/json-patch+json", operations.collect())
        }
        Action::Delete { propagation, .. } if !dry_run.is_empty() => (
            Method::DELETE,
            with_query(&target.url(), [("dryRun", dry_run), ("propagationPolicy", propagation)]),
            JSON,
            Value::Null,
        ),
        Action::Delete { propagation, grace_seconds } => {
            let options = object!({
                "apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": propagation, "gracePeriodSeconds": grace_seconds,
                "preconditions": { "uid": uid, "resourceVersion": version },
            });
            (Method::DELETE, target.url(), JSON, options.into())
        }
        Action::Evict { grace_seconds, .. } => {
            let eviction = object!({
                "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": target.name, "namespace": target.namespace },
                "deleteOptions": { "gracePeriodSeconds": grace_seconds, "preconditions": { "uid": uid } },
            });
            (Method::POST, url, JSON, eviction.into())
        }
        Action::Token { request, .. } => (Method::POST, url, JSON, request.0.clone()),
        Action::Session(_) => return Err(Code::EffectUnclassified.says("a session is no single request")),
    };
    link.send(method, &url, media_type, &body).await
}
