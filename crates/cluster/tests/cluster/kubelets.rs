//! The server's side of real nodes, against a kubelet on loopback.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_cluster::Cluster;
use futures_util::{SinkExt, StreamExt};
use http::Request;
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kube::Client;
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::peer::{Peer, Reply, reply};
use crate::{administrator, bare, code, config, create, json, send, until};

const PODS: &str = "/api/v1/namespaces/default/pods";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const MERGE: [(&str, &str); 1] = [("content-type", "application/merge-patch+json")];

async fn kubelet(mut request: Request<Incoming>) -> Reply {
    let line = request.uri().to_string();
    if line.starts_with("/stats/summary") {
        let sample = |name, nanos| {
            let cpu = json!({"time": "2030-01-01T00:00:00Z", "usageNanoCores": nanos});
            json!({"name": name, "cpu": cpu, "memory": {"workingSetBytes": 1 << 20}})
        };
        let pod =
            |name, containers| json!({"podRef": {"namespace": "default", "name": name}, "containers": containers});
        let pods =
            [pod("p", json!([sample("c", 1500)])), pod("unbound", json!([sample("c", 1)])), pod("x", json!(null))];
        return reply(200, json!({"node": sample("", 250_000_000), "pods": pods}));
    } else if line.contains("previous") || line.contains("missing") {
        return reply(400, json!("there is none"));
    } else if line.starts_with("/containerLogs") {
        return reply(200, json!(line));
    }
    let (headers, upgraded) = (request.headers().clone(), hyper::upgrade::on(&mut request));
    let protocol = headers.get("x-stream-protocol-version").map_or("", |name| name.to_str().unwrap()).to_owned();
    let head =
        http::Response::builder().status(101).header("connection", "Upgrade").header("upgrade", &headers["upgrade"]);
    let head = head.header("x-stream-protocol-version", &protocol);
    tokio::spawn(async move {
        let mut socket = TokioIo::new(upgraded.await.unwrap());
        if protocol == "v4.channel.k8s.io" {
            return cat(socket, &line).await;
        }
        socket.write_all(line.as_bytes()).await.unwrap();
        let (mut from, mut to) = tokio::io::split(socket);
        let _ = tokio::io::copy(&mut from, &mut to).await;
    });
    head.body(Default::default()).unwrap()
}

/// Speaks SPDY. When its input ends, it gives its outcome and only then its output.
async fn cat(mut socket: TokioIo<Upgraded>, line: &str) {
    let frame = |first: u32, flags: u32, body: &[u8]| {
        [&first.to_be_bytes(), &(flags << 24 | body.len() as u32).to_be_bytes(), body].concat()
    };
    let (mut headers, mut streams, mut input) = (flate2::write::ZlibDecoder::new(Vec::new()), Vec::new(), Vec::new());
    loop {
        let (first, second) = (socket.read_u32().await.unwrap(), socket.read_u32().await.unwrap());
        let mut body = vec![0; second as usize & 0xff_ffff];
        socket.read_exact(&mut body).await.unwrap();
        if first == 0x8003_0001 {
            headers.write_all(&body[10..]).and_then(|()| headers.flush()).unwrap();
            let type_ = String::from_utf8(std::mem::take(headers.get_mut())[22..].into()).unwrap();
            streams.push((type_, u32::from_be_bytes(body[..4].try_into().unwrap())));
            socket.write_all(&frame(0x8003_0002, 0, &body[..4])).await.unwrap();
        } else if second >> 24 == 1 {
            break;
        } else {
            input.extend(body);
        }
    }
    let id = |type_| streams.iter().find(|stream| stream.0 == type_).unwrap().1;
    if input != b"vanish" {
        let outcome = json!({"status": "Success", "message": line}).to_string();
        let frames = [frame(id("error"), 1, outcome.as_bytes()), frame(id("stdout"), 1, &input)];
        socket.write_all(&frames.concat()).await.unwrap();
    }
    socket.shutdown().await.unwrap();
}

/// Asks for a serving certificate, as the node `node`.
async fn ask(client: &Client, name: &str, node: &str, hosts: &[&str], key: &KeyPair) {
    ask_as(client, &format!("system:node:{node}"), name, node, hosts, key).await;
}

/// With no hosts, it is for a client certificate.
async fn ask_as(client: &Client, maker: &str, name: &str, node: &str, hosts: &[&str], key: &KeyPair) {
    let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(ToString::to_string))).unwrap();
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    let pem = STANDARD.encode(params.serialize_request(key).unwrap().pem().unwrap());
    let (signer, usage) = match hosts {
        [] => ("kubernetes.io/kube-apiserver-client-kubelet", "client auth"),
        _ => ("kubernetes.io/kubelet-serving", "server auth"),
    };
    let spec = json!({"request": pem, "signerName": signer, "usages": ["digital signature", usage]});
    let as_node = [("impersonate-user", maker), ("impersonate-group", "system:nodes")];
    let request = json!({"metadata": {"name": name}, "spec": spec});
    assert_eq!(send(client, &format!("POST {REQUESTS}"), &as_node, request.to_string()).await.status(), 201);
}

/// With the right to ask at all, which only nodes have by themselves.
async fn grant(client: &Client, subresource: &str, kind: &str, subjects: &[&str]) {
    let (rbac, resource) = ("/apis/rbac.authorization.k8s.io/v1", format!("certificatesigningrequests/{subresource}"));
    let resources = ["certificatesigningrequests", &resource];
    let rule = json!({"apiGroups": ["certificates.k8s.io"], "resources": resources, "verbs": ["create"]});
    create(client, &format!("{rbac}/clusterroles"), json!({"metadata": {"name": subresource}, "rules": [rule]})).await;
    let subjects = Vec::from_iter(subjects.iter().map(|name| json!({"kind": kind, "name": name})));
    let role = json!({"kind": "ClusterRole", "name": subresource});
    let binding = json!({"metadata": {"name": subresource}, "roleRef": role, "subjects": subjects});
    create(client, &format!("{rbac}/clusterrolebindings"), binding).await;
}

async fn approved(cluster: &Cluster, client: &Client) -> Vec<Value> {
    cluster.advance(std::time::Duration::from_secs(1)).await.unwrap();
    let all = get(client, REQUESTS).await["items"].take();
    let approved = all.as_array().unwrap().iter().filter(|it| it["status"]["conditions"].is_array());
    approved.map(|it| it["metadata"]["name"].clone()).collect()
}

async fn add_node(client: &Client, name: &str, addresses: &[&str], port: u16) {
    let addresses = Vec::from_iter(addresses.iter().map(|address| json!({"type": "InternalIP", "address": address})));
    let status = json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    create(client, "/api/v1/nodes", json!({"metadata": {"name": name}, "status": status})).await;
}

async fn add_pod(client: &Client, name: &str, node: &str) {
    let spec = json!({"nodeName": node, "containers": [{"name": "c", "image": "i"}]});
    create(client, PODS, json!({"metadata": {"name": name}, "spec": spec})).await;
}

/// The pod `p` is on a node whose kubelet lets in only clients of the cluster's authority.
async fn start() -> (Cluster, Client, Peer) {
    let cluster = bare().controllers("serviceaccount,csrsigning").start().await.unwrap();
    let (client, key) = (administrator(&cluster).await, KeyPair::generate().unwrap());
    ask(&client, "n", "n", &["127.0.0.1"], &key).await;
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    send(&client, &format!("PATCH {REQUESTS}/n/approval"), &MERGE, approval.to_string()).await;
    let signed = until(&client, REQUESTS, "n", |it| it["status"]["certificate"].is_string()).await;
    let pem = STANDARD.decode(signed["status"]["certificate"].as_str().unwrap()).unwrap();
    let authority = pem::encode(&pem::Pem::new("CERTIFICATE", config(&cluster).await.root_cert.unwrap().remove(0)));
    let identity = (CertificateDer::from_pem_slice(&pem).unwrap(), key);
    let peer = Peer::serve_as(Peer::bind().await, identity, Some(&authority), kubelet);
    add_node(&client, "n", &["127.0.0.1"], peer.port).await;
    add_pod(&client, "p", "n").await;
    add_pod(&client, "unbound", "").await;
    (cluster, client, peer)
}

async fn get(client: &Client, path: &str) -> Value {
    json(&send(client, &format!("GET {path}"), &[], "").await)
}

/// Also gives the subprotocol that was chosen.
async fn open(client: &Client, path: &str, protocols: &str) -> (WebSocketStream<TokioIo<Upgraded>>, String) {
    let request = Request::get(format!("{PODS}/{path}")).header("connection", "Upgrade").header("upgrade", "websocket");
    let request = request.header("sec-websocket-version", "13").header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let reply = client.send(request.header("sec-websocket-protocol", protocols).body(Vec::new().into()).unwrap());
    let reply = reply.await.unwrap();
    let chosen = reply.headers()["sec-websocket-protocol"].to_str().unwrap().to_owned();
    let socket = TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    (WebSocketStream::from_raw_socket(socket, Role::Client, None).await, chosen)
}

async fn rest(socket: WebSocketStream<TokioIo<Upgraded>>) -> Vec<Vec<u8>> {
    let messages: Vec<_> =
        socket.map(Result::unwrap).take_while(|it| std::future::ready(!it.is_close())).collect().await;
    messages.into_iter().map(|message| message.into_data().into()).collect()
}

#[tokio::test]
async fn a_log_comes_from_a_kubelet_that_the_cluster_has_vouched_for() {
    let (_cluster, client, _peer) = start().await;
    let asked = get(&client, &format!("{PODS}/p/log?follow=1&tailLines=3&sinceTime=2030-01-01T00:00:00Z")).await;
    assert_eq!(asked, "/containerLogs/default/p/c?follow=true&sinceTime=2030-01-01T00%3A00%3A00Z&tailLines=3");
    let refusal = get(&client, &format!("{PODS}/p/log?previous=true")).await;
    assert_eq!((&refusal["code"], &refusal["message"]), (&json!(400), &json!("\"there is none\"")));
    let (socket, chosen) = open(&client, "p/log", "other, base64.binary.k8s.io").await;
    assert_eq!(chosen, "base64.binary.k8s.io");
    assert_eq!(STANDARD.decode(rest(socket).await.concat()).unwrap(), b"\"/containerLogs/default/p/c\"");

    let stranger = Peer::serve(Peer::bind().await, "127.0.0.1", None, kubelet);
    add_node(&client, "stranger", &["127.0.0.1"], stranger.port).await;
    add_pod(&client, "q", "stranger").await;
    assert!(get(&client, &format!("{PODS}/q/log")).await["message"].as_str().unwrap().contains("UnknownIssuer"));
    assert_eq!(code(&client, &format!("GET {PODS}/q/log?insecureSkipTLSVerifyBackend=true"), &[]).await, 200);
}

#[tokio::test]
async fn a_connection_that_leads_nowhere_is_answered_as_upstream_does() {
    let (_cluster, client, _peer) = start().await;
    add_node(&client, "odd", &["127.0.0.1/?"], 1).await;
    add_pod(&client, "on-odd", "odd").await;
    add_pod(&client, "on-none", "none").await;
    let services = "/api/v1/namespaces/default/services";
    create(&client, services, json!({"metadata": {"name": "s"}, "spec": {"ports": [{"port": 80}]}})).await;
    // It names a pod that does not have this address.
    let address = json!({"ip": "192.0.2.1", "targetRef": {"kind": "Pod", "namespace": "default", "name": "p"}});
    let endpoints = json!({"metadata": {"name": "s"}, "subsets": [{"addresses": [address], "ports": [{"port": 80}]}]});
    create(&client, "/api/v1/namespaces/default/endpoints", endpoints).await;
    for (path, expected) in [
        (format!("{PODS}/unbound/log"), 204),
        (format!("{PODS}/unbound/exec"), 400),
        (format!("{PODS}/p/log?container=d"), 400),
        (format!("{PODS}/p/exec?command=true"), 400),
        (format!("{PODS}/gone/attach"), 404),
        (format!("{PODS}/on-none/log"), 404),
        (format!("{PODS}/on-odd/log"), 500),
        (format!("{PODS}/p/proxy/"), 400),
        (format!("{services}/s:80/proxy/"), 503),
        (format!("{services}/s:81/proxy/"), 503),
        (format!("{services}/gone/proxy/"), 404),
        ("/api/v1/nodes/n/proxy/pods".into(), 400),
    ] {
        assert_eq!(code(&client, &format!("GET {path}"), &[]).await, expected, "{path}");
    }
}

#[tokio::test]
async fn a_command_hears_that_its_input_has_ended_and_its_outcome_comes_last() {
    let (_cluster, client, _peer) = start().await;
    let run = async |command: &str, input: &[u8]| {
        let path = format!("p/exec?stdin=1&stdout=1&command={command}&command=a%26b");
        let (mut socket, chosen) = open(&client, &path, "v5.channel.k8s.io, v4.channel.k8s.io").await;
        assert_eq!(chosen, "v5.channel.k8s.io");
        for message in [[&[0], input].concat(), vec![1, b'x'], vec![255, 0]] {
            socket.send(Message::binary(message)).await.unwrap();
        }
        let mut messages = rest(socket).await;
        let outcome = messages.pop().unwrap();
        assert_eq!(outcome[0], 3);
        (messages, serde_json::from_slice::<Value>(&outcome[1..]).unwrap()["message"].as_str().unwrap().to_owned())
    };
    let line = "/exec/default/p/c?input=1&output=1&command=cat&command=a%26b";
    assert_eq!(run("cat", b"text").await, (vec![vec![1], b"\x01text".into()], line.into()));
    assert!(run("missing", b"").await.1.contains("unable to upgrade connection: \"there is none\""));
    assert!(run("cat", b"vanish").await.1.contains("ended before the command did"));
}

#[tokio::test]
async fn spdy_passes_through_bare_or_inside_a_websocket() {
    let (_cluster, client, _peer) = start().await;
    let request = Request::post(format!("{PODS}/p/portforward?ports=80,81")).header("connection", "Upgrade");
    let reply = client.send(request.header("upgrade", "SPDY/3.1").body(Vec::new().into()).unwrap()).await.unwrap();
    let mut socket = TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    let (want, mut got) = (b"/portForward/default/p?port=80%2C81!", [0; 36]);
    socket.write_all(b"!").await.unwrap();
    socket.read_exact(&mut got).await.unwrap();
    assert_eq!(&got, want);

    let (mut socket, chosen) = open(&client, "p/portforward", "SPDY/3.1+portforward.k8s.io").await;
    assert_eq!(chosen, "SPDY/3.1+portforward.k8s.io");
    assert_eq!(socket.next().await.unwrap().unwrap().into_data(), "/portForward/default/p");
    socket.send(Message::binary("frames")).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap().into_data(), "frames");
}

#[tokio::test]
async fn metrics_come_from_kubelets_and_only_for_their_own_pods() {
    let (_cluster, client, _peer) = start().await;
    let node = get(&client, "/apis/metrics.k8s.io/v1beta1/nodes/n").await;
    assert_eq!(node["usage"], json!({"cpu": "250m", "memory": "1Mi"}));
    let pods = get(&client, "/apis/metrics.k8s.io/v1beta1/pods").await["items"].take();
    assert_eq!(pods.as_array().unwrap().len(), 1);
    assert_eq!(pods[0]["containers"], json!([{"name": "c", "usage": {"cpu": "1500n", "memory": "1Mi"}}]));
}

#[tokio::test]
async fn the_servers_identity_for_kubelets_is_good_for_nothing_else() {
    let cluster = bare().start().await.unwrap();
    let (client, as_it) = (administrator(&cluster).await, [("impersonate-user", "system:apiserver:kubelet-client")]);
    for (path, expected) in [("nodes/n/proxy/", 404), ("nodes/n/status", 403), ("nodes", 403), ("secrets", 403)] {
        assert_eq!(code(&client, &format!("GET /api/v1/{path}"), &as_it).await, expected, "{path}");
    }
}

#[tokio::test]
async fn a_serving_certificate_is_approved_only_for_a_nodes_own_names() {
    let cluster = bare().controllers("csrapproving").start().await.unwrap();
    let (client, key) = (administrator(&cluster).await, KeyPair::generate().unwrap());
    add_node(&client, "a", &["192.0.2.1", "192.0.2.2", "10.96.0.1", "127.0.0.1"], 0).await;
    add_node(&client, "kubernetes", &["192.0.2.2"], 0).await;
    let wrong = [("a", "192.0.2.2"), ("a", "192.0.2.3"), ("a", "10.96.0.1"), ("a", "127.0.0.1"), ("a", "b")];
    for (index, (node, host)) in wrong.into_iter().chain([("kubernetes", "kubernetes")]).enumerate() {
        ask(&client, &format!("wrong-{index}"), node, &[node, host], &key).await;
    }
    ask(&client, "right", "a", &["a", "192.0.2.1"], &key).await;
    assert!(approved(&cluster, &client).await.is_empty());
    grant(&client, "selfnodeserver", "Group", &["system:nodes"]).await;
    assert_eq!(approved(&cluster, &client).await, ["right"]);
}

#[tokio::test]
async fn only_the_control_planes_own_node_is_certified_for_the_apis_address() {
    let cluster = bare().controllers("csrapproving").advertise_address([192, 0, 2, 1].into()).start().await.unwrap();
    let (client, key) = (administrator(&cluster).await, KeyPair::generate().unwrap());
    grant(&client, "selfnodeserver", "Group", &["system:nodes"]).await;
    grant(&client, "nodeclient", "User", &["own-token", "other-token"]).await;
    add_node(&client, "a", &["192.0.2.1"], 0).await;
    ask(&client, "serving", "a", &["a", "192.0.2.1"], &key).await;
    assert!(approved(&cluster, &client).await.is_empty());

    grant(&client, "controlplanenode", "User", &["system:node:a", "own-token"]).await;
    for (token, node) in [("own-token", "a"), ("other-token", "a"), ("other-token", "b")] {
        ask_as(&client, token, &format!("{token}-{node}"), node, &[], &key).await;
    }
    assert_eq!(approved(&cluster, &client).await, ["other-token-b", "own-token-a", "serving"]);
}

#[tokio::test]
async fn the_kubernetes_service_leads_to_the_advertised_address() {
    let cluster = bare().advertise_address([192, 0, 2, 1].into()).start().await.unwrap();
    let client = administrator(&cluster).await;
    let (lists, slices) =
        ("/api/v1/namespaces/default/endpoints", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices");
    let is_right =
        |slice: &Value| slice["endpoints"] == json!([{"addresses": ["192.0.2.1"], "conditions": {"ready": true}}]);
    let port = until(&client, slices, "kubernetes", is_right).await["ports"][0]["port"].take();
    assert!(cluster.url().ends_with(&format!(":{port}")));
    until(&client, lists, "kubernetes", |list| list["subsets"][0]["addresses"][0]["ip"] == "192.0.2.1").await;
    send(&client, &format!("PATCH {slices}/kubernetes"), &MERGE, r#"{"endpoints": []}"#).await;
    until(&client, slices, "kubernetes", is_right).await;

    for address in ["127.0.0.1", "0.0.0.0", "fd00::1"] {
        let refusal = bare().advertise_address(address.parse().unwrap()).start().await.err().unwrap();
        assert!(refusal.to_string().contains("cannot be advertised"), "{refusal}");
    }
}
