//! `create token`. A token goes to a file that only its owner can read, and never into an answer or the journal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::Map;

use crate::access::profile::{Profile, Profiles};
use crate::disk;
use crate::error::{Code, Result, at_file, usage};
use crate::link::{Link, Targets};
use crate::loose::{Loose, object};
use crate::plan::{Action, Proposal, Step};

const LONGEST: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(crate) struct Token {
    /// Whose token it is
    #[arg(value_name = "SERVICEACCOUNT")]
    account: String,
    /// A new file to put it in
    #[arg(long, value_name = "PATH")]
    output_file: PathBuf,
    /// How long it lasts, from 10m to 1h
    #[arg(long, default_value = "1h", value_parser = coracle_client::duration::positive)]
    duration: Duration,
    /// Who is to accept it [default: the API server]
    #[arg(long)]
    audience: Vec<String>,
}

impl Token {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        if self.duration > LONGEST {
            return Err(usage("a token lasts at most 1h"));
        }
        let (kind, account) = Targets::of(["serviceaccounts", &self.account]).one_unredacted(link).await?;
        Ok(Step::on(&kind, &account, action(self.duration, &self.audience, link.call.local(&self.output_file)?, None)?)
            .into())
    }
}

pub(super) fn action(
    duration: Duration,
    audiences: &[String],
    file: PathBuf,
    profile: Option<(String, Profile)>,
) -> Result<Action> {
    check_destination(&file)?;
    if duration.as_secs() < 600 {
        return Err(usage("a token lasts at least 10m"));
    }
    let spec = serde_json::json!({ "expirationSeconds": duration.as_secs(), "audiences": audiences });
    Ok(Action::Token {
        request: object!({ "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec }).into(),
        file,
        profile,
    })
}

pub(crate) fn check_destination(file: &Path) -> Result<()> {
    match file.symlink_metadata() {
        Ok(_) => Err(Code::PathRefused.says(format_args!("{} exists, and is never written over", file.display()))),
        Err(_) => Ok(()),
    }
}

/// Says what it did.
pub(crate) fn deliver(
    link: &Link<'_>,
    reply: &Map,
    file: &Path,
    profile: Option<&(String, Profile)>,
) -> Result<String> {
    let token = reply.text("status.token");
    link.call.redactor.guard_own(token.as_bytes());
    let content = profile.map_or(token.to_owned(), |(name, _)| kubeconfig(link, name, token));
    disk::write_new(file, content.as_bytes()).map_err(at_file(file))?;
    profile.map(|(name, profile)| Profiles::add(name, profile.clone())).transpose()?;
    Ok(format!("in {} until {}", file.display(), reply.text("status.expirationTimestamp")))
}

fn kubeconfig(link: &Link<'_>, name: &str, token: &str) -> String {
    let config = &link.login.config;
    let as_pem = |der: &Vec<u8>| pem::encode(&pem::Pem::new("CERTIFICATE", der.clone()));
    let authorities = config.root_cert.as_ref().map(|all| STANDARD.encode(String::from_iter(all.iter().map(as_pem))));
    let cluster = serde_json::json!({
        "server": link.login.server(), "certificate-authority-data": authorities, "tls-server-name": config.tls_server_name,
        "insecure-skip-tls-verify": config.accept_invalid_certs, "proxy-url": config.proxy_url.as_ref().map(ToString::to_string),
    });
    let file = object!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{ "name": name, "cluster": cluster }],
        "users": [{ "name": name, "user": { "token": token } }],
        "contexts": [{ "name": name, "context": { "cluster": name, "user": name } }],
    });
    coracle_object::Value::from(file).to_string()
}
