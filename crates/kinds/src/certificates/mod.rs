//! The group `certificates.k8s.io`.

mod pem;
mod signer_name;
mod signing_request;
mod status;

pub use pem::{requested_common_name, requested_organizations};

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(signing_request::CertificateSigningRequests)]
}
