//! Every route that discovery or the index lists is tried with every verb, so a new one is tried as soon as it is served.
//! What gets past authorization must be just what upstream lets past.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Value, json};

use crate::{administrator, bare, create, json, send, until, without_credentials};

const PUBLIC: [&str; 4] = ["/healthz", "/livez", "/readyz", "/version"];
const UNLISTED: [&str; 12] = [
    "/",
    "/index.html",
    "/coracle/v1/",
    "/coracle/v1/clock",
    "/coracle/v1/faults",
    "/coracle/v1/faults/1",
    "/coracle/v1/snapshot",
    "/coracle/v1/version",
    "/coracle/v1/new",
    "/debug/pprof",
    "/logs",
    "/metrics",
];
const FOR_ANY_USER: &str = "
    selfsubjectaccessreviews.authorization.k8s.io create
    selfsubjectreviews.authentication.k8s.io create
    selfsubjectrulesreviews.authorization.k8s.io create";
/// NodeRestriction then holds it to its own.
const FOR_ANY_NODE: &str = "
    certificatesigningrequests.certificates.k8s.io create get list watch
    csidrivers.storage.k8s.io get list watch
    csinodes.storage.k8s.io create
    endpoints get
    events create update patch
    localsubjectaccessreviews.authorization.k8s.io create
    nodes create update patch
    nodes/status update patch
    pods create delete
    pods/eviction create
    pods/status update patch
    resourceslices.resource.k8s.io create
    runtimeclasses.node.k8s.io get list watch
    services get list watch
    subjectaccessreviews.authorization.k8s.io create
    tokenreviews.authentication.k8s.io create";

/// What is asked for, as a resource or a path and a verb, and a request that asks for it.
type Probe = ((String, &'static str), String);

async fn get(client: &Client, path: &str) -> Value {
    json(&send(client, &format!("GET {path}"), &[], "").await)
}

async fn probes(admin: &Client) -> Vec<Probe> {
    let index = get(admin, "/").await;
    let paths = index["paths"].as_array().unwrap().iter().map(|path| path.as_str().unwrap()).chain(UNLISTED);
    let mut probes = Vec::new();
    for path in paths {
        let methods = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
        probes.extend(methods.map(|method| ((path.to_owned(), method), format!("{method} {path}"))));
        if let ["", "api", _] | ["", "apis", _, _] = path.split('/').collect::<Vec<_>>()[..] {
            let listed = get(admin, path).await;
            probes.extend(listed["resources"].as_array().unwrap().iter().flat_map(|one| resource_probes(path, one)));
        }
    }
    probes
}

fn resource_probes(prefix: &str, resource: &Value) -> Vec<Probe> {
    let name = resource["name"].as_str().unwrap();
    let key = prefix
        .strip_prefix("/apis/")
        .map_or(name.to_owned(), |rest| format!("{name}.{}", rest.split_once('/').unwrap().0));
    let scope = if resource["namespaced"] == true { "/namespaces/default" } else { "" };
    let (plural, part) = name.split_at(name.find('/').unwrap_or(name.len()));
    let (all, one) = (format!("{prefix}{scope}/{plural}"), format!("{prefix}{scope}/{plural}/other{part}"));
    let mut requests =
        vec![("get", format!("GET {one}")), ("update", format!("PUT {one}")), ("patch", format!("PATCH {one}"))];
    requests.extend([("delete", format!("DELETE {one}")), ("none", format!("OPTIONS {one}"))]);
    requests.push(("create", format!("POST {}", if part.is_empty() { &all } else { &one })));
    if part.is_empty() {
        requests.extend([("list", format!("GET {all}")), ("list", format!("GET {prefix}/{plural}"))]);
        requests
            .extend([("watch", format!("GET {all}?watch")), ("watch", format!("GET {prefix}/watch{scope}/{plural}"))]);
        requests.push(("deletecollection", format!("DELETE {all}")));
    }
    requests.into_iter().map(|(verb, request)| ((key.clone(), verb), request)).collect()
}

async fn gets_past(client: &Client, authorization: &str, line: &str) -> bool {
    let (method, url) = line.split_once(' ').unwrap();
    let request = http::Request::builder().method(method).uri(url).header("authorization", authorization);
    let reply = client.send(request.body(Vec::new().into()).unwrap()).await.unwrap();
    if reply.status() != 403 {
        return true;
    }
    // Admission refuses with the same code, in other words.
    let body = reply.into_body().collect().await.unwrap().to_bytes();
    method != "HEAD" && !String::from_utf8_lossy(&body).contains(r#"\" cannot "#)
}

fn is_listed(table: &str, (what, verb): &(String, &str)) -> bool {
    table.lines().map(str::split_whitespace).any(|mut words| words.next() == Some(what) && words.any(|it| it == *verb))
}

fn is_open_upstream(who: &str, asked @ (what, verb): &(String, &str)) -> bool {
    let is_discovery =
        ["/api", "/apis", "/openapi"].iter().any(|root| what == root || what.starts_with(&format!("{root}/")));
    *verb == "GET" && PUBLIC.contains(&what.as_str())
        || !who.is_empty() && (*verb == "GET" && is_discovery || is_listed(FOR_ANY_USER, asked))
        || who == "node" && is_listed(FOR_ANY_NODE, asked)
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_open_that_upstream_closes() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&tokens, "user,ann,1\nnode,system:node:node-1,2,system:nodes\n").unwrap();
    let cluster = bare().nodes(1).token_auth_file(tokens.path()).start().await.unwrap();
    let (admin, client) = (administrator(&cluster).await, without_credentials(&cluster).await);
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "a.io", "scope": "Namespaced", "names": {"plural": "pods", "kind": "Pod"}, "versions": [version]});
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    create(&admin, definitions, json!({"metadata": {"name": "pods.a.io"}, "spec": spec})).await;
    until(&admin, definitions, "pods.a.io", |it| it["status"]["conditions"][1]["status"] == "True").await;

    let probes = probes(&admin).await;
    for sample in ["pods/exec", "pods/status.a.io", "deployments/scale.apps", "/openid/v1/jwks"] {
        assert!(probes.iter().any(|((what, _), _)| what == sample), "{sample} is not walked");
    }
    for who in ["", "user", "node"] {
        let (client, authorization) = (&client, &format!("Bearer {who}"));
        let tried = futures_util::stream::iter(&probes)
            .map(|(asked, line)| async move { (line, gets_past(client, authorization, line).await, asked) });
        let tried: Vec<_> = tried.buffer_unordered(4).collect().await;
        let wrong = tried.into_iter().filter(|(_, is_open, asked)| *is_open != is_open_upstream(who, asked));
        assert_eq!(BTreeMap::from_iter(wrong.map(|(line, is_open, _)| (line, is_open))), BTreeMap::new(), "{who:?}");
    }
}
