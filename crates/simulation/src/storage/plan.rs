//! What the driver does for a claim, a volume and an attachment.

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Node, PersistentVolume, PersistentVolumeClaim};
use coracle_api::core::v1::{NodeSelectorTermDraft, PersistentVolumeDraft};
use coracle_api::storage::v1::{StorageClass, shape::VolumeAttachment};
use coracle_control::{Action, Notice, Plan};
use coracle_object::{Text, text};
use coracle_registry::Stored;
use coracle_volumes::annotations::{PROVISIONED_BY, SELECTED_NODE};
use coracle_volumes::{Claim, Volume, reference_to};

use super::DRIVER;

const ZONE: &str = "topology.kubernetes.io/zone";

pub(super) fn volume_name(claim: &Stored<PersistentVolumeClaim>) -> Text {
    text!("pvc-{}", claim.uid())
}

/// `node` is the one that the scheduler selected.
pub(super) fn provision(
    stored: &Stored<PersistentVolumeClaim>,
    class: StorageClass<'_>,
    node: Option<&Stored<Node>>,
) -> Plan {
    let (mut plan, claim, mut decoded): (_, &Claim, _) = (Plan::default(), stored.summary(), stored.decode());
    let (name, wanted) = (volume_name(stored), decoded.view().spec());
    // A claim that is filled from another kind of source is its populator's to provide for.
    let is_ours =
        wanted.data_source_ref().is_none_or(|it| matches!(*it.kind(), "PersistentVolumeClaim" | "VolumeSnapshot"));
    let is_delayed = class.volume_binding_mode() == Some("WaitForFirstConsumer") && claim.selected_node.is_none();
    if stored.is_being_deleted() || !is_ours || is_delayed {
        return plan;
    }
    if claim.selector.is_some() {
        let message = "A claim with a selector can only be bound to a volume that exists";
        plan.notices.push(Notice::warning(PersistentVolumeClaim::TYPE, stored, "ProvisioningFailed", message));
        return plan;
    }
    if claim.selected_node.is_some() && node.is_none() {
        decoded.metadata().annotations().remove(SELECTED_NODE);
        return Plan::from_iter([Action::update(decoded)]);
    }
    let mut volume = PersistentVolumeDraft::new();
    volume.metadata().name().set(&name);
    volume.metadata().annotations().insert(PROVISIONED_BY, DRIVER);
    let spec = volume.spec();
    spec.capacity().insert("storage", claim.size);
    spec.access_modes().set(wanted.access_modes());
    spec.volume_mode().set(wanted.volume_mode());
    spec.volume_attributes_class_name().set(wanted.volume_attributes_class_name().filter(|name| !name.is_empty()));
    spec.claim_ref().set(reference_to(stored));
    spec.storage_class_name().set(&claim.class);
    spec.persistent_volume_reclaim_policy().set(class.reclaim_policy());
    spec.mount_options().set(class.mount_options());
    spec.csi().edit().driver().set(DRIVER);
    spec.csi().edit().volume_handle().set(&name);
    spec.csi().edit().volume_attributes().set(class.parameters());
    if let Some(term) = reach(class, node.and_then(|node| node.label(ZONE))) {
        spec.node_affinity().edit().required().edit().node_selector_terms().set(term);
    }
    let message = format!("Successfully provisioned volume {name}");
    plan.announce(
        Action::create(volume),
        Notice::normal(PersistentVolumeClaim::TYPE, stored, "ProvisioningSucceeded", message),
    );
    plan
}

/// A volume that is made for a node stays in its zone, and any other within the topologies that its class allows.
fn reach(class: StorageClass<'_>, zone: Option<&str>) -> Option<Vec<NodeSelectorTermDraft>> {
    let require = |term: &mut NodeSelectorTermDraft, key: &str, values: Vec<&str>| {
        let requirement = term.match_expressions().append();
        requirement.key().set(key);
        requirement.operator().set("In");
        requirement.values().set(values);
    };
    let allowed = class.allowed_topologies().iter().map(|topology| {
        NodeSelectorTermDraft::build(|term| {
            for label in topology.match_label_expressions().iter() {
                require(term, &label.key(), label.values().texts().collect());
            }
        })
    });
    let terms: Vec<_> = match zone {
        Some(zone) => vec![NodeSelectorTermDraft::build(|term| require(term, ZONE, vec![zone]))],
        None => allowed.collect(),
    };
    (!terms.is_empty()).then_some(terms)
}

/// Gives a bound claim the size and the attributes class that it has come to ask for: first its volume, then its status.
pub(super) fn adjust(stored: &Stored<PersistentVolumeClaim>, disk: &Stored<PersistentVolume>, has_class: bool) -> Plan {
    let (mut plan, claim, volume): (_, &Claim, &Volume) = (Plan::default(), stored.summary(), disk.summary());
    if claim.phase != "Bound" || volume.claim_uid != stored.uid() {
        return plan;
    }
    if claim.size > volume.size || has_class && claim.attributes_class != volume.attributes_class {
        let mut changed = disk.decode();
        changed.spec().capacity().insert("storage", claim.size.max(volume.size));
        if has_class {
            changed.spec().volume_attributes_class_name().set(&claim.attributes_class);
        }
        return Plan::from_iter([Action::update(changed)]);
    }
    let before = stored.decode();
    let mut told = before.clone();
    let mut succeed =
        |reason, message| plan.notices.push(Notice::normal(PersistentVolumeClaim::TYPE, stored, reason, message));
    if claim.size > claim.capacity {
        told.status().capacity().insert("storage", volume.size);
        succeed("VolumeResizeSuccessful", format!("The volume now holds {}", volume.size));
    }
    told.status().modify_volume_status().clear();
    let current = before.view().status().current_volume_attributes_class_name().unwrap_or_default();
    if has_class && current != claim.attributes_class {
        told.status().current_volume_attributes_class_name().set(&claim.attributes_class);
        succeed("VolumeModifySuccessful", format!("The volume now has the attributes of {}", claim.attributes_class));
    } else if !claim.attributes_class.is_empty() && current != claim.attributes_class {
        let moving = told.status().modify_volume_status().edit();
        moving.target_volume_attributes_class_name().set(&claim.attributes_class);
        moving.status().set("Pending");
    }
    plan.actions.extend((told != before).then(|| Action::update_status(told)));
    plan
}

pub(super) fn reclaim(stored: &Stored<PersistentVolume>) -> Plan {
    let is_due = stored.summary::<Volume>().phase == "Released"
        && !stored.is_being_deleted()
        && stored.decode().view().spec().persistent_volume_reclaim_policy() == "Delete";
    Plan::from_iter(is_due.then(|| Action::delete::<PersistentVolume>(stored)))
}

pub(super) fn attach(stored: &Stored<VolumeAttachment>) -> Plan {
    let mut attachment = stored.decode();
    let is_due = attachment.view().spec().attacher() == DRIVER && !*attachment.view().status().attached();
    attachment.status().attached().set(true);
    Plan::from_iter(is_due.then(|| Action::update_status(attachment)))
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1;
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_volume_is_made_where_its_claim_and_class_allow() {
        let (selected, late) = (&*format!("{SELECTED_NODE}: a"), "volumeBindingMode: WaitForFirstConsumer");
        let allowed = "allowedTopologies: [{matchLabelExpressions: [{key: rack, values: [r1]}]}]";
        for (annotations, spec, class, has_node, expected) in [
            ("", "", "", false, "anywhere"),
            ("", "", allowed, false, "r1"),
            ("", "", late, false, ""),
            (selected, "", late, true, "east"),
            (selected, "", late, false, "another node"),
            ("", "selector: {matchLabels: {a: b}}", "", false, "ProvisioningFailed"),
            ("", "dataSourceRef: {kind: PersistentVolumeClaim, name: a}", "", false, "anywhere"),
            ("", "dataSourceRef: {apiGroup: a.b, kind: Backup, name: a}", "", false, ""),
        ] {
            let claim = stored(&format!("{{metadata: {{annotations: {{{annotations}}}}}, spec: {{{spec}}}}}"));
            let class: Stored<coracle_api::storage::v1::shape::StorageClass> = stored(&format!("{{{class}}}"));
            let node = has_node.then(|| stored(&format!("metadata: {{labels: {{{ZONE}: east}}}}")));
            let plan = provision(&claim, class.view(), node.as_ref());
            let outcome = match &plan.actions[..] {
                [Action::Create { object, .. }] => {
                    let nodes =
                        v1::PersistentVolume::of(object).spec().node_affinity().or_blank().required().or_blank();
                    let term = nodes.node_selector_terms().first();
                    term.and_then(|term| term.match_expressions().first()?.values().texts().next())
                        .unwrap_or("anywhere")
                }
                [_] => "another node",
                _ => plan.notices.first().map_or("", |notice| notice.reason),
            };
            assert_eq!(outcome, expected, "{annotations} {spec}");
        }
    }
}
