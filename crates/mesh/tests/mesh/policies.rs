//! What ztunnel is sent for policies, and what it will decide.

use coracle_mesh::wire::security::{Action, Scope};
use coracle_mesh::{Verdict, can_reach};
use serde_json::Value;

use crate::{Bed, json, pod};

const ENROLLED: &str = "annotations: {ambient.istio.io/redirection: enabled}";

fn client(is_enrolled: bool) -> Value {
    json(&pod(1, &format!("namespace: shop, {}", if is_enrolled { ENROLLED } else { "" }), "serviceAccountName: cart"))
}

fn server() -> Value {
    json(&pod(2, &format!("namespace: bank, labels: {{app: ledger}}, {ENROLLED}"), ""))
}

/// Each is `NAMESPACE/NAME` and the fields of a spec. The first is the oldest.
fn objects(policies: &[(&str, &str)]) -> Vec<Value> {
    let object = |(age, (name, spec)): (usize, &(&str, &str))| {
        let ((namespace, name), created) = (name.split_once('/').unwrap(), format!("2030-01-01T00:00:0{age}Z"));
        json(&format!(
            "{{metadata: {{namespace: {namespace}, name: {name}, creationTimestamp: '{created}'}}, spec: {{{spec}}}}}"
        ))
    };
    policies.iter().enumerate().map(object).collect()
}

/// `allowed by NAME[RULE]`
fn outline(Verdict { is_allowed, decider, .. }: Verdict) -> String {
    let by = decider.map(|it| format!(" by {}{}", it.name, it.rule.map_or(String::new(), |rule| format!("[{rule}]"))));
    format!("{}{}", if is_allowed { "allowed" } else { "refused" }, by.unwrap_or_default())
}

fn authorized(policies: &[(&str, &str)], is_enrolled: bool) -> String {
    outline(can_reach(&objects(policies), &[], &client(is_enrolled), &server(), 80).unwrap())
}

#[test]
fn each_field_matches_as_it_does_in_ztunnel() {
    for (rule, for_enrolled, for_plain) in [
        ("", true, true),
        ("from: [{source: {principals: [cluster.local/ns/shop/sa/cart]}}]", true, false),
        ("from: [{source: {principals: ['*/sa/other']}}, {source: {principals: ['*/sa/cart']}}]", true, false),
        ("from: [{source: {notPrincipals: ['*']}}]", false, true),
        ("from: [{source: {namespaces: ['sh*'], notIpBlocks: [10.0.0.1]}}]", false, false),
        ("from: [{source: {serviceAccounts: [shop/cart]}}]", true, false),
        ("from: [{source: {serviceAccounts: [cart]}}]", false, false),
        ("from: [{source: {trustDomains: [cluster.local]}}]", true, false),
        ("from: [{source: {notTrustDomains: [cluster]}}]", true, true),
        ("from: [{source: {ipBlocks: [10.0.0.0/31]}}], to: [{operation: {ports: ['80']}}]", true, true),
        ("to: [{operation: {notPorts: ['80']}}]", false, false),
        ("when: [{key: destination.ip, values: [10.0.0.2]}, {key: source.namespace, notValues: [shop]}]", false, true),
    ] {
        let policy = format!("rules: [{{{rule}}}]");
        let verdicts = [true, false].map(|is_enrolled| authorized(&[("bank/a", &policy)], is_enrolled));
        assert_eq!(
            verdicts,
            [for_enrolled, for_plain].map(|is| if is { "allowed by a[0]" } else { "refused" }),
            "{rule}"
        );
    }
}

#[test]
fn what_ztunnel_cannot_test_counts_against_the_connection() {
    for rule in [
        "to: [{operation: {paths: [/admin]}}]",
        "to: [{operation: {notMethods: [GET], ports: ['80']}}]",
        "to: [{operation: {ports: ['81']}}, {operation: {hosts: [h]}}]",
        "to: [{operation: {ports: ['81', http]}}]",
        "from: [{source: {remoteIpBlocks: [192.0.2.0/24]}}]",
        "from: [{source: {principals: ['*'], trustDomains: [other]}}]",
        "when: [{key: 'request.auth.claims[iss]', values: [x]}]",
    ] {
        let [allow, deny] = ["ALLOW", "DENY"].map(|action| format!("action: {action}, rules: [{{{rule}}}]"));
        assert_eq!(
            [allow, deny].map(|spec| authorized(&[("bank/a", &spec)], true)),
            ["refused", "refused by a[0]"],
            "{rule}"
        );
    }
    let elsewhere = objects(&[("bank/a", "action: DENY, rules: [{to: [{operation: {paths: [/], ports: ['81']}}]}]")]);
    let verdict = can_reach(&elsewhere, &[], &client(true), &server(), 80).unwrap();
    assert!(
        verdict.is_allowed && verdict.is_tunnelled && verdict.caveats[0].contains("operation.paths"),
        "{verdict:?}"
    );
}

#[test]
fn a_deny_wins_and_only_policies_that_reach_the_destination_count() {
    let (deny, ledger) = ("action: DENY, rules: [{}]", "selector: {matchLabels: {app: ledger}}");
    for (policies, wanted) in [
        (vec![], "allowed"),
        (vec![("bank/a", "")], "refused"),
        (vec![("bank/a", "action: DENY")], "allowed"),
        (vec![("bank/a", "rules: [{to: [{operation: {paths: [/]}}]}, {}]")], "allowed by a[1]"),
        (vec![("bank/a", "rules: [{}]"), ("istio-system/d", deny)], "refused by d[0]"),
        (vec![("istio-system/d", &format!("{ledger}, {deny}"))], "refused by d[0]"),
        (vec![("shop/d", deny), ("shop/e", &format!("{ledger}, {deny}"))], "allowed"),
        (vec![("bank/d", &format!("selector: {{matchLabels: {{app: other}}}}, {deny}"))], "allowed"),
    ] {
        assert_eq!(authorized(&policies, true), wanted, "{policies:?}");
    }
    let mut policies = objects(&[("bank/d", deny)]);
    let outside = json(&pod(2, "namespace: bank", ""));
    assert!(can_reach(&policies, &[], &client(true), &outside, 80).unwrap().is_allowed);
    policies[0]["metadata"]["annotations"] = json("istio.io/dry-run: 'true'");
    assert!(can_reach(&policies, &[], &client(true), &server(), 80).unwrap().is_allowed);
    policies[0]["spec"]["rules"] = 1.into();
    assert!(can_reach(&policies, &[], &client(true), &server(), 80).unwrap_err().contains("AuthorizationPolicy \"d\""));
}

#[test]
fn a_pod_that_waits_for_its_proxy_is_cut_off_both_ways() {
    let waiting = json(&pod(3, "name: w, annotations: {ambient.istio.io/redirection: pending}", ""));
    for (from, to) in [(&waiting, &server()), (&client(true), &waiting)] {
        let verdict = can_reach(&[], &[], from, to, 80).unwrap();
        assert!(!verdict.is_allowed && verdict.reason.starts_with("w is cut off"), "{verdict:?}");
    }
}

#[test]
fn the_nearest_stated_mode_decides_whether_a_port_takes_plaintext() {
    let (strict, permissive) = ("mtls: {mode: STRICT}", "mtls: {mode: PERMISSIVE}");
    let own = |rest: &str| format!("selector: {{matchLabels: {{app: ledger}}}}, {rest}");
    let at_80 = |mode: &str| own(&format!("portLevelMtls: {{'80': {{mode: {mode}}}}}"));
    for (policies, wanted) in [
        (vec![("istio-system/m", strict), ("bank/ns", "")], ["refused by m", "refused by m"]),
        (vec![("istio-system/m", strict), ("bank/ns", permissive)], ["allowed", "allowed"]),
        (vec![("bank/z", strict), ("bank/a", permissive)], ["refused by z", "refused by z"]),
        (vec![("bank/ns", permissive), ("bank/w", &own(strict))], ["refused by w", "refused by w"]),
        (vec![("istio-system/w", &own(strict))], ["allowed", "allowed"]),
        (vec![("bank/w", &at_80("STRICT"))], ["refused by w", "allowed"]),
        (vec![("bank/ns", strict), ("bank/w", &at_80("DISABLE"))], ["allowed", "refused by ns"]),
        (vec![("bank/ns", strict), ("bank/w", &at_80("UNSET"))], ["refused by ns", "refused by ns"]),
    ] {
        let verdict =
            |is_enrolled, port| can_reach(&[], &objects(&policies), &client(is_enrolled), &server(), port).unwrap();
        assert_eq!([80, 81].map(|port| outline(verdict(false, port))), wanted, "{policies:?}");
        assert!(verdict(true, 80).is_allowed);
    }
}

#[tokio::test]
async fn a_workload_lists_the_policies_that_select_it_and_its_guard_against_plaintext() {
    let (bed, selector) = (Bed::new().await, "selector: {matchLabels: {app: web}}");
    bed.apply(&pod(1, "name: p, labels: {app: web}", "")).await;
    bed.apply(&pod(2, "name: q", "")).await;
    for (kind, metadata, spec) in [
        ("AuthorizationPolicy", "name: all, namespace: istio-system", "action: DENY, rules: [{}]"),
        ("AuthorizationPolicy", "name: some, namespace: istio-system", selector),
        ("AuthorizationPolicy", "name: local, annotations: {istio.io/dry-run: 'true'}", ""),
        ("AuthorizationPolicy", "name: audit", "action: AUDIT"),
        ("PeerAuthentication", "name: mesh, namespace: istio-system", "mtls: {mode: STRICT}"),
        ("PeerAuthentication", "name: own", &format!("{selector}, portLevelMtls: {{'90': {{mode: PERMISSIVE}}}}")),
    ] {
        bed.apply(&format!("{{kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}")).await;
    }
    let proxy = bed.proxy().await;
    let (with_ports, strict) =
        ("default/converted_peer_authentication_own", "istio-system/istio_converted_static_strict");
    assert_eq!(proxy.workload("default/p").policies, [with_ports, "istio-system/some"]);
    assert_eq!(proxy.workload("default/q").policies, [strict]);
    let sent = |name| proxy.policy(name).map(|policy| (policy.scope(), policy.action(), policy.dry_run));
    assert_eq!(sent("istio-system/all"), Some((Scope::Global, Action::Deny, false)));
    assert_eq!(sent("default/local"), Some((Scope::Namespace, Action::Allow, true)));
    assert_eq!(sent(strict), Some((Scope::WorkloadSelector, Action::Deny, false)));
    assert_eq!(sent("default/audit"), None);
    assert_eq!(proxy.policy(with_ports).unwrap().rules[0].clauses[0].matches[0].not_ports, [90]);
}
