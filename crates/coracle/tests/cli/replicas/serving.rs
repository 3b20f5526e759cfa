//! Any replica serves any request.

use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::json;

use super::api::{message_of, name_of, revision_of};
use super::*;

const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn what_is_written_through_one_takes_effect_on_the_other_at_once() {
    isolate(async {
        let (site, _etcd) = (Site::new(), Etcd::alone(""));
        let (one, other) = std::thread::scope(|scope| {
            // Both make the cluster's first objects.
            let [one, other] = [1, 2].map(|port| {
                scope.spawn({
                    let site = &site;
                    let runtime = tokio::runtime::Handle::current();
                    move || {
                        let _inside = runtime.enter();
                        site.coracle(port, "--nodes=1")
                    }
                })
            });
            (one.join().unwrap(), other.join().unwrap())
        });
        for n in 0..50 {
            let made = one.create(MAPS, &named(&format!("m{n}"))).await;
            assert_eq!(other.get(&format!("{MAPS}/m{n}")).await, made);
        }

        let (guest, rbac) =
            (site.api("127.0.0.1:2", "guest"), "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings");
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
        let subjects = json!([{"kind": "User", "name": "guest"}]);
        one.create(rbac, &json!({"metadata": {"name": "b"}, "roleRef": role, "subjects": subjects})).await;
        assert_eq!(guest.try_get(MAPS).await.0, 200);
        one.delete(&format!("{rbac}/b")).await;
        assert_eq!(guest.try_get(MAPS).await.0, 403);

        let accounts = "/api/v1/namespaces/default/serviceaccounts";
        one.create(accounts, &named("a")).await;
        let token = one.create(&format!("{accounts}/a/token"), &json!({})).await;
        let account = site.api("127.0.0.1:2", token["status"]["token"].as_str().unwrap());
        assert_eq!(account.try_get("/api").await.0, 200);
        one.delete(&format!("{accounts}/a")).await;
        assert_eq!(account.try_get("/api").await.0, 401);

        let schema =
            json!({"openAPIV3Schema": {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}});
        let definition = json!({"metadata": {"name": "widgets.a.test"}, "spec": {"group": "a.test", "scope": "Cluster",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}});
        other.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await;
        eventually("the kind is served", async || other.try_get("/apis/a.test/v1/widgets").await.0 == 200).await;
        let widget = json!({"apiVersion": "a.test/v1", "kind": "Widget", "metadata": {"name": "w"}});
        let widget = one.create("/apis/a.test/v1/widgets", &widget).await;
        assert_eq!((&widget["size"], &other.get("/apis/a.test/v1/widgets/w").await), (&json!(3), &widget));
        assert_eq!(other.expect(200, "PUT", "/apis/a.test/v1/widgets/w", &widget).await, widget, "nothing has changed");

        let rule =
            json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]});
        let webhook = json!({"name": "no.one.test", "clientConfig": {"url": "https://127.0.0.1:9"}, "rules": [rule],
        "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        one.create(webhooks, &json!({"metadata": {"name": "w"}, "webhooks": [webhook]})).await;
        assert!(message_of(&other.expect(500, "POST", MAPS, &named("hooked")).await).contains("no.one.test"));
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_quota_holds_against_writes_through_both_and_frees_what_is_deleted() {
    isolate(async {
        let (site, _etcd) = (Site::new(), Etcd::alone(""));
        let servers = [site.coracle(1, "--nodes=0"), site.coracle(2, "")];
        let (quotas, secrets) = ("/api/v1/namespaces/default/resourcequotas", "/api/v1/namespaces/default/secrets");
        servers[0].create(quotas, &json!({"metadata": {"name": "q"}, "spec": {"hard": {"secrets": "20"}}})).await;
        let used = async || servers[1].get(&format!("{quotas}/q")).await["status"]["used"]["secrets"].take();
        eventually("the quota is counted", async || used().await == "0").await;

        let create = async |n: usize| {
            tokio::time::sleep(Duration::from_millis(n as u64 * 3)).await;
            servers[(n % 4).min(1)].send("POST", secrets, &named(&format!("s{n}"))).await.0
        };
        let codes = join_all((0..80).map(create)).await;
        assert_eq!([201, 403].map(|code| codes.iter().filter(|it| **it == code).count()), [20, 60]);
        servers[1].delete(secrets).await;
        eventually("the quota is free", async || used().await == "0").await;
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn watches_and_pages_go_on_at_another_even_if_it_started_later() {
    isolate(async {
        let (site, _etcd) = (Site::new(), Etcd::alone(""));
        let (one, other) = (site.coracle(1, "--controllers=none"), site.coracle(2, "--controllers=none"));
        for name in ["a", "b", "c"] {
            one.create(MAPS, &named(name)).await;
        }
        let first = one.get(&format!("{MAPS}?limit=1")).await;
        one.delete(&format!("{MAPS}/b")).await;
        let later = site.coracle(3, "--controllers=none");
        for server in [&other, &later] {
            let rest =
                server.get(&format!("{MAPS}?continue={}", first["metadata"]["continue"].as_str().unwrap())).await;
            assert_eq!(Vec::from_iter(rest["items"].as_array().unwrap().iter().map(name_of)), ["b", "c"]);
        }
        let event = other.watch(MAPS, revision_of(&first)).await.next().await.unwrap();
        assert_eq!((&event["type"], name_of(&event["object"])), (&json!("DELETED"), "b"));
        assert_eq!(later.watch(MAPS, revision_of(&first)).await.next().await.unwrap()["object"]["code"], 410);
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_leader_that_stops_hands_over_and_its_pods_are_not_made_twice() {
    isolate(async {
        let (site, _etcd) = (Site::new(), Etcd::alone(""));
        let (one, other) = (site.coracle(1, ""), site.coracle(2, ""));
        let running = async || other.items("/api/v1/pods?fieldSelector=status.phase=Running").await.len();
        other.create(SETS, &replica_set("a")).await;
        eventually("the pods run", async || running().await == 2).await;
        for lease in ["coracle", "kube-controller-manager", "kube-scheduler"] {
            assert!(other.holder_of(lease).await.starts_with("coracle-127.0.0.1:1_"));
        }
        one.stop();
        assert!(!other.holder_of("kube-scheduler").await.starts_with("coracle-127.0.0.1:1_"));
        other.create(SETS, &replica_set("b")).await;
        eventually("more pods run", async || running().await == 4).await;
        assert_eq!((other.items("/api/v1/pods").await.len(), other.items("/api/v1/nodes").await.len()), (4, 3));
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn what_a_dead_server_had_claimed_is_freed_in_time_and_not_before() {
    isolate(async {
        let (etcd, clock) = (Etcd::alone(""), coracle_clock::Clock::running());
        let site = Site::new();
        let builder = coracle_cluster::Cluster::builder().etcd(coracle_cluster::Etcd::at([etcd.url()])).nodes(0);
        let _leader = builder.controllers("none").clock(clock.clone()).start().await.unwrap();
        let services = "/api/v1/namespaces/default/services";
        let service = json!({"metadata": {"name": "s"},
        "spec": {"type": "NodePort", "clusterIP": "10.96.0.9", "ports": [{"port": 1, "nodePort": 30009}]}});
        site.coracle(1, "--controllers=none").create(services, &service).await;
        // Which leaves what a server does that dies between its claims and its write.
        etcd.delete("/registry/services/specs/default/s");

        let server = site.coracle(2, "--controllers=none");
        assert!(message_of(&server.expect(422, "POST", services, &service).await).contains("IP is already allocated"));
        clock.advance(Duration::from_secs(200)).await;
        assert!(
            message_of(&server.expect(422, "POST", services, &service).await).contains("port is already allocated")
        );
        clock.advance(Duration::from_secs(400)).await;
        server.create(services, &service).await;
        server.delete(&format!("{services}/s")).await;
        server.create(services, &service).await;
    });
}
