//! The names that Istio's parts agree on.

use std::fmt;

/// Holds the root of trust, and the policies that apply in every namespace.
pub(crate) const ROOT_NAMESPACE: &str = "istio-system";
pub(crate) const TRUST_DOMAIN: &str = "cluster.local";
/// What the uid of each workload starts with.
pub(crate) const CLUSTER: &str = "Kubernetes";
pub(crate) const HBONE_PORT: u32 = 15008;

/// A node's agent sets this annotation to `enabled` once a pod's traffic goes through the proxy.
pub(crate) const REDIRECTION: &str = "ambient.istio.io/redirection";

/// With this annotation set to `true`, an AuthorizationPolicy decides nothing.
pub(crate) const DRY_RUN: &str = "istio.io/dry-run";

/// Who a workload is. It prints as a principal, which is a SPIFFE ID without its scheme.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Identity<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) account: &'a str,
}

impl<'a> Identity<'a> {
    pub(crate) fn new(namespace: &'a str, account: &'a str) -> Self {
        Self { namespace, account: if account.is_empty() { "default" } else { account } }
    }

    pub(crate) fn from_uri(uri: &'a str) -> Option<Self> {
        let path = uri.strip_prefix("spiffe://")?.strip_prefix(TRUST_DOMAIN)?.strip_prefix("/ns/")?;
        path.split_once("/sa/").map(|(namespace, account)| Self { namespace, account })
    }
}

impl fmt::Display for Identity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TRUST_DOMAIN}/ns/{}/sa/{}", self.namespace, self.account)
    }
}
