//! `coracle convert`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::Value;

use crate::Home;

const OLD: &str = include_str!("convert/old.yaml");
const NEW: &str = include_str!("convert/new.yaml");

#[test]
fn comments_order_and_line_ends_are_kept() {
    let home = Home::new();
    for line_end in ["\n", "\r\n"] {
        let [old, new] = [OLD, NEW].map(|text| text.replace('\n', line_end));
        let (status, out, log) = home.coracle("convert -", &old);
        assert_eq!((status, &out), (0, &new));
        assert!(
            log.starts_with("standard input:2: note: Deployment/web: apiVersion: extensions/v1beta1 is now apps/v1\n")
        );
        assert_eq!(home.coracle("convert -", &new), (0, new, String::new()));
    }
}

#[test]
fn each_kind_keeps_its_meaning_and_is_accepted() {
    let template = "template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
    let (home, pairs) = (Home::new(), include_str!("convert/kinds.yaml").replace("TEMPLATE", template));
    let [old, new] = [0, 1].map(|side| Vec::from_iter(pairs.split("---\n").skip(side).step_by(2)).join("---\n"));
    let objects = |text: &str| {
        let (status, out, log) = home.coracle("convert -o json -", text);
        assert_eq!(status, 0, "{log}");
        serde_json::from_str::<Value>(&out).unwrap()["items"].as_array().unwrap().clone()
    };
    let (converted, wanted) = (objects(&old), objects(&new));
    assert_eq!((converted.len(), wanted.len()), (18, 18));
    converted.iter().zip(&wanted).for_each(|(converted, wanted)| assert_eq!(converted, wanted));
    let (status, out, _) = home.coracle("check -", &home.coracle("convert -", &old).1);
    assert_eq!(status, 0, "{out}");
}

#[test]
fn a_definition_validates_as_it_did_and_still_prunes_nothing() {
    let home = Home::new();
    home.write("new.yaml", home.coracle("convert -", include_str!("convert/definition.yaml")).1);
    let check = |spec: &str| {
        let site = format!("{{apiVersion: example.com/v1, kind: Site, metadata: {{name: a}}, x: 1, spec: {spec}}}");
        home.coracle("check new.yaml -", &site).1
    };
    let strange = "{x: 1, tags: [{x: 1}], pages: [{path: a, x: 1}], owners: {a: {x: 1}}, port: 80}";
    assert_eq!(check(strange), "2 objects: 0 errors, 0 warnings\n");
    assert!(check("{size: 0}").contains("error: Site/a: spec.size"));
}

#[test]
fn a_schema_is_not_copied_without_limit() {
    let versions = ["{}"; 65].join(",");
    let old = format!(
        "{{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, spec: {{versions: [{versions}]}}}}"
    );
    assert!(Home::new().coracle("convert -", &old).2.contains("at most 64"));
}

#[test]
fn a_signing_request_keeps_its_default_usages() {
    let old = "{apiVersion: certificates.k8s.io/v1beta1, kind: CertificateSigningRequest, spec: {signerName: a.io/b}}";
    let list: Value = serde_json::from_str(&Home::new().coracle("convert -o json -", old).1).unwrap();
    assert_eq!(list["items"][0]["spec"]["usages"], serde_json::json!(["digital signature", "key encipherment"]));
}

#[test]
fn what_cannot_be_converted_is_named_and_passes_through() {
    let home = Home::new();
    for (text, want, phrase) in [
        ("apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\n", 1, "it has no successor"),
        ("apiVersion: apiextensions.k8s.io/v1beta1\nkind: CustomResourceDefinition\n", 1, "names no version"),
        ("apiVersion: certificates.k8s.io/v1beta1\nkind: CertificateSigningRequest\n", 1, "needs a signer"),
        (
            "{apiVersion: discovery.k8s.io/v1beta1, kind: EndpointSlice, endpoints: [{topology: {a: b}}]}\n",
            1,
            "topology[a]",
        ),
        (
            "apiVersion: apps/v1beta1\nkind: Deployment\nspec: 3\n",
            1,
            ":3: error: Deployment: spec: apps/v1 needs a selector",
        ),
        (
            "{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingWebhookConfiguration, webhooks: [{}]}\n",
            1,
            "sideEffects",
        ),
        ("apiVersion: extensions/v1beta1\nkind: deployment\n", 0, "has no known successor"),
        ("a: [\n", 1, ":1: error: "),
        ("replicaCount: 1\n", 0, "warning: an object needs an apiVersion"),
        (
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: [{apiGroups: [extensions], resources: [ingresses/status]}]}\n",
            0,
            "have moved",
        ),
    ] {
        let (status, out, log) = home.coracle("convert -", &format!("{text}---\n{OLD}"));
        assert_eq!((status, out), (want, format!("{text}---\n{NEW}")));
        assert!(log.lines().next().unwrap().contains(phrase), "{log}");
    }
}

#[test]
fn files_are_joined_or_replaced_in_place() {
    let home = Home::new();
    home.write("kept/old.yaml", OLD);
    home.write("m/a.yaml", NEW.trim_end());
    symlink("../kept/old.yaml", home.path("m/b.yaml")).unwrap();
    fs::set_permissions(home.path("kept/old.yaml"), Permissions::from_mode(0o640)).unwrap();
    assert_eq!(home.coracle("convert m", "").1, format!("{NEW}---\n{NEW}"));

    let metadata = |name| fs::metadata(home.path(name)).unwrap();
    let untouched = metadata("m/a.yaml").ino();
    let (status, out, _) = home.coracle("convert --in-place m", "");
    assert_eq!((status, &*out, &*fs::read_to_string(home.path("kept/old.yaml")).unwrap()), (0, "", NEW));
    assert_eq!((metadata("m/a.yaml").ino(), metadata("m/b.yaml").mode() & 0o777), (untouched, 0o640));
    assert!(home.coracle("convert --in-place -", OLD).2.contains("standard input cannot be"));
}

#[test]
fn apply_points_here() {
    let home = Home::new();
    home.write("old.yaml", OLD);
    assert!(home.refusal(&["--ephemeral", "--apply", "old.yaml"]).contains("`coracle convert` rewrites it to"));
}
