//! `networking.istio.io`.

use std::collections::BTreeMap;

use coracle_object::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Document, Labels};

pub(crate) type WorkloadEntry = Document<Endpoint>;
pub(crate) type WorkloadGroup = Document<GroupSpec>;
pub(crate) type ServiceEntry = Document<EntrySpec, EntryStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Endpoint {
    pub(crate) address: String,
    pub(crate) ports: BTreeMap<Text, u32>,
    pub(crate) labels: Labels,
    pub(crate) network: String,
    /// `REGION/ZONE/SUBZONE`, or the start of that.
    pub(crate) locality: String,
    pub(crate) weight: u32,
    pub(crate) service_account: String,
}

impl Endpoint {
    pub(crate) fn is_socket(&self) -> bool {
        self.address.starts_with("unix://")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct GroupSpec {
    pub(crate) probe: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct EntrySpec {
    pub(crate) hosts: Vec<Text>,
    pub(crate) addresses: Vec<Text>,
    pub(crate) ports: Vec<EntryPort>,
    pub(crate) resolution: Resolution,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) workload_selector: Option<WorkloadSelector>,
    pub(crate) subject_alt_names: Vec<String>,
    pub(crate) export_to: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct EntryPort {
    pub(crate) name: Text,
    pub(crate) number: u32,
    pub(crate) target_port: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Resolution {
    #[default]
    None,
    Static,
    #[serde(alias = "DNS_ROUND_ROBIN")]
    Dns,
    DynamicDns,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WorkloadSelector {
    pub(crate) labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct EntryStatus {
    pub(crate) addresses: Vec<HostAddress>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct HostAddress {
    pub(crate) host: Text,
    pub(crate) value: Text,
}

impl ServiceEntry {
    /// The hosts that the mesh gives addresses of its own, which the proxy's DNS answers with.
    pub(crate) fn hosts_to_number(&self) -> impl Iterator<Item = &Text> {
        let choice = self.metadata.labels.get("networking.istio.io/enable-autoallocate-ip");
        let is_wanted = self.spec.addresses.is_empty()
            && self.spec.resolution != Resolution::None
            && choice.is_none_or(|choice| choice != "false");
        self.spec.hosts.iter().filter(move |host| is_wanted && !host.starts_with('*'))
    }
}
