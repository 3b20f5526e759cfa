//! `security.istio.io`.

use std::collections::BTreeMap;

use coracle_object::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Document, Labels};

pub(crate) type AuthorizationPolicy = Document<AuthorizationSpec>;
pub(crate) type PeerAuthentication = Document<PeerSpec>;

/// A source or an operation. It is a map so that a field from a later Istio is seen, and not passed over.
pub(crate) type Fields = BTreeMap<Text, Vec<String>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    pub(crate) match_labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AuthorizationSpec {
    pub(crate) action: Option<Text>,
    pub(crate) selector: Selector,
    pub(crate) target_ref: Option<IgnoredAny>,
    pub(crate) target_refs: Vec<IgnoredAny>,
    pub(crate) provider: Option<IgnoredAny>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Rule {
    pub(crate) from: Vec<Alternative>,
    pub(crate) to: Vec<Alternative>,
    pub(crate) when: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Alternative {
    #[serde(alias = "source", alias = "operation")]
    pub(crate) fields: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub(crate) key: Text,
    pub(crate) values: Vec<String>,
    pub(crate) not_values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PeerSpec {
    pub(crate) selector: Selector,
    pub(crate) mtls: Mtls,
    pub(crate) port_level_mtls: BTreeMap<Text, Mtls>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Mtls {
    pub(crate) mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Mode {
    #[default]
    Unset,
    Disable,
    Permissive,
    Strict,
}
