//! `istio.workload`.

use std::collections::BTreeMap;

use prost::{Enumeration, Message, Oneof};

pub const TYPE_URL: &str = "type.googleapis.com/istio.workload.Address";

/// Just one of the two is set.
#[derive(Clone, PartialEq, Message)]
pub struct Address {
    #[prost(message, optional, tag = 1)]
    pub workload: Option<Workload>,
    #[prost(message, optional, tag = 2)]
    pub service: Option<Service>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Workload {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub namespace: String,
    #[prost(bytes = "vec", repeated, tag = 3)]
    pub addresses: Vec<Vec<u8>>,
    #[prost(string, tag = 4)]
    pub network: String,
    #[prost(enumeration = "Tunnel", tag = 5)]
    pub tunnel: i32,
    #[prost(string, tag = 7)]
    pub service_account: String,
    #[prost(message, optional, tag = 8)]
    pub waypoint: Option<GatewayAddress>,
    #[prost(string, tag = 9)]
    pub node: String,
    #[prost(string, tag = 10)]
    pub canonical_name: String,
    #[prost(string, tag = 11)]
    pub canonical_revision: String,
    #[prost(enumeration = "WorkloadType", tag = 12)]
    pub workload_type: i32,
    #[prost(string, tag = 13)]
    pub workload_name: String,
    #[prost(bool, tag = 14)]
    pub native_tunnel: bool,
    #[prost(string, repeated, tag = 16)]
    pub policies: Vec<String>,
    #[prost(enumeration = "Health", tag = 17)]
    pub health: i32,
    #[prost(string, tag = 20)]
    pub uid: String,
    #[prost(string, tag = 21)]
    pub hostname: String,
    /// By `NAMESPACE/HOSTNAME`.
    #[prost(btree_map = "string, message", tag = 22)]
    pub services: BTreeMap<String, Ports>,
    #[prost(message, optional, tag = 23)]
    pub application_tunnel: Option<ApplicationTunnel>,
    #[prost(message, optional, tag = 24)]
    pub locality: Option<Locality>,
    #[prost(enumeration = "NetworkMode", tag = 25)]
    pub network_mode: i32,
    #[prost(message, optional, tag = 27)]
    pub capacity: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Tunnel {
    None = 0,
    Hbone = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum WorkloadType {
    Deployment = 0,
    Pod = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Health {
    Healthy = 0,
    Unhealthy = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum NetworkMode {
    Standard = 0,
    Host = 1,
}

#[derive(Clone, PartialEq, Message)]
pub struct Locality {
    #[prost(string, tag = 1)]
    pub region: String,
    #[prost(string, tag = 2)]
    pub zone: String,
    #[prost(string, tag = 3)]
    pub subzone: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ApplicationTunnel {
    #[prost(enumeration = "ApplicationProtocol", tag = 1)]
    pub protocol: i32,
    #[prost(uint32, tag = 2)]
    pub port: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ApplicationProtocol {
    None = 0,
    Proxy = 1,
}

#[derive(Clone, PartialEq, Message)]
pub struct Ports {
    #[prost(message, repeated, tag = 1)]
    pub ports: Vec<Port>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Port {
    #[prost(uint32, tag = 1)]
    pub service_port: u32,
    #[prost(uint32, tag = 2)]
    pub target_port: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Service {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub namespace: String,
    #[prost(string, tag = 3)]
    pub hostname: String,
    #[prost(message, repeated, tag = 4)]
    pub addresses: Vec<NetworkAddress>,
    #[prost(message, repeated, tag = 5)]
    pub ports: Vec<Port>,
    #[prost(string, repeated, tag = 6)]
    pub subject_alt_names: Vec<String>,
    #[prost(message, optional, tag = 7)]
    pub waypoint: Option<GatewayAddress>,
    #[prost(message, optional, tag = 8)]
    pub balancing: Option<Balancing>,
    #[prost(enumeration = "Families", tag = 9)]
    pub families: i32,
    #[prost(bool, tag = 11)]
    pub canonical: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Families {
    Automatic = 0,
    Ipv4 = 1,
    Ipv6 = 2,
    Dual = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Balancing {
    #[prost(enumeration = "Nearness", repeated, tag = 1)]
    pub preferences: Vec<i32>,
    #[prost(enumeration = "BalancingMode", tag = 2)]
    pub mode: i32,
    #[prost(enumeration = "HealthPolicy", tag = 3)]
    pub health_policy: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Nearness {
    Unspecified = 0,
    Region = 1,
    Zone = 2,
    Subzone = 3,
    Node = 4,
    Network = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum BalancingMode {
    Unspecified = 0,
    Strict = 1,
    Failover = 2,
    Passthrough = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum HealthPolicy {
    OnlyHealthy = 0,
    AllowAll = 1,
}

#[derive(Clone, PartialEq, Message)]
pub struct NetworkAddress {
    #[prost(string, tag = 1)]
    pub network: String,
    #[prost(bytes = "vec", tag = 2)]
    pub address: Vec<u8>,
    #[prost(uint32, optional, tag = 3)]
    pub length: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GatewayAddress {
    #[prost(oneof = "Destination", tags = "1, 2")]
    pub destination: Option<Destination>,
    #[prost(uint32, tag = 3)]
    pub port: u32,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Destination {
    #[prost(message, tag = 1)]
    Hostname(Hostname),
    #[prost(message, tag = 2)]
    Address(NetworkAddress),
}

#[derive(Clone, PartialEq, Message)]
pub struct Hostname {
    #[prost(string, tag = 1)]
    pub namespace: String,
    #[prost(string, tag = 2)]
    pub hostname: String,
}
