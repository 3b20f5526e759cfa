use std::collections::BTreeSet;

use coracle_api::At;
use coracle_api::core::v1::{Node, NodeSystemInfo, shape};

use crate::table::{Column, joined, or_none};

pub(super) fn all() -> Vec<Column<shape::Node>> {
    let runtime = |node: Node<'_>| or_unknown(system(node).container_runtime_version());
    vec![
        Column::name(),
        Column::text("Status", "Whether it is ready, and whether it takes new pods.", status),
        Column::text("Roles", "The roles that its labels name.", roles),
        Column::age(),
        Column::text("Version", "Its kubelet's version.", |node| system(node).kubelet_version().to_string()),
        Column::text("Internal-IP", "Its first internal address.", |node| address(node, "InternalIP")).wide(),
        Column::text("External-IP", "Its first external address.", |node| address(node, "ExternalIP")).wide(),
        Column::text("OS-Image", "Its operating system.", |node| or_unknown(system(node).os_image())).wide(),
        Column::text("Kernel-Version", "Its kernel.", |node| or_unknown(system(node).kernel_version())).wide(),
        Column::text("Container-Runtime", "What runs its containers.", runtime).wide(),
    ]
}

fn system(node: Node<'_>) -> NodeSystemInfo<'_> {
    node.status().node_info()
}

fn or_unknown(text: At<'_, &str>) -> String {
    if text.is_empty() { "<unknown>" } else { *text }.to_owned()
}

fn status(node: Node<'_>) -> String {
    let readiness = match node.status().conditions().iter().rfind(|condition| condition.type_() == "Ready") {
        Some(ready) if ready.status() == "True" => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    format!("{readiness}{}", if *node.spec().unschedulable() { ",SchedulingDisabled" } else { "" })
}

fn roles(node: Node<'_>) -> String {
    let labels = node.metadata().labels();
    let in_keys = labels.keys().filter_map(|key| key.strip_prefix("node-role.kubernetes.io/"));
    let roles: BTreeSet<_> = in_keys.chain(labels.text("kubernetes.io/role")).filter(|role| !role.is_empty()).collect();
    or_none(joined(roles))
}

fn address(node: Node<'_>, type_: &str) -> String {
    let found = node.status().addresses().iter().find(|address| address.type_() == type_);
    found.map_or("<none>", |address| *address.address()).to_owned()
}

#[cfg(test)]
mod tests {
    use crate::core::node::Nodes;
    use crate::testing::Trial;

    #[test]
    fn a_row_shows_readiness_roles_and_addresses() {
        let unknown = "<unknown> | <unknown> | <unknown>";
        assert_eq!(
            Trial::of(Nodes).row(""),
            format!("a | Unknown | <none> | <unknown> |  | <none> | <none> | {unknown}")
        );
        let node = "{metadata: {labels: {node-role.kubernetes.io/b: '', kubernetes.io/role: c}}, \
                    spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: Unknown}], \
                    addresses: [{type: InternalIP, address: 10.0.0.1}], nodeInfo: {kubeletVersion: v1}}}";
        let want = format!("a | NotReady,SchedulingDisabled | b,c | <unknown> | v1 | 10.0.0.1 | <none> | {unknown}");
        assert_eq!(Trial::of(Nodes).row(node), want);
    }
}
