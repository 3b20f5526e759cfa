//! `diagnose`, on faults that a simulated cluster really has.

use super::*;

fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}, {rest}}}\n")
}

fn job(name: &str, cues: &str) -> String {
    let template = format!(
        "{{metadata: {{annotations: {{{cues}}}}}, spec: {{restartPolicy: Never, containers: [{{name: a, image: a}}]}}}}"
    );
    object("batch/v1", "Job", name, &format!("spec: {{backoffLimit: 0, template: {template}}}"))
}

fn claim(name: &str, class: &str) -> String {
    let spec = format!(
        "spec: {{storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}"
    );
    object("v1", "PersistentVolumeClaim", name, &spec)
}

fn budget(app: &str, least: u32) -> String {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        app,
        &format!("spec: {{minAvailable: {least}, selector: {{matchLabels: {{app: {app}}}}}}}"),
    )
}

/// It matches no request, so it is never called.
fn webhook(service: &str) -> String {
    let client = format!("clientConfig: {{service: {{namespace: default, name: {service}}}}}");
    let webhooks =
        format!("webhooks: [{{name: check.shop.test, sideEffects: None, admissionReviewVersions: [v1], {client}}}]");
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", service, &webhooks)
}

#[test]
fn a_healthy_cluster_has_no_problems() {
    let desk = Desk::new(&[]);
    let lazy_class = "provisioner: disk.coracle.sim, volumeBindingMode: WaitForFirstConsumer";
    desk.given(
        &[
            deployment("web", 3, "", "", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"),
            deployment("idle", 0, "", "", ""),
            deployment("starting", 1, "coracle.sim/start-delay: 1h", "", ""),
            service("web", "web") + &service("idle", "idle") + &service("starting", "starting"),
            object("storage.k8s.io/v1", "StorageClass", "lazy", lazy_class)
                + &claim("data", "standard")
                + &claim("unused", "lazy"),
            job("fine", "") + &budget("web", 1) + &webhook("web"),
            object("v1", "ResourceQuota", "roomy", "spec: {hard: {pods: '50'}}"),
        ]
        .concat(),
    );
    desk.advance("30s");
    assert_eq!(desk.text("diagnose -A"), "problems: []\nsearched: all namespaces\n");
    assert_eq!(desk.text("diagnose deploy/web"), "problems: []\nsearched: deployment/web\n");
}

#[test]
fn each_failure_is_named_with_its_evidence_and_a_command_that_works() {
    let desk = Desk::new(&[]);
    let tight = |manifest: String| manifest.replacen("metadata: {", "metadata: {namespace: tight, ", 1);
    desk.given(
        &(object("v1", "Namespace", "tight", "")
            + &tight(object("v1", "ResourceQuota", "one", "spec: {hard: {pods: '1'}}"))),
    );
    desk.advance("0");
    desk.given(
        &[
            deployment("crash", 3, "coracle.sim/exit-code: '3'", "", "") + &service("crash", "crash"),
            deployment("hungry", 1, "coracle.sim/exit-code: '137'", "resources: {limits: {memory: 64Mi}}", ""),
            deployment("pull", 1, "coracle.sim/image-pull: fail", "", ""),
            deployment("huge", 1, "", "resources: {requests: {cpu: '999'}}", ""),
            deployment("probe", 1, "coracle.sim/ready: 'false'", "readinessProbe: {httpGet: {port: 80}}", ""),
            deployment("no-secret", 1, "", "envFrom: [{secretRef: {name: absent}}]", ""),
            deployment(
                "no-map",
                1,
                "",
                "volumeMounts: [{name: v, mountPath: /v}]",
                "volumes: [{name: v, configMap: {name: absent}}]",
            ),
            deployment("no-disk", 1, "", "", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")
                + &claim("data", "absent"),
            deployment("well", 1, "", "", "") + &budget("well", 1),
            tight(deployment("crowd", 2, "", "", "")),
            service("typo", "wel") + &job("broken", "coracle.sim/exit-code: '1'") + &webhook("gone"),
            "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [shop.test/hold]}}\n".into(),
        ]
        .concat(),
    );
    desk.send("DELETE", "/api/v1/namespaces/default/configmaps/held", "application/json", &Value::Null);
    desk.advance("11m");
    // A simulated node keeps no account of memory, so the reason is put where a kubelet would put it.
    let mut hungry = desk.read("/api/v1/namespaces/default/pods?labelSelector=app=hungry")["items"][0].take();
    hungry["status"]["containerStatuses"][0]["lastState"]["terminated"]["reason"] = "OOMKilled".into();
    desk.patch(
        &format!("/api/v1/namespaces/default/pods/{}/status", string(&hungry["metadata"]["name"])),
        json!({"status": hungry["status"]}),
    );

    let answer = desk.json("diagnose -A");
    let problems = list(&answer["problems"]);
    for (cause, object, evidence) in [
        ("CrashLoop", "pod/crash-", "main exited 3"),
        ("OutOfMemory", "pod/hungry-", "memory limit 64Mi"),
        ("ImagePull", "pod/pull-", "nginx:1"),
        ("Unschedulable", "pod/huge-", "Insufficient cpu"),
        ("ProbeFailing", "pod/probe-", "not ready"),
        ("MissingSecret", "pod/no-secret-", "absent"),
        ("MissingConfigMap", "pod/no-map-", "absent"),
        ("UnboundClaim", "persistentvolumeclaim/data", "no StorageClass absent"),
        ("UnboundClaim", "pod/no-disk-", "unbound"),
        ("NoEndpoints", "service/typo", "app=wel"),
        ("NoEndpoints", "service/crash", "none of its 3 pods"),
        ("StuckRollout", "deployment/pull", ""),
        ("JobFailed", "job/broken", "BackoffLimitExceeded"),
        ("QuotaExceeded", "replicaset/crowd-", "exceeded quota: one"),
        ("BlockingBudget", "poddisruptionbudget/well", "1 must be"),
        ("DeadWebhook", "validatingwebhookconfiguration/gone", "default/gone"),
        ("StuckFinalizer", "configmap/held", "shop.test/hold"),
    ] {
        let mut found = problems.iter().filter(|it| it["cause"] == cause && string(&it["object"]).starts_with(object));
        let problem = found.next().unwrap_or_else(|| panic!("no {cause} of {object} in {answer:#}"));
        assert!(found.next().is_none(), "{cause} is not folded");
        assert_says(string(&problem["evidence"]), &[evidence]);
        desk.text(string(&problem["next"]).strip_prefix("coracle agent ").unwrap());
    }
    assert!(
        !column(&answer["problems"], "object")
            .iter()
            .any(|object| object.starts_with("pod/well") || object.starts_with("pod/broken"))
    );
    assert_eq!(
        column(&desk.json("diagnose deploy/no-disk")["problems"], "cause"),
        ["UnboundClaim", "UnboundClaim", "StuckRollout"]
    );
    assert_eq!(column(&desk.json("diagnose svc/crash")["problems"], "cause"), ["CrashLoop", "NoEndpoints"]);
    assert_eq!(desk.failure("rollout status deploy/pull")["rollout"], "stuck");

    desk.patch("/api/v1/nodes/node-3", json!({"metadata": {"annotations": {"coracle.sim/down": "true"}}}));
    desk.advance("1m");
    assert_eq!(desk.json("diagnose")["problems"][0]["cause"], "NodeNotReady");
}
