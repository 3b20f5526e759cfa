//! The claims that one pod needs made, recorded or reserved.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use coracle_api::Shape;
use coracle_api::core::v1::{self, shape::Pod};
use coracle_api::resource::v1::ResourceClaimDraft;
use coracle_api::resource::v1::shape::{ResourceClaim, ResourceClaimTemplate};
use coracle_control::{Action, Name, Notice, Plan, owner_reference};
use coracle_object::Text;
use coracle_registry::{Stored, Summary};

use super::claim_plan::{Holders, is_done};

/// On a claim: the entry of its pod's `spec.resourceClaims` that it was made for.
const MADE_FOR: &str = "resource.kubernetes.io/pod-claim-name";
/// The most of `generateName` that is kept, so that the pod's name does not crowd out the claim's.
const LONGEST_PREFIX: usize = 57;

/// The claims and templates that a pod names.
pub(super) struct Wants(pub(super) Vec<Name>);

impl Summary for Wants {
    type Shape = Pod;

    fn of(pod: v1::Pod<'_>) -> Self {
        let asked = pod.spec().resource_claims().iter();
        let asked = asked.filter_map(|each| each.resource_claim_name().or(*each.resource_claim_template_name()));
        let made = pod.status().resource_claim_statuses().iter().filter_map(|each| *each.resource_claim_name());
        Self(asked.chain(made).map(|name| Name::new(&pod.metadata().namespace(), name)).collect())
    }
}

pub(super) fn plan(
    stored: &Stored<Pod>,
    owned: &[Stored<ResourceClaim>],
    claim: impl Fn(&str) -> Option<Stored<ResourceClaim>>,
    template: impl Fn(&str) -> Option<Stored<ResourceClaimTemplate>>,
) -> Plan {
    let mut plan = Plan::default();
    if stored.is_being_deleted() || is_done(stored) {
        return plan;
    }
    let (pod, is_own) =
        (stored.decode(), |claim: &Stored<ResourceClaim>| crate::claims::is_controlled_by(claim, stored));
    let recorded = pod.view().status().resource_claim_statuses().iter();
    let recorded: BTreeMap<_, _> = recorded.map(|each| (*each.name(), *each.resource_claim_name())).collect();
    let made_for =
        |claim: &Stored<ResourceClaim>| claim.decode().view().metadata().annotations().text(MADE_FOR).map(Text::new);
    let made: BTreeMap<_, _> =
        owned.iter().filter(|it| is_own(it)).filter_map(|it| Some((made_for(it)?, it.name()))).collect();

    let (mut told, mut reserved) = (pod.clone(), BTreeSet::new());
    for wanted in pod.view().spec().resource_claims().iter() {
        let (entry, named) = (*wanted.name(), *wanted.resource_claim_name());
        match (wanted.resource_claim_template_name().filter(|_| !recorded.contains_key(entry)), made.get(entry)) {
            (Some(_), Some(claim)) => {
                let status = told.status().resource_claim_statuses().append();
                status.name().set(entry);
                status.resource_claim_name().set(*claim);
            }
            (Some(name), None) => match template(name) {
                Some(template) => plan.actions.push(Action::create(from_template(&template, pod.view(), entry))),
                None => plan.notices.push(failure(stored, format_args!("there is no ResourceClaimTemplate {name:?}"))),
            },
            (None, _) if !stored.node().is_empty() => {
                let name = named.or(recorded.get(entry).copied().flatten()).filter(|name| reserved.insert(*name));
                let usable = name.and_then(&claim).filter(|claim| named.is_some() || is_own(claim));
                plan.actions.extend(usable.and_then(|claim| reserve(&claim, stored)));
            }
            (None, _) => {}
        }
    }
    plan.actions.extend((told != pod).then(|| Action::update_status(told)));
    plan
}

fn from_template(template: &Stored<ResourceClaimTemplate>, pod: v1::Pod<'_>, entry: &str) -> ResourceClaimDraft {
    let (template, mut claim) = (template.view().spec(), ResourceClaimDraft::new());
    let metadata = claim.metadata();
    metadata.namespace().set(pod.metadata().namespace());
    metadata.generate_name().set(prefix(&pod.metadata().name(), entry));
    metadata.labels().set(template.metadata().labels());
    metadata.annotations().set(template.metadata().annotations());
    metadata.annotations().insert(MADE_FOR, entry);
    metadata.owner_references().push(owner_reference::<Pod>(pod.metadata()));
    claim.spec().assign(template.spec());
    claim
}

fn prefix(pod: &str, entry: &str) -> String {
    let whole = format!("{pod}-{entry}-");
    if whole.len() <= LONGEST_PREFIX {
        return whole;
    }
    // Each gives up the same share of its length. A dash must not come to follow a dot.
    let [pod, entry] = [pod, entry].map(|name| name.get(..name.len() * LONGEST_PREFIX / whole.len()).unwrap_or(name));
    format!("{}-{entry}", if pod.is_empty() { "pod" } else { pod.trim_end_matches('.') })
}

fn reserve(stored: &Stored<ResourceClaim>, pod: &Stored<Pod>) -> Option<Action> {
    let mut claim = (stored.summary::<Holders>().has_room && !stored.is_being_deleted()).then(|| stored.decode())?;
    if claim.view().status().reserved_for().iter().any(|consumer| consumer.uid() == pod.uid()) {
        return None;
    }
    let consumer = claim.status().reserved_for().append();
    consumer.resource().set("pods");
    consumer.name().set(pod.name());
    consumer.uid().set(pod.uid());
    Some(Action::update_status(claim))
}

pub(super) fn failure(pod: &Stored<Pod>, why: impl Display) -> Notice {
    Notice::warning(Pod::TYPE, pod, "FailedResourceClaimCreation", format!("A claim cannot be made: {why}"))
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::steps;

    #[test]
    fn a_claim_is_made_once_and_then_recorded_and_reserved() {
        let recorded = "resourceClaimStatuses: [{name: gpu, resourceClaimName: c}]";
        let (allocated, reserved) = (Some("allocation: {}"), Some("allocation: {}, reservedFor: [{uid: u}]"));
        for (template, node, status, claim, expected) in [
            ("t", "''", "", None, "create ResourceClaim p-gpu-"),
            ("t", "''", "phase: Failed", None, ""),
            ("missing", "''", "", None, "FailedResourceClaimCreation"),
            ("t", "''", "", Some(""), "update/status Pod p"),
            ("t", "''", recorded, None, ""),
            ("t", "''", recorded, allocated, ""),
            ("t", "a", recorded, Some(""), ""),
            ("t", "a", recorded, allocated, "update/status ResourceClaim c"),
            ("t", "a", recorded, reserved, ""),
        ] {
            let pod = stored(&format!(
                "{{metadata: {{name: p, uid: u}}, status: {{{status}}}, \
                 spec: {{nodeName: {node}, resourceClaims: [{{name: gpu, resourceClaimTemplateName: {template}}}]}}}}"
            ));
            let claim = claim.map(|status| {
                let metadata =
                    format!("annotations: {{{MADE_FOR}: gpu}}, ownerReferences: [{{uid: u, controller: true}}]");
                stored(&format!("{{metadata: {{name: c, {metadata}}}, status: {{{status}}}}}"))
            });
            let plan = plan(&pod, claim.as_slice(), |_| claim.clone(), |name| (name == "t").then(|| stored("{}")));
            let told = Vec::from_iter(steps(&plan).into_iter().chain(plan.notices.iter().map(|it| it.reason.into())));
            assert_eq!(told.join(", "), expected, "{template} {node} {status}");
        }
    }

    #[test]
    fn long_names_are_both_shortened() {
        assert_eq!(prefix(&"p".repeat(56), &"c".repeat(56)), format!("{}-{}", "p".repeat(28), "c".repeat(28)));
        assert_eq!(prefix(&"a.".repeat(28), &"c".repeat(56)), format!("{}a-{}", "a.".repeat(13), "c".repeat(28)));
    }
}
