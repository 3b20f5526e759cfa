//! Lists of resources, such as `{cpu: 100m, memory: 1Gi}`.

use coracle_api::core::v1::ResourceRequirementsDraft;
use coracle_api::{At, Entries, Slot, written};
use coracle_object::Quantity;
use coracle_object::names::{self, Flaw};
use coracle_policy::resources::{is_extended, is_huge_pages, is_native};

use crate::{Problems, Warnings};

pub(crate) type Amounts<'a> = Entries<'a, At<'a, Quantity>>;

pub(crate) const CONTAINER_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

const COUNTED_RESOURCES: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

/// The default of every resource list: amounts are rounded up to thousandths.
pub(crate) fn round_resources(list: Slot<'_, written::Map<Quantity>>) {
    list.revise(Quantity::rounded_to_millis);
}

pub(crate) fn round_requirements(requirements: &mut ResourceRequirementsDraft) {
    round_resources(requirements.limits());
    round_resources(requirements.requests());
}

/// One that Kubernetes defines, or any with a domain.
pub(crate) fn resource_name(name: &str) -> Result<(), Flaw> {
    names::qualified_name(name)?;
    let is_known = name.contains('/') || name == "storage" || is_standard_quota_resource(name);
    names::ensure(is_known, "must be a built-in resource, or begin with a domain and a slash")
}

/// One that a container can ask for.
pub(crate) fn container_resource_name(name: &str) -> Result<(), Flaw> {
    if CONTAINER_RESOURCES.contains(&name) {
        return Ok(());
    }
    names::qualified_name(name)?;
    names::ensure(name.contains('/') || is_huge_pages(name), "is not a resource that a container can ask for")?;
    names::ensure(is_native(name) || is_extended(name), "must still be a valid name with \"requests.\" put before it")
}

/// Whether a quota may limit this name without a domain.
pub(crate) fn is_standard_quota_resource(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", name)) => CONTAINER_RESOURCES.contains(&name) || name == "storage" || is_huge_pages(name),
        Some(("limits", name)) => CONTAINER_RESOURCES.contains(&name),
        _ => CONTAINER_RESOURCES.contains(&name) || COUNTED_RESOURCES.contains(&name) || is_huge_pages(name),
    }
}

/// An amount is not negative, and is whole if its resource cannot be split.
pub(crate) fn validate_amount(name: &str, amount: At<'_, Quantity>, problems: &mut Problems) {
    let fits = |amount: Quantity| amount.is_whole() || !(COUNTED_RESOURCES.contains(&name) || is_extended(name));
    problems.always(amount).non_negative().must(fits, "must be an integer");
}

/// `100m` of memory is a tenth of a byte, where `100M` was surely meant.
pub(crate) fn warn_fractional_bytes(amounts: Amounts<'_>, names: &[&'static str], warnings: &mut Warnings) {
    for amount in names.iter().filter_map(|name| amounts.get(name)).filter(|amount| !amount.is_whole()) {
        warnings.about(amount, format_args!("fractional byte value \"{amount}\" is not a whole number of bytes"));
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::Place;
    use coracle_api::core::v1::PodSpecDraft;

    use super::*;

    #[test]
    fn containers_know_fewer_resources_than_quotas() {
        for (name, anywhere, in_container) in [
            ("cpu", true, true),
            ("hugepages-2Mi", true, true),
            ("example.com/gpu", true, true),
            ("requests.kubernetes.io/a", true, true),
            ("requests.example.com/gpu", true, false),
            ("requests.hugepages-2Mi", true, false),
            ("services.nodeports", true, false),
            ("storage", true, false),
            ("limits.storage", false, false),
            ("gpu", false, false),
            ("a/b/c", false, false),
        ] {
            assert_eq!((resource_name(name).is_ok(), container_resource_name(name).is_ok()), (anywhere, in_container));
        }
    }

    #[test]
    fn only_some_resources_can_be_split() {
        for (name, amount, count) in [("cpu", "1.5", 0), ("cpu", "-1", 1), ("pods", "1.5", 1), ("a.b/c", "-0.5", 2)] {
            let mut problems = Problems::default();
            validate_amount(name, Place::NOWHERE.holding(amount.parse().unwrap()), &mut problems);
            assert_eq!(problems.len(), count, "{name}");
        }
    }

    #[test]
    fn amounts_are_rounded_up_and_otherwise_keep_their_spelling() {
        let mut spec = PodSpecDraft::from_yaml("overhead: {cpu: 1500u, memory: '1.500'}").unwrap();
        round_resources(spec.overhead());
        assert_eq!(format!("{spec:?}"), r#"{"overhead":{"cpu":"2m","memory":"1.500"}}"#);
    }
}
