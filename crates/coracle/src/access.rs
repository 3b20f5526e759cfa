//! The flags that say who is let in, and who decides what they may do.

use std::path::PathBuf;
use std::time::Duration;

use coracle_cluster::Access;

#[derive(Clone, clap::Args)]
#[group(id = "access")]
#[command(next_help_heading = "Access")]
pub(crate) struct Flags {
    /// Let in those who show no credential, as system:anonymous [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    anonymous_auth: Option<bool>,
    /// An AuthenticationConfiguration: OIDC and JWT issuers, and where anonymous requests may go
    #[arg(long, value_name = "FILE")]
    authentication_config: Option<PathBuf>,
    /// Also believe client certificates from these authorities
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,
    /// Let in those who hold a bootstrap token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) enable_bootstrap_token_auth: Option<bool>,

    /// Believe a proxy whose certificate is from these authorities, when it says who a user is
    #[arg(long, value_name = "FILE")]
    requestheader_client_ca_file: Option<PathBuf>,
    /// The common names that such a proxy may have [default: any]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_allowed_names: Vec<String>,
    /// The headers in which it names the user, such as X-Remote-User
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_username_headers: Vec<String>,
    /// The headers in which it gives the uid
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_uid_headers: Vec<String>,
    /// The headers in which it gives groups
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_group_headers: Vec<String>,
    /// How the headers begin in which it gives extras
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_extra_headers_prefix: Vec<String>,

    /// The issuer of service accounts' tokens; if repeated, the first signs [default: https://kubernetes.default.svc.cluster.local]
    #[arg(long, value_name = "URL")]
    service_account_issuer: Vec<String>,
    /// The audiences that stand for this API [default: the issuers]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    api_audiences: Vec<String>,
    /// Sign those tokens with this key, in place of the cluster's own
    #[arg(long, value_name = "FILE")]
    service_account_signing_key_file: Option<PathBuf>,
    /// Also believe tokens that the keys in this file signed; may be repeated
    #[arg(long, value_name = "FILE")]
    service_account_key_file: Vec<PathBuf>,
    /// Tell others to fetch the keys from here, and not from this server
    #[arg(long, value_name = "URL")]
    service_account_jwks_uri: Option<String>,
    /// Shorten a token that is asked to last longer than this
    #[arg(long, value_name = "DURATION", value_parser = coracle_client::duration::parse)]
    service_account_max_token_expiration: Option<Duration>,
    /// Let the token that admission gives a pod last a year [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    service_account_extend_token_expiration: Option<bool>,

    /// Who decides, in order: Node, RBAC, Webhook, AlwaysAllow, AlwaysDeny [default: Node,RBAC]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    authorization_mode: Vec<String>,
    /// A kubeconfig that leads to the authorization webhook
    #[arg(long, value_name = "FILE")]
    authorization_webhook_config_file: Option<PathBuf>,
    /// The version of SubjectAccessReview that it reads: v1 or v1beta1 [default: v1beta1]
    #[arg(long, value_name = "VERSION")]
    authorization_webhook_version: Option<String>,
    /// How long its yes is remembered [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = coracle_client::duration::parse)]
    authorization_webhook_cache_authorized_ttl: Option<Duration>,
    /// How long any other answer of its is remembered [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = coracle_client::duration::parse)]
    authorization_webhook_cache_unauthorized_ttl: Option<Duration>,
}

impl From<Flags> for Access {
    fn from(flags: Flags) -> Self {
        let mut access = Self::default();
        access.anonymous_auth = flags.anonymous_auth;
        access.authentication_config = flags.authentication_config;
        access.client_ca_file = flags.client_ca_file;
        access.enable_bootstrap_token_auth = flags.enable_bootstrap_token_auth == Some(true);
        access.requestheader_client_ca_file = flags.requestheader_client_ca_file;
        access.requestheader_allowed_names = flags.requestheader_allowed_names;
        access.requestheader_username_headers = flags.requestheader_username_headers;
        access.requestheader_uid_headers = flags.requestheader_uid_headers;
        access.requestheader_group_headers = flags.requestheader_group_headers;
        access.requestheader_extra_headers_prefix = flags.requestheader_extra_headers_prefix;
        access.service_account_issuer = flags.service_account_issuer;
        access.api_audiences = flags.api_audiences;
        access.service_account_signing_key_file = flags.service_account_signing_key_file;
        access.service_account_key_file = flags.service_account_key_file;
        access.service_account_jwks_uri = flags.service_account_jwks_uri;
        access.service_account_max_token_expiration = flags.service_account_max_token_expiration;
        access.service_account_extend_token_expiration = flags.service_account_extend_token_expiration;
        access.authorization_mode = flags.authorization_mode;
        access.authorization_webhook_config_file = flags.authorization_webhook_config_file;
        access.authorization_webhook_version = flags.authorization_webhook_version;
        access.authorization_webhook_cache_authorized_ttl = flags.authorization_webhook_cache_authorized_ttl;
        access.authorization_webhook_cache_unauthorized_ttl = flags.authorization_webhook_cache_unauthorized_ttl;
        access
    }
}
