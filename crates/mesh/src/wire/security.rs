//! `istio.security`.

use prost::{Enumeration, Message, Oneof};

pub const TYPE_URL: &str = "type.googleapis.com/istio.security.Authorization";

/// It matches if any rule does.
#[derive(Clone, PartialEq, Message)]
pub struct Authorization {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub namespace: String,
    #[prost(enumeration = "Scope", tag = 3)]
    pub scope: i32,
    #[prost(enumeration = "Action", tag = 4)]
    pub action: i32,
    #[prost(message, repeated, tag = 5)]
    pub rules: Vec<Rule>,
    #[prost(bool, tag = 6)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Scope {
    Global = 0,
    Namespace = 1,
    WorkloadSelector = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Action {
    Allow = 0,
    Deny = 1,
}

/// It matches if every clause does.
#[derive(Clone, PartialEq, Message)]
pub struct Rule {
    #[prost(message, repeated, tag = 1)]
    pub clauses: Vec<Clause>,
}

/// It matches if any of its matches does, or if it has none.
#[derive(Clone, PartialEq, Message)]
pub struct Clause {
    #[prost(message, repeated, tag = 2)]
    pub matches: Vec<Match>,
}

/// Each field that is set must hold. With none set, it never matches.
#[derive(Clone, PartialEq, Message)]
pub struct Match {
    #[prost(message, repeated, tag = 1)]
    pub namespaces: Vec<TextMatch>,
    #[prost(message, repeated, tag = 2)]
    pub not_namespaces: Vec<TextMatch>,
    #[prost(message, repeated, tag = 3)]
    pub principals: Vec<TextMatch>,
    #[prost(message, repeated, tag = 4)]
    pub not_principals: Vec<TextMatch>,
    #[prost(message, repeated, tag = 5)]
    pub source_ips: Vec<Range>,
    #[prost(message, repeated, tag = 6)]
    pub not_source_ips: Vec<Range>,
    #[prost(message, repeated, tag = 7)]
    pub destination_ips: Vec<Range>,
    #[prost(message, repeated, tag = 8)]
    pub not_destination_ips: Vec<Range>,
    #[prost(uint32, repeated, tag = 9)]
    pub ports: Vec<u32>,
    #[prost(uint32, repeated, tag = 10)]
    pub not_ports: Vec<u32>,
    #[prost(message, repeated, tag = 11)]
    pub accounts: Vec<Account>,
    #[prost(message, repeated, tag = 12)]
    pub not_accounts: Vec<Account>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Range {
    #[prost(bytes = "vec", tag = 1)]
    pub address: Vec<u8>,
    #[prost(uint32, tag = 2)]
    pub length: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Account {
    #[prost(string, tag = 1)]
    pub namespace: String,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct TextMatch {
    #[prost(oneof = "Pattern", tags = "1, 2, 3, 4")]
    pub pattern: Option<Pattern>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Pattern {
    #[prost(string, tag = 1)]
    Exact(String),
    #[prost(string, tag = 2)]
    Prefix(String),
    #[prost(string, tag = 3)]
    Suffix(String),
    #[prost(message, tag = 4)]
    Present(()),
}
