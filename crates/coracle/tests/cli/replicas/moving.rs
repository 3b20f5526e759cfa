//! Into etcd and out of it.

use super::upstream::{assert_same, fill};
use super::*;

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn a_snapshot_goes_into_etcd_and_comes_back_the_same() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        let embedded = |port: u16, flags: &str| {
            site.coracle_by(site.0.command(env!("CARGO_BIN_EXE_coracle")), &format!("127.0.0.1:{port}"), flags)
        };
        let snapshot = |port: u16, line: &str| {
            let (code, _, log) =
                site.0.coracle(&format!("snapshot {line} --kubeconfig=127.0.0.1:{port}/kubeconfig"), "");
            assert_eq!(code, 0, "{log}");
        };
        let first = embedded(1, "--controllers=none --nodes=0");
        fill(&site, 1).await;
        snapshot(1, "save there");

        etcd.put("/registry/novelties/x", b"of a later release");
        etcd.put("/registry/others.test/things/x", b"of another program");
        etcd.put("/registry/coracle/restoring", b"");
        assert!(site.refusal(ETCD).contains("if that was cut short, restore it again"));
        let (one, other) =
            (site.coracle(2, "--controllers=none --from-snapshot=there"), site.coracle(3, "--controllers=none"));
        assert_same(&first, &other, false).await;
        assert!(site.refusal(&format!("{ETCD} --from-snapshot=there")).contains("already holds a cluster"));

        one.create(MAPS, &named("later")).await;
        snapshot(3, "restore there");
        eventually("both are ready", async || one.is_ready().await && other.is_ready().await).await;
        assert_same(&first, &one, false).await;
        assert!(
            ["novelties/x", "others.test/things/x"]
                .iter()
                .all(|path| etcd.value(&format!("/registry/{path}")).is_some())
        );

        snapshot(2, "save back");
        assert_same(&first, &embedded(4, "--controllers=none --from-snapshot=back").api, false).await;
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn manifests_are_rehearsed_on_a_copy_of_what_etcd_holds() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        site.coracle(1, "--nodes=0").create("/api/v1/namespaces", &named("made")).await;
        let map =
            |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: made}}\n---\n");
        site.0.write("bad.yaml", map("a") + &map("Not_A_Name"));
        site.0.write("good.yaml", map("b"));
        assert!(site.refusal(&format!("{ETCD} --apply=bad.yaml")).contains("Not_A_Name"));
        let _server = site.coracle(1, "--apply=good.yaml");
        assert_eq!(
            ["a", "b"].map(|name| etcd.value(&format!("/registry/configmaps/made/{name}")).is_some()),
            [false, true]
        );
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn the_envtest_drop_in_stores_in_a_real_etcd() {
    isolate(async {
        let (site, etcd) = (Site::new(), Etcd::alone(""));
        site.0.run(env!("CARGO_BIN_EXE_coracle"), "envtest assets");
        let mut command = site.0.command(site.0.path("assets/kube-apiserver"));
        let flags =
            "--secure-port=1 --tls-cert-file=leaf.crt --tls-private-key-file=leaf.key --token-auth-file=tokens.csv";
        command.arg(ETCD).args(flags.split(' '));
        let server = site.server(command, "127.0.0.1:1");
        eventually("it is ready", async || server.is_ready().await).await;
        server.create(MAPS, &named("a")).await;
        assert!(etcd.value("/registry/configmaps/default/a").is_some());
    });
}
