//! An `AuthenticationConfiguration`.

use coracle_object::Text;
use itertools::Itertools;
use serde::Deserialize;

use crate::issuer::{self, Issuer};

const VERSIONS: [&str; 3] =
    ["apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1", "apiserver.config.k8s.io/v1alpha1"];
const MOST_ISSUERS: usize = 64;

/// The file as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an AuthenticationConfiguration")]
pub struct Configuration {
    api_version: Text,
    kind: Text,
    #[serde(default)]
    jwt: Vec<issuer::Stated>,
    anonymous: Option<StatedAnonymous>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StatedAnonymous {
    enabled: bool,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    path: Text,
}

#[derive(Default)]
pub struct Authentication {
    pub issuers: Vec<Issuer>,
    pub anonymous: Option<Anonymous>,
}

/// Where someone who shows no credential is `system:anonymous`. Elsewhere they are turned away.
pub enum Anonymous {
    Everywhere,
    Only(Vec<Text>),
}

impl Anonymous {
    pub fn new(is_enabled: bool) -> Self {
        if is_enabled { Self::Everywhere } else { Self::Only(Vec::new()) }
    }

    pub fn reaches(&self, path: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Only(paths) => paths.iter().any(|listed| listed == path),
        }
    }
}

impl Configuration {
    /// An error begins with the path of the field that is at fault.
    pub fn compile(self) -> Result<Authentication, String> {
        ensure(self.kind == "AuthenticationConfiguration", "kind: must be AuthenticationConfiguration")?;
        ensure(VERSIONS.contains(&&*self.api_version), format_args!("apiVersion: must be {}", VERSIONS[0]))?;
        ensure(self.jwt.len() <= MOST_ISSUERS, format_args!("jwt: there may be at most {MOST_ISSUERS} issuers"))?;
        let issuers = each("jwt", self.jwt, Issuer::compile)?;
        distinct("jwt", issuers.iter().map(|issuer| &issuer.url))?;
        distinct("jwt", issuers.iter().map(|issuer| &issuer.discovery_url))?;
        Ok(Authentication { issuers, anonymous: self.anonymous.map(StatedAnonymous::compile).transpose()? })
    }
}

impl StatedAnonymous {
    fn compile(self) -> Result<Anonymous, String> {
        if self.conditions.is_empty() {
            return Ok(Anonymous::new(self.enabled));
        }
        ensure(self.enabled, "anonymous.conditions: these need `enabled: true`")?;
        Ok(Anonymous::Only(self.conditions.into_iter().map(|condition| condition.path).collect()))
    }
}

pub(crate) fn ensure(holds: bool, flaw: impl ToString) -> Result<(), String> {
    if holds { Ok(()) } else { Err(flaw.to_string()) }
}

pub(crate) fn distinct<'a>(field: &str, values: impl Iterator<Item = &'a Text>) -> Result<(), String> {
    values.duplicates().next().map_or(Ok(()), |repeat| Err(format!("{field}: {repeat:?} comes twice")))
}

/// Compiles the items of a list, and puts an item's place before its error.
pub(crate) fn each<S, T>(
    field: &str,
    items: Vec<S>,
    compile: impl Fn(S) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let compile = |(index, item)| compile(item).map_err(|flaw| format!("{field}[{index}].{flaw}"));
    items.into_iter().enumerate().map(compile).collect()
}
