//! Grants, approval, expiry, consequences and rehearsal.

use super::*;

fn rehearse(desk: &Desk, line: &str) -> Value {
    desk.json(&format!("rehearse {} --timeout 5m", string(&desk.json(line)["plan"])))
}

#[test]
fn nothing_is_planned_or_confirmed_without_its_grant() {
    let mut desk = Desk::new(&[]);
    desk.change("run solo --image a");
    let plan = desk.json("prepare -- create cm a");
    desk.grants = None;
    assert_eq!(
        ["create cm a", &confirm(&plan), "create cm a --allow write"].map(|line| desk.code(line)),
        ["READ_ONLY"; 3]
    );
    assert_eq!(desk.json("server-dry-run -- delete pod solo")["changes"], 1);
    desk.grants = Some("write");
    for line in [
        "delete pod solo",
        "evict solo",
        "exec solo -- id",
        "attach solo",
        "debug solo --image a",
        "cp solo:/a b",
        "port-forward solo 80",
        "create token default --output-file t",
        "get secrets --reveal",
        "create clusterrolebinding a --clusterrole view --user a",
    ] {
        assert_eq!(desk.code(line), "CAPABILITY_UNAVAILABLE", "{line}");
    }
    assert_eq!(column(&desk.json("plans")["plans"], "target"), ["create configmap/a"]);
    assert_eq!(desk.json(&format!("preview {}", string(&plan["plan"])))["digest"], plan["digest"]);
    desk.text(&format!("discard {}", string(&plan["plan"])));
    assert_eq!(desk.code(&confirm(&plan)), "REQUEST_NOT_FOUND");
    assert_eq!(desk.json("get pods,cm --count"), json!({"configmaps": 1, "pods": 1}));
}

#[test]
fn a_plan_of_high_risk_waits_for_a_person_at_a_terminal() {
    let desk = Desk::new(&[]);
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    desk.given(&format!(
        "{claim}\n{WIDGETS}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: shop}}}}\n{}",
        deployment("web", 1, "", "", "")
    ));
    desk.advance("0");
    desk.home.write(
        "hook.yaml",
        "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}}",
    );
    let volume = desk.text("get pv -o name");
    desk.patch(
        &format!("/api/v1/persistentvolumes/{}", volume.trim().trim_start_matches("persistentvolume/")),
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
    );
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": desk.json("get deploy web --full")["metadata"]["uid"]});
    desk.given(&claim.replace("name: data", &format!("name: owned, ownerReferences: [{owner}]")));
    desk.advance("0");
    for (line, phrase) in [
        ("delete deploy web", "the volumes that it owns"),
        (&*format!("patch pvc/data -p 'metadata: {{ownerReferences: [{owner}]}}'"), "gets a new owner"),
        (
            &*format!("patch {} -p 'spec: {{persistentVolumeReclaimPolicy: Delete}}'", volume.trim()),
            "will lose its data",
        ),
        ("create cm aws-auth -n kube-system", "who may log in"),
        (
            "patch deploy/web -p 'spec: {template: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/main: unconfined}}}}'",
            "can reach its node",
        ),
        ("delete ns shop", "all that it holds"),
        ("delete crd widgets.shop.test", "all that it holds"),
        ("delete pvc data", "its data stays"),
        ("delete pvc owned", "its data will be destroyed"),
        ("create rolebinding a --clusterrole admin --user a", "grants access"),
        ("patch deploy/web -p 'spec: {template: {spec: {hostPID: true}}}'", "host namespaces"),
        ("debug node/node-1 --image a", "hostPath"),
        ("create -f hook.yaml", "others' requests"),
        ("patch pvc/data --type merge -p 'metadata: {finalizers: []}'", "loses a finalizer"),
        ("drain node-1", "is drained"),
        ("taint nodes node-1 a:NoExecute", "evicts its pods"),
        ("label ns shop pod-security.kubernetes.io/enforce=privileged", "which pods it lets in"),
    ] {
        let plan = desk.json(line);
        assert_says(&plan, &[phrase]);
        assert_eq!(desk.code(&confirm(&plan)), "APPROVAL_REQUIRED", "{line}");
    }
    let plan = desk.json("delete ns shop");
    let approve = format!("approve {}", string(&plan["plan"]));
    assert_eq!(desk.code(&approve), "LOCAL_TERMINAL_REQUIRED");
    assert_says(desk.at_terminal(&approve, "yes"), &["CANCELLED"]);

    // Taking the risks out of its file breaks the seal.
    let file = desk.home.path(&format!(".local/state/coracle-agent/plans/{}/plan.json", string(&plan["plan"])));
    let sealed = std::fs::read_to_string(&file).unwrap();
    std::fs::write(
        &file,
        sealed.replacen(r#""risks":["namespace/shop is deleted with all that it holds"]"#, r#""risks":[]"#, 1),
    )
    .unwrap();
    assert_eq!(desk.code(&confirm(&plan)), "REQUEST_UNREADABLE");
    std::fs::write(&file, sealed).unwrap();
    desk.approve(&plan);
    assert_eq!(desk.json(&(confirm(&plan) + " --wait"))["settled"], true);
    assert_eq!(desk.code("get ns shop"), "RESOURCE_NOT_FOUND");
}

#[test]
fn a_plan_tells_what_follows_from_it() {
    let desk = Desk::new(&[]);
    desk.given(&deployment("web", 2, "", "", "").replacen(
        "name: web",
        "name: web, annotations: {meta.helm.sh/release-name: a}",
        1,
    ));
    desk.change("autoscale deploy/web --min 2 --max 2");
    desk.advance("0");
    assert_says(desk.text("delete deploy web"), &["managed by Helm", "takes with it 2 Pod, 1 ReplicaSet"]);
    assert_says(desk.text("delete deploy web --cascade orphan"), &["leaves behind 2 Pod"]);
    assert_says(
        desk.text("scale deploy/web --replicas 3"),
        &["spec.replicas,2,3", "horizontalpodautoscaler/web, which may undo"],
    );
    assert_says(desk.text("set image deploy/web main=b"), &["takes fields from the manager other"]);
    assert_eq!(desk.text("scale deploy/web --replicas 2"), "changes: 0\nunchanged[1]: deployment/web\n");
    assert_says(desk.failure("set image deploy/web main="), &["BAD_REQUEST", "image"]);
    desk.given(r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {b: "one\ntwo\nthree\n"}}"#);
    let diff = desk.json(r#"patch cm a -p '{"data": {"b": "one\nthree\n"}}'"#)["diff"].take();
    assert_eq!(diff, json!([{"path": "data.b line 2", "from": "two"}]));
}

#[test]
fn at_expiry_a_plan_is_void_and_its_secrets_are_erased() {
    let desk = Desk::new(&[]);
    desk.change("create secret generic db --from-literal password=first-of-two");
    desk.change("create cm plain --from-literal a=b");
    let [secret, plain] = ["delete secret db", "delete cm plain"].map(|line| desk.change(line)["plan"].take());
    assert_eq!(desk.json(&format!("undo {} --dry-run", string(&secret)))["changes"], 1);
    let unused = desk.json("create secret generic db --from-literal password=second-of-two");
    desk.age_plans();
    assert_eq!(desk.code(&confirm(&unused)), "PREVIEW_EXPIRED");
    assert_says(desk.text(&format!("undo {}", string(&secret))), &["changes: 0", "erased"]);
    desk.change(&format!("undo {}", string(&plain)));
    assert_eq!(desk.json("get cm plain")["data"], json!({"a": "b"}));
    assert_eq!(column(&desk.json("journal")["journal"], "state"), ["complete"; 5]);
    let found =
        desk.home.command("grep").args(["-rE", "of-two|Zmlyc3Qt|c2Vjb25k", ".local", ".cache"]).output().unwrap();
    assert_eq!((found.status.code(), &found.stdout[..]), (Some(1), &b""[..]));
}

#[test]
fn a_drain_waits_for_budgets_and_its_rehearsal_changes_nothing() {
    let desk = Desk::new(&["--nodes", "2"]);
    desk.change("cordon node-2");
    let pinned = deployment("pinned", 1, "", "", "nodeSelector: {kubernetes.io/hostname: node-1}")
        + &service("pinned", "pinned");
    desk.given(
        &(deployment("web", 3, "", "", "volumes: [{name: v, emptyDir: {}}]") + &service("web", "web") + &pinned),
    );
    desk.change("create pdb web --selector app=web --max-unavailable 1");
    desk.advance("0");
    assert_says(desk.failure("drain node-1"), &["--delete-emptydir-data for 3 pods"]);
    let drain = "drain node-1 --delete-emptydir-data";
    let stuck = rehearse(&desk, drain);
    assert_eq!(["evicted", "pending", "refused"].map(|key| list(&stuck[key]).len()), [2, 2, 2], "{stuck:#}");

    let early = desk.json(drain);
    desk.approve(&early);
    desk.given("{apiVersion: v1, kind: Pod, metadata: {name: late}, spec: {containers: [{name: a, image: a}]}}");
    desk.advance("0");
    assert_says(desk.failure(&confirm(&early)), &["PREVIEW_STALE", "pod/late has come to node-1"]);
    desk.send("DELETE", "/api/v1/namespaces/default/pods/late?gracePeriodSeconds=0", "application/json", &Value::Null);

    desk.change("uncordon node-2");
    let pods = desk.text("get pods --fields node");
    let report = rehearse(&desk, drain);
    assert_eq!(["evicted", "pending", "refused"].map(|key| list(&report[key]).len()), [4, 1, 0], "{report:#}");
    assert_says(&report["pending"], &["pinned-", "unschedulable"]);
    assert_eq!(column(&report["lostEndpoints"], "name"), ["pinned"]);
    assert_eq!(desk.text("get pods --fields node"), pods);

    desk.change(drain);
    desk.advance("0");
    assert_eq!(column(&desk.json("get pods -l app=web")["pods"], "node"), ["node-2"; 3]);
    assert_eq!(column(&desk.json("get pods -l app=pinned")["pods"], "status"), ["Unschedulable"]);
}

#[test]
fn a_rehearsal_finds_the_pods_that_a_quota_would_refuse() {
    let desk = Desk::new(&[]);
    desk.change("create quota few --hard pods=3");
    desk.advance("0");
    desk.given(&deployment("web", 2, "", "", ""));
    desk.advance("0");
    assert_eq!(rehearse(&desk, "scale deploy/web --replicas 3")["clean"], true);
    assert_says(&rehearse(&desk, "scale deploy/web --replicas 4")["refused"], &["exceeded quota"]);

    // Nor is a webhook that the plan itself brings called.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let hook = json!({"name": "a.shop.test", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 1,
        "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]});
    let hooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "a"}, "webhooks": [hook]});
    desk.home.write("hooked.yaml", format!("{hooks}\n{}", deployment("other", 1, "", "", "")));
    let report = rehearse(&desk, "apply -f hooked.yaml");
    assert_eq!(
        [&report["notRehearsed"], &report["started"]],
        [&json!(["validatingwebhookconfiguration/a"]), &json!(1)]
    );
    assert!(listener.accept().is_err());
}
