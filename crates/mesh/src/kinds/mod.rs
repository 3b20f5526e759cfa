//! The custom kinds that the mesh reads. Their definitions may be ours or Istio's, so objects are read by field name,
//! and whatever else they hold is passed over.

pub(crate) mod definitions;
pub(crate) mod gateway;
pub(crate) mod networking;
pub(crate) mod security;

use std::collections::BTreeMap;

use coracle_control::Name;
use coracle_object::selector::{LabelSelector, Operator, Requirement};
use coracle_object::{Map, Text, Value};
use coracle_registry::Catalog;
use coracle_store::{Header, HeaderParts, Object};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub(crate) const AUTHORIZATION_POLICIES: &str = "authorizationpolicies.security.istio.io";
pub(crate) const PEER_AUTHENTICATIONS: &str = "peerauthentications.security.istio.io";
pub(crate) const SERVICE_ENTRIES: &str = "serviceentries.networking.istio.io";
pub(crate) const WORKLOAD_ENTRIES: &str = "workloadentries.networking.istio.io";
pub(crate) const WORKLOAD_GROUPS: &str = "workloadgroups.networking.istio.io";
/// Those that the mesh defines, unless they are defined already.
pub(crate) const OWN: [&str; 5] =
    [AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS, SERVICE_ENTRIES, WORKLOAD_ENTRIES, WORKLOAD_GROUPS];
pub(crate) const GATEWAYS: &str = "gateways.gateway.networking.k8s.io";
pub(crate) const GATEWAY_CLASSES: &str = "gatewayclasses.gateway.networking.k8s.io";

pub(crate) type Labels = BTreeMap<Text, Text>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Document<Spec: Default, Status: Default = IgnoredAny> {
    pub(crate) metadata: Metadata,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    /// Always in UTC and whole seconds, so that it sorts as text.
    pub(crate) creation_timestamp: Option<Text>,
}

impl Metadata {
    pub(crate) fn key(&self) -> Name {
        Name::new(&self.namespace, &self.name)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(Text::as_str)
    }

    /// What selectors see of something in this object that has `labels`.
    pub(crate) fn header_with(&self, labels: &Labels) -> Header {
        let labels = labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        Header::new(&HeaderParts { namespace: &self.namespace, name: &self.name, labels, ..Default::default() })
    }
}

pub(crate) fn read<T: DeserializeOwned>(object: &Map) -> Result<T, String> {
    let read = serde_json::to_value(Value::from(object.clone())).and_then(serde_json::from_value);
    read.map_err(|cause| format!("the mesh cannot read it: {cause}"))
}

pub(crate) fn read_stored<T: DeserializeOwned>(catalog: &Catalog, object: &Object) -> Result<T, String> {
    let served = catalog.by_collection(object.collection()).ok_or("its kind is no longer served")?;
    read(&served.decode(object).map_err(|status| status.to_string())?)
}

/// Asks for each of these labels. It is `None` if one is no label, and so can match nothing.
pub(crate) fn selector_of<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<LabelSelector> {
    labels.into_iter().map(|(key, value)| Requirement::new(key, Operator::Equals, vec![value.into()]).ok()).collect()
}

pub(crate) fn pairs(labels: &Labels) -> impl Iterator<Item = (&str, &str)> {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str()))
}
