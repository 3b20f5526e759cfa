//! Runs a kubeconfig's credential plugin.
//!
//! kube would run it three times, with no deadline and on our standard input, and quote its output in errors. Here the
//! redactor knows the credential before anything is sent.

use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::json;
use kube::config::{AuthInfo, ExecConfig};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::{Code, Result};
use crate::loose::Loose;
use crate::redact::Redactor;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(super) async fn run(plugin: &ExecConfig, user: &mut AuthInfo, redactor: &Redactor) -> Result<()> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failure = |why: &str| Code::AuthHelperUnavailable.says(format_args!("the credential plugin {program} {why}"));
    let mut request = serde_json::json!({
        "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": { "interactive": false },
    });
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = serde_json::json!(plugin.cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value")));
    let mut command = tokio::process::Command::new(program);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", request.to_string());
    let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
    let hint = plugin.install_hint.as_deref().unwrap_or_default();
    let mut child = started.map_err(|cause| failure(format!("cannot be started: {cause}. {hint}").trim_end()))?;
    let (output, complaint) = (bounded(child.stdout.take()), bounded(child.stderr.take()));
    let ended = tokio::time::timeout(PATIENCE, async { tokio::join!(output, complaint, child.wait()) }).await;
    let (output, complaint, exit) =
        ended.map_err(|_| failure("gave no answer in 10 s: a person may have to log in"))?;

    let reply = json::parse(&output).unwrap_or_default();
    let [token, certificate, key] =
        ["token", "clientCertificateData", "clientKeyData"].map(|it| reply.find("status").text(it));
    [token, key].iter().for_each(|credential| redactor.guard_own(credential.as_bytes()));
    if !exit.is_ok_and(|exit| exit.success()) {
        return Err(failure(&format!("failed: {}", String::from_utf8_lossy(&complaint).trim())));
    }
    if token.is_empty() && key.is_empty() {
        return Err(failure("printed no ExecCredential with a token or a key"));
    }
    user.token = (!token.is_empty()).then(|| token.into());
    if !key.is_empty() {
        user.client_certificate_data = Some(STANDARD.encode(certificate));
        user.client_key_data = Some(STANDARD.encode(key).into());
    }
    Ok(())
}

async fn bounded(stream: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut content = Vec::new();
    if let Some(stream) = stream {
        let _ = stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut content).await;
    }
    content
}
