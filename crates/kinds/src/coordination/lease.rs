use coracle_api::coordination::v1::{Lease, LeaseDraft, LeaseSpec, shape};
use coracle_object::names;

use crate::shared::metadata::validate_name;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct Leases;

impl Strategy for Leases {
    type Shape = shape::Lease;

    const RESOURCE: Resource =
        Resource { creates_on_update: true, requires_version: true, ..Resource::namespaced("leases") };

    /// The gate CoordinatedLeaderElection is off.
    fn prepare_create(&self, lease: &mut LeaseDraft, _: &Context<'_>) {
        lease.spec().strategy().clear();
        lease.spec().preferred_holder().clear();
    }

    fn prepare_update(&self, lease: &mut LeaseDraft, _: Lease<'_>, context: &Context<'_>) {
        self.prepare_create(lease, context);
    }

    fn validate(&self, lease: Lease<'_>, problems: &mut Problems) {
        // Unlike most built-in kinds, this one takes finalizers without a domain.
        validate_name(lease.metadata(), names::dns_subdomain, problems);
        validate_spec(lease.spec(), problems);
    }

    fn validate_update(&self, lease: Lease<'_>, _: Lease<'_>, problems: &mut Problems) {
        validate_spec(lease.spec(), problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let holder = |lease: Lease<'_>| lease.spec().holder_identity().unwrap_or_default().to_owned();
        vec![Column::name(), Column::text("Holder", "Who holds it.", holder), Column::age()]
    }
}

fn validate_spec(spec: LeaseSpec<'_>, problems: &mut Problems) {
    problems.optional(spec.lease_duration_seconds()).positive();
    problems.optional(spec.lease_transitions()).non_negative();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn its_numbers_are_checked_on_every_write() {
        let cases: &[(&str, &[&str])] = &[
            ("spec: {leaseDurationSeconds: 1, leaseTransitions: 0}", &[]),
            ("metadata: {finalizers: [mine]}", &[]),
            ("spec: {leaseDurationSeconds: 0}", &["Invalid spec.leaseDurationSeconds"]),
            ("spec: {leaseTransitions: -1}", &["Invalid spec.leaseTransitions"]),
        ];
        Trial::of(Leases).judges(cases);
        Trial::of(Leases).judges_updates("", cases);
    }

    #[test]
    fn coordinated_election_is_off() {
        let (trial, text) = (Trial::of(Leases), "spec: {holderIdentity: me, strategy: x, preferredHolder: you}");
        assert_eq!(trial.create(text).at("spec"), r#"{"holderIdentity":"me"}"#);
        assert_eq!(trial.update("", text).at("spec"), r#"{"holderIdentity":"me"}"#);
        assert_eq!(trial.row(text), "a | me | <unknown>");
    }
}
