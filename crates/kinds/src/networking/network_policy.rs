use coracle_api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyDraft, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec, shape,
};
use coracle_api::{At, IntOrText};
use coracle_object::{Value, names};

use crate::shared::label_selector::{print_label_selector, validate_label_selector};
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::shared::network::{PROTOCOLS, legacy_cidr, port_number, port_number_or_name, warn_cidr};
use crate::table::{Column, or_none};
use crate::{Context, Problems, Resource, Strategy, Warnings};

const DIRECTIONS: [&str; 2] = ["Ingress", "Egress"];

pub(super) struct NetworkPolicies;

impl Strategy for NetworkPolicies {
    type Shape = shape::NetworkPolicy;

    const RESOURCE: Resource = Resource { short_names: &["netpol"], ..Resource::namespaced("networkpolicies") };

    fn default(&self, policy: &mut NetworkPolicyDraft) {
        let spec = policy.spec();
        let directions = if spec.egress().is_set() { &DIRECTIONS } else { &DIRECTIONS[..1] };
        spec.policy_types().or(directions.to_vec());
        spec.ingress().iter_mut().flat_map(|rule| rule.ports().iter_mut()).for_each(|port| port.protocol().or("TCP"));
        spec.egress().iter_mut().flat_map(|rule| rule.ports().iter_mut()).for_each(|port| port.protocol().or("TCP"));
    }

    fn prepare_create(&self, policy: &mut NetworkPolicyDraft, _: &Context<'_>) {
        policy.metadata().generation().set(1);
    }

    fn prepare_update(&self, policy: &mut NetworkPolicyDraft, old: NetworkPolicy<'_>, _: &Context<'_>) {
        let spec = policy.view().spec();
        next_generation_if(spec != old.spec() || has_empty_list(&spec.into()), policy.metadata());
    }

    fn validate(&self, policy: NetworkPolicy<'_>, problems: &mut Problems) {
        validate_metadata(policy.metadata(), names::dns_subdomain, problems);
        let spec = policy.spec();
        validate_label_selector(spec.pod_selector(), problems);
        ports(spec).for_each(|port| validate_port(port, problems));
        peers(spec).for_each(|peer| validate_peer(peer, problems));
        if spec.policy_types().len() > DIRECTIONS.len() {
            return problems.invalid(spec.policy_types(), "may have at most two items");
        }
        for direction in spec.policy_types().iter() {
            problems.always(direction).one_of(&DIRECTIONS);
        }
    }

    fn warn(&self, policy: NetworkPolicy<'_>, _: Option<NetworkPolicy<'_>>, warnings: &mut Warnings) {
        for block in peers(policy.spec()).filter_map(|peer| *peer.ip_block()) {
            warn_cidr(block.cidr(), warnings);
            block.except().iter().for_each(|range| warn_cidr(range, warnings));
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let selector = |policy: NetworkPolicy<'_>| or_none(print_label_selector(Some(policy.spec().pod_selector())));
        vec![Column::name(), Column::text("Pod-Selector", "The pods that it applies to.", selector), Column::age()]
    }
}

/// Storage forgets an `[]`, and upstream then counts it as a change each time that it is sent.
fn has_empty_list(value: &Value) -> bool {
    match value.as_list() {
        Some(items) => items.is_empty() || items.iter().any(has_empty_list),
        None => value.as_map().is_some_and(|record| record.values().iter().any(has_empty_list)),
    }
}

fn ports(spec: NetworkPolicySpec<'_>) -> impl Iterator<Item = NetworkPolicyPort<'_>> {
    let inward = spec.ingress().iter().flat_map(|rule| rule.ports().iter());
    inward.chain(spec.egress().iter().flat_map(|rule| rule.ports().iter()))
}

fn peers(spec: NetworkPolicySpec<'_>) -> impl Iterator<Item = NetworkPolicyPeer<'_>> {
    let inward = spec.ingress().iter().flat_map(|rule| rule.from().iter());
    inward.chain(spec.egress().iter().flat_map(|rule| rule.to().iter()))
}

fn validate_port(port: NetworkPolicyPort<'_>, problems: &mut Problems) {
    problems.optional(port.protocol()).one_of(&PROTOCOLS);
    problems.optional(port.port()).check(port_number_or_name);
    let end = problems.optional(port.end_port());
    match *port.port() {
        Some(IntOrText::Int(start)) => end.must(|end| end >= start, "may not be below `port`").check(port_number),
        _ => end.must(|_| false, "may be set only when `port` is a number"),
    };
}

fn validate_peer(peer: NetworkPolicyPeer<'_>, problems: &mut Problems) {
    let selectors = [peer.pod_selector(), peer.namespace_selector()];
    selectors.into_iter().filter_map(At::get).for_each(|selector| validate_label_selector(selector, problems));
    if let Some(block) = *peer.ip_block() {
        validate_block(block, problems);
    }
    match (selectors.iter().any(|selector| selector.is_some()), peer.ip_block().is_some()) {
        (false, false) => problems.required(peer, "must have a selector or an `ipBlock`"),
        (true, true) => problems.forbidden(peer, "may not have both a selector and an `ipBlock`"),
        _ => {}
    }
}

fn validate_block(block: IPBlock<'_>, problems: &mut Problems) {
    problems.require(block.cidr()).check(legacy_cidr);
    let Ok(whole) = legacy_cidr(&block.cidr()) else { return };
    for exception in block.except().iter() {
        problems.always(exception).check(|text| {
            let part = legacy_cidr(text)?;
            let is_within = whole.contains(&part) && part.prefix_len() > whole.prefix_len();
            names::ensure(is_within, "must be a strict subset of `cidr`")
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    /// The problems of an egress rule, in which `_` stands for the first item of its `list`.
    fn judge(list: &str, fields: &str) -> String {
        let created = Trial::of(NetworkPolicies).create(&format!("spec: {{egress: [{{{list}: [{{{fields}}}]}}]}}"));
        created.problems.join(",").replace(&format!("spec.egress[0].{list}[0]"), "_")
    }

    #[test]
    fn it_governs_egress_only_if_it_has_rules_for_it() {
        let trial = Trial::of(NetworkPolicies);
        assert_eq!(trial.create("spec: {egress: []}").at("spec.policyTypes"), r#"["Ingress"]"#);
        let created = trial.create("spec: {egress: [{ports: [{}]}]}");
        assert_eq!(created.at("spec.policyTypes"), r#"["Ingress","Egress"]"#);
        assert_eq!(created.at("spec.egress.0.ports.0.protocol"), r#""TCP""#);
        trial.judges(&[
            ("spec: {policyTypes: [Egress, a]}", &["NotSupported spec.policyTypes[1]"]),
            ("spec: {policyTypes: [a, b, c]}", &["Invalid spec.policyTypes"]),
            ("spec: {ingress: [{from: [{}]}]}", &["Required spec.ingress[0].from[0]"]),
        ]);
    }

    #[test]
    fn a_range_of_ports_begins_at_a_number() {
        for (port, problems) in [
            ("port: 80, endPort: 80", ""),
            ("port: 80, endPort: 79", "Invalid _.endPort"),
            ("port: 0, endPort: 65536", "Invalid _.endPort,Invalid _.port"),
            ("port: http, endPort: 80", "Invalid _.endPort"),
            ("endPort: 80, protocol: tcp", "Invalid _.endPort,NotSupported _.protocol"),
        ] {
            assert_eq!(judge("ports", port), problems, "for {port}");
        }
    }

    #[test]
    fn a_peer_is_selected_pods_or_a_block_of_addresses() {
        for (peer, problems) in [
            ("podSelector: {}, namespaceSelector: {}", ""),
            ("namespaceSelector: {matchLabels: {a: '!'}}", "Invalid _.namespaceSelector.matchLabels"),
            ("podSelector: {}, ipBlock: {}", "Forbidden _,Required _.ipBlock.cidr"),
            ("ipBlock: {cidr: a, except: [a]}", "Invalid _.ipBlock.cidr"),
            ("ipBlock: {cidr: 10.0.0.1/8, except: [10.1.0.0/16]}", ""),
        ] {
            assert_eq!(judge("to", peer), problems, "for {peer}");
        }
        for exception in ["10.0.0.0/8", "11.0.0.0/16", "'fd00::/64'", "a"] {
            let peer = format!("ipBlock: {{cidr: 10.0.0.0/8, except: [{exception}]}}");
            assert_eq!(judge("to", &peer), "Invalid _.ipBlock.except[0]");
        }
        let odd = "spec: {ingress: [{from: [{ipBlock: {cidr: 10.0.0.1/8, except: [10.01.0.0/16]}}]}]}";
        assert_eq!(Trial::of(NetworkPolicies).create(odd).warnings.len(), 2);
    }

    #[test]
    fn an_empty_list_is_a_new_generation_each_time() {
        let generation = |spec: &str| {
            let old = "{metadata: {generation: 1}, spec: {ingress: [{}]}}";
            Trial::of(NetworkPolicies).update(old, &format!("spec: {{{spec}}}")).at("metadata.generation")
        };
        let specs = ["ingress: [{}], podSelector: {}", "", "ingress: [{from: []}]"];
        assert_eq!(specs.map(generation), ["1", "2", "2"]);
    }

    #[test]
    fn its_row_shows_its_pods() {
        let rows = ["", "spec: {podSelector: {matchLabels: {b: c}}}"].map(|text| Trial::of(NetworkPolicies).row(text));
        assert_eq!(rows, ["a | <none> | <unknown>", "a | b=c | <unknown>"]);
    }
}
