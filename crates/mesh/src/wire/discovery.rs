//! The delta half of `envoy.service.discovery.v3`.

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

use super::Metadata;

pub const METHOD: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(message, optional, tag = 1)]
    pub node: Option<Node>,
    #[prost(string, tag = 2)]
    pub type_url: String,
    #[prost(string, repeated, tag = 3)]
    pub subscribe: Vec<String>,
    #[prost(string, repeated, tag = 4)]
    pub unsubscribe: Vec<String>,
    #[prost(map = "string, string", tag = 5)]
    pub known_versions: HashMap<String, String>,
    #[prost(string, tag = 6)]
    pub nonce: String,
    /// Makes the answer to `nonce` a refusal.
    #[prost(message, optional, tag = 7)]
    pub error: Option<ErrorDetail>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Response {
    #[prost(string, tag = 1)]
    pub version: String,
    #[prost(message, repeated, tag = 2)]
    pub resources: Vec<Resource>,
    #[prost(string, tag = 4)]
    pub type_url: String,
    #[prost(string, tag = 5)]
    pub nonce: String,
    #[prost(string, repeated, tag = 6)]
    pub removed: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Resource {
    #[prost(string, tag = 1)]
    pub version: String,
    #[prost(message, optional, tag = 2)]
    pub content: Option<Any>,
    #[prost(string, tag = 3)]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Any {
    #[prost(string, tag = 1)]
    pub type_url: String,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(message, optional, tag = 3)]
    pub metadata: Option<Metadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ErrorDetail {
    #[prost(string, tag = 2)]
    pub message: String,
}
