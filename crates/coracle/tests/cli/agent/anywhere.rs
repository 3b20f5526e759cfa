//! What must hold on any API server. It needs no controller, so the same runs on coracle and on upstream's.

use super::*;

const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";

#[test]
fn it_reads_and_writes_on_coracle() {
    everything(&Desk::new(&["--nodes", "0", "--controllers", "none"]));
}

#[test]
#[ignore = "needs etcd and kube-apiserver: run `cargo xtask e2e`"]
fn it_reads_and_writes_on_upstream() {
    let home = Home::new();
    let listeners = [(); 3].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [clients, peers, port] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let key = rcgen::KeyPair::generate().unwrap();
    home.write("accounts.key", key.serialize_pem() + &key.public_key_pem());
    home.write("tokens.csv", "token-of-admin,admin,1,system:masters\n");
    let start = |line: String| {
        let words = Vec::from_iter(line.split_whitespace());
        Running::start(home.command(words[0]).args(&words[1..]).stderr(std::process::Stdio::null()))
    };
    let store = format!("http://127.0.0.1:{clients}");
    let _etcd = start(format!(
        "etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls=http://127.0.0.1:{peers}"
    ));
    let _server = start(format!(
        "kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
         --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC
         --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://a.test
         --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
    ));
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"});
    let config = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": {"token": "token-of-admin"}}]});
    home.write("config", config.to_string());
    let mut probes = (0..600).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(300)));
    assert!(probes.any(|_| home.coracle("agent raw /readyz", "").0 == 0), "kube-apiserver did not become ready");
    everything(&Desk::at(home));
}

fn everything(desk: &Desk) {
    desk.given("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---\n{apiVersion: v1, kind: Node, metadata: {name: n1}}");
    for part in [applying, orienting, paging, editing, generating, staleness, custom_kinds, evicting, logging_in] {
        part(desk);
    }
}

fn applying(desk: &Desk) {
    let manifest = |container: &str| deployment("web", 2, "", container, "") + &service("web", "web");
    desk.home
        .write("web.yaml", manifest("env: [{name: A, value: a}, {name: B, value: b}], ports: [{containerPort: 80}]"));
    assert_eq!(desk.json("diff -f web.yaml --read-only")["changes"], 2);
    let plan = desk.json("apply -f web.yaml");
    assert_eq!(desk.code("get deploy web"), "RESOURCE_NOT_FOUND");
    assert_eq!(column(&desk.json(&confirm(&plan))["steps"], "state"), ["done", "done"]);
    assert_eq!(desk.json("apply -f web.yaml")["changes"], 0);

    // What others added stays, and what the file no longer has goes.
    desk.change("set env deploy/web C=c");
    desk.home.write("web.yaml", manifest("env: [{name: A, value: z}], ports: [{containerPort: 80}]"));
    let plan = desk.change("apply -f web.yaml");
    assert_says(
        &plan["consequences"],
        &["loses spec.template.spec.containers[main].env[B].value", "will replace its 2 pods"],
    );
    // An undo puts back the record of what was applied, even from the journal alone.
    desk.age_plans();
    desk.change(&format!("undo {}", string(&plan["plan"])));
    desk.change("apply -f web.yaml");
    assert_eq!(desk.text("get deploy/web -o 'jsonpath={..env[*].value}'"), "z c\n");
    assert_eq!(desk.json("apply -f web.yaml")["changes"], 0);

    let settings =
        |value| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: shared}}, data: {{a: {value}}}}}");
    desk.home.write("shared.yaml", settings("one"));
    desk.change("apply --server-side -f shared.yaml");
    desk.given(&settings("two"));
    let conflict = desk.failure("apply --server-side -f shared.yaml");
    assert_says(&conflict, &["RESOURCE_CONFLICT", "other", "coracle agent patch configmaps/shared -n default"]);
    assert_says(&desk.change("apply --server-side --force-conflicts -f shared.yaml")["risks"], &["by force"]);
    desk.home.write("exported.yaml", desk.text("get cm shared -o yaml"));
    desk.home.write("shared.yaml", settings("three"));
    desk.change("replace -f shared.yaml");
    assert_eq!(desk.code("replace -f exported.yaml"), "RESOURCE_CONFLICT");
    assert_eq!(desk.json("get cm shared")["data"]["a"], "three");
}

fn orienting(desk: &Desk) {
    assert_says(desk.text(""), &["v1.34", "nodes: 0/1 ready", "NodeNotReady"]);
    assert_says(desk.text("version"), &["server: v1.34"]);
    assert_says(desk.text("api-resources --api-group apps"), &["deployments,deploy,apps/v1,Deployment,true"]);
    assert_says(desk.text("api-versions"), &["batch/v1"]);
    assert_says(desk.text("explain deployments.apps.spec.strategy"), &["DeploymentStrategy", "rollingUpdate"]);
    assert_says(desk.text("auth whoami"), &["system:masters"]);
    assert_eq!(desk.json("auth can-i delete pods")["allowed"], true);
    assert_eq!(desk.text("raw /readyz"), "ok\n");
    assert!(list(&desk.json("doctor")["checks"]).iter().all(|check| check["ok"] == true));
    assert_says(desk.text("describe svc web"), &["selector: app=web", "endpoints: 0/0 ready"]);
    assert_says(desk.text("get clusterrole system:node"), &["\"system:node\""]);
    assert_says(desk.text("get svc -o table"), &["NAME", "CLUSTERIP", "80/TCP"]);
    for spelling in ["deploy web", "deployments.apps/web", "Deployment.v1.apps web", "deploy,rs", "all", "deploy -A"] {
        assert_eq!(column(&desk.json(&format!("get {spelling}"))["deployments"], "name"), ["web"], "{spelling}");
    }
}

/// Whether it is cut by rows or by bytes, following `next` gives each object once.
fn paging(desk: &Desk) {
    let names = Vec::from_iter((0..45).map(|number| format!("page-{number:02}")));
    let manifest =
        |name| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{paged: x}}}}}}\n");
    desk.given(&String::from_iter(names.iter().map(manifest)));
    for (first, bytes) in [("--limit 7", 16384), ("--limit 30", 900), ("", 1000)] {
        let (mut line, mut seen, mut answers) = (format!("get cm -l paged {first}"), Vec::new(), 0);
        loop {
            let text = desk.text(&format!("{line} --json --max-bytes {bytes}"));
            assert!(text.len() <= bytes);
            let answer: Value = serde_json::from_str(&text).unwrap();
            seen.extend(column(&answer["configmaps"], "name").into_iter().map(String::from));
            answers += 1;
            let Some(next) = answer["next"][0].as_str() else { break };
            assert!(answer["cut"].is_array());
            line = next.strip_prefix("coracle agent ").unwrap().to_owned();
        }
        assert!(answers > 1);
        assert_eq!(seen, names);
    }
    assert_says(desk.text("get cm --sort-by metadata.name --limit 2 -o name"), &["raise --limit"]);
    assert_eq!(desk.json("get cm -l paged --count"), json!({"configmaps": 45}));
    assert_eq!(desk.code("delete cm -l paged --allow delete"), "CAPABILITY_UNAVAILABLE");
    assert_eq!(list(&desk.change("delete cm -l paged")["steps"]).len(), 45);
    assert_eq!(desk.json("get cm -l paged")["total"], 0);
}

/// Each verb sets its field, and `undo` puts back what was there.
fn editing(desk: &Desk) {
    let container = "{.spec.template.spec.containers[0]";
    for (line, object, path, expected) in [
        ("scale deploy/web --replicas 5 --current-replicas 2", "deploy/web", "{.spec.replicas}".to_owned(), "5"),
        ("label deploy web tier=front", "deploy/web", "{.metadata.labels.tier}".into(), "front"),
        ("annotate svc/web a.b/c=d", "svc/web", r"{.metadata.annotations.a\.b/c}".into(), "d"),
        ("set image deploy/web main=nginx:2", "deploy/web", format!("{container}.image}}"), "nginx:2"),
        ("set resources deploy/web --limits cpu=2", "deploy/web", format!("{container}.resources.limits.cpu}}"), "2"),
        ("set env deploy/web --from cm/shared", "deploy/web", "{..configMapKeyRef.key}".into(), "a"),
        ("set serviceaccount deploy/web other", "deploy/web", "{..serviceAccountName}".into(), "other"),
        ("set selector svc/web a=b", "svc/web", "{.spec.selector}".into(), r#"{"a":"b"}"#),
        ("rollout pause deploy/web", "deploy/web", "{.spec.paused}".into(), "true"),
        (
            r#"patch deploy/web -p '{"spec":{"minReadySeconds":3}}'"#,
            "deploy/web",
            "{.spec.minReadySeconds}".into(),
            "3",
        ),
        ("patch cm/shared --type merge -p 'data: {b: c}'", "cm/shared", "{.data.b}".into(), "c"),
        ("patch cm/shared --type json -p '[{op: add, path: /data/a, value: x}]'", "cm/shared", "{.data.a}".into(), "x"),
        ("cordon n1", "node/n1", "{.spec.unschedulable}".into(), "true"),
        ("taint nodes n1 gpu=yes:NoSchedule", "node/n1", r#"{.spec.taints[?(@.key=="gpu")].value}"#.into(), "yes"),
    ] {
        let field = || desk.text(&format!("get {object} -o 'jsonpath={path}'"));
        let (before, plan) = (field(), desk.change(line));
        assert_eq!(field().trim(), expected, "{line}");
        desk.change(&format!("undo {}", string(&plan["plan"])));
        assert_eq!(field(), before, "{line}");
    }
    assert_says(&desk.change("rollout restart deploy/web")["diff"], &["restartedAt"]);
    assert!(desk.read(WEB)["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].is_string());
    let refusal = desk.failure("patch deploy/web --type merge -p 'spec: {nope: 1}'").to_string();
    assert!(refusal.contains("spec.nope") && !refusal.contains("nginx"), "{refusal}");
    let deletion = desk.change("delete cm shared");
    assert_says(desk.change(&format!("undo {}", string(&deletion["plan"]))), &["a new uid"]);
    assert_eq!(desk.json("get cm shared")["data"]["a"], "three");
}

fn generating(desk: &Desk) {
    desk.home.write("app.env", "\u{feff}# Settings\r\nMODE=fast\r\n");
    for (line, object, expected) in [
        ("create ns shop", "ns/shop", "Active"),
        ("create sa robot", "sa/robot", "robot"),
        ("create cm made --from-literal a=b --from-env-file app.env", "cm/made", r#""data":{"MODE":"fast","a":"b"}"#),
        ("create secret generic made --from-file app.env", "secret/made", r#""app.env":"<redacted 26B"#),
        ("create secret tls pair --cert app.env --key app.env", "secret/pair", "tls.key"),
        (
            "create secret docker-registry pull --docker-server r.test --docker-username u --docker-password p",
            "secret/pull",
            ".dockerconfigjson",
        ),
        (
            "create deploy api --image r.test/api:1 --replicas 2 --port 81 -- serve",
            "deploy/api",
            r#""command":["serve"]"#,
        ),
        ("create cronjob nightly --image busybox --schedule '0 1 * * *'", "cj/nightly", "0 1 * * *"),
        ("create job now --from cronjob/nightly", "job/now", "CronJob"),
        ("create job once --image busybox", "job/once", "Never"),
        ("create service nodeport door --tcp 80:8080", "svc/door", "nodePort"),
        ("create ingress front --rule 'a.test/*=web:80,tls=pair'", "ing/front", "Prefix"),
        ("create role reader --verb get,list --resource po,deploy/scale", "role/reader", "deployments/scale"),
        ("create rolebinding reader --role reader --serviceaccount default:robot", "rolebinding/reader", "robot"),
        ("set subject rolebinding/reader --user u1", "rolebinding/reader", "u1"),
        ("create clusterrole probe --verb get --non-resource-url /metrics", "clusterrole/probe", "/metrics"),
        ("create clusterrolebinding probe --clusterrole probe --group g1", "clusterrolebinding/probe", "g1"),
        ("create quota small -n shop --hard pods=3", "quota/small -n shop", r#""pods":"3""#),
        ("create priorityclass low --value -5", "pc/low", "-5"),
        ("autoscale deploy/api --max 4 --cpu-percent 70", "hpa/api", r#""averageUtilization":70"#),
        ("expose deploy/api", "svc/api", r#""port":81"#),
        ("run solo --image busybox --env DB_PASS=tiny --command -- sleep 1", "pod/solo", r#""command":["sleep","1"]"#),
        ("debug solo --image busybox -c look --target solo", "pod/solo", r#""targetContainerName":"solo""#),
    ] {
        desk.change(line);
        assert_says(desk.text(&format!("get {object} -o json")), &[expected]);
    }
    let refusal = desk.failure("set env pod/solo DB_PASS-").to_string();
    assert!(refusal.contains("may not change") && !refusal.contains("tiny"), "{refusal}");
    let rule = "rules: [{apiGroups: [''], resources: [services], verbs: [get]}]";
    desk.home.write(
        "role.yaml",
        format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: reader}}, {rule}}}"),
    );
    desk.change("auth reconcile -f role.yaml");
    assert_eq!(desk.text("get role/reader -o 'jsonpath={..resources[0]}'"), "pods deployments/scale services\n");
    assert_eq!(desk.json("auth reconcile -f role.yaml")["changes"], 0);

    let request = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap();
    let request = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, request.pem().unwrap());
    for (verb, verdict) in [("approve", "Approved\n"), ("deny", "Denied\n")] {
        let spec = format!("{{request: {request}, signerName: shop.test/a, usages: [client auth]}}");
        desk.given(&format!("{{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {{name: {verb}}}, spec: {spec}}}"));
        assert_eq!(desk.change(&format!("certificate {verb} {verb}"))["needsPerson"] == true, verb == "approve");
        assert_eq!(desk.text(&format!("get csr {verb} -o 'jsonpath={{.status.conditions[0].type}}'")), verdict);
    }
}

fn staleness(desk: &Desk) {
    let [plain, strict] = ["", "--strict"].map(|flag| desk.json(&format!("scale deploy/web --replicas 7 {flag}")));
    desk.patch(&format!("{WEB}/status"), json!({"status": {"observedGeneration": 1}}));
    assert_eq!(desk.code(&confirm(&strict)), "PREVIEW_STALE");
    assert_eq!(
        desk.code(&format!("confirm {} --digest {}", string(&plain["plan"]), string(&strict["digest"]))),
        "PREVIEW_MISMATCH"
    );
    assert_eq!(desk.json(&confirm(&plain))["state"], "complete");
    desk.patch(WEB, json!({"spec": {"replicas": 1}}));
    assert_eq!(desk.json(&confirm(&plain))["replayed"], true);
    assert_eq!(desk.read(WEB)["spec"]["replicas"], 1);

    let plan = desk.json("scale deploy/web --replicas 7");
    desk.patch(WEB, json!({"metadata": {"labels": {"touched": "yes"}}}));
    assert_eq!(desk.code(&confirm(&plan)), "PREVIEW_STALE");
    let [creation, gone] = ["create cm late", "label cm/made a=b"].map(|line| desk.json(line));
    desk.given("{apiVersion: v1, kind: ConfigMap, metadata: {name: late}}");
    desk.change("delete cm made");
    assert_eq!([&creation, &gone].map(|plan| desk.code(&confirm(plan))), ["PREVIEW_STALE", "PREVIEW_TARGET_ABSENT"]);
}

fn custom_kinds(desk: &Desk) {
    let widget = "{apiVersion: shop.test/v1, kind: Widget, metadata: {name: w, namespace: new, finalizers: [shop.test/hold]}, spec: {size: 3}}";
    desk.home.write(
        "all.yaml",
        format!("{widget}\n{WIDGETS}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: new}}}}"),
    );
    let plan = desk.change("apply -f all.yaml");
    assert_eq!(plan["steps"][2]["dryRun"], "none");
    assert_eq!(desk.json("get wd -n new")["widgets"][0]["size"], 3);
    assert_says(desk.text("delete crd widgets.shop.test --dry-run"), &["1 widgets.shop.test"]);

    let deletion = desk.json("delete widget w -n new");
    assert_eq!(desk.json(&confirm(&deletion))["steps"][0]["state"], "pending");
    assert_says(desk.text("diagnose -n new"), &["StuckFinalizer,widget/w"]);
    assert_eq!(desk.code("wait widget/w -n new --for delete --timeout 100ms"), "UPSTREAM_TIMEOUT");
    assert_says(&desk.change("patch widget w -n new -p 'metadata: {finalizers: null}'")["risks"], &["finalizer"]);
    assert_eq!(desk.json(&(confirm(&deletion) + " --wait"))["steps"][0]["state"], "done");
}

fn evicting(desk: &Desk) {
    let spec = "{nodeName: n1, containers: [{name: a, image: a}]}";
    desk.given(&format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: placed, labels: {{app: placed}}}}, spec: {spec}}}"
    ));
    let ready = json!([{"type": "Ready", "status": "True"}]);
    desk.patch(
        "/api/v1/namespaces/default/pods/placed/status",
        json!({"status": {"phase": "Running", "podIP": "10.0.0.9", "conditions": ready}}),
    );
    desk.change("create pdb web --selector app=placed --min-available 1");
    let budget = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0});
    desk.patch("/apis/policy/v1/namespaces/default/poddisruptionbudgets/web/status", json!({"status": budget}));
    let plan = desk.json("evict placed");
    assert_says(&plan["consequences"], &["is blocked for now", "nothing will replace it"]);
    assert_eq!(
        column(&desk.json(&format!("rehearse {} --timeout 5m", string(&plan["plan"])))["refused"], "object"),
        ["pod/placed"]
    );
    assert_eq!(desk.failure(&confirm(&plan))["steps"][0]["state"], "blocked");
    desk.change("delete pdb web");
    let plan = desk.json("evict placed");
    assert_eq!(desk.json("get pod placed")["pods"][0]["status"], "Running");
    assert_eq!(desk.json(&confirm(&plan))["steps"][0]["state"], "pending");
}

/// A plugin that gives another token each time, as a cloud's does, can plan and confirm within its RBAC.
fn logging_in(desk: &Desk) {
    desk.change("create rolebinding robot --clusterrole cluster-admin --serviceaccount default:robot");
    for file in ["token", "other-token"] {
        let plan = desk.change(&format!("create token robot --output-file {file}"));
        let token = std::fs::read_to_string(desk.home.path(file)).unwrap();
        assert!(!desk.text(&format!("journal {} --full", string(&plan["plan"]))).contains(&token));
    }
    let script = r#"#!/bin/sh
        mv token spare; mv other-token token; mv spare other-token
        printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$(cat token)""#;
    desk.home.write("plugin", script);
    desk.write_login(
        "robot",
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["plugin"]}}),
    );
    let plan = desk.json("--kubeconfig robot label cm/late by=robot");
    assert_says(&plan["next"], &["coracle agent --kubeconfig=robot confirm"]);
    assert_eq!(desk.code(&confirm(&plan)), "PREVIEW_MISMATCH");
    assert_eq!(desk.json(&format!("--kubeconfig robot {}", confirm(&plan)))["state"], "complete");
    assert_eq!(desk.code("--kubeconfig robot get nodes"), "ACCESS_DENIED");
    assert_says(&desk.json("--kubeconfig robot diagnose")["skipped"], &["nodes ACCESS_DENIED"]);
}
