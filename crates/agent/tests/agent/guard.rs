use coracle_agent::access::guard::Guard;
use coracle_agent::access::{Access, Grant};
use coracle_agent::error::Code;
use kube::client::Body;

const PODS: &str = "/api/v1/namespaces/shop/pods";

fn verdict(guard: &Guard, line: &str) -> Result<(), Code> {
    let (method, rest) = line.split_once(' ').unwrap();
    let (path, body) =
        rest.split_once(' ').map_or((rest, Body::empty()), |(path, body)| (path, body.as_bytes().to_vec().into()));
    let request = http::Request::builder().method(method).uri(path.replace("PODS", PODS)).body(body).unwrap();
    guard.check(&request).map_err(|error| error.code)
}

#[test]
fn a_route_is_classed_by_the_place_of_its_parts() {
    let guard = Guard::new(Access::default());
    let reads = [
        "GET PODS/exec",
        "GET /api/v1/namespaces/proxy/pods/a/log",
        "GET /apis/rbac.authorization.k8s.io/v1/clusterroles/system:node",
        "GET /apis/rbac.authorization.k8s.io/v1/clusterroles/a%20b",
        "POST /apis/authentication.k8s.io/v1/selfsubjectreviews",
        "PATCH PODS/a?dryRun=All {}",
        "DELETE PODS/a?dryRun=All",
    ];
    let writes = [
        "GET PODS/a/exec",
        "GET PODS/a/attach?dryRun=All",
        "GET PODS/a/portforward",
        "POST PODS?x=dryRun=All {}",
        "DELETE PODS/a?dryRun=All {}",
    ];
    let neither = [
        "GET PODS/a/proxy",
        "GET PODS/a/log/more",
        "GET PODS/a/%65xec",
        "GET PODS/a%2Fexec",
        "GET PODS/a%252Fexec",
        "GET PODS/../secrets",
        "GET PODS//exec",
        "GET /api/v1/proxy/nodes/a",
        "GET /api/v1/watch/secrets",
        "GET /logs",
        "GET https://other.test/version",
        "POST /version",
        "DELETE PODS",
        "PUT /api/v1/namespaces/shop/finalize {}",
    ];
    for (lines, expected) in
        [(&reads[..], Ok(())), (&writes, Err(Code::ReadOnly)), (&neither, Err(Code::EffectUnclassified))]
    {
        lines.iter().for_each(|line| assert_eq!(verdict(&guard, line), expected, "{line}"));
    }
}

#[test]
fn a_write_needs_both_its_grant_and_a_confirmed_plan() {
    let guard = Guard::new(Access { grants: [Grant::Write].into(), ..Access::default() });
    assert_eq!(verdict(&guard, "POST PODS {}"), Err(Code::ReadOnly));
    let confirmed = guard.for_plan([Grant::Write, Grant::Delete]);
    assert_eq!(verdict(&confirmed, "POST PODS {}"), Ok(()));
    for line in [
        "DELETE PODS/a",
        "POST PODS/a/eviction {}",
        "PATCH PODS/a/ephemeralcontainers {}",
        "POST /api/v1/namespaces/a/serviceaccounts/a/token {}",
    ] {
        assert_eq!(verdict(&confirmed, line), Err(Code::CapabilityUnavailable), "{line}");
    }
}

#[test]
fn a_limit_on_namespaces_lets_through_only_reads_of_kinds_that_have_none() {
    let guard = Guard::new(Access { namespaces: vec!["shop".into()], ..Access::default() });
    guard.note_cluster_wide("", "nodes");
    ["GET PODS", "GET /api/v1/nodes", "GET /api/v1/namespaces/shop"]
        .iter()
        .for_each(|line| assert_eq!(verdict(&guard, line), Ok(())));
    for line in ["GET /api/v1/pods", "GET /api/v1/namespaces/other/pods", "PATCH /api/v1/nodes/a?dryRun=All {}"] {
        assert_eq!(verdict(&guard, line), Err(Code::CapabilityUnavailable), "{line}");
    }
}
