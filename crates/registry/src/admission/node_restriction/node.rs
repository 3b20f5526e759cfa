//! What a node may say of itself.

use coracle_api::core::v1::Node;
use coracle_object::{Status, names};
use itertools::Itertools;

use super::{Create, Update, Write};

const KUBELET_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const KUBELET_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

impl Write<'_> {
    pub(super) fn check_node(&self, new: Node<'_>, old: Node<'_>) -> Result<(), Status> {
        match self.attempt.operation {
            Create => {}
            Update => {
                self.require(new.spec().taints() == old.spec().taints(), "is not allowed to modify taints")?;
                let [owners, old_owners] = [new, old].map(|node| node.metadata().owner_references());
                self.require(owners == old_owners, "is not allowed to modify ownerReferences")?;
            }
            _ => return Ok(()),
        }
        let source = new.spec().config_source();
        self.require(source.is_none() || source == old.spec().config_source(), "may not set a configSource")?;

        let [labels, old_labels] = [new, old].map(|node| node.metadata().labels());
        let changed = labels.keys().merge(old_labels.keys()).dedup();
        let reserved = changed.filter(|key| labels.text(key) != old_labels.text(key) && is_reserved(key)).join(", ");
        if reserved.is_empty() {
            Ok(())
        } else {
            Err(self.refuse(format_args!("may not set these labels: {reserved}")))
        }
    }
}

/// Pods that must be kept apart select on these.
fn is_reserved(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |parent| names::is_in_domain(domain, parent);
    ["kubernetes.io", "k8s.io"].into_iter().any(is_under)
        && !KUBELET_DOMAINS.into_iter().any(is_under)
        && !KUBELET_LABELS.contains(&label)
}
