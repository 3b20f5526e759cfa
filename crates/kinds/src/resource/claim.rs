use coracle_api::resource::v1::{ResourceClaim, ResourceClaimDraft, shape};
use coracle_merge::Scope;
use coracle_object::names;

use super::claim_spec::{default_spec, drop_gated, validate_spec};
use super::claim_status::{Status, default_status};
use crate::shared::metadata::validate_metadata;
use crate::table::{self, Column};
use crate::{Context, Problems, Resource, Strategy, Subresources};

pub(super) struct ResourceClaims;

impl Strategy for ResourceClaims {
    type Shape = shape::ResourceClaim;

    const RESOURCE: Resource =
        Resource { scope: Scope::Except(&["status"]), returns_deleted: true, ..Resource::namespaced("resourceclaims") };

    fn default(&self, claim: &mut ResourceClaimDraft) {
        default_spec(claim.spec());
        default_status(claim.status());
    }

    fn prepare_create(&self, claim: &mut ResourceClaimDraft, _: &Context<'_>) {
        claim.status().reset();
        drop_gated(claim.spec());
    }

    fn prepare_update(&self, claim: &mut ResourceClaimDraft, old: ResourceClaim<'_>, _: &Context<'_>) {
        claim.status().assign(old.status());
        drop_gated(claim.spec());
    }

    fn validate(&self, claim: ResourceClaim<'_>, problems: &mut Problems) {
        validate_metadata(claim.metadata(), names::dns_subdomain, problems);
        validate_spec(claim.spec(), problems);
    }

    fn validate_update(&self, claim: ResourceClaim<'_>, old: ResourceClaim<'_>, problems: &mut Problems) {
        self.validate(claim, problems);
        problems.immutable(claim.spec(), old.spec());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![Column::name(), Column::text("State", "Whether it has devices, and is in use.", state), Column::age()]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

/// `allocated,reserved`
fn state(claim: ResourceClaim<'_>) -> String {
    let (is_deleted, is_allocated) = (claim.metadata().is_being_deleted(), claim.status().allocation().is_some());
    let words = [
        ("deleted", is_deleted),
        ("pending", !is_deleted && !is_allocated),
        ("allocated", is_allocated),
        ("reserved", is_allocated && !claim.status().reserved_for().is_empty()),
    ];
    table::joined(words.into_iter().filter_map(|(word, applies)| applies.then_some(word)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn its_spec_is_fixed() {
        let asking = |fields| {
            format!("spec: {{devices: {{requests: [{{name: r, exactly: {{deviceClassName: c, {fields}}}}}]}}}}")
        };
        let cases: [(&str, &[&str]); 2] =
            [(&asking("count: 1, capacity: {}"), &[]), (&asking("count: 2"), &["Invalid spec"])];
        Trial::of(ResourceClaims).judges_updates(&asking(""), &cases);
    }

    #[test]
    fn its_row_says_what_state_it_is_in() {
        for (claim, state) in [
            ("", "pending"),
            ("metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}", "deleted"),
            ("status: {allocation: {}, reservedFor: [{}]}", "allocated,reserved"),
        ] {
            assert_eq!(Trial::of(ResourceClaims).row(claim), format!("a | {state} | <unknown>"));
        }
    }
}
