//! Reads and checks the options of authentication.

use std::path::Path;
use std::sync::OnceLock;

use coracle_identity::{Anonymous, Authentication, Configuration, PublicKey, SigningKey};
use coracle_object::Text;
use coracle_object::url::Url;
use coracle_registry::{AccountIssuer, OutsideIssuer, StaticTokens, Tokens};
use coracle_server::FrontProxy;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Access;
use crate::{Error, files};

/// What a client may show in order to get in.
pub(crate) struct Credentials {
    pub(crate) tokens: Tokens,
    pub(crate) anonymous: Anonymous,
    /// Besides the cluster's own.
    pub(crate) client_authorities: Vec<CertificateDer<'static>>,
    pub(crate) front_proxy: Option<FrontProxy>,
}

impl Access {
    pub(crate) fn credentials(&self, fixed: StaticTokens) -> Result<Credentials, Error> {
        let compile = |text: &[u8]| files::from_yaml::<Configuration>(text)?.compile();
        let configured = self
            .authentication_config
            .as_deref()
            .map(|file| files::parse("authentication configuration", file, compile));
        let (Authentication { issuers, anonymous }, accounts) =
            (configured.transpose()?.unwrap_or_default(), self.account_issuer()?);
        if let Some(issuer) = issuers.iter().find(|issuer| accounts.is_named(&issuer.url)) {
            return Err(Error::new(format_args!(
                "{} issues service accounts' tokens, and so cannot be an issuer under `jwt`",
                issuer.url
            )));
        }
        let outside = issuers.into_iter().map(OutsideIssuer::new).collect();
        Ok(Credentials {
            tokens: Tokens { fixed, accounts, takes_bootstrap_tokens: self.enable_bootstrap_token_auth, outside },
            anonymous: self.anonymous(anonymous)?,
            client_authorities: self.client_ca_file.as_deref().map(read_authorities).transpose()?.unwrap_or_default(),
            front_proxy: self.front_proxy()?,
        })
    }

    fn anonymous(&self, configured: Option<Anonymous>) -> Result<Anonymous, Error> {
        // Together they would leave the cluster open to all.
        let allows_all = self.authorization_mode.iter().any(|mode| mode == "AlwaysAllow");
        match (configured, self.anonymous_auth) {
            (Some(_), Some(_)) => {
                Err(Error::new("--anonymous-auth cannot be given if the authentication configuration has `anonymous`"))
            }
            (Some(Anonymous::Everywhere), _) | (_, Some(true)) if allows_all => {
                Err(Error::new("anonymous requests cannot be let in under the authorization mode AlwaysAllow"))
            }
            (configured, flag) => Ok(configured.unwrap_or_else(|| Anonymous::new(flag.unwrap_or(!allows_all)))),
        }
    }

    fn account_issuer(&self) -> Result<AccountIssuer, Error> {
        let [mut names, audiences] =
            [&self.service_account_issuer, &self.api_audiences].map(|list| Vec::from_iter(list.iter().map(Text::new)));
        require(
            !names.iter().chain(&audiences).any(|name| name.is_empty()),
            "an issuer or an audience may not be empty",
        )?;
        names.extend(names.is_empty().then(|| AccountIssuer::default().name));
        let most_seconds =
            self.service_account_max_token_expiration.map(|most| most.as_secs().try_into().unwrap_or(i64::MAX));
        require(
            most_seconds.is_none_or(|most| (3600..=1 << 32).contains(&most)),
            "--service-account-max-token-expiration must be between an hour and 2^32 seconds",
        )?;
        let keys_url = self.service_account_jwks_uri.as_deref();
        let is_https = |url| Url::parse(url).is_some_and(|url| url.scheme == "https");
        require(keys_url.is_none_or(is_https), "--service-account-jwks-uri must be an https URL")?;

        let key = self
            .service_account_signing_key_file
            .as_deref()
            .map(|file| files::parse("signing key", file, SigningKey::read_pem));
        let other_keys =
            self.service_account_key_file.iter().map(|file| files::parse("key file", file, PublicKey::read_pem));
        Ok(AccountIssuer {
            audiences: if audiences.is_empty() { names.clone() } else { audiences },
            name: names.remove(0),
            former_names: names,
            key: key.transpose()?.map(OnceLock::from).unwrap_or_default(),
            other_keys: other_keys.collect::<Result<Vec<_>, _>>()?.concat(),
            keys_url: keys_url.map(Text::new),
            most_seconds,
            extends_expiry: self.service_account_extend_token_expiration.unwrap_or(true),
        })
    }

    fn front_proxy(&self) -> Result<Option<FrontProxy>, Error> {
        let headers = [
            &self.requestheader_username_headers,
            &self.requestheader_uid_headers,
            &self.requestheader_group_headers,
            &self.requestheader_extra_headers_prefix,
        ];
        let allowed_names = self.requestheader_allowed_names.clone();
        let Some(file) = &self.requestheader_client_ca_file else {
            let is_unused = allowed_names.is_empty() && headers.iter().all(|names| names.is_empty());
            return require(is_unused, "the --requestheader flags need --requestheader-client-ca-file").map(|()| None);
        };
        let [user_headers, uid_headers, group_headers, extra_prefixes] = headers.map(|names| header_names(names));
        require(!headers[0].is_empty(), "--requestheader-client-ca-file needs --requestheader-username-headers")?;
        Ok(Some(FrontProxy {
            authorities: read_authorities(file)?,
            allowed_names,
            user_headers: user_headers?,
            uid_headers: uid_headers?,
            group_headers: group_headers?,
            extra_prefixes: extra_prefixes?,
        }))
    }
}

fn require(holds: bool, rule: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(rule)) }
}

fn header_names(names: &[String]) -> Result<Vec<String>, Error> {
    let checked = |name: &String| match http::HeaderName::try_from(name.trim()) {
        Ok(name) => Ok(name.to_string()),
        Err(_) => Err(Error::new(format_args!("{name:?} cannot name a header"))),
    };
    names.iter().map(checked).collect()
}

fn read_authorities(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    files::parse("file of authorities", file, |text| {
        let certificates = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok();
        certificates.filter(|certificates| !certificates.is_empty()).ok_or("it must hold certificates in PEM")
    })
}
