//! The group `networking.k8s.io`.

mod ingress;
mod ingress_class;
mod network_policy;
mod reference;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(ingress_class::IngressClasses), //
        Kind::of(ingress::Ingresses),
        Kind::of(network_policy::NetworkPolicies),
    ]
}
