//! One line of the log, as `audit.k8s.io/v1` spells it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_object::time::{self, Precision};
use coracle_object::{Text, Value};
use coracle_policy::User;
use coracle_policy::rbac::Target;
use http::header;
use serde::Serialize;

use super::policy::{Level, Stage};
use crate::handle::Arrival;
use crate::route::Route;

const AGENT_BYTES: usize = 1024;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event {
    kind: &'static str,
    api_version: &'static str,
    pub(super) level: Level,
    #[serde(rename = "auditID")]
    id: String,
    pub(super) stage: Stage,
    #[serde(rename = "requestURI")]
    uri: String,
    verb: Text,
    user: UserInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) impersonated_user: Option<UserInfo>,
    #[serde(rename = "sourceIPs")]
    sources: Vec<IpAddr>,
    #[serde(skip_serializing_if = "String::is_empty")]
    user_agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) object_ref: Option<BTreeMap<&'static str, Text>>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(super) response_status: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(super) request_object: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(super) response_object: Value,
    request_received_timestamp: Text,
    pub(super) stage_timestamp: Text,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) annotations: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
pub(super) struct UserInfo {
    #[serde(skip_serializing_if = "Text::is_empty")]
    username: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    uid: Text,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Text>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extra: BTreeMap<Text, Vec<Text>>,
}

impl From<&User> for UserInfo {
    fn from(user: &User) -> Self {
        Self {
            username: user.name.clone(),
            uid: user.uid.clone(),
            groups: user.groups.clone(),
            extra: user.extra.clone(),
        }
    }
}

impl Event {
    pub(super) fn of(arrival: &Arrival<'_>, user: Option<&User>, level: Level) -> Self {
        let agent = arrival.head.headers.get(header::USER_AGENT).map_or(&[][..], |agent| agent.as_bytes());
        let cut = if agent.len() > AGENT_BYTES { "...TRUNCATED" } else { "" };
        Self {
            kind: "Event",
            api_version: "audit.k8s.io/v1",
            level,
            id: String::from_utf8_lossy(arrival.id.as_bytes()).into(),
            stage: Stage::RequestReceived,
            uri: without_token(arrival.head.uri.path_and_query().map_or("", |uri| uri.as_str())),
            verb: arrival.route.access().verb.into(),
            user: user.map(UserInfo::from).unwrap_or_default(),
            impersonated_user: None,
            sources: sources(arrival),
            user_agent: String::from_utf8_lossy(&agent[..agent.len().min(AGENT_BYTES)]).into_owned() + cut,
            object_ref: reference(arrival.route),
            response_status: Value::Null,
            request_object: Value::Null,
            response_object: Value::Null,
            request_received_timestamp: time::format(coracle_clock::wall_time(), Precision::Microsecond),
            stage_timestamp: Text::default(),
            annotations: BTreeMap::new(),
        }
    }
}

/// No token is read from a URL, but some clients put one there.
fn without_token(uri: &str) -> String {
    let Some((path, query)) = uri.split_once('?') else { return uri.into() };
    let is_token = |pair: &str| form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == "access_token");
    let pairs =
        Vec::from_iter(query.split('&').map(|pair| if is_token(pair) { "access_token=REDACTED" } else { pair }));
    format!("{path}?{}", pairs.join("&"))
}

/// Only the last can be trusted.
fn sources(arrival: &Arrival<'_>) -> Vec<IpAddr> {
    let claimed = |name| {
        let list = arrival.head.headers.get(name).and_then(|list| list.to_str().ok()).unwrap_or_default();
        list.split(',').filter_map(|address| address.trim().parse::<IpAddr>().ok())
    };
    let mut sources = Vec::from_iter(claimed("x-forwarded-for"));
    sources.extend(claimed("x-real-ip").next().filter(|address| !sources.contains(address)));
    sources.extend(Some(arrival.peer.remote_address.to_canonical()).filter(|own| sources.last() != Some(own)));
    sources
}

fn reference(route: &Route<'_>) -> Option<BTreeMap<&'static str, Text>> {
    let Target::Resource(target) = route.access().target else { return None };
    let parts = [
        ("resource", target.resource),
        ("namespace", target.namespace),
        ("name", target.name),
        ("apiGroup", target.group),
        ("apiVersion", target.version),
        ("subresource", target.subresource),
    ];
    Some(parts.into_iter().filter(|(_, part)| !part.is_empty()).map(|(key, part)| (key, part.into())).collect())
}
