//! The names of pools, and of devices' attributes and capacities.

use coracle_api::At;
use coracle_object::names::{self, Flaw};

use crate::Problems;
use crate::shared::volume_sources::validate_csi_driver_name;

/// `rack-1/node.example.com`
pub(super) fn validate_pool_name(name: At<'_, &str>, problems: &mut Problems) {
    problems.require(name).max_bytes(253).check(|name| name.split('/').try_for_each(names::dns_subdomain));
}

/// `model`, or `gpu.example.com/model`
pub(super) fn validate_attribute_name(name: At<'_, &str>, problems: &mut Problems) {
    let part = |text| name.place().holding(text);
    let identifier = match name.get().split_once('/') {
        None => name,
        // Upstream does not look at these.
        Some((_, rest)) if rest.contains('/') => return,
        Some((domain, identifier)) => {
            problems.require(part(domain)).then(validate_csi_driver_name);
            part(identifier)
        }
    };
    problems.require(identifier).max_bytes(32).check(c_identifier);
}

fn c_identifier(text: &str) -> Result<(), Flaw> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    names::ensure(
        is_plain && !text.starts_with(|first: char| first.is_ascii_digit()),
        "a C identifier has only letters, digits and '_', and does not begin with a digit",
    )
}
