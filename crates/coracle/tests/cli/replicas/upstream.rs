//! Coracle and upstream's own programs, on one etcd at the same time.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use itertools::Itertools;
use serde_json::json;

use super::api::name_of;
use super::*;

const KINDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/replicas/kinds.yaml");
const SERVICES: &str = "/api/v1/namespaces/default/services";
const ENCRYPTED: &str = "--encryption-provider-config=encryption.yaml";

impl Site {
    fn encrypt(&self, resources: &str, provider: &str) {
        let key = format!("{{{provider}: {{keys: [{{name: k, secret: {}}}]}}}}", STANDARD.encode([7; 32]));
        let heading = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration";
        self.0.write(
            "encryption.yaml",
            format!("{heading}\nresources: [{{resources: ['{resources}'], providers: [{key}]}}]"),
        );
    }

    async fn kube_apiserver(&self, port: u16) -> Server {
        let flags = format!(
            "{ETCD} {ENCRYPTED} --secure-port={port} --advertise-address=10.7.0.9 --token-auth-file=tokens.csv
             --tls-cert-file=leaf.crt --tls-private-key-file=leaf.key --client-ca-file=ca.crt --authorization-mode=RBAC
             --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://kubernetes.default.svc.cluster.local
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key"
        );
        let mut command = self.0.command("kube-apiserver");
        command.args(flags.split_whitespace());
        let server = self.server(command, &format!("127.0.0.1:{port}"));
        eventually("kube-apiserver is ready", async || server.is_ready().await).await;
        server
    }

    fn write_kubeconfig(&self, port: u16) {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "ca.crt"});
        let config = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": {"token": "admin"}}]});
        self.0.write("config", config.to_string());
    }
}

/// Makes an object of every kind that is stored.
pub(super) async fn fill(site: &Site, port: u16) {
    site.write_kubeconfig(port);
    site.0.kubectl(&format!("create --validate=false -f {KINDS}"));
    let api = site.api(&format!("127.0.0.1:{port}"), "admin");
    for (path, kind) in [("namespaces/default/widgets", "Widget"), ("gadgets", "Gadget")] {
        let path = format!("/apis/a.test/v1/{path}");
        let object =
            json!({"apiVersion": "a.test/v1", "kind": kind, "metadata": {"name": "x"}, "data": [1.5, null, "<é>"]});
        eventually("its kind is served", async || api.send("POST", &path, &object).await.0 == 201).await;
    }
}

/// Every list that discovery leads to.
async fn everything(api: &Api) -> BTreeMap<String, Vec<Value>> {
    let (groups, mut all) = (api.get("/apis").await, BTreeMap::new());
    let versions = groups["groups"].as_array().unwrap().iter().flat_map(|group| group["versions"].as_array().unwrap());
    let versions = versions.map(|version| format!("/apis/{}", version["groupVersion"].as_str().unwrap()));
    for version in versions.chain(["/api/v1".into()]).filter(|version| !version.contains("metrics.k8s.io")) {
        let resources = api.get(&version).await;
        let is_stored = |resource: &&Value| resource["verbs"].as_array().unwrap().contains(&json!("watch"));
        for resource in resources["resources"].as_array().unwrap().iter().filter(is_stored) {
            let path = format!("{version}/{}", resource["name"].as_str().unwrap());
            // Upstream refuses a list while it fills its cache.
            let mut items = Vec::new();
            eventually(&format!("there is something in {path}"), async || {
                items = api.items(&path).await;
                !items.is_empty()
            })
            .await;
            items.retain(|item| !path.ends_with("/leases") || item["metadata"]["namespace"] != "kube-system");

            all.insert(path, items);
        }
    }
    all
}

/// It waits out what servers write for themselves. A copy has other revisions, and its own address.
pub(super) async fn assert_same(one: &Api, other: &Api, is_one_store: bool) {
    let mut difference = None;
    for _ in 0..20 {
        let mut both = <[_; 2]>::from(tokio::join!(everything(one), everything(other)));
        for (path, items) in both.iter_mut().flatten().filter(|_| !is_one_store) {
            items.retain(|item| name_of(item) != "kubernetes" || !path.contains("/endpoint"));
            items.iter_mut().for_each(|item| drop(item["metadata"]["resourceVersion"].take()));
        }
        let [one, other] = both.map(|all| {
            Vec::from_iter(
                all.into_iter().flat_map(|(path, items)| items.into_iter().map(move |item| format!("{path} {item}"))),
            )
        });
        difference = one.into_iter().zip_longest(other).find(|pair| pair.as_ref().both().is_none_or(|(a, b)| a != b));
        if difference.is_none() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    panic!("{difference:#?}");
}

/// Neither undoes what the other writes.
async fn assert_at_peace(etcd: &Etcd) {
    eventually("writes come to rest", async || {
        let before = etcd.revision();
        tokio::time::sleep(Duration::from_secs(3)).await;
        etcd.revision() - before <= 6
    })
    .await;
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn what_upstream_stored_reads_the_same_and_services_never_share_an_address_or_port() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        site.encrypt("secrets", "aesgcm");
        let upstream = site.kube_apiserver(1).await;
        fill(&site, 1).await;
        assert!(site.refusal(ETCD).contains(r#"encrypted with the aesgcm key "k""#));
        let ours = site.coracle(2, &format!("{ENCRYPTED} --controllers=none --advertise-address=10.7.0.10"));
        assert_same(&upstream, &ours, true).await;
        assert_at_peace(&etcd).await;
        eventually("both are listed", async || upstream.api_servers().await == ["10.7.0.10", "10.7.0.9"]).await;
        assert!(!ours.log().contains("unknown field") && !ours.log().contains("cannot be read"), "{}", ours.log());

        for path in ["/api/v1/namespaces/kube-system/configmaps", "/api/v1/configmaps", "/api/v1/namespaces"] {
            let (mut paged, mut token) = (Vec::new(), String::new());
            for server in [&upstream, &ours].into_iter().cycle() {
                let page = server.get(&format!("{path}?limit=1&continue={token}")).await;
                paged.extend(page["items"].as_array().unwrap().clone());
                let Some(next) = page["metadata"]["continue"].as_str() else { break };
                token = next.into();
            }
            assert_eq!(paged, ours.items(path).await);
        }

        // Each of the first twenty addresses and ports is asked of both.
        let (upstream, ours) = (&upstream, &ours);
        let create = |n: usize| async move {
            let mut spec = json!({"type": "NodePort", "ports": [{"port": 1}]});
            match n {
                0..20 => spec["clusterIP"] = format!("10.96.0.{}", 100 + n / 2).into(),
                20..40 => spec["ports"][0]["nodePort"] = (30000 + n / 2).into(),
                _ => {}
            }
            [upstream, ours][n % 2]
                .send("POST", SERVICES, &json!({"metadata": {"generateName": "s"}, "spec": spec}))
                .await
        };
        let made = join_all((0..100).map(create)).await.into_iter().filter(|(code, _)| *code == 201).collect_vec();
        let distinct =
            |field| BTreeSet::from_iter(made.iter().map(|(_, it)| it.pointer(field).unwrap().to_string())).len();
        assert_eq!([made.len(), distinct("/spec/clusterIP"), distinct("/spec/ports/0/nodePort")], [80; 3]);
        for (n, (_, service)) in made.iter().enumerate().take(20) {
            [upstream, ours][n % 2].delete(&format!("{SERVICES}/{}", name_of(service))).await;
            let again = json!({"metadata": {"generateName": "t"}, "spec": service["spec"]});
            let reply = async || [ours, upstream][n % 2].send("POST", SERVICES, &again).await.0;
            eventually("what one freed can be had from the other", async || reply().await == 201).await;
        }
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn what_coracle_stored_reads_the_same_and_it_yields_to_a_stock_controller_manager() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        site.encrypt("*.*", "aescbc");
        let ours = site.coracle(1, &format!("{ENCRYPTED} --controllers=none --nodes=0 --advertise-address=10.7.0.10"));
        fill(&site, 1).await;
        for path in ["secrets/default/x", "a.test/gadgets/x"] {
            assert!(etcd.value(&format!("/registry/{path}")).unwrap().starts_with(b"k8s:enc:aescbc:v1:k:"));
        }
        let lease = etcd.entry("/registry/events/default/x")["lease"].take();
        assert_eq!(etcd.ask("/v3/lease/timetolive", &json!({"ID": lease}))["grantedTTL"], "3660");
        let upstream = site.kube_apiserver(2).await;
        assert_same(&upstream, &ours, true).await;
        assert_at_peace(&etcd).await;
        eventually("both are listed", async || upstream.api_servers().await == ["10.7.0.10", "10.7.0.9"]).await;
        assert!(!upstream.log().contains("is not allocated"), "upstream had to repair an address or a port");

        let mut command = site.0.command("kube-controller-manager");
        command.args(["--kubeconfig=config", "--secure-port=0", "--controllers=serviceaccount"]);
        let stock = site.server(command, "127.0.0.1:0");
        let holder = async || ours.holder_of("kube-controller-manager").await;
        eventually("the stock one leads", async || !holder().await.is_empty()).await;
        let second = site.coracle(3, &format!("{ENCRYPTED} --controllers=replicaset"));
        second.create("/apis/apps/v1/namespaces/default/replicasets", &replica_set("late")).await;
        let pods = async || second.items("/api/v1/pods?labelSelector=app=late").await.len();
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_eq!((pods().await, holder().await.starts_with("coracle-")), (0, false));
        drop(stock);
        eventually("coracle takes over", async || pods().await == 2).await;
    });
}
