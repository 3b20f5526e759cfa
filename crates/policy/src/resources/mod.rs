//! What a pod asks of a node.

mod names;
mod qos;
mod totals;

pub use names::{huge_page_size, is_extended, is_huge_pages, is_native, is_pod_level, may_overcommit};
pub use qos::QosClass;
pub use totals::{Bound, Totals, containers_total, effective_limits, effective_requests, requests_assuming, totals_of};
