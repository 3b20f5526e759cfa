//! From claims to a user.

use coracle_object::{Text, Value, names, text};
use coracle_policy::User;
use serde::Deserialize;

use super::expression::Expression;
use crate::configuration::{distinct, each, ensure};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StatedMappings {
    username: StatedSource,
    groups: StatedSource,
    uid: StatedSource,
    extra: Vec<StatedExtra>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StatedSource {
    claim: Text,
    prefix: Option<Text>,
    expression: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct StatedExtra {
    key: Text,
    value_expression: Text,
}

pub(super) struct Mappings {
    name: Source,
    groups: Option<Source>,
    uid: Option<Source>,
    extra: Vec<(Text, Source)>,
}

enum Source {
    Claim { name: Text, prefix: Text },
    Computed(Expression),
}

impl Mappings {
    pub(super) fn compile(stated: StatedMappings) -> Result<Self, String> {
        ensure(stated.uid.prefix.is_none(), "uid.prefix: a uid takes no prefix")?;
        for (field, source) in [("username", &stated.username), ("groups", &stated.groups)] {
            let flaw = format_args!("{field}.prefix: it goes with a claim, which must have one, even if that is \"\"");
            ensure(source.claim.is_empty() == source.prefix.is_none(), flaw)?;
        }
        let extra = each("extra", stated.extra, StatedExtra::compile)?;
        distinct("extra", extra.iter().map(|(key, _)| key))?;
        let name = stated.username.compile("username")?.ok_or("username: it needs a claim or an expression")?;
        Ok(Self { name, groups: stated.groups.compile("groups")?, uid: stated.uid.compile("uid")?, extra })
    }

    /// Whether the name is computed from an address that nothing here checks.
    pub(super) fn needs_verified_email(&self) -> bool {
        let mut sources = self.extra.iter().map(|(_, source)| source).chain([&self.name]);
        self.name.computes_from("email") && !sources.any(|source| source.computes_from("email_verified"))
    }

    pub(super) fn user(&self, claims: &Value) -> Result<User, String> {
        if matches!(&self.name, Source::Claim { name, .. } if name == "email") {
            let is_verified = claims.get("email_verified").is_none_or(|stated| stated.as_bool() == Some(true));
            ensure(is_verified, "the email address is not verified")?;
        }
        let mut user = User { name: self.name.one(claims, "username")?, ..User::default() };
        if let Some(groups) = &self.groups {
            user.groups = groups.many(claims, "groups")?;
        }
        if let Some(uid) = &self.uid {
            user.uid = uid.value(claims)?.as_str().ok_or("the uid is missing, or is not a string")?.into();
        }
        if let Some(id) = claims.get("jti").and_then(Value::as_str).filter(|id| !id.is_empty()) {
            user.extra.insert(User::CREDENTIAL_ID.into(), vec![text!("JTI={id}")]);
        }
        for (key, source) in &self.extra {
            let values = source.many(claims, key)?;
            user.extra.extend((!values.is_empty()).then(|| (key.clone(), values)));
        }
        Ok(user)
    }
}

impl StatedSource {
    fn compile(self, field: &str) -> Result<Option<Source>, String> {
        Ok(match (self.claim.is_empty(), self.expression.is_empty()) {
            (true, true) => None,
            (false, true) => Some(Source::Claim { name: self.claim, prefix: self.prefix.unwrap_or_default() }),
            (true, false) => Some(Source::computed(&self.expression, &format!("{field}.expression"))?),
            (false, false) => return Err(format!("{field}: it may have a claim or an expression, but not both")),
        })
    }
}

impl StatedExtra {
    fn compile(self) -> Result<(Text, Source), String> {
        let (domain, path) = self.key.split_once('/').unwrap_or_default();
        let fits =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"/-._~%!$&'()*+,;=:".contains(&byte);
        let is_key = names::dns_subdomain(domain).is_ok() && !path.is_empty() && path.bytes().all(fits);
        ensure(is_key, "key: must be a domain and a path in lower case, such as example.com/team")?;
        let is_reserved = ["kubernetes.io", "k8s.io"].iter().any(|parent| names::is_in_domain(domain, parent));
        ensure(!is_reserved, "key: kubernetes.io, k8s.io and their subdomains are reserved")?;
        Ok((self.key, Source::computed(&self.value_expression, "valueExpression")?))
    }
}

impl Source {
    fn computed(source: &str, field: &str) -> Result<Self, String> {
        Expression::on_claims(source).map(Self::Computed).map_err(|flaw| format!("{field}: {flaw}"))
    }

    fn computes_from(&self, claim: &str) -> bool {
        matches!(self, Self::Computed(expression) if expression.reads(claim))
    }

    fn value(&self, claims: &Value) -> Result<Value, String> {
        let name = match self {
            Self::Computed(expression) => return expression.of_claims(claims),
            Self::Claim { name, .. } => name,
        };
        // To take it for absent would let someone in without their groups, which a webhook may deny by.
        let is_elsewhere = claims.get("_claim_names").is_some_and(|names| names.get(name).is_some());
        let value = claims.get(name).cloned().or_else(|| (!is_elsewhere).then_some(Value::Null));
        value.ok_or_else(|| format!("the claim {name:?} is distributed, and coracle does not fetch such claims"))
    }

    fn prefixed(&self, text: &str) -> Text {
        if let Self::Claim { prefix, .. } = self { text!("{prefix}{text}") } else { text.into() }
    }

    fn one(&self, claims: &Value, what: &str) -> Result<Text, String> {
        let text = self.value(claims)?.as_str().filter(|text| !text.is_empty()).map(|text| self.prefixed(text));
        text.ok_or_else(|| format!("the {what} is missing or empty, or is not a string"))
    }

    fn many(&self, claims: &Value, what: &str) -> Result<Vec<Text>, String> {
        let texts =
            texts(&self.value(claims)?).ok_or_else(|| format!("{what} must be a string or a list of strings"))?;
        Ok(texts.iter().filter(|text| !text.is_empty()).map(|text| self.prefixed(text)).collect())
    }
}

/// Null, a string, or a list of strings.
pub(super) fn texts(value: &Value) -> Option<Vec<Text>> {
    let items = if value.is_null() { &[] } else { value.as_list().unwrap_or(std::slice::from_ref(value)) };
    items.iter().map(|item| item.as_str().map(Text::new)).collect()
}
