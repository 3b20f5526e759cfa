use coracle_api::core::v1::TypedLocalObjectReference;
use coracle_object::names;

use crate::Problems;

/// An object of any kind that only an ingress controller understands.
pub(super) fn validate_reference(reference: TypedLocalObjectReference<'_>, problems: &mut Problems) {
    problems.optional(reference.api_group()).check(names::dns_subdomain);
    problems.require(reference.kind()).check(names::path_segment);
    problems.require(reference.name()).check(names::path_segment);
}
