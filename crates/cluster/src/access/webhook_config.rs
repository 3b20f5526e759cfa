//! The kubeconfig that leads to a webhook: its cluster is the webhook, and its user is this server.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::url::Url;
use coracle_registry::{Credential, Target, Trust};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Error, files};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", expecting = "a kubeconfig")]
struct Kubeconfig {
    current_context: String,
    contexts: Vec<Named<Context>>,
    clusters: Vec<Named<Server>>,
    users: Vec<Named<Caller>>,
}

#[derive(Deserialize)]
struct Named<T> {
    #[serde(default)]
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    entry: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    cluster: String,
    user: String,
}

/// A field that is not known here, such as `proxy-url` or `exec`, would change how the call is made. So it is refused.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Server {
    server: String,
    certificate_authority: Option<PathBuf>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: bool,
    tls_server_name: Option<String>,
    #[serde(rename = "extensions")]
    _extensions: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Caller {
    client_certificate: Option<PathBuf>,
    client_certificate_data: Option<String>,
    client_key: Option<PathBuf>,
    client_key_data: Option<String>,
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<PathBuf>,
    #[serde(rename = "extensions")]
    _extensions: IgnoredAny,
}

pub(super) fn read(file: &Path) -> Result<Target, Error> {
    files::parse("webhook's kubeconfig", file, |text| {
        let (config, folder) = (files::from_yaml::<Kubeconfig>(text).map_err(unquoted)?, file.parent().unwrap_or(file));
        let context = find(config.contexts, "context", &config.current_context)?;
        let server = find(config.clusters, "cluster", &context.cluster)?;
        let caller = (!context.user.is_empty()).then(|| find(config.users, "user", &context.user)).transpose()?;
        if !Url::parse(&server.server).is_some_and(|url| url.is_plain_https()) {
            return Err("the server must be an https URL with no user, query or fragment".to_owned());
        }
        let credential = caller.map(|caller| caller.credential(folder)).transpose()?;
        let target = Target::at(&server.server, server.trust(folder)?, credential);
        Ok(server.tls_server_name.iter().fold(target, |target, name| target.known_as(name)))
    })
}

/// serde quotes a value of the wrong type, and here that may be a token or a key.
fn unquoted(flaw: String) -> String {
    flaw.split_once("invalid type: ").map(|(place, _)| format!("{place}the value has the wrong type")).unwrap_or(flaw)
}

fn find<T: Default>(entries: Vec<Named<T>>, what: &str, name: &str) -> Result<T, String> {
    let found = entries.into_iter().find(|named| named.name == name);
    found.map(|named| named.entry.unwrap_or_default()).ok_or_else(|| format!("it has no {what} named {name:?}"))
}

impl Server {
    fn trust(&self, folder: &Path) -> Result<Trust, String> {
        let bundle = content(&self.certificate_authority_data, &self.certificate_authority, folder)?;
        match (bundle, self.insecure_skip_tls_verify) {
            (None, false) => Ok(Trust::System),
            (None, true) => Ok(Trust::Anyone),
            (Some(_), true) => Err("a certificate authority cannot go with insecure-skip-tls-verify".into()),
            (Some(pem), false) if CertificateDer::from_pem_slice(&pem).is_ok() => Ok(Trust::Bundle(pem.into())),
            (Some(_), false) => Err("the certificate authority is not a certificate in PEM".into()),
        }
    }
}

impl Caller {
    fn credential(self, folder: &Path) -> Result<Credential, String> {
        let chain = content(&self.client_certificate_data, &self.client_certificate, folder)?;
        let key = content(&self.client_key_data, &self.client_key, folder)?;
        let certificate = chain.into_iter().chain(key).reduce(|chain, key| [chain, key].join(&b'\n'));
        let is_whole =
            |pem: &[u8]| CertificateDer::from_pem_slice(pem).is_ok() && PrivateKeyDer::from_pem_slice(pem).is_ok();
        if !certificate.as_deref().is_none_or(is_whole) {
            return Err("a client certificate and its key must both be given, in PEM".into());
        }
        let in_file =
            content(&None, &self.token_file, folder)?.map(|token| String::from_utf8_lossy(&token).into_owned());
        let bearer_token = in_file.or(self.token).map(|token| token.trim().to_owned());
        if bearer_token.as_ref().is_some_and(|token| token.contains(char::is_control)) {
            return Err("the token must be on one line, with no control characters".into());
        }
        Ok(Credential { certificate, bearer_token })
    }
}

/// What is given in base64, or else in a file whose path starts from `folder`.
fn content(data: &Option<String>, file: &Option<PathBuf>, folder: &Path) -> Result<Option<Vec<u8>>, String> {
    match (data, file) {
        (Some(data), _) => STANDARD
            .decode(data.replace(char::is_whitespace, ""))
            .map(Some)
            .map_err(|_| "a -data field is not base64".into()),
        (None, Some(file)) => files::read("file", &folder.join(file), 1).map(Some).map_err(|error| error.to_string()),
        (None, None) => Ok(None),
    }
}
