use coracle_api::flowcontrol::v1::{
    LimitedPriorityLevelConfiguration as Limits, PriorityLevelConfiguration as Level,
    PriorityLevelConfigurationDraft as LevelDraft, PriorityLevelConfigurationSpec as Spec,
    PriorityLevelConfigurationSpecDraft as SpecDraft, QueuingConfiguration as Queuing, shape,
};
use coracle_merge::Scope;
use coracle_object::names;

use super::status::Status;
use super::{CATCH_ALL, EXEMPT, FIXED};
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources};

/// Upstream keeps it for conversion to an older API version.
const RESERVED_ANNOTATION: &str = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares";

/// A flow's hand of queues is dealt from a hash of this size.
const HASH_BITS: f64 = 60.0;

pub(super) struct PriorityLevelConfigurations;

impl Strategy for PriorityLevelConfigurations {
    type Shape = shape::PriorityLevelConfiguration;

    const RESOURCE: Resource =
        Resource { scope: Scope::Except(&["status"]), ..Resource::cluster_wide("prioritylevelconfigurations") };

    fn default(&self, level: &mut LevelDraft) {
        level.spec().exempt().if_set(|exempt| {
            exempt.nominal_concurrency_shares().or(0);
            exempt.lendable_percent().or(0);
        });
        level.spec().limited().if_set(|limits| {
            limits.nominal_concurrency_shares().or(30);
            limits.lendable_percent().or(0);
            limits.limit_response().queuing().if_set(|queuing| {
                queuing.queues().or(64);
                queuing.hand_size().or(8);
                queuing.queue_length_limit().or(50);
            });
        });
    }

    fn prepare_create(&self, level: &mut LevelDraft, _: &Context<'_>) {
        level.status().reset();
        level.metadata().generation().set(1);
    }

    fn prepare_update(&self, level: &mut LevelDraft, old: Level<'_>, _: &Context<'_>) {
        level.status().assign(old.status());
        next_generation_if(level.view().spec() != old.spec(), level.metadata());
    }

    fn validate(&self, level: Level<'_>, problems: &mut Problems) {
        let (metadata, spec) = (level.metadata(), level.spec());
        validate_metadata(metadata, names::dns_subdomain, problems);
        if metadata.annotations().contains_key(RESERVED_ANNOTATION) {
            problems.forbidden(metadata.annotations(), format_args!("{RESERVED_ANNOTATION} is reserved"));
        }
        validate_spec(spec, problems);
        if (metadata.name() == EXEMPT) != (spec.type_() == "Exempt") {
            problems.invalid(spec.type_(), "the level named exempt has the type Exempt, and no other does");
        }
        if departs_from_fixed(&metadata.name(), spec) {
            problems.invalid(spec, FIXED);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        fn queuing(level: Level<'_>) -> Option<Queuing<'_>> {
            *level.spec().limited().get()?.limit_response().queuing()
        }
        let shares = |level: Level<'_>| *level.spec().limited().get()?.nominal_concurrency_shares();
        let queues = |level: Level<'_>| Some(*queuing(level)?.queues());
        let hand = |level: Level<'_>| Some(*queuing(level)?.hand_size());
        let length = |level: Level<'_>| Some(*queuing(level)?.queue_length_limit());
        vec![
            Column::name(),
            Column::text("Type", "Whether its requests are limited.", |level: Level<'_>| {
                level.spec().type_().to_string()
            }),
            Column::integer_or_none("NominalConcurrencyShares", "Its share of the requests served at once.", shares),
            Column::integer_or_none("Queues", "How many queues it has.", queues),
            Column::integer_or_none("HandSize", "How many of them one flow may use.", hand),
            Column::integer_or_none("QueueLengthLimit", "How many requests may wait in each.", length),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn departs_from_fixed(name: &str, spec: Spec<'_>) -> bool {
    let mut fixed = SpecDraft::new();
    match name {
        EXEMPT => {
            fixed.type_().set("Exempt");
            // This much is the administrator's to choose.
            fixed.exempt().set(spec.exempt());
        }
        CATCH_ALL => {
            fixed.type_().set("Limited");
            let limits = fixed.limited().edit();
            limits.nominal_concurrency_shares().set(5);
            limits.lendable_percent().set(0);
            limits.limit_response().type_().set("Reject");
        }
        _ => return false,
    }
    fixed.view() != spec
}

fn validate_spec(spec: Spec<'_>, problems: &mut Problems) {
    match *spec.type_() {
        "Exempt" => {
            problems.forbid(spec.limited(), "is only for the type Limited");
            problems.optional(spec.exempt().or_blank().nominal_concurrency_shares()).non_negative();
            problems.optional(spec.exempt().or_blank().lendable_percent()).within(0..=100);
        }
        "Limited" => {
            problems.forbid(spec.exempt(), "is only for the type Exempt");
            problems.require(spec.limited()).then(|limits, problems| validate_limits(*limits, problems));
        }
        _ => problems.unsupported(spec.type_(), &["Exempt", "Limited"]),
    }
}

fn validate_limits(limits: Limits<'_>, problems: &mut Problems) {
    problems.optional(limits.nominal_concurrency_shares()).non_negative();
    problems.optional(limits.lendable_percent()).within(0..=100);
    problems.optional(limits.borrowing_limit_percent()).non_negative();
    let response = limits.limit_response();
    match *response.type_() {
        "Queue" => {
            problems.require(response.queuing()).then(|queuing, problems| validate_queuing(*queuing, problems));
        }
        "Reject" => problems.forbid(response.queuing(), "is only for the type Queue"),
        _ => problems.unsupported(response.type_(), &["Queue", "Reject"]),
    }
}

fn validate_queuing(queuing: Queuing<'_>, problems: &mut Problems) {
    let queues = *queuing.queues();
    problems.always(queuing.queue_length_limit()).positive();
    problems.always(queuing.queues()).within(1..=10_000_000);
    problems.always(queuing.hand_size()).check(|hand| {
        names::ensure((1..=queues).contains(&hand), "must be between 1 and the number of queues, inclusive")?;
        let bits = f64::from(queues).log2() * f64::from(hand);
        names::ensure(bits <= HASH_BITS, "handSize times log2(queues) may be no more than 60")
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn limited(fields: &str) -> String {
        format!("spec: {{type: Limited, limited: {}}}\n", merged("limitResponse: {type: Reject}", fields))
    }

    fn queuing(fields: &str) -> String {
        limited(&format!("limitResponse: {{type: Queue, queuing: {{{fields}}}}}"))
    }

    #[test]
    fn a_limited_level_rejects_or_queues() {
        Trial::of(PriorityLevelConfigurations).judges(&[
            (&limited("nominalConcurrencyShares: 0, borrowingLimitPercent: 500"), &[]),
            ("", &["NotSupported spec.type"]),
            ("spec: {type: Exempt}", &["Invalid spec.type"]),
            ("spec: {type: Limited, exempt: {}}", &["Forbidden spec.exempt", "Required spec.limited"]),
            (&limited("lendablePercent: 101"), &["Invalid spec.limited.lendablePercent"]),
            (&limited("limitResponse: {type: Queue}"), &["Required spec.limited.limitResponse.queuing"]),
            (&limited("limitResponse: {type: Reject, queuing: {}}"), &["Forbidden spec.limited.limitResponse.queuing"]),
            (&queuing("handSize: 10"), &[]),
            (&queuing("handSize: 11"), &["Invalid spec.limited.limitResponse.queuing.handSize"]),
            (&queuing("queues: 7"), &["Invalid spec.limited.limitResponse.queuing.handSize"]),
            (&queuing("queues: 10000001, handSize: 1"), &["Invalid spec.limited.limitResponse.queuing.queues"]),
            (
                &format!("{}metadata: {{annotations: {{{RESERVED_ANNOTATION}: ''}}}}", limited("")),
                &["Forbidden metadata.annotations"],
            ),
        ]);
    }

    #[test]
    fn of_the_mandatory_levels_only_exempt_has_anything_to_choose() {
        let named = |name: &str, spec: &str| format!("metadata: {{name: {name}}}\n{spec}");
        Trial::of(PriorityLevelConfigurations).judges(&[
            (&named(EXEMPT, "spec: {type: Exempt, exempt: {lendablePercent: 50}}"), &[]),
            (
                &named(EXEMPT, "spec: {type: Exempt, exempt: {lendablePercent: -1}}"),
                &["Invalid spec.exempt.lendablePercent"],
            ),
            (&named(EXEMPT, &limited("")), &["Invalid spec", "Invalid spec.type"]),
            (&named(CATCH_ALL, &limited("nominalConcurrencyShares: 5")), &[]),
            (&named(CATCH_ALL, &limited("")), &["Invalid spec"]),
        ]);
    }

    #[test]
    fn its_row_shows_the_defaults() {
        let trial = Trial::of(PriorityLevelConfigurations);
        assert_eq!(trial.row(&queuing("")), "a | Limited | 30 | 64 | 8 | 50 | <unknown>");
        assert_eq!(trial.row("spec: {type: Exempt}"), "a | Exempt | <none> | <none> | <none> | <none> | <unknown>");
    }
}
