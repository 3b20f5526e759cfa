//! The numbered nodes that a cluster is started with.

use std::collections::BTreeSet;

use coracle_api::NODE_LEASE_NAMESPACE;
use coracle_api::coordination::v1::shape::Lease;
use coracle_api::core::v1::{NodeDraft, shape::Node};
use coracle_control::Action;
use coracle_object::{Status, ToText, text};
use coracle_policy::placement::Taint;
use coracle_registry::{PodRanges, Registry, Stored};
use futures_util::future::try_join_all;
use jiff::Timestamp;

use crate::NODE_ANNOTATION;
use crate::host::PodRange;
use crate::node::{Machine, register, report};

/// Twice upstream's limit. It leaves pod ranges over for nodes that others make.
pub const MAX_NODES: usize = 10_000;

/// Marks the nodes that are made here, which are the only ones that are removed here.
const NUMBERED: &str = "coracle.sim/numbered";
const BATCH: usize = 512;

/// Makes whichever of `node-1` to `node-{count}` are missing, and removes those beyond that it made before.
/// It gives them their pod ranges, so it must finish before the controller that does so for other nodes starts.
pub async fn provision(registry: &Registry, count: usize) -> Result<(), Status> {
    let (nodes, leases) = (registry.objects::<Node>(), registry.objects::<Lease>());
    let (missing, surplus) = differences(&nodes.all(), count);
    let stale_leases = surplus.iter().filter_map(|node| leases.get(NODE_LEASE_NAMESPACE, node.name()));
    // The Leases go first, since once a node is gone nothing here leads to its Lease.
    perform(registry, stale_leases.map(|lease| Action::delete::<Lease>(&lease)).collect()).await?;
    perform(registry, surplus.iter().map(|node| Action::delete::<Node>(node)).collect()).await?;
    if missing.is_empty() {
        return Ok(());
    }

    let (mut free, now) = (registry.free_pod_ranges(), registry.clock().now());
    for numbers in missing.chunks(BATCH) {
        let create = |number: &usize| numbered_node(*number, &free.take()?, now).map(Action::create);
        let creates = numbers.iter().map(create).collect::<Option<_>>();
        perform(registry, creates.ok_or_else(|| Status::bad_request("other nodes have taken every pod range"))?)
            .await?;
        let made = numbers.iter().filter_map(|number| nodes.get("", &text!("node-{number}")));
        perform(registry, made.filter_map(|node| without_admission_taint(node.decode())).collect()).await?;
    }
    Ok(())
}

/// The numbers that have no node, and the nodes that are to go.
fn differences(nodes: &[Stored<Node>], count: usize) -> (Vec<usize>, Vec<Stored<Node>>) {
    let number = |node: &Stored<Node>| {
        let number = node.name().strip_prefix("node-").filter(|digits| !digits.starts_with('0'));
        number?.parse::<usize>().ok()
    };
    let present: BTreeSet<_> = nodes.iter().filter_map(number).collect();
    let beyond = nodes.iter().filter(|node| number(node).is_some_and(|number| number > count));
    let surplus = beyond.filter(|node| is_numbered(node));
    ((1..=count).filter(|number| !present.contains(number)).collect(), surplus.cloned().collect())
}

pub(crate) fn is_numbered(node: &Stored<Node>) -> bool {
    node.decode().view().metadata().annotations().contains_key(NUMBERED)
}

fn numbered_node(number: usize, ranges: &PodRanges, now: Timestamp) -> Option<NodeDraft> {
    let (mut node, range) = (NodeDraft::new(), PodRange(*ranges.0.first()?));
    node.spec().pod_cidr().set(range.0.to_smolstr());
    node.spec().pod_cidrs().extend(ranges.0.iter().map(ToText::to_smolstr));
    node.metadata().name().set(text!("node-{number}"));
    node.metadata().annotations().extend([(NODE_ANNOTATION, "true"), (NUMBERED, "true")]);
    register(&mut node, range);
    let machine = Machine::of(node.view());
    report(&mut node, &machine, range, now);
    Some(node)
}

/// Admission taints a new node until the lifecycle controller has seen it Ready. These must take pods without that.
fn without_admission_taint(mut node: NodeDraft) -> Option<Action> {
    let is_tainted = node.view().spec().taints().iter().any(|taint| taint.key() == Taint::NOT_READY);
    node.spec().taints().retain(|taint| taint.key() != Taint::NOT_READY);
    is_tainted.then(|| Action::update(node))
}

async fn perform(registry: &Registry, actions: Vec<Action>) -> Result<(), Status> {
    let identity = crate::identity();
    for together in actions.chunks(BATCH) {
        try_join_all(together.iter().map(|action| action.perform(registry, &identity.user, identity.manager))).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn only_nodes_that_were_made_here_are_removed() {
        let ours = |name| stored(&format!("metadata: {{name: {name}, annotations: {{{NUMBERED}: 'true'}}}}"));
        let theirs = |name| stored(&format!("metadata: {{name: {name}}}"));
        let nodes =
            [ours("node-1"), theirs("node-02"), theirs("node-3"), ours("node-4"), theirs("node-5"), ours("copy")];
        for (count, missing, surplus) in
            [(0, &[][..], &["node-1", "node-4"][..]), (3, &[2], &["node-4"]), (6, &[2, 6], &[])]
        {
            let found = differences(&nodes, count);
            assert_eq!((&found.0[..], &Vec::from_iter(found.1.iter().map(|node| node.name()))[..]), (missing, surplus));
        }
    }
}
