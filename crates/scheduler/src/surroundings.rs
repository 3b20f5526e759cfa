//! What a template refers to besides nodes and pods, fetched so that the decision itself reads nothing.

use coracle_api::apps::v1::shape::{ReplicaSet, StatefulSet};
use coracle_api::core::v1;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim, ReplicationController, Service};
use coracle_api::storage::v1::shape::StorageClass;
use coracle_api::{At, Entries, Shape};
use coracle_object::selector::{LabelSelector, Operator, Requirement};
use coracle_policy::placement::NodeSelector;
use coracle_registry::{Registry, Summary};

use crate::pod::{Claim, Template};

#[derive(Default)]
pub(crate) struct Surroundings {
    /// What keeps the pods off every node.
    pub(crate) obstacle: Option<String>,
    /// The volumes of their claims, but for those that every node can reach.
    pub(crate) volumes: Vec<Volume>,
    /// Selects the pods that share their controller and all their Services. It is blank if they have neither.
    pub(crate) kin: LabelSelector,
}

pub(crate) enum Volume {
    Missing,
    ReachableFrom(NodeSelector),
}

impl Surroundings {
    pub(crate) fn of(template: &Template, registry: &Registry) -> Self {
        match volumes(template, registry) {
            Err(obstacle) => Self { obstacle: Some(obstacle), ..Self::default() },
            Ok(_) if template.claims_devices => {
                Self { obstacle: Some("this scheduler cannot allocate resource claims".into()), ..Self::default() }
            }
            Ok(volumes) => Self { obstacle: None, volumes, kin: kin(template, registry) },
        }
    }
}

fn volumes(template: &Template, registry: &Registry) -> Result<Vec<Volume>, String> {
    let waits_for_consumer = |class: &str| {
        let class = registry.objects::<StorageClass>().get("", class);
        class.is_some_and(|class| class.view().volume_binding_mode() == Some("WaitForFirstConsumer"))
    };
    let volume = |wanted: &Claim| {
        let claim = registry.objects::<PersistentVolumeClaim>().get(&template.peer.namespace, &wanted.name);
        let claim = claim.map(|claim| claim.decode());
        let name = volume_name(wanted, claim.as_ref().map(|claim| claim.view()), waits_for_consumer)?;
        let Some(volume) = registry.objects::<PersistentVolume>().get("", name) else {
            return Ok(Some(Volume::Missing));
        };
        let nodes = volume.decode().view().spec().node_affinity().or_blank().required().map(NodeSelector::of);
        Ok(nodes.map(Volume::ReachableFrom))
    };
    template.claims.iter().filter_map(|claim| volume(claim).transpose()).collect()
}

/// The volume that a claim is bound to, or what stands in the way, in the words that people know from upstream.
fn volume_name<'a>(
    wanted: &Claim,
    claim: Option<v1::PersistentVolumeClaim<'a>>,
    waits_for_consumer: impl Fn(&str) -> bool,
) -> Result<&'a str, String> {
    let named = format!("persistentvolumeclaim {:?}", wanted.name);
    let Some(claim) = claim else {
        return Err(match wanted.owner {
            Some(_) => format!("waiting for ephemeral volume controller to create the {named}"),
            None => format!("{named} not found"),
        });
    };
    let (metadata, volume) = (claim.metadata(), *claim.spec().volume_name());
    if claim.status().phase() == "Lost" {
        Err(format!("{named} bound to non-existent persistentvolume {volume:?}"))
    } else if metadata.is_being_deleted() {
        Err(format!("{named} is being deleted"))
    } else if wanted
        .owner
        .as_ref()
        .is_some_and(|pod| metadata.controller().is_none_or(|owner| owner.uid() != pod.as_str()))
    {
        Err(format!("{named} was not created for this pod"))
    } else if volume.is_empty() && claim.spec().storage_class_name().is_some_and(waits_for_consumer) {
        Err(format!("{named} waits for its first consumer, and this scheduler cannot bind volumes"))
    } else if volume.is_empty() || !metadata.annotations().contains_key("pv.kubernetes.io/bind-completed") {
        Err("pod has unbound immediate PersistentVolumeClaims".into())
    } else {
        Ok(volume)
    }
}

fn kin(template: &Template, registry: &Registry) -> LabelSelector {
    if !template.spread.is_empty() {
        return LabelSelector::default();
    }
    let services = registry.objects::<Service>().in_namespace(&template.peer.namespace);
    let selectors = services.iter().map(|service| &service.summary::<ServiceSelector>().0);
    let of_services = selectors.filter(|selector| template.peer.matches(Some(selector)));
    let of_controller = controller_selector(template, registry);
    of_services.chain(&of_controller).flat_map(LabelSelector::requirements).cloned().collect()
}

fn controller_selector(template: &Template, registry: &Registry) -> Option<LabelSelector> {
    fn get<S: Shape>(template: &Template, registry: &Registry) -> Option<coracle_api::Draft<S>> {
        let [api_version, kind, name] = template.controller.as_ref()?;
        let is_of_kind = api_version == S::TYPE.api_version && kind == S::TYPE.kind;
        Some(is_of_kind.then(|| registry.objects::<S>().get(&template.peer.namespace, name))??.decode())
    }
    if let Some(set) = get::<ReplicaSet>(template, registry) {
        set.view().spec().selector().get()?.parse().ok()
    } else if let Some(set) = get::<StatefulSet>(template, registry) {
        set.view().spec().selector().get()?.parse().ok()
    } else {
        Some(equal_to(get::<ReplicationController>(template, registry)?.view().spec().selector()))
    }
}

struct ServiceSelector(LabelSelector);

impl Summary for ServiceSelector {
    type Shape = Service;

    fn of(service: v1::Service<'_>) -> Self {
        Self(equal_to(service.spec().selector()))
    }
}

fn equal_to<'a>(labels: Entries<'a, At<'a, &'a str>>) -> LabelSelector {
    labels
        .iter()
        .filter_map(|(key, value)| Requirement::new(key, Operator::Equals, vec![value.get().into()]).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PersistentVolumeClaimDraft;

    use super::*;

    #[test]
    fn only_a_claim_that_is_fully_bound_will_do() {
        let bound = "annotations: {pv.kubernetes.io/bind-completed: 'yes'}";
        let owned = format!("{bound}, ownerReferences: [{{uid: u, controller: true}}]");
        for (owner, metadata, phase, expected) in [
            (None, bound, "Bound", "v"),
            (None, "", "Pending", "pod has unbound immediate PersistentVolumeClaims"),
            (None, bound, "Lost", r#"persistentvolumeclaim "c" bound to non-existent persistentvolume "v""#),
            (
                None,
                "deletionTimestamp: '2024-01-01T00:00:00Z'",
                "Bound",
                r#"persistentvolumeclaim "c" is being deleted"#,
            ),
            (Some("u"), &owned, "Bound", "v"),
            (Some("w"), &owned, "Bound", r#"persistentvolumeclaim "c" was not created for this pod"#),
        ] {
            let claim = format!("{{metadata: {{{metadata}}}, spec: {{volumeName: v}}, status: {{phase: {phase}}}}}");
            let claim = PersistentVolumeClaimDraft::from_yaml(&claim).unwrap();
            let answer =
                volume_name(&Claim { name: "c".into(), owner: owner.map(Into::into) }, Some(claim.view()), |_| false);
            assert_eq!(answer.map_or_else(|why| why, String::from), expected);
        }
    }
}
