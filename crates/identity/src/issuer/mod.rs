//! Another issuer of tokens, such as an OpenID provider: which of its tokens count, and whom each stands for.

mod expression;
mod mapping;
mod rules;
#[cfg(test)]
mod tests;

use coracle_object::url::Url;
use coracle_object::{Text, Value, text};
use coracle_policy::User;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

use self::mapping::{Mappings, StatedMappings};
use self::rules::{ClaimRule, Condition, StatedClaimRule, StatedCondition};
use crate::configuration::{distinct, each, ensure};

/// How far the issuer's clock may be ahead.
const LEEWAY_SECONDS: i64 = 300;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Stated {
    issuer: StatedIssuer,
    claim_validation_rules: Vec<StatedClaimRule>,
    claim_mappings: StatedMappings,
    user_validation_rules: Vec<StatedCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct StatedIssuer {
    url: Text,
    #[serde(rename = "discoveryURL")]
    discovery_url: Text,
    certificate_authority: String,
    audiences: Vec<Text>,
    audience_match_policy: Text,
    egress_selector_type: Text,
}

pub struct Issuer {
    pub url: Text,
    pub discovery_url: Text,
    /// In PEM. If it is empty, the machine's own roots are trusted.
    pub authority: String,
    audiences: Vec<Text>,
    claim_rules: Vec<ClaimRule>,
    mappings: Mappings,
    user_rules: Vec<Condition>,
}

impl Issuer {
    pub(crate) fn compile(stated: Stated) -> Result<Self, String> {
        stated.issuer.check().map_err(|flaw| format!("issuer.{flaw}"))?;
        let StatedIssuer { url, mut discovery_url, certificate_authority: authority, audiences, .. } = stated.issuer;
        if discovery_url.is_empty() {
            discovery_url = text!("{}/.well-known/openid-configuration", url.strip_suffix('/').unwrap_or(&url));
        }
        let claim_rules = each("claimValidationRules", stated.claim_validation_rules, ClaimRule::compile)?;
        let mappings = Mappings::compile(stated.claim_mappings).map_err(|flaw| format!("claimMappings.{flaw}"))?;
        ensure(
            !mappings.needs_verified_email() || claim_rules.iter().any(|rule| rule.reads("email_verified")),
            "claimMappings.username.expression: it uses claims.email, so it, a rule or an extra must use claims.email_verified",
        )?;
        let user_rules = each("userValidationRules", stated.user_validation_rules, Condition::on_user)?;
        Ok(Self { url, discovery_url, authority, audiences, claim_rules, mappings, user_rules })
    }

    pub fn is_named(&self, stated: &str) -> bool {
        // Google leaves out the scheme.
        self.url == stated || stated == "accounts.google.com" && self.url == "https://accounts.google.com"
    }

    /// Whom `claims` stand for, and until when. This issuer must have signed them. Times are seconds since 1970.
    pub fn identify(&self, claims: &Value, now: i64) -> Result<(User, i64), String> {
        let time = |name| claims.get(name).and_then(Value::as_float).map(|seconds| seconds as i64);
        let end = time("exp").filter(|end| now < *end).ok_or("the token has expired, or does not say when it will")?;
        ensure(time("nbf").is_none_or(|start| start <= now + LEEWAY_SECONDS), "the token is not valid yet")?;
        let meant_for = claims.get("aud").and_then(mapping::texts).unwrap_or_default();
        ensure(meant_for.iter().any(|one| self.audiences.contains(one)), "the token is meant for another audience")?;

        self.claim_rules.iter().try_for_each(|rule| rule.check(claims))?;
        let User { name, uid, groups, extra } = self
            .mappings
            .user(claims)
            .and_then(|user| self.user_rules.iter().try_for_each(|rule| rule.check_user(&user)).map(|()| user))?;
        Ok((User { uid, extra, ..User::authenticated(&name, groups.iter().map(Text::as_str)) }, end))
    }
}

impl StatedIssuer {
    fn check(&self) -> Result<(), String> {
        const PLAIN: &str = "must be an https URL with no user, query or fragment";
        let is_plain = |url| Url::parse(url).is_some_and(|url| url.is_plain_https());
        ensure(is_plain(&self.url), format_args!("url: {PLAIN}"))?;
        if !self.discovery_url.is_empty() {
            ensure(is_plain(&self.discovery_url), format_args!("discoveryURL: {PLAIN}"))?;
            let differs = self.discovery_url.trim_end_matches('/') != self.url.trim_end_matches('/');
            ensure(differs, "discoveryURL: must differ from the url")?;
        }
        let has_audiences = !self.audiences.is_empty() && !self.audiences.contains(&Text::default());
        ensure(has_audiences, "audiences: there must be at least one, and none may be empty")?;
        distinct("audiences", self.audiences.iter())?;
        let is_implied = self.audience_match_policy.is_empty() && self.audiences.len() == 1;
        ensure(is_implied || self.audience_match_policy == "MatchAny", "audienceMatchPolicy: must be MatchAny")?;
        let authority = self.certificate_authority.as_bytes();
        let is_readable = authority.is_empty() || CertificateDer::from_pem_slice(authority).is_ok();
        ensure(is_readable, "certificateAuthority: must hold a certificate in PEM")?;
        ensure(self.egress_selector_type.is_empty(), "egressSelectorType: coracle has no egress selector")
    }
}
