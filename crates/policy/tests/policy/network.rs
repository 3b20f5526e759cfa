use coracle_api::core::v1::{NamespaceDraft, PodDraft};
use coracle_api::networking::v1::NetworkPolicyDraft;
use coracle_policy::network::{Connection, Decision, Network, Party, Pod, Policy, Protocol};

/// `NAMESPACE/APP`, or an address. The app `agent` is on the host's network.
fn pod(name: &str) -> Option<Pod> {
    let (namespace, app) = name.split_once('/')?;
    let (address, http, is_agent) = (if app == "web" { 1 } else { 2 }, 8000 + app.len(), app == "agent");
    let node = if namespace == "shop" { 1 } else { 2 };
    let text = format!(
        "metadata: {{namespace: {namespace}, name: {app}, labels: {{app: {app}}}}}
spec: {{nodeName: n{node}, hostNetwork: {is_agent}, containers: [{{ports: [{{name: http, containerPort: {http}}}]}}]}}
status: {{podIPs: [{{ip: 10.0.{node}.{address}}}], hostIPs: [{{ip: 192.0.2.{node}}}]}}"
    );
    Some(Pod::of(PodDraft::from_yaml(&text).unwrap().view()))
}

/// What each end says of `FROM TO PROTOCOL PORT`, under policies in `shop` that are named by their positions.
fn judge(specs: &[&str], connection: &str) -> String {
    let policy = |(name, spec)| {
        let text = format!("{{metadata: {{namespace: shop, name: p{name}}}, spec: {{{spec}}}}}");
        Policy::of(NetworkPolicyDraft::from_yaml(&text).unwrap().view())
    };
    let policies: Vec<_> = specs.iter().enumerate().map(policy).collect();
    let namespaces = ["shop", "ops"]
        .map(|name| (name, NamespaceDraft::from_yaml(&format!("metadata: {{labels: {{team: {name}}}}}")).unwrap()));
    let labels = namespaces.iter().map(|(name, it)| (*name, it.view().metadata().labels().as_map()));
    let words: Vec<_> = connection.split(' ').collect();
    let pods = [pod(words[0]), pod(words[1])];
    let [from, to] =
        [0, 1].map(|end| pods[end].as_ref().map_or_else(|| Party::Address(words[end].parse().unwrap()), Party::Pod));
    let (protocol, port) = (Protocol::named(words[2]).unwrap(), words[3].parse().unwrap());
    let verdict = Network::new(&policies, labels).judge(Connection { from, to, protocol, port });
    let said = [&verdict.egress, &verdict.ingress].map(|decision| match decision {
        Decision::Open => "open".to_owned(),
        Decision::Local => "local".to_owned(),
        Decision::Allowed { policy, rule } => format!("{}[{rule}]", policy.name),
        Decision::Denied { policies } => policies.iter().map(|policy| format!("!{}", policy.name)).collect(),
    });
    assert_eq!(verdict.is_allowed(), !said.concat().contains('!'));
    said.join(" ")
}

#[track_caller]
fn check(specs: &[&str], cases: &[(&str, &str)]) {
    for (connection, want) in cases {
        assert_eq!(judge(specs, connection), *want, "{connection}");
    }
}

#[test]
fn an_empty_list_of_rules_allows_only_the_pod_itself_and_its_node() {
    check(&[], &[("ops/db shop/web tcp 80", "open open")]);
    check(
        &["policyTypes: [Ingress, Egress]"],
        &[
            ("shop/db shop/web tcp 80", "!p0 !p0"),
            ("ops/db ops/web tcp 80", "open open"),
            ("shop/web shop/web tcp 80", "local local"),
            ("192.0.2.1 shop/web tcp 80", "open local"),
            ("shop/web 192.0.2.1 udp 53", "local open"),
            ("shop/agent shop/web tcp 80", "open local"),
            ("ops/agent shop/web tcp 80", "open !p0"),
            ("ops/web shop/agent tcp 80", "open open"),
        ],
    );
}

#[test]
fn policies_add_up_and_the_deciding_rule_is_named() {
    let web = "podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: 1}]}, {ports: [{port: 2}]}]";
    check(
        &["", web],
        &[
            ("ops/db shop/web tcp 2", "open p1[1]"),
            ("ops/db shop/web tcp 3", "open !p0!p1"),
            ("shop/web shop/db tcp 2", "open !p0"),
        ],
    );
    check(&["ingress: [{}]"], &[("203.0.113.1 shop/db sctp 9", "open p0[0]")]);
    check(&["policyTypes: [Egress], ingress: [{ports: [{port: 1}]}]"], &[("ops/db shop/db tcp 2", "open open")]);
}

#[test]
fn selectors_in_one_peer_must_both_match() {
    let (web, ops) = ("podSelector: {matchLabels: {app: web}}", "namespaceSelector: {matchLabels: {team: ops}}");
    for (peers, allowed) in [
        (format!("{{{web}}}"), &["shop/web"][..]),
        (format!("{{{ops}}}"), &["ops/web", "ops/db"]),
        (format!("{{{web}, {ops}}}"), &["ops/web"]),
        (format!("{{{web}}}, {{{ops}}}"), &["shop/web", "ops/web", "ops/db"]),
        ("{namespaceSelector: {}}".to_owned(), &["shop/web", "ops/web", "ops/db"]),
        ("{}".to_owned(), &[]),
    ] {
        let spec = format!("ingress: [{{from: [{peers}]}}]");
        let sources = ["shop/web", "ops/web", "ops/db", "ops/agent", "203.0.113.1"].into_iter();
        let found = sources.filter(|from| judge(&[&spec], &format!("{from} shop/db tcp 80")) == "open p0[0]");
        assert_eq!(found.collect::<Vec<_>>(), allowed, "{peers}");
    }
}

#[test]
fn a_block_leaves_out_its_exceptions() {
    check(
        &["policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.0.2.2/32, 10.9.0.0/16]}}]}]"],
        &[
            ("shop/web 10.8.0.1 tcp 80", "p0[0] open"),
            ("shop/web 10.9.0.1 tcp 80", "!p0 open"),
            ("shop/web 2001:db8::1 tcp 80", "!p0 open"),
            ("shop/web ops/web tcp 80", "p0[0] open"),
            ("shop/web ops/db tcp 80", "!p0 open"),
        ],
    );
}

#[test]
fn ports_are_ranges_whole_protocols_or_the_destinations_names() {
    let ports = "[{ports: [{port: http}]}, {ports: [{protocol: UDP, port: 5, endPort: 7}, {protocol: SCTP}]}]";
    check(
        &[&format!("ingress: {ports}, egress: {ports}")],
        &[
            ("shop/web shop/db tcp 8002", "p0[0] p0[0]"),
            ("shop/web shop/db tcp 8003", "!p0 !p0"),
            ("shop/web shop/db udp 8002", "!p0 !p0"),
            ("shop/web 203.0.113.1 tcp 8002", "!p0 open"),
            ("shop/web shop/db udp 7", "p0[1] p0[1]"),
            ("shop/web shop/db udp 8", "!p0 !p0"),
            ("shop/web shop/db tcp 6", "!p0 !p0"),
            ("shop/web shop/db sctp 65535", "p0[1] p0[1]"),
        ],
    );
}
