//! Applies manifests on the server side, as `kubectl apply --server-side --force-conflicts` would.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Oddities, Text, Value};
use coracle_policy::User;
use coracle_registry::{Patch, Registry, Request, Served, Verb};
use tokio::time::timeout;

use super::Manifest;

/// It takes a moment, unless a webhook or a policy is in the way.
const ESTABLISHING: Duration = Duration::from_secs(30);

/// What a manifest that was saved from another cluster carries, and must not bring along.
const SERVER_SET: [&str; 5] = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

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
    ordered.sort_by_key(|manifest| stage(manifest.text("kind")));
    let mut applied = Vec::new();
    for manifest in ordered {
        applied.push(manifest.apply(registry).await?);
    }
    Ok(applied)
}

/// What others live in or are defined by comes first, and what makes pods, which refer to the rest, comes last.
fn stage(kind: &str) -> u8 {
    match kind {
        "Namespace" | "CustomResourceDefinition" => 0,
        "Pod"
        | "ReplicaSet"
        | "ReplicationController"
        | "Deployment"
        | "StatefulSet"
        | "DaemonSet"
        | "Job"
        | "CronJob" => 2,
        _ => 1,
    }
}

impl Manifest {
    fn text(&self, key: &str) -> &str {
        self.object.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.object.get("metadata")?.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    async fn apply(&self, registry: &Registry) -> Result<Applied> {
        let (api_version, kind, catalog) = (self.text("apiVersion"), self.text("kind"), registry.catalog());
        let unknown = || self.error("kind", format_args!("the kind {kind:?} is not served in {api_version:?}"));
        let served = catalog.by_type(TypeMeta { api_version, kind }).ok_or_else(unknown)?;
        if !served.endpoint("").is_some_and(|endpoint| endpoint.verbs.contains(&Verb::Patch)) {
            return Err(self.error("kind", format_args!("a {kind} is not stored, so it cannot be applied")));
        }
        self.check_fields(served)?;
        let name = self.metadata("name").ok_or_else(|| self.error("metadata", "an object needs a metadata.name"))?;
        let namespace = if served.resource.namespaced { self.metadata("namespace").unwrap_or("default") } else { "" };

        let mut config = self.object.clone();
        config.slot("metadata").make_map().retain(|key, _| !SERVER_SET.contains(&key));
        let user = User::authenticated("admin", [User::MASTERS]);
        let request = Request::new(served, namespace, name, &user, "coracle");
        registry.patch(&request, &Patch::forced_apply(config)).await.map_err(|status| {
            let cause = status.details.as_ref().and_then(|details| details.causes.first());
            self.error(cause.map_or("", |cause| &cause.field), &status)
        })?;
        if served.is::<CustomResourceDefinition>() {
            self.establish(registry, name).await?;
        }
        let warnings = request.warnings.lock().as_slice().to_vec();
        Ok(Applied { served: served.clone(), namespace: namespace.into(), name: name.into(), warnings })
    }

    /// Waits until the definition's kind is served, so that later manifests may be of it.
    async fn establish(&self, registry: &Registry, name: &str) -> Result<()> {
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
        let verdict =
            timeout(ESTABLISHING, verdict).await.unwrap_or_else(|_| Err("something refuses its status".into()));
        verdict.map_err(|why| self.error("spec.names", format_args!("this definition cannot be served: {why}")))
    }

    /// The pipeline would refuse the same, but could not say at which field.
    fn check_fields(&self, served: &Served) -> Result<()> {
        let mut oddities = Oddities::default();
        let conformed = served.type_.conform(&self.object.clone().into(), &mut oddities);
        conformed.map_err(|mismatch| self.error(&mismatch.path, &mismatch))?;
        match oddities.notes().first() {
            Some(note) => Err(self.error(note.split('"').nth(1).unwrap_or_default(), note)),
            None => Ok(()),
        }
    }
}
