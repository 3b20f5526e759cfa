//! `can-reach`.

use super::*;

fn pod(namespace: &str, name: &str, annotations: &str) -> String {
    let spec = "{containers: [{name: a, image: a, ports: [{name: sql, containerPort: 5432}]}]}";
    let metadata =
        format!("{{namespace: {namespace}, name: {name}, labels: {{app: {name}}}, annotations: {{{annotations}}}}}");
    format!("---\n{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {spec}}}\n")
}

#[track_caller]
fn check(desk: &Desk, question: &str, allowed: bool, rule: &str) {
    let answer = desk.json(&format!("can-reach {question}"));
    assert_eq!((&answer["allowed"], string(&answer["rule"])), (&json!(allowed), rule), "{answer}");
}

#[test]
fn the_answer_names_the_network_policy_that_decides() {
    let desk = Desk::new(&[]);
    desk.given("{apiVersion: v1, kind: Namespace, metadata: {name: data}}");
    desk.advance("0");
    desk.given(&(pod("default", "web", "") + &pod("default", "other", "") + &pod("data", "db", "")));
    check(&desk, "default/web data/db 5432", true, "none, as no policy applies");
    desk.given(
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: data, name: guard}, spec: {ingress: [\
         {ports: [{port: 80}]}, {ports: [{port: sql}], from: [{podSelector: {matchLabels: {app: web}}, \
         namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}]}]}}",
    );
    check(&desk, "web data/db sql", true, "NetworkPolicy data/guard ingress[1]");
    for question in ["other data/db 5432", "web data/db 5433", "web data/db 5432 --protocol udp"] {
        check(&desk, question, false, "NetworkPolicy data/guard");
    }
    assert_eq!(
        ["web data/db 0", "web data/absent 1"].map(|it| desk.code(&format!("can-reach {it}"))),
        ["USAGE", "RESOURCE_NOT_FOUND"]
    );
}

#[test]
fn within_the_mesh_its_policies_decide_and_network_policy_sees_the_tunnel() {
    let desk = Desk::new(&["--mesh-listen", "127.0.0.1:0"]);
    desk.advance("0");
    let enrolled = "ambient.istio.io/redirection: enabled";
    desk.given(&(pod("default", "web", enrolled) + &pod("default", "plain", "") + &pod("default", "db", enrolled)));
    desk.given(
        "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: strict}, spec: {mtls: {mode: STRICT}}}
---
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: shut}, spec: {action: DENY, \
         rules: [{to: [{operation: {ports: ['22']}}]}]}}",
    );
    check(&desk, "web db 5432", true, "none, as no policy applies");
    check(&desk, "web db 22", false, "AuthorizationPolicy default/shut rules[0]");
    check(&desk, "plain db 5432", false, "PeerAuthentication default/strict");
    desk.given("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: sql}, spec: {ingress: [{ports: [{port: 5432}]}]}}");
    check(&desk, "web db 5432", false, "NetworkPolicy default/sql");
}
