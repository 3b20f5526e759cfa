//! Who is let in, and who decides what they may do.

mod authentication;
mod authorization;
mod webhook_config;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use authentication::Credentials;

/// Each field is upstream's flag of the same name. One that is left empty has upstream's default, unless it says otherwise.
///
/// ```
/// let mut access = coracle_cluster::Access::default();
/// access.anonymous_auth = Some(false);
/// let builder = coracle_cluster::Cluster::builder().access(access);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// Whether someone with no credential is `system:anonymous`, or is turned away.
    pub anonymous_auth: Option<bool>,
    /// An `AuthenticationConfiguration`: issuers of tokens, and where anonymous requests may go.
    pub authentication_config: Option<PathBuf>,
    /// Authorities for client certificates, besides the cluster's own.
    pub client_ca_file: Option<PathBuf>,
    /// Whether the bootstrap tokens in `kube-system` let their holders in.
    pub enable_bootstrap_token_auth: bool,

    /// Authorities for the certificate of a proxy that says who its users are.
    pub requestheader_client_ca_file: Option<PathBuf>,
    /// The common names that such a proxy may have. By default, any.
    pub requestheader_allowed_names: Vec<String>,
    /// The headers in which it names the user.
    pub requestheader_username_headers: Vec<String>,
    /// Those for the uid.
    pub requestheader_uid_headers: Vec<String>,
    /// Those for groups.
    pub requestheader_group_headers: Vec<String>,
    /// How the names of those for extras begin.
    pub requestheader_extra_headers_prefix: Vec<String>,

    /// The first signs service accounts' tokens, and all are believed. By default, `https://kubernetes.default.svc.cluster.local`.
    pub service_account_issuer: Vec<String>,
    /// The audiences that stand for this API. By default, the issuers.
    pub api_audiences: Vec<String>,
    /// The key that signs those tokens, in place of the cluster's own.
    pub service_account_signing_key_file: Option<PathBuf>,
    /// Other keys whose tokens are believed.
    pub service_account_key_file: Vec<PathBuf>,
    /// Where discovery says that the keys are, if not on this server.
    pub service_account_jwks_uri: Option<String>,
    /// A token that is asked to last longer lasts this long.
    pub service_account_max_token_expiration: Option<Duration>,
    /// Whether the token that admission gives a pod lasts a year.
    pub service_account_extend_token_expiration: Option<bool>,

    /// The authorizers, in order. By default, `Node` and `RBAC`.
    pub authorization_mode: Vec<String>,
    /// A kubeconfig that leads to the authorizer `Webhook`.
    pub authorization_webhook_config_file: Option<PathBuf>,
    /// The version of SubjectAccessReview that it reads: `v1beta1` or `v1`.
    pub authorization_webhook_version: Option<String>,
    /// How long its yes is remembered.
    pub authorization_webhook_cache_authorized_ttl: Option<Duration>,
    /// How long any other answer of its is remembered.
    pub authorization_webhook_cache_unauthorized_ttl: Option<Duration>,
}
