//! The definitions, and what is said of objects as they are written.

use coracle_cluster::Cluster;

use crate::{Bed, builder, loose_definition};

const POLICIES: &str = "authorizationpolicies.security.istio.io";

#[tokio::test]
async fn without_the_mesh_there_is_no_trace_of_it() {
    let bed = Bed::of(Cluster::builder()).await;
    let sign = |bed: &Bed| bed.get("Namespace", "kube-system")["metadata"]["labels"]["coracle.mesh/enabled"].clone();
    assert!(sign(&bed).is_null() && sign(&Bed::new().await) == "true");
    assert!(bed.cluster.mesh_address().is_none() && !bed.cluster.registry().catalog().all().any(|it| it.is_custom()));
    assert!(bed.get("Namespace", "istio-system").is_null() && bed.get("ConfigMap", "istio-ca-root-cert").is_null());
}

#[tokio::test]
async fn a_users_definition_is_left_alone_and_what_it_let_in_fails_closed() {
    let folder = tempfile::tempdir().unwrap();
    let bed = Bed::of(Cluster::builder().data_dir(folder.path())).await;
    bed.apply(&loose_definition("security.istio.io", "AuthorizationPolicy", "authorizationpolicies", "Namespaced"))
        .await;
    let policy = "{kind: AuthorizationPolicy, metadata: {name: a}, spec: {action: DENY, rules: [
        {to: [{operation: {ports: [http]}}]}, {from: [{source: {fromALaterIstio: [x]}}]}]}}";
    bed.apply(policy).await;
    let theirs = bed.get("CustomResourceDefinition", POLICIES);
    bed.cluster.shutdown().await;

    let bed = Bed::of(builder().data_dir(folder.path())).await;
    assert_eq!(bed.get("CustomResourceDefinition", POLICIES), theirs);
    assert_eq!(bed.cluster.registry().catalog().stored().filter(|served| served.is_custom()).count(), 5);
    assert_eq!(bed.proxy().await.policy("default/a").unwrap().rules, [Default::default(), Default::default()]);
    assert_eq!(bed.apply(&policy.replace("name: a", "name: a, labels: {still: writable}")).await.len(), 2);
}

#[tokio::test]
async fn a_snapshot_from_a_cluster_without_a_mesh_gets_the_kinds_and_the_same_root_back() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Cluster::builder().nodes(0).start().await.unwrap().save_snapshot(file.path()).await.unwrap();
    let bed = Bed::new().await;
    let root = bed.root();
    bed.cluster.restore_snapshot(file.path()).await.unwrap();
    bed.settle().await;
    assert_eq!(bed.root(), root);
    bed.apply("{kind: AuthorizationPolicy, metadata: {name: a}}").await;
    assert!(bed.proxy().await.policy("default/a").is_some());
}

#[tokio::test]
async fn what_has_no_meaning_is_refused_and_what_ztunnel_cannot_do_brings_a_warning() {
    let bed = Bed::new().await;
    let (policy, peer) = ("AuthorizationPolicy", "PeerAuthentication");
    for (kind, spec, is_refused, phrase) in [
        (policy, "rules: [{to: [{operation: {ports: ['0']}}]}]", true, "to[0].operation.ports: \"0\" is no port"),
        (policy, "rules: [{from: [{source: {notIpBlocks: [10/8]}}]}]", true, "is no IP address"),
        (policy, "rules: [{from: [{source: {principals: ['spiffe://a/b']}}]}]", true, "without spiffe://"),
        (policy, "rules: [{from: [{source: {principals: ['a/*/b']}}]}]", true, "first or last"),
        (policy, "rules: [{from: [{source: {principals: [shop/cart]}}]}]", true, "DOMAIN/ns/NAMESPACE"),
        (policy, "rules: [{from: [{source: {namespaces: ['shop, bank']}}]}]", true, "no namespace can"),
        (policy, "rules: [{from: [{source: {serviceAccounts: ['shop:cart']}}]}]", true, "neither NAME"),
        (policy, "action: DENY", true, "denies nothing"),
        (policy, "rules: [{from: [{source: {}}]}]", true, "is empty"),
        (policy, "rules: [{when: [{key: source.ip}]}]", true, "neither values"),
        (policy, "selector: {matchLabels: {app: '*'}}", true, "no workload can have"),
        (policy, "action: MAYBE", true, "spec.action"),
        (policy, "rules: [{to: [{operation: {paths: [/]}}]}]", false, "this rule allows nothing"),
        (policy, "action: DENY, rules: [{when: [{key: 'request.headers[a]', values: [b]}]}]", false, "as if that"),
        (policy, "action: CUSTOM, provider: {name: p}", false, "is not enforced"),
        (policy, "action: DENY, targetRefs: [{kind: Service, name: s}]", false, "only a waypoint"),
        (peer, "portLevelMtls: {'80': {mode: STRICT}}", true, "with a selector"),
        (peer, "mtls: {mode: DISABLE}", false, "acts as PERMISSIVE"),
        ("ServiceEntry", "hosts: ['*']", true, "no DNS name"),
        ("ServiceEntry", "hosts: [a], endpoints: [{address: 192.0.2.1}]", true, "NONE uses no endpoints"),
        ("ServiceEntry", "hosts: [a], exportTo: ['.']", false, "every namespace"),
        ("WorkloadEntry", "weight: 1", true, "an address or a network"),
        ("WorkloadEntry", "address: 'unix:///s'", false, "Unix socket"),
        ("WorkloadGroup", "template: {}, probe: {tcpSocket: {port: 1}}", false, "only a sidecar"),
    ] {
        let outcome = bed.write(&format!("{{kind: {kind}, metadata: {{name: x}}, spec: {{{spec}}}}}")).await;
        assert_eq!(outcome.is_err(), is_refused, "{spec}: {outcome:?}");
        let said = outcome.map_or_else(|status| status.to_string(), |warnings| warnings.concat());
        assert!(said.contains(phrase), "{spec}: {said}");
    }
}

#[tokio::test]
async fn each_policy_says_whether_it_is_enforced_in_full() {
    let bed = Bed::new().await;
    let condition = |kind, name| {
        let condition = &bed.get(kind, name)["status"]["conditions"][0];
        ["type", "status", "reason", "observedGeneration"]
            .map(|key| condition[key].to_string())
            .join(" ")
            .replace('"', "")
    };
    let policy =
        "{kind: AuthorizationPolicy, metadata: {name: a}, spec: {rules: [{to: [{operation: {hosts: ['1']}}]}]}}";
    bed.apply(policy).await;
    assert_eq!(condition("AuthorizationPolicy", "a"), "ZtunnelAccepted False UnsupportedValue 1");
    assert_eq!(bed.apply(&policy.replace("hosts", "ports")).await, [""; 0]);
    assert_eq!(condition("AuthorizationPolicy", "a"), "ZtunnelAccepted True Accepted 2");
    bed.apply("{kind: AuthorizationPolicy, metadata: {name: b, annotations: {istio.io/dry-run: 'true'}}}").await;
    assert_eq!(condition("AuthorizationPolicy", "b"), "ZtunnelAccepted False DryRun 1");

    bed.apply("{kind: PeerAuthentication, metadata: {name: a}, spec: {mtls: {mode: PERMISSIVE}}}").await;
    bed.apply("{kind: PeerAuthentication, metadata: {name: b}, spec: {mtls: {mode: STRICT}}}").await;
    assert_eq!(condition("PeerAuthentication", "b"), "ZtunnelAccepted False Superseded 1");
    bed.delete("PeerAuthentication", "a").await;
    assert_eq!(condition("PeerAuthentication", "b"), "ZtunnelAccepted True Accepted 1");
}
