//! What a resource's name says about it.

use coracle_object::{Quantity, names};

const HUGE_PAGES: &str = "hugepages-";

/// Quota counts an extended resource under its name with this before it.
const QUOTA_PREFIX: &str = "requests.";

pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with(HUGE_PAGES)
}

/// 2Mi, for `hugepages-2Mi`.
pub fn huge_page_size(name: &str) -> Option<Quantity> {
    name.strip_prefix(HUGE_PAGES)?.parse().ok()
}

/// Whether Kubernetes itself defines the resource.
pub fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// Whether a third party defines the resource, as with `example.com/gpu`.
pub fn is_extended(name: &str) -> bool {
    let leaves_room = name.find('/').is_some_and(|domain| QUOTA_PREFIX.len() + domain <= 253);
    leaves_room && !is_native(name) && !name.starts_with(QUOTA_PREFIX) && names::qualified_name(name).is_ok()
}

/// Whether a request may be less than its limit.
pub fn may_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

/// Whether `spec.resources` may set it for a pod as a whole.
pub fn is_pod_level(name: &str) -> bool {
    matches!(name, "cpu" | "memory") || is_huge_pages(name)
}
