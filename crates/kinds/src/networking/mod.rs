//! The group `networking.k8s.io`.

mod ingress;
mod ingress_class;
mod ip_address;
mod network_policy;
mod reference;
mod service_cidr;

pub use ingress::CLASS_ANNOTATION as INGRESS_CLASS_ANNOTATION;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(ingress_class::IngressClasses), //
        Kind::of(ingress::Ingresses),
        Kind::of(ip_address::IpAddresses),
        Kind::of(network_policy::NetworkPolicies),
        Kind::of(service_cidr::ServiceCidrs),
    ]
}
