//! What no log is to have.

/// What is logged in place of an error about such a request. A webhook's may repeat all that it was sent.
pub const WITHHELD: &str = "withheld, since it may quote a secret";

/// Whether a request to this, or its reply, may hold a token or a Secret's value.
pub fn is_confidential(group: &str, resource: &str, subresource: &str) -> bool {
    matches!(
        (group, resource, subresource),
        ("", "secrets", _) | ("", "serviceaccounts", "token") | ("authentication.k8s.io", "tokenreviews", _)
    )
}
