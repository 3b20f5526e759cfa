//! Applies manifests on the server side, as `kubectl apply --server-side --force-conflicts` would.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_object::{Oddities, Text};
use coracle_policy::User;
use coracle_registry::{Patch, Registry, Request, Served};
use tokio::time::timeout;

use super::{Manifest, Remark, loose};

/// It takes a moment, unless a webhook or a policy is in the way.
const ESTABLISHING: Duration = Duration::from_secs(30);

/// An object that a manifest has made or changed.
pub(crate) struct Applied {
    pub(super) served: Arc<Served>,
    pub(super) namespace: Text,
    pub(super) name: Text,
    pub(crate) warnings: Vec<String>,
}

impl std::fmt::Display for Applied {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.served.qualified_kind().to_string().to_lowercase(), self.name.escape_debug())
    }
}

pub(crate) async fn apply(registry: &Registry, manifests: &[Manifest]) -> Result<Vec<Applied>> {
    let mut ordered: Vec<&Manifest> = manifests.iter().collect();
    ordered.sort_by_key(|manifest| manifest.stage());
    let mut applied = Vec::new();
    for manifest in ordered {
        applied.push(apply_one(manifest, registry).await?);
    }
    Ok(applied)
}

async fn apply_one(manifest: &Manifest, registry: &Registry) -> Result<Applied> {
    let catalog = registry.catalog();
    let served = super::served(manifest, &catalog).map_err(|remark| manifest.locate(remark))?;
    check_fields(manifest, served)?;
    let name =
        manifest.metadata("name").ok_or_else(|| manifest.error("metadata", "an object needs a metadata.name"))?;
    let namespace = if served.resource.namespaced { manifest.metadata("namespace").unwrap_or("default") } else { "" };

    let user = User::authenticated("admin", [User::MASTERS]);
    let request = Request::new(served, namespace, name, &user, "coracle");
    registry.patch(&request, &Patch::forced_apply(manifest.config())).await.map_err(|status| {
        let cause = status.details.as_ref().and_then(|details| details.causes.first());
        manifest.error(cause.map_or("", |cause| &cause.field), &status)
    })?;
    if served.is::<CustomResourceDefinition>() {
        establish(registry, name).await.map_err(|remark| manifest.locate(remark))?;
    }
    let warnings = request.warnings.lock().as_slice().to_vec();
    Ok(Applied { served: served.clone(), namespace: namespace.into(), name: name.into(), warnings })
}

/// The pipeline would refuse the same, but could not say at which field.
fn check_fields(manifest: &Manifest, served: &Served) -> Result<()> {
    let mut oddities = Oddities::default();
    let conformed = served.type_.conform(&manifest.object.clone().into(), &mut oddities);
    conformed.map_err(|mismatch| manifest.error(&mismatch.path, &mismatch))?;
    match oddities.notes().first() {
        Some(note) => Err(manifest.error(loose::path_in(note), note)),
        None => Ok(()),
    }
}

/// Waits until the definition's kind is served, so that later manifests may be of it.
pub(super) async fn establish(registry: &Registry, name: &str) -> Result<(), Remark> {
    let definitions = registry.objects::<CustomResourceDefinition>();
    let mut changes = registry.store().follow(&[definitions.collection()], registry.clock());
    let verdict = async {
        loop {
            let definition = definitions.get("", name).ok_or("it was deleted")?.decode();
            let conditions = definition.view().status().conditions();
            let mut refusals = conditions.iter().filter(|condition| condition.status() == "False");
            match refusals.find(|condition| ["NamesAccepted", "Established"].contains(&condition.type_())) {
                Some(refusal) => return Err(refusal.message().to_string()),
                None if conditions.is_true("Established") => return Ok(()),
                None => drop(changes.next().await.map_err(|ended| ended.to_string())?),
            }
        }
    };
    let verdict = timeout(ESTABLISHING, verdict).await.unwrap_or_else(|_| Err("something refuses its status".into()));
    verdict.map_err(|why| Remark::error("spec.names", format_args!("this definition cannot be served: {why}")))
}
