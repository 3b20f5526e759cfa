//! Turns a kubeconfig into a client's settings, and tells the redactor of each credential on the way.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::plugin;
use super::profile::Profile;
use crate::disk;
use crate::error::{Code, Error, Result};
use crate::loose::{self, Loose};
use crate::redact::{Redactor, is_credential};

pub(crate) struct Login {
    pub(crate) config: Config,
    pub(crate) context: String,
    /// The sort of credential, for people.
    pub(crate) method: &'static str,
    /// A digest of the kubeconfig's user, which a plugin's changing tokens do not alter.
    pub(crate) configured_user: String,
    /// The cluster ends with this process, so nothing about it is worth caching.
    pub(crate) is_passing: bool,
}

pub(crate) fn kubeconfig(profile: &Profile) -> Result<Kubeconfig> {
    profile.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unusable)
}

/// Where `use-context` keeps its choice for this kubeconfig, which itself is never written to.
pub(crate) fn choice_file(profile: &Profile) -> Result<PathBuf> {
    let source = profile.kubeconfig.clone().map(PathBuf::into_os_string).or(std::env::var_os("KUBECONFIG"));
    Ok(disk::state()?.join("contexts").join(&disk::sha256(source.unwrap_or_default().as_bytes())[..16]))
}

fn unusable(error: KubeconfigError) -> Error {
    match error {
        KubeconfigError::FindPath | KubeconfigError::ReadConfig(..) => Code::ConfigNotFound
            .says(format_args!("{error}; set KUBECONFIG or give --kubeconfig"))
            .fixed_by("config path"),
        // The parser's own message quotes the file.
        KubeconfigError::Parse(cause) => {
            let line = cause.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
            Code::ConfigInvalid.says(format_args!("the kubeconfig cannot be parsed{line}")).fixed_by("config path")
        }
        other => Code::ConfigInvalid.says(format_args!("the kubeconfig: {other}")).fixed_by("contexts"),
    }
}

impl Login {
    /// It reads only local files.
    pub(crate) async fn new(file: Kubeconfig, context: Option<String>) -> Result<Self> {
        let name = context.clone().or(file.current_context.clone()).unwrap_or_default();
        let options = KubeConfigOptions { context, ..Default::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?;
        // A write that is sent again might be done twice.
        config.default_retry = false;
        let user = &config.auth_info;
        let methods = [
            (user.auth_provider.is_some(), "auth provider"),
            (user.password.is_some(), "password"),
            (user.token.is_some() || user.token_file.is_some(), "token"),
            (user.exec.is_some(), "credential plugin"),
            (user.client_key.is_some() || user.client_key_data.is_some(), "certificate"),
        ];
        let method = methods.into_iter().find(|(is_used, _)| *is_used).map_or("none", |(_, method)| method);
        let configured_user = disk::sha256(serde_json::json!(user).to_string().as_bytes());
        Ok(Self { config, context: name, method, configured_user, is_passing: false })
    }

    pub(crate) async fn obtain_credentials(&mut self, redactor: &Redactor) -> Result<()> {
        let user = &mut self.config.auth_info;
        tell(redactor, user);
        if let Some(plugin) = user.exec.take().filter(|_| self.method == "credential plugin") {
            plugin::run(&plugin, user, redactor).await?;
            tell(redactor, user);
        }
        Ok(())
    }

    pub(crate) fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    /// Tells clusters apart, even two that had one address.
    pub(crate) fn cluster_digest(&self) -> String {
        disk::sha256(&[self.server().into_bytes(), self.config.root_cert.clone().unwrap_or_default().concat()].concat())
    }
}

fn tell(redactor: &Redactor, user: &AuthInfo) {
    let written = loose::from_serde(&serde_json::json!(user));
    let key = written.text("client-key-data");
    let in_files =
        [&user.token_file, &user.client_key].into_iter().flatten().filter_map(|file| std::fs::read(file).ok());
    in_files.chain(STANDARD.decode(key)).for_each(|content| redactor.guard_own(&content));
    let of_provider = written.entries("auth-provider.config").iter().map(|(name, value)| (name.as_str(), value));
    let of_plugin = written.items("exec.env").iter().map(|variable| (variable.text("name"), variable.find("value")));
    let named = of_provider.chain(of_plugin).filter(|(name, _)| is_credential(name)).filter_map(|(_, it)| it.as_str());
    named.chain([written.text("token"), written.text("password")]).for_each(|it| redactor.guard_own(it.as_bytes()));
}
