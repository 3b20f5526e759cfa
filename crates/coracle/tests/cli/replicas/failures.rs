//! When etcd, or what is in it, is not as it should be.

use futures_util::StreamExt;
use serde_json::json;

use super::api::{message_of, name_of, revision_of};
use super::*;

const BARE: &str = "--controllers=none --nodes=0";

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_value_that_cannot_be_read_is_reported_and_left_and_its_dependents_stay() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        let server = site.coracle(1, "--nodes=1");
        let (key, path) = ("/registry/configmaps/default/owner", format!("{MAPS}/owner"));
        let owner = server.create(MAPS, &named("owner")).await;
        let owners =
            json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
        let secrets = "/api/v1/namespaces/default/secrets";
        server.create(secrets, &json!({"metadata": {"name": "dependent", "ownerReferences": owners}})).await;
        let (sound, watch) = (etcd.value(key).unwrap(), server.watch(MAPS, revision_of(&owner)).await);
        etcd.put(key, &sound[..sound.len() / 2]);
        etcd.put("/registry/novelties/x", b"of a later release");
        assert_eq!(watch.collect::<Vec<_>>().await.last().unwrap()["object"]["code"], 410);

        server.stop();
        let server = site.coracle(1, "");
        for (method, path) in [("GET", &*path), ("PUT", &*path), ("DELETE", &*path), ("POST", MAPS), ("GET", MAPS)] {
            let body = if method.starts_with('P') { named("owner") } else { Value::Null };
            assert!(message_of(&server.expect(500, method, path, &body).await).contains(key), "{method} {path}");
        }
        assert!(server.log().contains(key) && server.log().contains("1 in /registry/novelties"));
        server.get("/api/v1/namespaces/kube-system/configmaps").await;
        server.create("/apis/apps/v1/namespaces/default/replicasets", &replica_set("a")).await;
        eventually("other controllers work", async || server.items("/api/v1/pods").await.len() == 2).await;
        assert_eq!(
            (etcd.value(key).unwrap(), server.items(secrets).await.len()),
            (sound[..sound.len() / 2].to_vec(), 1)
        );

        etcd.put(key, &sound);
        server.delete(&path).await;
        eventually("the dependent is collected", async || server.items(secrets).await.is_empty()).await;

        etcd.put("/registry/resourcequotas/default/q", b"noise");
        assert!(
            message_of(&server.expect(500, "POST", secrets, &named("s")).await).contains("resourcequotas/default/q")
        );
        etcd.put(
            "/registry/configmaps/default/new",
            br#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"new","namespace":"default"},"novelty":1}"#,
        );
        server.get(&format!("{MAPS}/new")).await;
        assert!(server.log().contains(r#"unknown field "novelty""#));
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_watch_that_compaction_overtook_ends_as_expired() {
    isolate(async {
        let (site, mut etcd) = (Site::new(), Etcd::alone(""));
        let sleeper = site.coracle(1, BARE);
        let gone = sleeper.create(MAPS, &named("gone")).await;
        let mut watch = sleeper.watch(MAPS, revision_of(&gone)).await;
        sleeper.signal(Signal::STOP);
        etcd.restart();
        etcd.wait();
        let other = site.coracle(2, &format!("{BARE} --etcd-compaction-interval=200ms"));
        other.delete(&format!("{MAPS}/gone")).await;
        let last = revision_of(&other.create(MAPS, &named("new")).await);
        let compacted =
            || etcd.value("compact_rev_key").map_or(0, |text| str::from_utf8(&text).unwrap().parse::<u64>().unwrap());
        eventually("etcd is compacted", async || compacted() > last + 2).await;

        sleeper.signal(Signal::CONT);
        assert!(watch.next().await.is_none_or(|event| event["object"]["code"] == 410));
        eventually("it is ready", async || sleeper.is_ready().await).await;
        assert_eq!(sleeper.watch(MAPS, revision_of(&gone)).await.next().await.unwrap()["object"]["code"], 410);
        assert_eq!(Vec::from_iter(sleeper.items(MAPS).await.iter().map(name_of)), ["new"]);
        let exact = format!("{MAPS}?resourceVersionMatch=Exact&resourceVersion={}", revision_of(&gone));
        assert_eq!(sleeper.try_get(&exact).await.0, 410);
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn an_etcd_that_has_lost_its_past_is_not_followed() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        let server = site.coracle(1, BARE);
        drop(etcd);
        let _empty = Etcd::alone("");
        eventually("it says so", async || server.log().contains("etcd has gone back")).await;
        assert!(message_of(&server.expect(500, "POST", MAPS, &named("a")).await).contains("restart coracle"));
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_full_etcd_is_named_and_can_still_be_read_and_emptied() {
    isolate(async {
        let (site, _etcd) = (Site::new(), Etcd::alone("--quota-backend-bytes=3000000"));
        let server = site.coracle(1, BARE);
        let large = json!({"metadata": {"generateName": "m"}, "data": {"a": "x".repeat(500_000)}});
        let mut reply = Value::Null;
        eventually("it is full", async || {
            reply = server.send("POST", MAPS, &large).await.1;
            reply["code"] == 500
        })
        .await;
        assert_eq!(message_of(&reply), "etcdserver: mvcc: database space exceeded");
        server.delete(&format!("{MAPS}/{}", name_of(&server.items(MAPS).await[0]))).await;
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_bad_certificate_or_a_narrow_role_is_named_and_a_good_one_works() {
    isolate(async {
        let (site, stranger) = (Site::new(), Site::new());
        let files = "--cert-file=leaf.crt --key-file=leaf.key --trusted-ca-file=ca.crt --client-cert-auth";
        let urls = "--listen-client-urls=http://127.0.0.1:2379,https://127.0.0.1:2381";
        let etcd = Etcd::spawn(site.0.command("etcd"), "127.0.0.1:2379", "127.0.0.1:2380", &format!("{files} {urls}"));
        etcd.wait();
        for file in ["ca.crt", "leaf.crt", "leaf.key"] {
            site.0.write(&format!("odd-{file}"), std::fs::read(stranger.0.path(file)).unwrap());
        }
        let flags = |host: &str, authority: &str, certificate: &str, key: &str| {
            format!(
                "--etcd-servers=https://{host}:2381 --etcd-cafile={authority} --etcd-certfile={certificate} --etcd-keyfile={key}"
            )
        };
        std::thread::scope(|scope| {
            for (flags, cause) in [
                (flags("127.0.0.1", "odd-ca.crt", "leaf.crt", "leaf.key"), "invalid peer certificate"),
                (flags("localhost", "ca.crt", "leaf.crt", "leaf.key"), "not valid for name"),
                (flags("127.0.0.1", "ca.crt", "odd-leaf.crt", "odd-leaf.key"), "ertificate"),
                (flags("127.0.0.1", "ca.crt", "leaf.crt", "odd-leaf.key"), "certificate and its key"),
                (flags("127.0.0.1", "ca.key", "leaf.crt", "leaf.key"), "ca.key: it holds no certificate"),
                ("--etcd-servers=https://127.0.0.1:2381 --etcd-cafile=ca.crt".into(), "ertificate"),
                ("--etcd-servers=http://127.0.0.1:2379 --etcd-cafile=ca.crt".into(), "not https"),
                ("--etcd-servers=http://127.0.0.1:9".into(), "127.0.0.1:9: Connection refused"),
                ("--etcd-servers=127.0.0.1".into(), "expected a URL"),
            ] {
                let site = &site;
                scope.spawn(move || {
                    let said = site.refusal(&flags);
                    assert!(said.contains(cause), "{flags}: {said}");
                });
            }
        });
        let good = flags("127.0.0.1", "ca.crt", "leaf.crt", "leaf.key") + " --etcd-prefix=/other/ " + BARE;
        let server = site.coracle_by(site.0.command(env!("CARGO_BIN_EXE_coracle")), "127.0.0.1:1", &good);
        server.create(MAPS, &named("a")).await;
        assert!(etcd.value("/other/configmaps/default/a").is_some());

        let (user, [key, end]) = ("rcgen self signed cert", ["/other/", "/other0"].map(|key| STANDARD.encode(key)));
        for (path, request) in [
            ("role/add", json!({"name": "root"})),
            ("role/add", json!({"name": "narrow"})),
            ("role/grant", json!({"name": "narrow", "perm": {"permType": "READWRITE", "key": key, "range_end": end}})),
            ("user/add", json!({"name": "root", "options": {"no_password": true}})),
            ("user/add", json!({"name": user, "options": {"no_password": true}})),
            ("user/grant", json!({"user": "root", "role": "root"})),
            ("user/grant", json!({"user": user, "role": "narrow"})),
            ("enable", json!({})),
        ] {
            assert_eq!(etcd.ask(&format!("/v3/auth/{path}"), &request)["error"], Value::Null);
        }
        assert!(site.refusal(&good).contains("etcd refuses a watch of all its keys"));
    });
}
