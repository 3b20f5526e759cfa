//! What follows from a step, beyond its diff. Each finding ends a sentence that begins with the target.

use std::collections::HashMap;

use coracle_object::Map;
use itertools::Itertools;

use super::send::FIELD_MANAGER;
use super::{Action, Step};
use crate::error::Result;
use crate::link::{Link, Query};
use crate::loose::Loose;
use crate::read::columns::replicas;
use crate::read::listing::count;
use crate::read::tree::Family;

/// Labels and annotations by which a tool claims an object.
const KEEPERS: [(&str, &str); 5] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("meta.helm.sh/release-name", "Helm"),
];

#[derive(Default)]
pub(super) struct Foresight {
    /// By namespace.
    families: HashMap<String, Family>,
    /// Those that only a target's dependents show.
    pub(super) risks: Vec<String>,
}

impl Foresight {
    pub(super) async fn of(&mut self, link: &Link<'_>, step: &Step, object: Option<&Map>) -> Result<Vec<String>> {
        let Some(object) = object.filter(|_| !matches!(step.action, Action::Session(_) | Action::Token { .. })) else {
            return Ok(Vec::new());
        };
        let is_claimed =
            |key| object.meta().labels().contains_key(key) || object.meta().annotations().contains_key(key);
        let keeper = KEEPERS.into_iter().find(|(key, _)| is_claimed(key));
        let mut found = Vec::from_iter(keeper.map(|(_, tool)| format!("is managed by {tool}, which may undo this")));
        let controller = object.meta().controller().map(|owner| owner.kind().get());
        match (&step.action, controller) {
            (Action::Evict { .. } | Action::Delete { .. }, None) if object.kind() == "Pod" => {
                found.push("has no controller, so nothing will replace it".into());
            }
            (Action::Delete { .. }, Some(kind)) => found.push(format!("may be made again by its {kind}")),
            (Action::Evict { .. } | Action::Delete { .. }, _) | (_, None) => {}
            (_, Some(kind)) => found.push(format!("is controlled by a {kind}, which may undo this")),
        }
        if let Action::Delete { propagation, .. } = &step.action {
            found.extend(self.dependents(link, step, object, propagation).await?);
            found.extend(storage(link, object).await);
            let finalizers = object.texts("metadata.finalizers").join(" ");
            found.extend((!finalizers.is_empty()).then(|| format!("will wait for the finalizers {finalizers}")));
        }
        if let [Some(before), Some(after)] = step.images() {
            let rolls = matches!(object.kind(), "Deployment" | "StatefulSet" | "DaemonSet")
                && before.find("spec.template") != after.find("spec.template");
            found.extend(replicas(object).filter(|_| rolls).map(|(_, count)| format!("will replace its {count} pods")));
            if before.find("spec.replicas") != after.find("spec.replicas") {
                found.extend(autoscaler(link, object).await);
            }
            found.extend(other_owners(before, after).map(|manager| format!("takes fields from the manager {manager}")));
        }
        Ok(found)
    }

    async fn dependents(
        &mut self,
        link: &Link<'_>,
        step: &Step,
        object: &Map,
        propagation: &str,
    ) -> Result<Option<String>> {
        let mut held = Vec::new();
        let (kinds, namespace) = match object.kind() {
            "Namespace" => (vec!["pods", "persistentvolumeclaims", "services", "secrets", "configmaps"], object.name()),
            "CustomResourceDefinition" => (vec![object.name()], ""),
            _ => (Vec::new(), ""),
        };
        for kind in &kinds {
            let counted = async { count(link, &Query::all(link.kind(kind).await?, namespace), false).await };
            held.push(counted.await.map_or(format!("unknown {kind}"), |count| format!("{count} {kind}")));
        }
        if !kinds.is_empty() {
            return Ok(Some(format!("takes with it all that it holds: {}", held.join(", "))));
        }
        if !self.families.contains_key(object.namespace()) {
            self.families
                .insert(object.namespace().into(), Family::around(link, &step.target.kind, object.namespace()).await?);
        }
        let Some(family) = self.families.get(object.namespace()) else { return Ok(None) };
        let members = Vec::from_iter(family.descendants(object).into_iter().map(|(_, member)| member));
        // A pod's own claim is meant to end with it.
        let lasts = |claim: &Map| claim.meta().controller().is_none_or(|owner| *owner.kind() != "Pod");
        if propagation != "Orphan" && members.iter().any(|it| it.kind().starts_with("PersistentVolume") && lasts(it)) {
            self.risks.push(format!("{} is deleted with the volumes that it owns", object.title()));
        }
        let counts = members.iter().map(|member| member.kind()).counts();
        let listed = counts.into_iter().sorted().map(|(kind, count)| format!("{count} {kind}")).join(", ");
        let unread = if family.skipped.is_empty() {
            String::new()
        } else {
            format!(" ({} types could not be read)", family.skipped.len())
        };
        let fate = if propagation == "Orphan" { "leaves behind" } else { "takes with it" };
        Ok((!listed.is_empty()).then(|| format!("{fate} {listed}{unread}")))
    }
}

async fn storage(link: &Link<'_>, object: &Map) -> Option<String> {
    let volume = match (object.kind(), object.text("spec.volumeName")) {
        ("PersistentVolume", _) => Ok(object.clone()),
        ("PersistentVolumeClaim", name) if !name.is_empty() => link.get("persistentvolumes", "", name).await,
        _ => return None,
    };
    Some(match volume.as_ref().map(|volume| volume.text("spec.persistentVolumeReclaimPolicy")) {
        Ok("Retain") => "has the reclaim policy Retain, so its data stays".into(),
        Ok(policy) => format!("has the reclaim policy {policy}, so its data will be destroyed"),
        Err(_) => "has a volume that cannot be read, so its data may be destroyed".into(),
    })
}

async fn autoscaler(link: &Link<'_>, object: &Map) -> Option<String> {
    let all = link.all("horizontalpodautoscalers.autoscaling", object.namespace()).await.ok()?;
    let aims_at_it = |it: &&Map| {
        it.text("spec.scaleTargetRef.kind") == object.kind() && it.text("spec.scaleTargetRef.name") == object.name()
    };
    all.iter().find(aims_at_it).map(|it| format!("is scaled by {}, which may undo this", it.title()))
}

/// The managers whose fields are fewer afterwards. kubectl's are a person's earlier commands.
fn other_owners<'a>(before: &'a Map, after: &'a Map) -> impl Iterator<Item = &'a str> {
    let entries = |object: &'a Map| object.items("metadata.managedFields").iter();
    let losers = entries(before)
        .filter(move |old| old.text("subresource") != "status" && !entries(after).any(|new| new == *old));
    losers
        .map(|entry| entry.text("manager"))
        .filter(|name| *name != FIELD_MANAGER && !name.starts_with("kubectl"))
        .unique()
}
