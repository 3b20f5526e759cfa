//! `coracle agent`.

mod anywhere;
mod diagnosis;
mod interruption;
mod mcp;
mod plans;
mod reach;
mod reads;
mod secrets;
mod settings;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::process::Command;

use coracle_client::remote;
use kube::config::Kubeconfig;
use rustix::pty;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{Home, Running};

const EVERY_GRANT: &str = "write,delete,bulk-delete,exec,copy,forward,mint-token,escalate";

/// A home whose kubeconfig leads to a cluster, and a client that goes round the agent.
struct Desk {
    home: Home,
    grants: Option<&'static str>,
    client: kube::Client,
    runtime: Runtime,
    _cluster: Option<Running>,
}

impl Desk {
    fn new(flags: &[&str]) -> Self {
        let home = Home::new();
        let mut cluster = home.up(&[&["--ephemeral", "--test-controls", "--kubeconfig", "config"], flags].concat());
        cluster.after("is ready at");
        Self { _cluster: Some(cluster), ..Self::at(home) }
    }

    fn at(home: Home) -> Self {
        let runtime = Runtime::new().unwrap();
        let config = kube::Config::try_from(Kubeconfig::read_from(home.path("config")).unwrap()).unwrap();
        let client = runtime.block_on(async { kube::Client::try_from(config).unwrap() });
        Self { home, grants: Some(EVERY_GRANT), client, runtime, _cluster: None }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.home.command(env!("CARGO_BIN_EXE_coracle"));
        command.arg("agent").args(shlex::split(line).unwrap()).envs(self.grants.map(|it| ("CORACLE_AGENT_ALLOW", it)));
        command
    }

    /// The exit status and the answer. Nothing may go to standard error.
    #[track_caller]
    fn run(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{line}");
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }

    #[track_caller]
    fn text(&self, line: &str) -> String {
        let (status, text) = self.run(line);
        assert_eq!(status, 0, "{line}: {text}");
        text
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("--json {line}"))).unwrap()
    }

    /// The answer of a command that fails.
    #[track_caller]
    fn failure(&self, line: &str) -> Value {
        let (status, text) = self.run(&format!("--json {line}"));
        let answer: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(status, if answer["error"]["code"] == "USAGE" { 2 } else { 1 }, "{line}: {text}");
        answer
    }

    #[track_caller]
    fn code(&self, line: &str) -> String {
        string(&self.failure(line)["error"]["code"]).to_owned()
    }

    /// Plans, approves if need be, and confirms. It gives the plan.
    #[track_caller]
    fn change(&self, line: &str) -> Value {
        let plan = self.json(line);
        if plan["needsPerson"] == true {
            self.approve(&plan);
        }
        assert_eq!(self.json(&confirm(&plan))["state"], "complete", "{line}");
        plan
    }

    fn approve(&self, plan: &Value) {
        let id = string(&plan["plan"]);
        assert!(self.at_terminal(&format!("approve {id}"), id).contains("approved: true"));
    }

    /// The answer, when a person types this line.
    fn at_terminal(&self, line: &str, typed: &str) -> String {
        let keyboard =
            pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&keyboard).unwrap();
        let path = pty::ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
        let flags = rustix::fs::OFlags::NOCTTY.bits() as i32;
        let terminal = || File::options().read(true).write(true).custom_flags(flags).open(&path).unwrap();
        let mut command = self.command(line);
        command.stdin(terminal()).stderr(terminal());
        let mut keyboard = File::from(keyboard);
        writeln!(keyboard, "{typed}").unwrap();
        std::thread::spawn(move || std::io::copy(&mut keyboard, &mut std::io::sink()));
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn send(&self, method: &str, path: &str, media_type: &str, body: &Value) -> Value {
        let request = http::Request::builder().method(method).uri(path).header("content-type", media_type);
        let request =
            request.body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() }.into()).unwrap();
        let reply =
            self.runtime.block_on(async { remote::whole(remote::exchange(&self.client, request).await?).await });
        serde_json::from_slice(&reply.unwrap()).unwrap()
    }

    #[track_caller]
    fn read(&self, path: &str) -> Value {
        self.send("GET", path, "application/json", &Value::Null)
    }

    #[track_caller]
    fn patch(&self, path: &str, patch: Value) {
        self.send("PATCH", path, "application/merge-patch+json", &patch);
    }

    /// Applies manifests as another tool would.
    #[track_caller]
    fn given(&self, manifests: &str) {
        for manifest in coracle_client::manifests::read::from_text("manifests", manifests).unwrap() {
            let (version, kind) = (manifest.text("apiVersion"), manifest.text("kind"));
            let root = if version == "v1" { "/api/v1".to_owned() } else { format!("/apis/{version}") };
            let resources = self.read(&root)["resources"].take();
            let resource =
                list(&resources).iter().find(|it| it["kind"] == kind && !string(&it["name"]).contains('/')).unwrap();
            let namespace = format!("/namespaces/{}", manifest.metadata("namespace").unwrap_or("default"));
            let scope = if resource["namespaced"] == true { namespace.as_str() } else { "" };
            let path = format!("{root}{scope}/{}/{}", string(&resource["name"]), manifest.metadata("name").unwrap());
            let body = json!(coracle_object::Value::from(manifest.object.clone()));
            self.send("PATCH", &(path + "?fieldManager=other&force=true"), "application/apply-patch+yaml", &body);
        }
    }

    /// Moves a coracle's clock, and waits until it has settled.
    fn advance(&self, duration: &str) {
        self.home.run(env!("CARGO_BIN_EXE_coracle"), &format!("clock advance {duration}"));
    }

    fn write_private(&self, name: &str, content: &str, mode: u32) {
        self.home.write(name, content);
        std::fs::set_permissions(self.home.path(name), std::fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Writes a kubeconfig for the same cluster and another user.
    fn write_login(&self, name: &str, user: Value) {
        let mut config = json!(Kubeconfig::read_from(self.home.path("config")).unwrap());
        config["users"][0]["user"] = user;
        self.home.write(name, config.to_string());
    }

    /// Makes all that is kept of plans' steps look an hour old.
    fn age_plans(&self) {
        for file in std::fs::read_dir(self.home.path(".local/state/coracle-agent/payloads")).unwrap() {
            let file = File::open(file.unwrap().path()).unwrap();
            file.set_modified(file.metadata().unwrap().modified().unwrap() - std::time::Duration::from_secs(3600))
                .unwrap();
        }
    }
}

#[track_caller]
fn confirm(plan: &Value) -> String {
    assert!(plan["plan"].is_string(), "it is no plan: {plan}");
    format!("confirm {} --digest {}", string(&plan["plan"]), string(&plan["digest"]))
}

#[track_caller]
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

#[track_caller]
fn column<'a>(rows: &'a Value, name: &str) -> Vec<&'a str> {
    list(rows).iter().map(|row| string(&row[name])).collect()
}

#[track_caller]
fn assert_says(answer: impl ToString, phrases: &[&str]) {
    let answer = answer.to_string();
    phrases.iter().for_each(|phrase| assert!(answer.contains(phrase), "{phrase:?} is not in {answer}"));
}

/// `more` is further fields of the pod's spec, and `cues` its annotations.
fn deployment(name: &str, replicas: u32, cues: &str, container: &str, more: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{replicas: {replicas}, \
         selector: {{matchLabels: {{app: {name}}}}}, template: {{metadata: {{labels: {{app: {name}}}, annotations: {{{cues}}}}}, \
         spec: {{containers: [{{name: main, image: 'nginx:1', {container}}}], {more}}}}}}}}}\n"
    )
}

fn service(name: &str, app: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{selector: {{app: {app}}}, ports: [{{port: 80}}]}}}}\n"
    )
}

const WIDGETS: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.shop.test}
spec:
  group: shop.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [wd]}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    additionalPrinterColumns:
    - {name: Size, type: integer, jsonPath: .spec.size}
    - {name: Login, type: string, jsonPath: .spec.password}
";
