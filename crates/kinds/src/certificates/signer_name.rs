//! The name of a signer: `example.com/client`.

use coracle_api::At;
use coracle_object::names;

use crate::Problems;

const MAX_DOMAIN_BYTES: usize = 253;

/// Room for a path that is a namespace, a dot and an object's name.
const MAX_BYTES: usize = 571;

pub(super) fn validate_signer_name(name: At<'_, &str>, problems: &mut Problems) {
    let Some(name) = problems.require(name).get() else { return };
    let Some((domain, path)) = name.split_once('/').filter(|(_, path)| !path.contains('/')) else {
        return problems.invalid(name, "must be a domain and a path, such as example.com/signer");
    };
    problems
        .always(name.place().holding(domain))
        .max_bytes(MAX_DOMAIN_BYTES)
        .check(|domain| domain.split('.').try_for_each(names::dns_label))
        .must(|domain| domain.contains('.'), "the domain must have at least two parts, with a dot between them");
    problems
        .always(name)
        .check(|_| path.split('.').try_for_each(names::dns_subdomain))
        .max_bytes(MAX_BYTES)
        .must(|name| name != "kubernetes.io/legacy-unknown", "this signer cannot be asked for in this API version");
}
