//! `istio.v1.auth`.

use prost::Message;

use super::Metadata;

pub const METHOD: &str = "/istio.v1.auth.IstioCertificateService/CreateCertificate";

/// The key under which a node's proxy names the workload that it asks for.
pub const ON_BEHALF_OF: &str = "ImpersonatedIdentity";

#[derive(Clone, PartialEq, Message)]
pub struct CertificateRequest {
    #[prost(string, tag = 1)]
    pub csr: String,
    #[prost(int64, tag = 3)]
    pub validity_seconds: i64,
    #[prost(message, optional, tag = 4)]
    pub metadata: Option<Metadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CertificateResponse {
    /// In PEM, with the leaf first and what to trust last.
    #[prost(string, repeated, tag = 1)]
    pub chain: Vec<String>,
}
