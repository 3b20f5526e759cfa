//! Secrets are planted in every place that they are known to turn up in, and then looked for in every answer.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

/// Each value has a core that no escaping alters, so that any spelling of any part of it is found.
struct Planter {
    random: fastrand::Rng,
    cores: Vec<String>,
    values: Vec<String>,
}

impl Planter {
    fn core(&mut self) -> String {
        let core = String::from_iter((0..self.random.usize(10..24)).map(|_| self.random.alphanumeric()));
        self.cores.push(core.clone());
        core
    }

    /// With what needs escaping in JSON, YAML or a URL between two cores.
    fn value(&mut self) -> String {
        let middle = self.random.choice(["", " ", "\"", "\\", "&", "<", "é", "/+=", "%", ": ", "\n"]).unwrap();
        let value = self.core() + middle + &self.core();
        self.values.push(value.clone());
        value
    }

    fn name(&mut self) -> &'static str {
        let names = [
            "DB_PASSWORD",
            "PGPASSWORD",
            "apiKey",
            "STRIPE_KEY",
            "client-secret",
            "auth.token",
            "SECRET_KEY_BASE",
            "AWS_SECRET_ACCESS_KEY",
        ];
        self.random.choice(names).unwrap()
    }

    fn key(&mut self) -> String {
        format!("-----BEGIN EC PRIVATE KEY-----\n{}\n{}\n-----END EC PRIVATE KEY-----", self.core(), self.core())
    }

    /// Credentials that only their shape, or the name before them, gives away.
    fn prose(&mut self) -> String {
        let lines = [
            format!("dialing postgres://app:{}@db:5432/shop", self.core()),
            format!("sent eyJ{}.{}.{}", self.core(), self.core(), self.core()),
            format!("Authorization: Bearer {}", self.core()),
            format!("AccountName=a;AccountKey={}==;Suffix=b", self.core()),
            format!("GET /blob?sv=1&sig={}", self.core()),
            format!("with {}={} set", self.name(), self.core()),
            format!("{}: {} {}", self.name(), self.core(), self.core()),
            format!("got {}", json!({self.name(): self.value()})),
            format!("run --token {}", self.core()),
            format!("- name: {}\n  value: {}", self.name(), self.core()),
            format!("password: |\n  {}\n  {}", self.core(), self.core()),
            self.key(),
        ];
        lines.join("\n")
    }
}

fn spellings(value: &str) -> String {
    let quoted = json!(value);
    let encoded = value
        .bytes()
        .map(|it| if it.is_ascii_alphanumeric() { char::from(it).to_string() } else { format!("%{it:02X}") });
    format!("plain {value}\nquoted {quoted}\nurl {}\nbase64 {}", String::from_iter(encoded), STANDARD.encode(value))
}

fn plant(desk: &Desk, planter: &mut Planter, own_token: &str) -> Value {
    let (mounted, variable) = (planter.value(), planter.value());
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"note": mounted, "tls": planter.key()}});
    let log = [planter.prose(), spellings(&mounted), spellings(&variable), spellings(own_token)].join("\n");
    let pod = json!({"containers": [{
        "name": "main", "image": "a", "envFrom": [{"secretRef": {"name": "db"}}],
        "env": [{"name": planter.name(), "value": variable}, {"name": "DATABASE", "value": format!("mysql://a:{}@db", planter.core())}],
        "args": ["--password", planter.value(), format!("--api-key={}", planter.core())],
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Authorization", "value": planter.value()}]}},
    }]});
    let labels = json!({"app": "web"});
    let objects = [
        secret.clone(),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db", "annotations": {"tool/original": secret.to_string()}},
            "data": {planter.name(): planter.value(), "app.conf": planter.prose(), "ours": own_token}, "binaryData": {"store": STANDARD.encode(planter.value())}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}}),
        json!({"apiVersion": "shop.test/v1", "kind": "Widget", "metadata": {"name": "db"}, "spec": {"password": planter.value(), "embeds": [secret]}}),
        json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "db"}, "type": "Warning", "reason": "Unhealthy", "message": planter.prose(),
            "involvedObject": {"kind": "Deployment", "name": "web", "namespace": "default"}}),
    ];
    let manifest = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    desk.home.write("all.json", manifest.to_string());
    desk.patch("/api/v1/namespaces/default", json!({"metadata": {"annotations": {"coracle.sim/logs": log}}}));
    manifest
}

#[test]
fn no_answer_in_any_format_shows_a_planted_secret() {
    for seed in 0..2 {
        let mut planter = Planter { random: fastrand::Rng::with_seed(seed), cores: Vec::new(), values: Vec::new() };
        let (own_token, tokens) = (planter.core(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&tokens, format!("{own_token},agent,1,system:masters\n")).unwrap();
        let desk = Desk::new(&["--nodes", "1", "--token-auth-file", tokens.path().to_str().unwrap()]);
        desk.given(WIDGETS);
        desk.advance("0");
        desk.write_login("config", json!({"token": own_token}));
        plant(&desk, &mut planter, &own_token);
        let plan = desk.change("apply -f all.json");
        let note = planter.value();
        desk.patch("/api/v1/namespaces/default/secrets/db", json!({"metadata": {"annotations": {"backup": note}}}));
        desk.advance("0");

        let mut lines = Vec::new();
        for target in
            ["secrets", "secret/db", "Secret.v1. db", "cm/db", "deploy,rs,pods", "wd", "events", "events.events.k8s.io"]
        {
            let forms = [
                "",
                "--full",
                "-o json",
                "-o yaml",
                "-o wide",
                "-o table",
                "-o jsonpath={..*}",
                "--fields data,spec,metadata,message",
            ];
            lines.extend(forms.map(|form| format!("get {target} {form}")));
        }
        let id = string(&plan["plan"]);
        let others = [
            "",
            "events",
            "diagnose -A",
            "describe secret,cm,deploy,pods,wd",
            "tree deploy/web",
            "logs deploy/web",
            "logs deploy/web --tail 2",
            "logs deploy/web --grep . --timestamps",
            "rollout history deploy/web --revision 1",
            "watch secrets --resume 0 --timeout 300ms",
            "raw /api/v1/secrets",
            "raw /api/v1/namespaces/default/secrets/db",
            "raw /api/v1/pods",
            "raw /api/v1/configmaps",
            "contexts",
            "doctor",
            "delete -f all.json",
            "patch secret/db --type merge -p 'data: null'",
            "set env deploy/web A=b",
        ];
        lines.extend(others.map(String::from));
        lines.extend(["preview", "journal", "undo"].map(|verb| format!("{verb} {id} --full")));
        let [literal, argument] = [planter.core(), planter.core()];
        lines.extend([
            format!("create secret generic new --from-literal a={literal}"),
            format!("exec deploy/web -- login --password {argument}"),
        ]);
        let mut answers =
            Vec::from_iter(lines.iter().map(|line| (line.clone(), desk.text(&format!("--max-bytes 1000000 {line}")))));
        assert_says(&answers[1].1, &["data{note,tls}", "<redacted "]);

        // With new values, so that a diff has two sides. The server's refusals quote what they refuse.
        let mut manifest = plant(&desk, &mut planter, &own_token);
        for line in ["diff -f all.json --full", "replace -f all.json --json"] {
            answers.push((line.into(), desk.text(&format!("{line} --max-bytes 1000000"))));
        }
        manifest["items"][0]["metadata"]["labels"] =
            json!({"a": format!("{}!", string(&manifest["items"][0]["stringData"]["note"]))});
        desk.home.write("all.json", manifest.to_string());
        let copy = "patch secret/db --type json -p '[{op: copy, from: /data/note, path: /metadata/labels}]'";
        for line in
            ["apply -f all.json", copy, "patch secret/db -p 'immutable: maybe'", &format!("get pod {own_token}")]
        {
            answers.push((line.into(), desk.failure(line).to_string()));
        }
        let kept =
            desk.home.command("grep").args(["-rh", "", ".local/state/coracle-agent/plans"]).output().unwrap().stdout;
        answers.push(("the journal".into(), String::from_utf8(kept).unwrap()));

        let encoded = planter.values.iter().chain([&own_token]).map(|value| STANDARD.encode(value));
        for secret in planter.cores.iter().cloned().chain(encoded) {
            for (line, answer) in &answers {
                let shown = answer
                    .find(&secret)
                    .map(|at| &answer[answer.floor_char_boundary(at.saturating_sub(120))..at + secret.len()]);
                assert_eq!(shown, None, "seed {seed}: {line}");
            }
        }
        // A search or a filter must not tell whether a guess is right.
        assert_eq!(desk.json(&format!("logs deploy/web --grep {}", planter.cores[1]))["logs"], json!([]));
    }
}

#[test]
fn only_the_grant_and_the_flag_together_reveal_a_secret_and_never_our_own() {
    let mut desk = Desk::new(&[]);
    let key =
        json!(Kubeconfig::read_from(desk.home.path("config")).unwrap())["users"][0]["user"]["client-key-data"].take();
    desk.given(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, data: {{a: aHVudGVyMg==, b: aHVudGVyMg==, ours: {key}}}}}"));
    desk.grants = Some("reveal-secret");
    let hidden = desk.json("get secret db")["data"].take();
    assert!(string(&hidden["a"]).starts_with("<redacted 7B ") && hidden["a"] == hidden["b"]);
    let shown = desk.json("get secret db --reveal")["data"].take();
    assert!(shown["a"] == "aHVudGVyMg==" && string(&shown["ours"]).starts_with("<redacted "), "{shown}");
}

#[test]
fn what_a_container_printed_is_redacted_wherever_it_is_quoted() {
    let desk = Desk::new(&["--nodes", "0", "--controllers", "none"]);
    let said = "tried leaked-secret, leaked-variable and leaked-setting";
    desk.given(&format!(
"{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default}}}}\n---\n\
             {{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {{note: leaked-secret}}}}\n---\n\
             {{apiVersion: v1, kind: ConfigMap, metadata: {{name: db}}, data: {{API_TOKEN: leaked-setting}}}}\n---\n\
             {{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {{containers: [{{name: a, image: a, \
               env: [{{name: DB_PASSWORD, value: leaked-variable}}], envFrom: [{{secretRef: {{name: db}}}}, {{configMapRef: {{name: db}}}}]}}]}}}}\n---\n\
             {{apiVersion: v1, kind: Event, metadata: {{name: probe}}, type: Warning, reason: Unhealthy, message: '{said}', \
               involvedObject: {{kind: Pod, name: web, namespace: default}}}}"
));
    let state = json!({"terminated": {"exitCode": 1, "message": said}});
    let container =
        json!({"name": "a", "image": "a", "imageID": "a", "ready": false, "restartCount": 0, "state": state});
    desk.patch("/api/v1/namespaces/default/pods/web/status", json!({"status": {"containerStatuses": [container]}}));
    let is_hidden = |line: &str| {
        let answer = desk.text(line);
        assert!(answer.contains("tried <redacted 13B") && !answer.contains("leaked"), "{line}: {answer}");
    };
    let lines = [
        "get events",
        "get events -o wide",
        "get events.events.k8s.io probe -o yaml",
        "get events -o custom-columns=target:.message",
        "describe event probe",
        "raw /api/v1/events",
        "watch events --resume 0 --until tried",
        "events",
        "get pod web -o yaml",
        "get pods -o custom-columns=pod:..terminated.message",
        "raw /api/v1/pods",
        "describe pod web",
        "diagnose",
    ];
    lines.into_iter().for_each(is_hidden);
    desk.given(&deployment("web", 1, "", "env: [{name: DB_PASS, value: tiny}], args: [--token, wee]", ""));
    let container = "op: replace, path: /spec/template/spec/containers/0";
    let renaming = format!("[{{{container}/env/0/name, value: A}}, {{{container}/args/0, value: a}}]");
    let diff = desk.text(&format!("patch deploy/web --dry-run --type json -p '{renaming}'"));
    assert!(diff.contains("env[A]") && !diff.contains("tiny") && !diff.contains("wee"), "{diff}");
    let guess = format!("wait pod/web --for 'jsonpath={{..terminated.message}}={said}' --timeout 300ms");
    assert_eq!(desk.code(&guess), "UPSTREAM_TIMEOUT");
    for path in ["secrets?timeoutSeconds=1&watch#", "namespaces/default/pods/web/log#"] {
        assert_eq!(desk.code(&format!("raw /api/v1/{path}")), "USAGE");
    }
    desk.home.run(env!("CARGO_BIN_EXE_coracle"), "fault add --status 503 --resource secrets --times 1");
    assert_eq!(desk.code("get pod web -o yaml"), "API_UNAVAILABLE");
    is_hidden(&format!("journal {} --full", string(&desk.change("delete pod web")["plan"])));
}
