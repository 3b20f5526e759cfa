//! The messages that ztunnel speaks, with just the fields that coracle reads or writes.

pub mod certificates;
pub mod discovery;
pub mod security;
pub mod workload;

use std::collections::BTreeMap;
use std::net::IpAddr;

use prost::Message;

/// A `google.protobuf.Struct`, of which only text is read.
#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(btree_map = "string, message", tag = 1)]
    fields: BTreeMap<String, Field>,
}

#[derive(Clone, PartialEq, Message)]
struct Field {
    #[prost(string, tag = 3)]
    text: String,
}

impl Metadata {
    pub fn with(key: &str, text: &str) -> Self {
        Self { fields: [(key.into(), Field { text: text.into() })].into() }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(|field| field.text.as_str()).filter(|text| !text.is_empty())
    }
}

pub(crate) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

pub(crate) fn from_octets(octets: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(octets).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}
