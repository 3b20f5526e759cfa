use coracle_api::meta::v1::LabelSelector;
use coracle_api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetDraft, shape};
use coracle_api::{At, IntOrText};
use coracle_merge::Scope;

use crate::shared::conditions::validate_conditions;
use crate::shared::int_or_percent::count_or_share;
use crate::shared::label_selector::validate_label_selector;
use crate::shared::metadata::next_generation_if;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

/// No pod has this label. Upstream selects by it to keep the meaning that an empty selector had in `v1beta1`.
const RESERVED_LABEL: &str = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match";

pub(super) struct PodDisruptionBudgets;

impl Strategy for PodDisruptionBudgets {
    type Shape = shape::PodDisruptionBudget;

    const RESOURCE: Resource = Resource {
        short_names: &["pdb"],
        scope: Scope::Except(&["status"]),
        requires_version: true,
        ..Resource::namespaced("poddisruptionbudgets")
    };

    fn default(&self, budget: &mut PodDisruptionBudgetDraft) {
        budget.spec().selector().if_set(|selector| {
            if !is_reserved_form(selector.view()) {
                selector.match_expressions().retain(|expression| expression.key() != RESERVED_LABEL);
            }
        });
    }

    fn prepare_create(&self, budget: &mut PodDisruptionBudgetDraft, _: &Context<'_>) {
        budget.status().reset();
        budget.metadata().generation().set(1);
    }

    fn prepare_update(&self, budget: &mut PodDisruptionBudgetDraft, old: PodDisruptionBudget<'_>, _: &Context<'_>) {
        budget.status().assign(old.status());
        next_generation_if(budget.view().spec() != old.spec(), budget.metadata());
    }

    /// Upstream has no rule of its own for a budget's name or finalizers.
    fn validate(&self, budget: PodDisruptionBudget<'_>, problems: &mut Problems) {
        let spec = budget.spec();
        if spec.min_available().is_some() && spec.max_unavailable().is_some() {
            problems.invalid(spec, "may not have both `minAvailable` and `maxUnavailable`");
        }
        problems.optional(spec.min_available()).check(count_or_share);
        problems.optional(spec.max_unavailable()).check(count_or_share);
        validate_label_selector(spec.selector().or_blank(), problems);
        problems.optional(spec.unhealthy_pod_eviction_policy()).one_of(&["AlwaysAllow", "IfHealthyBudget"]);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let least = |budget: PodDisruptionBudget<'_>| print_bound(budget.spec().min_available());
        let most = |budget: PodDisruptionBudget<'_>| print_bound(budget.spec().max_unavailable());
        let allowed = |budget: PodDisruptionBudget<'_>| budget.status().disruptions_allowed().get().into();
        vec![
            Column::name(),
            Column::text("Min Available", "How many pods must stay available.", least),
            Column::text("Max Unavailable", "How many may be unavailable at once.", most),
            Column::integer("Allowed Disruptions", "How many may be evicted now.", allowed),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

/// Whether it asks for [`RESERVED_LABEL`] to exist, and for nothing else.
fn is_reserved_form(selector: LabelSelector<'_>) -> bool {
    let expressions = selector.match_expressions();
    selector.match_labels().is_empty()
        && expressions.len() == 1
        && expressions
            .iter()
            .all(|only| only.key() == RESERVED_LABEL && only.operator() == "Exists" && only.values().is_empty())
}

fn print_bound(bound: At<'_, Option<IntOrText<'_>>>) -> String {
    bound.map_or_else(|| "N/A".to_owned(), |bound| bound.to_string())
}

struct Status;

impl Update<shape::PodDisruptionBudget> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, budget: &mut PodDisruptionBudgetDraft, old: PodDisruptionBudget<'_>, _: &Context<'_>) {
        budget.spec().assign(old.spec());
    }

    fn validate(&self, budget: PodDisruptionBudget<'_>, _: PodDisruptionBudget<'_>, problems: &mut Problems) {
        let status = budget.status();
        validate_conditions(status.conditions(), problems);
        for count in
            [status.disruptions_allowed(), status.current_healthy(), status.desired_healthy(), status.expected_pods()]
        {
            problems.always(count).non_negative();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn it_has_at_most_one_bound() {
        Trial::of(PodDisruptionBudgets).judges(&[
            ("metadata: {name: 'Any:Name'}", &[]),
            ("spec: {minAvailable: 100%, selector: {}, unhealthyPodEvictionPolicy: AlwaysAllow}", &[]),
            (
                "spec: {minAvailable: 101%, maxUnavailable: -1}",
                &["Invalid spec", "Invalid spec.maxUnavailable", "Invalid spec.minAvailable"],
            ),
            ("spec: {selector: {matchLabels: {a: '!'}}}", &["Invalid spec.selector.matchLabels"]),
            ("spec: {unhealthyPodEvictionPolicy: ''}", &["NotSupported spec.unhealthyPodEvictionPolicy"]),
        ]);
    }

    #[test]
    fn the_reserved_label_is_kept_only_to_select_nothing() {
        let kept = |operator| {
            let text =
                format!("spec: {{selector: {{matchExpressions: [{{key: {RESERVED_LABEL}, operator: {operator}}}]}}}}");
            Trial::of(PodDisruptionBudgets).create(&text).at("spec.selector.matchExpressions.0.operator")
        };
        assert_eq!([kept("Exists"), kept("DoesNotExist")], [r#""Exists""#, "null"]);
    }

    #[test]
    fn its_status_counts_from_zero() {
        let trial = Trial::of(PodDisruptionBudgets);
        let unexplained =
            "status: {conditions: [{type: a, status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z'}]}";
        trial.judges_statuses(
            "",
            &[
                ("status: {disruptionsAllowed: -1, observedGeneration: -1}", &["Invalid status.disruptionsAllowed"]),
                (unexplained, &["Required status.conditions[0].reason"]),
            ],
        );
        assert_eq!(
            trial.row("{spec: {maxUnavailable: 25%}, status: {disruptionsAllowed: 2}}"),
            "a | N/A | 25% | 2 | <unknown>"
        );
    }
}
