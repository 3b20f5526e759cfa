mod annotations;
mod columns;

use coracle_api::core::v1::{Node, NodeDraft, NodeSpec, NodeSpecDraft, shape};
use coracle_merge::Scope;
use coracle_object::{Problem, ProblemKind, ToText, names};

use self::annotations::validate_scheduler_annotations;
use crate::seen::Seen;
use crate::shared::metadata::{validate_finalizers, validate_name};
use crate::shared::network::{legacy_cidr, warn_cidr};
use crate::shared::resources::{round_resources, validate_amount};
use crate::shared::taints::validate_taints;
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

pub(super) struct Nodes;

impl Strategy for Nodes {
    type Shape = shape::Node;

    const RESOURCE: Resource =
        Resource { short_names: &["no"], scope: Scope::Except(&["status"]), ..Resource::cluster_wide("nodes") };

    const SELECTABLE: &[Selectable<Self::Shape>] =
        &[("spec.unschedulable", |node| node.spec().unschedulable().to_smolstr())];

    fn default(&self, node: &mut NodeDraft) {
        align_pod_cidrs(node.spec());
        let status = node.status();
        round_resources(status.capacity());
        round_resources(status.allocatable());
        let given = status.clone();
        status.allocatable().or(given.view().capacity());
    }

    /// A kubelet registers with its status, so that stays. Dynamic kubelet configuration is no more.
    fn prepare_create(&self, node: &mut NodeDraft, _: &Context<'_>) {
        node.spec().config_source().clear();
        node.status().config().clear();
    }

    fn prepare_update(&self, node: &mut NodeDraft, old: Node<'_>, _: &Context<'_>) {
        node.spec().config_source().clear();
        node.status().assign(old.status());
    }

    fn validate(&self, node: Node<'_>, problems: &mut Problems) {
        validate_name(node.metadata(), names::dns_subdomain, problems);
        validate_any_write(node, problems);
        validate_pod_cidrs(node.spec(), problems);
        // Upstream reports both of these under `metadata`.
        let metadata = node.metadata().place();
        validate_taints(node.spec().taints().at(metadata.child("taints")), problems);
        let swap = node.status().node_info().swap().or_blank().at(metadata.child("nodeSwapStatus"));
        problems.optional(swap.capacity()).positive();
    }

    fn validate_update(&self, node: Node<'_>, old: Node<'_>, problems: &mut Problems) {
        self.validate(node, problems);
        validate_addresses(node, problems);
        let (spec, old) = (node.spec(), old.spec());
        if !old.pod_cidrs().is_empty() && spec.pod_cidrs() != old.pod_cidrs() {
            problems.forbidden(spec.pod_cidrs(), "node updates may not change podCIDR once it is set");
        }
        if !old.provider_id().is_empty() && spec.provider_id() != old.provider_id() {
            problems.forbidden(spec.provider_id(), "node updates may not change providerID once it is set");
        }
        if spec.external_id() != old.external_id() {
            problems.forbidden(spec.external_id(), "may not be updated");
        }
    }

    fn warn(&self, node: Node<'_>, _: Option<Node<'_>>, warnings: &mut Warnings) {
        if !node.spec().external_id().is_empty() {
            warnings.about(node.spec().external_id(), "deprecated, and read by nothing");
        }
        node.spec().pod_cidrs().iter().for_each(|range| warn_cidr(range, warnings));
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns::all()
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::Node> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, node: &mut NodeDraft, old: Node<'_>, _: &Context<'_>) {
        node.spec().assign(old.spec());
        node.status().config().clear();
    }

    fn validate(&self, node: Node<'_>, _: Node<'_>, problems: &mut Problems) {
        validate_any_write(node, problems);
        validate_addresses(node, problems);
    }
}

/// `podCIDR` is the first of `podCIDRs`. If they disagree, the client knows only the older field, and that wins.
fn align_pod_cidrs(spec: &mut NodeSpecDraft) {
    let given = spec.clone();
    let (single, first) = (given.view().pod_cidr(), given.view().pod_cidrs().first());
    if single.is_empty() {
        spec.pod_cidr().set(first);
    } else if first != Some(single) {
        spec.pod_cidrs().set([single]);
    }
}

fn validate_any_write(node: Node<'_>, problems: &mut Problems) {
    validate_finalizers(node.metadata(), problems);
    validate_scheduler_annotations(node.metadata().annotations(), problems);
    for list in [node.status().capacity(), node.status().allocatable()] {
        for (name, amount) in list.iter() {
            validate_amount(name, amount.at(list.place().dotted_key(name)), problems);
        }
    }
}

fn validate_pod_cidrs(spec: NodeSpec<'_>, problems: &mut Problems) {
    let ranges = spec.pod_cidrs();
    for range in ranges.iter() {
        problems.always(range).check(legacy_cidr);
    }
    if ranges.len() > 1 {
        let families: Result<Vec<bool>, _> =
            ranges.texts().map(|range| legacy_cidr(range).map(|range| range.addr().is_ipv4())).collect();
        if families.is_err() {
            let problem = Problem::required(ranges.place().to_string(), "the family of an invalid range is unknown");
            problems.push(Problem { kind: ProblemKind::Internal, ..problem });
        }
        if !matches!(families.as_deref(), Ok([first, second]) if first != second) {
            problems.invalid(ranges, "may hold at most one range of each IP family");
        }
    }
}

/// Upstream does not ask this of a new node.
fn validate_addresses(node: Node<'_>, problems: &mut Problems) {
    let mut seen = Seen::new();
    for address in node.status().addresses().iter() {
        if !seen.insert((*address.type_(), *address.address())) {
            problems.duplicate(address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn the_two_pod_range_fields_agree() {
        for (spec, want) in [
            ("{podCIDR: a}", r#"{"podCIDR":"a","podCIDRs":["a"]}"#),
            ("{podCIDRs: [a, b]}", r#"{"podCIDR":"a","podCIDRs":["a","b"]}"#),
            ("{podCIDR: b, podCIDRs: [a, b]}", r#"{"podCIDR":"b","podCIDRs":["b"]}"#),
        ] {
            assert_eq!(Trial::of(Nodes).create(&format!("spec: {spec}")).at("spec"), want);
        }
    }

    #[test]
    fn a_new_one_keeps_its_status_but_no_dynamic_configuration() {
        let created = Trial::of(Nodes).create("{spec: {configSource: {}}, status: {capacity: {cpu: 1u}, config: {}}}");
        assert_eq!(created.at("spec"), "{}");
        assert_eq!(created.at("status"), r#"{"allocatable":{"cpu":"1m"},"capacity":{"cpu":"1m"}}"#);
    }

    #[test]
    fn ranges_taints_and_amounts_are_checked() {
        Trial::of(Nodes).judges(&[
            ("spec: {podCIDRs: ['fd00::/64', 10.0.0.0/24]}", &[]),
            ("spec: {podCIDRs: [10.0.0.0/24, 10.0.1.0/24]}", &["Invalid spec.podCIDRs"]),
            (
                "spec: {podCIDRs: [10.0.0.0/24, x]}",
                &["Internal spec.podCIDRs", "Invalid spec.podCIDRs", "Invalid spec.podCIDRs[1]"],
            ),
            ("spec: {taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}]}", &[]),
            (
                "spec: {taints: [{key: a, effect: NoExecute}, {key: a, effect: NoExecute}, {key: b, value: '!'}]}",
                &[
                    "Duplicate metadata.taints[1]",
                    "Invalid metadata.taints[2].value",
                    "Required metadata.taints[2].effect",
                ],
            ),
            ("status: {capacity: {pods: 1.5}, allocatable: {cpu: 1.5}}", &["Invalid status.capacity.pods"]),
            ("status: {nodeInfo: {swap: {capacity: 0}}}", &["Invalid metadata.nodeSwapStatus.capacity"]),
        ]);
        assert_eq!(Trial::of(Nodes).create("spec: {podCIDR: 10.0.0.1/24, externalID: x}").warnings.len(), 2);
    }

    #[test]
    fn what_identifies_it_is_set_once() {
        let (trial, set) = (Trial::of(Nodes), "spec: {podCIDR: 10.0.0.0/24, providerID: p}");
        trial.judges_updates("", &[(set, &[]), ("spec: {externalID: x}", &["Forbidden spec.externalID"])]);
        trial.judges_updates(set, &[("", &["Forbidden spec.podCIDRs", "Forbidden spec.providerID"])]);
    }

    #[test]
    fn its_status_lists_each_address_once() {
        let twice = "status: {addresses: [{type: A, address: a}, {type: B, address: a}, {type: A, address: a}]}";
        Trial::of(Nodes).judges_statuses("spec: {providerID: p}", &[(twice, &["Duplicate status.addresses[2]"])]);
        assert_eq!(Trial::of(Nodes).selected(""), "spec.unschedulable=false");
    }
}
