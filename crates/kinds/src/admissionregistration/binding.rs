use coracle_api::admissionregistration::v1::{
    ParamRef, ValidatingAdmissionPolicyBinding as Binding, ValidatingAdmissionPolicyBindingDraft as BindingDraft, shape,
};
use coracle_object::names;

use super::matching::{default_matching, validate_matching};
use super::resource;
use crate::shared::label_selector::{print_label_selector, validate_label_selector};
use crate::shared::metadata::{next_generation_if, validate_name};
use crate::table::{Column, or_unset};
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct Bindings;

impl Strategy for Bindings {
    type Shape = shape::ValidatingAdmissionPolicyBinding;

    const RESOURCE: Resource = resource("validatingadmissionpolicybindings");

    fn default(&self, binding: &mut BindingDraft) {
        binding.spec().match_resources().if_set(default_matching);
    }

    fn prepare_create(&self, binding: &mut BindingDraft, _: &Context<'_>) {
        binding.metadata().generation().set(1);
    }

    fn prepare_update(&self, binding: &mut BindingDraft, old: Binding<'_>, _: &Context<'_>) {
        next_generation_if(binding.view().spec() != old.spec(), binding.metadata());
    }

    fn validate(&self, binding: Binding<'_>, problems: &mut Problems) {
        let (spec, actions) = (binding.spec(), binding.spec().validation_actions());
        validate_name(binding.metadata(), names::dns_subdomain, problems);
        problems.require(spec.policy_name()).check(names::dns_subdomain);
        if let Some(reference) = *spec.param_ref() {
            validate_param_ref(reference, problems);
        }
        validate_matching(spec.match_resources().or_blank(), problems);
        problems.require(actions).each(|action, problems| {
            problems.always(action).one_of(&["Audit", "Deny", "Warn"]);
        });
        problems.unique(actions.iter());
        if actions.contains("Deny") && actions.contains("Warn") {
            problems.invalid(actions, "may not have both Deny and Warn, which would say the same thing twice");
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let policy = |binding: Binding<'_>| binding.spec().policy_name().to_string();
        let parameters = |binding: Binding<'_>| or_unset(binding.spec().param_ref().map(print_param_ref).as_deref());
        vec![
            Column::name(),
            Column::text("PolicyName", "The policy that it puts into effect.", policy),
            Column::text("ParamRef", "The parameters that it gives the policy.", parameters),
            Column::age(),
        ]
    }
}

fn validate_param_ref(reference: ParamRef<'_>, problems: &mut Problems) {
    problems.optional(reference.name()).check(names::path_segment);
    validate_label_selector(reference.selector().or_blank(), problems);
    match (reference.name().is_empty(), reference.selector().is_none()) {
        (true, true) => problems.required(reference, "either a name or a selector is needed"),
        (false, false) => {
            problems.forbidden(reference.name(), "may not be given together with a selector");
            problems.forbidden(reference.selector(), "may not be given together with a name");
        }
        _ => {}
    }
    match reference.parameter_not_found_action().unwrap_or_default() {
        "" => problems.required(reference.parameter_not_found_action(), ""),
        _ => drop(problems.optional(reference.parameter_not_found_action()).one_of(&["Deny", "Allow"])),
    }
}

fn print_param_ref(reference: ParamRef<'_>) -> String {
    match (*reference.namespace(), *reference.name()) {
        (_, "") => print_label_selector(*reference.selector()),
        ("", name) => format!("*/{name}"),
        (namespace, name) => format!("{namespace}/{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn with(changes: &str) -> String {
        format!("spec: {}", merged("policyName: p, validationActions: [Deny]", changes))
    }

    #[test]
    fn a_binding_has_a_policy_an_action_and_one_way_to_its_parameters() {
        Trial::of(Bindings).judges(&[
            (&with(""), &[]),
            ("", &["Required spec.policyName", "Required spec.validationActions"]),
            (&with("validationActions: [Deny, Warn]"), &["Invalid spec.validationActions"]),
            (&with("paramRef: {}"), &["Required spec.paramRef", "Required spec.paramRef.parameterNotFoundAction"]),
            (
                &with("paramRef: {name: a, selector: {}, parameterNotFoundAction: Deny}"),
                &["Forbidden spec.paramRef.name", "Forbidden spec.paramRef.selector"],
            ),
        ]);
        assert_eq!(Trial::of(Bindings).row(&with("paramRef: {name: limits}")), "a | p | */limits | <unknown>");
    }
}
