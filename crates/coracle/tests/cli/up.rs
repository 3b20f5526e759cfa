use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::{EXAMPLE, Home, Running};

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[test]
fn the_example_rolls_out_and_a_signal_stops_the_cluster_cleanly() {
    for signal in [Signal::INT, Signal::TERM] {
        let home = Home::new();
        let mut cluster = home.up(&["--apply", EXAMPLE]);
        cluster.after("nodes are simulated");
        let kubeconfig = PathBuf::from(cluster.after("export KUBECONFIG="));
        assert_eq!(cluster.after("deployment.apps/web is ready: "), "3 of 3");
        assert_eq!(kubeconfig, home.path(".local/state/coracle/kubeconfig"));
        for file in contents(kubeconfig.parent().unwrap()).keys() {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        }
        assert!(cluster.stop(signal).success());
    }
}

#[test]
fn an_ephemeral_cluster_leaves_nothing() {
    let home = Home::new();
    let mut cluster = home.up(&["--ephemeral"]);
    let kubeconfig = PathBuf::from(cluster.after("export KUBECONFIG="));
    assert!(kubeconfig.exists() && cluster.stop(Signal::TERM).success());
    assert!(!kubeconfig.exists() && contents(&home.path("")).is_empty());
}

#[test]
fn manifests_as_people_save_them_work_like_clean_ones() {
    let home = Home::new();
    let pod =
        "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: team}, spec: {containers: [{name: c, image: i}]}}";
    home.write(
        "m/a.yaml",
        format!("\u{feff}# pods\r\n---\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems:\r\n- {pod}\r\n---\r\n"),
    );
    let namespace = "\u{feff}{\n\t\"apiVersion\": \"v1\", \"kind\": \"Namespace\", \"metadata\": {\"name\": \"team\", \"uid\": \"old\"}\n}";
    home.write("m/more/z.JSON", namespace.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let map = |name| format!(r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "{name}"}}}}"#);
    home.write("m/from-jq.json", format!("{}\n{}{}\n", map("a"), map("b"), map("c")));
    home.write("m/README.md", "# Not a manifest: [");
    home.write("m/.git/x.yaml", "[");
    let mut command = home.up_command(&["--ephemeral", "--apply", "m", "--apply", "-"]);
    let mut cluster = Running::start(command.stdin(File::open(EXAMPLE).unwrap()));
    for phrase in
        ["namespace/team applied", "configmap/c applied", "service/web applied", "pod/p applied", "pod/p is ready"]
    {
        cluster.after(phrase);
    }
}

#[test]
fn a_workload_that_cannot_start_says_so() {
    let mut cluster = Home::new().up(&["--ephemeral", "--nodes", "0", "--apply", EXAMPLE]);
    assert!(cluster.after("deployment.apps/web is waiting at ").starts_with("0 of 3"));
}

#[test]
fn a_bad_manifest_is_named_by_file_document_and_line_and_the_folder_is_left_as_it_was() {
    let (home, good) = (Home::new(), fs::read_to_string(EXAMPLE).unwrap());
    let mut cluster = home.up(&["--data-dir", "data", "--apply", EXAMPLE]);
    cluster.after("web is ready");
    cluster.stop(Signal::KILL);
    let before = contents(&home.path("data"));
    for (from, to, want) in [
        ("replicas: 3", "replicas: three", "document 1, line 7: spec.replicas: expected an integer, found string"),
        ("replicas: 3", "replicas: -1", "document 1, line 7: Deployment.apps \"web\" is invalid: spec.replicas"),
        ("app: web", "app: other", "document 1, line 8: Deployment.apps \"web\" is invalid: spec.selector"),
        ("- port: 80", "- prot: 80", "document 2, line 35: unknown field \"spec.ports[0].prot\""),
        ("kind: Service", "kind: Servise", "document 2, line 28: the kind \"Servise\" is not served in \"v1\""),
        ("- port: 80", "- port: @80", "document 2, line 35: "),
    ] {
        home.write("bad.yaml", good.replace(from, to));
        let refusal = home.refusal(&["--data-dir", "data", "--apply", "bad.yaml"]);
        assert!(
            refusal.starts_with(&format!("coracle: bad.yaml, {want}")) && refusal.lines().count() == 1,
            "{refusal}"
        );
        assert!(contents(&home.path("data")) == before, "{refusal}");
    }
    home.refusal(&["--data-dir", "new", "--apply", "bad.yaml"]);
    assert!(!home.path("new").exists());
}

#[test]
fn whatever_stops_a_start_is_one_sentence_and_makes_no_folder() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (taken, own) = (listener.local_addr().unwrap().to_string(), "clusters: [{name: production}]\n");
    home.write(".kube/config", own);
    home.write("tokens.csv", "secret\n");
    home.write("binding.yaml", "{apiVersion: v1, kind: Binding, metadata: {name: p}, target: {name: node-1}}");
    home.write("two.json", "{\"apiVersion\": \"v1\",\n\"kind\": \"Pod\"}\n\n{\"kind\": ]}");
    for (flag, value, phrase) in [
        ("--listen", taken.as_str(), "is already in use"),
        ("--kubeconfig", ".kube/config", "holds things that coracle did not write"),
        ("--controllers", "*,-nothing", "there is no controller \"-nothing\""),
        ("--token-auth-file", "tokens.csv", "tokens.csv, line 1: "),
        ("--token-auth-file", "/dev/zero", "larger than the limit of 16 MiB"),
        ("--kubeconfig", "/dev/zero", "holds things that coracle did not write"),
        ("--encryption-provider-config", "tokens.csv", "tokens.csv: the document must be a map"),
        ("--encryption-provider-config-automatic-reload", "--nodes=0", "is not supported: restart coracle"),
        ("--apply", "binding.yaml", "a Binding is not stored"),
        ("--apply", "two.json", "two.json, document 2, line 4: "),
        ("--apply", "absent.yaml", "cannot read absent.yaml"),
    ] {
        let refusal = home.refusal(&["--data-dir", "data", flag, value]);
        assert!(refusal.contains(phrase) && refusal.lines().count() == 1, "{refusal}");
    }
    assert!(home.refusal(&["--data-dir", "tokens.csv"]).contains("cannot use the data folder tokens.csv"));
    assert!(!home.path("data").exists());
    assert_eq!(fs::read_to_string(home.path(".kube/config")).unwrap(), own);
}

#[test]
fn a_definition_is_served_before_its_objects_are_applied_or_says_why_not() {
    let (home, manifest) = (Home::new(), include_str!("site.yaml"));
    home.write("site.yaml", manifest);
    home.up(&["--ephemeral", "--apply", "site.yaml"]).after("site.example.com/shop applied");

    home.write("rival.yaml", manifest.replace("sites", "places"));
    let refusal = home.refusal(&["--ephemeral", "--apply", "site.yaml", "--apply", "rival.yaml"]);
    assert!(refusal.contains("rival.yaml") && refusal.contains("is already in use"), "{refusal}");
}
