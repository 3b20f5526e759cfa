use coracle_api::networking::v1::{ServiceCIDR, ServiceCIDRDraft, ServiceCIDRSpec, shape};
use coracle_merge::Scope;
use coracle_object::names;

use crate::shared::metadata::{keep_metadata, validate_finalizers, validate_metadata};
use crate::shared::network::{legacy_cidr, strict_cidr};
use crate::table::{Column, joined};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

/// Unlike other kinds, upstream lets a write to the object itself set its status.
pub(super) struct ServiceCidrs;

impl Strategy for ServiceCidrs {
    type Shape = shape::ServiceCIDR;

    const RESOURCE: Resource = Resource::cluster_wide("servicecidrs");

    fn validate(&self, ranges: ServiceCIDR<'_>, problems: &mut Problems) {
        validate_metadata(ranges.metadata(), names::dns_subdomain, problems);
        validate_spec(ranges.spec(), problems);
    }

    /// The only change allowed is a second range, of the other family.
    fn validate_update(&self, ranges: ServiceCIDR<'_>, old: ServiceCIDR<'_>, problems: &mut Problems) {
        validate_finalizers(ranges.metadata(), problems);
        let (now, before) = (ranges.spec().cidrs(), old.spec().cidrs());
        match (before.len(), now.len()) {
            (1, 2) => validate_spec(ranges.spec(), problems),
            (was, is) if was != is => return problems.immutable(now, before),
            _ => {}
        }
        now.iter().zip(before.iter()).for_each(|(range, was)| problems.immutable(range, was));
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let cidrs = |ranges: ServiceCIDR<'_>| joined(ranges.spec().cidrs().texts());
        vec![Column::name(), Column::text("CIDRs", "Where services' addresses come from.", cidrs), Column::age()]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn validate_spec(spec: ServiceCIDRSpec<'_>, problems: &mut Problems) {
    let cidrs = spec.cidrs();
    if cidrs.len() > 2 {
        return problems.invalid(cidrs, "may hold at most two ranges");
    }
    problems.require(cidrs).each(|range, problems| {
        problems.always(range).check(strict_cidr);
    });
    let are_ipv4: Vec<bool> = cidrs.texts().flat_map(legacy_cidr).map(|range| range.addr().is_ipv4()).collect();
    if matches!(are_ipv4[..], [first, second] if first == second) {
        problems.invalid(cidrs, "may hold at most one range of each IP family");
    }
}

struct Status;

impl Update<shape::ServiceCIDR> for Status {
    const SCOPE: Scope = Scope::ALL;

    fn prepare(&self, ranges: &mut ServiceCIDRDraft, old: ServiceCIDR<'_>, _: &Context<'_>) {
        ranges.spec().assign(old.spec());
        keep_metadata(ranges.metadata(), old.metadata());
    }

    /// Upstream takes any conditions.
    fn validate(&self, _: ServiceCIDR<'_>, _: ServiceCIDR<'_>, _: &mut Problems) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn with(cidrs: &str) -> String {
        format!("spec: {{cidrs: [{cidrs}]}}")
    }

    #[test]
    fn it_has_one_canonical_range_or_one_of_each_family() {
        Trial::of(ServiceCidrs).judges(&[
            (&with("'fd00::/64', 10.0.0.0/8"), &[]),
            (&with(""), &["Required spec.cidrs"]),
            (&with("10.0.0.1/8"), &["Invalid spec.cidrs[0]"]),
            (&with("10.0.0.0/8, 11.0.0.0/8"), &["Invalid spec.cidrs"]),
            (&with("a, b, c"), &["Invalid spec.cidrs"]),
        ]);
    }

    #[test]
    fn it_can_only_gain_a_second_family() {
        let (trial, single, dual) = (Trial::of(ServiceCidrs), with("10.0.0.0/8"), with("10.0.0.0/8, 'fd00::/64'"));
        trial.judges_updates(
            &single,
            &[
                (&dual, &[]),
                (&with("11.0.0.0/8"), &["Invalid spec.cidrs[0]"]),
                (&with("10.0.0.0/8, x"), &["Invalid spec.cidrs[1]"]),
            ],
        );
        trial.judges_updates(&dual, &[(&single, &["Invalid spec.cidrs"])]);
        assert_eq!(trial.update_subresource("status", &single, &dual).at("spec.cidrs"), r#"["10.0.0.0/8"]"#);
        assert_eq!(trial.row(&dual), "a | 10.0.0.0/8,fd00::/64 | <unknown>");
    }
}
