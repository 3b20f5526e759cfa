//! The rules by which nodes are filtered and scored, one to a file. Each is made for one template, and is left out if
//! it has nothing to say of it.

mod claims;
mod disks;
mod images;
mod node_rules;
mod pod_affinity;
mod ports;
mod preferences;
mod resources;
mod spread;
mod tally;

use crate::cluster::{Cluster, Node, NodeId};
use crate::pod::{Footprint, Peer, Template};
use crate::refusal::Refusal;
use crate::surroundings::Surroundings;

/// The best score that a plugin gives, before its weight.
const FULL_MARKS: i64 = 100;

/// What depends on one node alone is asked once, and again only when that node takes a pod. What depends on other nodes
/// is asked for every pod, but only of one node in each cohort: the nodes whose [`Plugin::traits`] are all equal.
#[expect(unused_variables, reason = "a default that does nothing still names what it is given")]
pub(crate) trait Plugin<'a> {
    /// Adds the reasons for which the node is out, by itself and its load.
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {}

    /// The weighted score of the node by itself and its load.
    fn score(&self, node: Node<'_>) -> i64 {
        0
    }

    /// Adds all that the two methods below can tell this node from another by. That must stay as it is while pods go to
    /// other nodes.
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {}

    /// The reason for which the node is out for now, by what is on other nodes.
    fn filter_in_context(&self, node: Node<'_>) -> Option<Refusal<'a>> {
        None
    }

    /// Adds to each finalist the weighted score that it earns by comparison with the rest.
    fn compare(&self, finalists: &mut [Finalist<'_>]) {}

    /// Learns that a pod of the template has gone to this node.
    fn placed(&mut self, node: Node<'_>) {}

    /// Filters from now on as if another pod had left this node, or had come back to it.
    fn suppose(&mut self, shift: &Shift<'_>) {}
}

/// A move that preemption tries out.
pub(crate) struct Shift<'a> {
    pub(crate) node: NodeId,
    pub(crate) peer: &'a Peer,
    pub(crate) footprint: &'a Footprint,
    /// 1 or -1.
    pub(crate) pods: i64,
    pub(crate) cluster: &'a Cluster,
}

/// The best node of a cohort that has passed every filter.
pub(crate) struct Finalist<'a> {
    pub(crate) node: Node<'a>,
    pub(crate) cohort_size: usize,
    pub(crate) score: i64,
}

pub(crate) type Plugins<'a> = Vec<Box<dyn Plugin<'a> + 'a>>;

/// In upstream's order, since the first to refuse a node gives the reason.
pub(crate) fn all<'a>(template: &'a Template, surroundings: &'a Surroundings<'_>, cluster: &Cluster) -> Plugins<'a> {
    let (mut plugins, volumes) = (by_node_alone(template), surroundings.volumes.as_ref());
    let others = [
        boxed(volumes.and_then(|volumes| claims::SoleUse::new(volumes, cluster))),
        boxed(volumes.map(claims::Volumes)),
        boxed(surroundings.devices.as_ref().map(claims::Devices)),
        boxed(spread::Required::new(template, cluster)),
        boxed(pod_affinity::Required::new(template, cluster)),
        boxed(Some(preferences::SoftTaints::new(template))),
        boxed(preferences::PreferredNodes::new(template)),
        boxed(spread::Preferred::new(template, &surroundings.kin, cluster)),
        boxed(pod_affinity::Preferred::new(template, cluster)),
        boxed(images::Locality::new(template, cluster)),
    ];
    plugins.extend(others.into_iter().flatten());
    plugins
}

/// Those that count no pods on other nodes, and so are cheap to make for a few.
pub(crate) fn with_claims<'a>(template: &'a Template, surroundings: &'a Surroundings<'_>) -> Plugins<'a> {
    let Surroundings { volumes, devices, .. } = surroundings;
    let others = [boxed(volumes.as_ref().map(claims::Volumes)), boxed(devices.as_ref().map(claims::Devices))];
    by_node_alone(template).into_iter().chain(others.into_iter().flatten()).collect()
}

/// Those that cost nothing to make, because they need only the template.
pub(crate) fn by_node_alone(template: &Template) -> Plugins<'_> {
    let plugins = [
        boxed(Some(node_rules::NodeRules(&template.placement))),
        boxed(ports::HostPorts::new(&template.footprint)),
        boxed(Some(resources::Resources(&template.footprint))),
        boxed(disks::InlineDisks::new(&template.footprint)),
    ];
    plugins.into_iter().flatten().collect()
}

/// Whether the node passes [`Plugin::filter`] of each. If not, `refusals` holds the reasons.
pub(crate) fn passes<'a>(plugins: &Plugins<'a>, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) -> bool {
    refusals.clear();
    plugins.iter().all(|plugin| {
        plugin.filter(node, refusals);
        refusals.is_empty()
    })
}

pub(crate) fn refusal_in_context<'a>(plugins: &Plugins<'a>, node: Node<'_>) -> Option<Refusal<'a>> {
    plugins.iter().find_map(|plugin| plugin.filter_in_context(node))
}

/// Whether the node passes both kinds of filter. If not, `refusals` holds the reasons.
pub(crate) fn fits<'a>(plugins: &Plugins<'a>, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) -> bool {
    if passes(plugins, node, refusals) {
        refusals.extend(refusal_in_context(plugins, node));
    }
    refusals.is_empty()
}

fn boxed<'a>(plugin: Option<impl Plugin<'a> + 'a>) -> Option<Box<dyn Plugin<'a> + 'a>> {
    Some(Box::new(plugin?))
}
