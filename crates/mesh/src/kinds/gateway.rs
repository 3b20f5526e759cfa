//! `gateway.networking.k8s.io`, which a user installs.

use coracle_object::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Document;

pub(crate) type Gateway = Document<GatewaySpec, GatewayStatus>;
pub(crate) type GatewayClass = Document<IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GatewaySpec {
    pub(crate) gateway_class_name: Text,
    pub(crate) listeners: Vec<Listener>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Listener {
    pub(crate) protocol: Text,
    pub(crate) allowed_routes: AllowedRoutes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedRoutes {
    pub(crate) namespaces: Namespaces,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Namespaces {
    pub(crate) from: Text,
    pub(crate) selector: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct GatewayStatus {
    pub(crate) addresses: Vec<GatewayAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct GatewayAddress {
    #[serde(rename = "type")]
    pub(crate) type_: Text,
    pub(crate) value: Text,
}
