//! What a pod asks of a node.

mod names;

pub use names::{huge_page_size, is_extended, is_huge_pages, is_native, is_pod_level, may_overcommit};
