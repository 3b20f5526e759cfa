//! `coracle check`.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::{EXAMPLE, Home};

/// Checks a file whose comments say what must be found at their lines. Nothing else may be.
#[track_caller]
fn finds_what_is_marked(name: &str, text: &str) {
    let home = Home::new();
    home.write(name, text);
    let (status, out, log) = home.coracle(&format!("check {name}"), "");
    assert_eq!((status, &*log), (1, ""));
    let mut found: Vec<&str> = out.lines().filter(|line| line.starts_with(name)).collect();
    for (number, line) in (1..).zip(text.lines()) {
        for (severity, phrase) in line.split(" # ").skip(1).filter_map(|mark| mark.split_once(": ")) {
            let start = format!("{name}:{number}: {severity}: ");
            let at = found.iter().position(|line| line.starts_with(&start) && line.contains(phrase));
            found.remove(at.unwrap_or_else(|| panic!("{start}{phrase} is not in\n{out}")));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn every_fault_is_found_at_its_line() {
    finds_what_is_marked("faults.yaml", include_str!("check/faults.yaml"));
}

#[test]
fn rules_in_the_files_apply_in_any_order_and_no_webhook_is_dialled() {
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let text = include_str!("check/rules.yaml").replace("WEBHOOK", &webhook.local_addr().unwrap().to_string());
    finds_what_is_marked("rules.yaml", &text);
    finds_what_is_marked("reversed.yaml", &Vec::from_iter(text.rsplit("---\n")).join("---\n"));
    webhook.set_nonblocking(true).unwrap();
    assert_eq!(webhook.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_exit_status_tells_whether_manifests_pass() {
    let home = Home::new();
    assert_eq!(
        home.coracle(&format!("check {EXAMPLE}"), ""),
        (0, "2 objects: 0 errors, 0 warnings\n".into(), "".into())
    );
    let repeated = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, name: a}}";
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: 10.0.0.10, ports: [{port: 1}]}}";
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {a: b}}}";
    for (line, input, want) in [
        ("check -", repeated, 0),
        ("check --strict -", repeated, 1),
        ("check -", namespace, 0),
        ("check -", service, 1),
        ("check --service-cluster-ip-range 10.0.0.0/24 -", service, 0),
        ("check --skip-unknown-kinds --strict -", "{apiVersion: example.com/v1, kind: Site}", 0),
        ("check --skip-unknown-kinds -", "{apiVersion: networking.k8s.io/v1, kind: Ingres}", 1),
        ("check -", "# helm failed\n", 1),
        ("check - absent.yaml", namespace, 1),
        ("check -n Not_A_Name -", namespace, 2),
        ("check", "", 2),
    ] {
        let (status, out, log) = home.coracle(line, input);
        assert_eq!(status, want, "{line}: {out}{log}");
    }
}

#[test]
fn a_kustomization_is_to_be_rendered_first() {
    let (home, file) = (Home::new(), "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}");
    for said in [home.coracle("check -", file).1, home.coracle("run --apply - -- true", file).2] {
        assert!(said.lines().next().unwrap().ends_with("`kubectl kustomize` makes of it"), "{said}");
    }
}

#[test]
fn json_has_every_problem_of_every_file() {
    let home = Home::new();
    home.write("m/a.yaml", b"\xff");
    home.write("m/b.json", "{");
    let rendered = "---\n# Source: web/templates/a.yaml\napiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndta: {}\n";
    let (status, out, _) = home.coracle("check m - -n kube-system -o json", rendered);
    let verdict: Value = serde_json::from_str(&out).unwrap();
    assert_eq!(
        (status, [&verdict["objects"], &verdict["errors"], &verdict["warnings"]]),
        (1, [&json!(1), &json!(3), &json!(0)])
    );
    assert_eq!([0, 1].map(|at| &verdict["problems"][at]["file"]), ["m/a.yaml", "m/b.json"]);
    let want = json!({
        "file": "standard input", "document": 1, "line": 6, "template": "web/templates/a.yaml",
        "kind": "Secret", "namespace": "", "name": "a", "severity": "error", "field": "dta", "message": "unknown field",
    });
    assert_eq!(verdict["problems"][2], want);
}

#[test]
fn text_from_a_file_cannot_steer_the_terminal() {
    let (_, out, _) =
        Home::new().coracle("check -", r#"{apiVersion: v1, kind: Secret, metadata: {name: "a\e[2J\nb\u202e"}}"#);
    assert!(out.contains(r"Secret/a\u{1b}[2J\nb\u{202e}: metadata.name") && !out.contains('\x1b'), "{out}");
}
