use coracle_api::admissionregistration::v1::{
    ParamKind, ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyDraft as PolicyDraft, Validation, shape,
};
use coracle_merge::Scope;
use coracle_object::json_path::JsonPath;
use coracle_object::names::{self, Flaw};
use coracle_policy::admission::Compiler;

use super::expressions::{identifier, validate_expression, validate_match_conditions};
use super::matching::{default_matching, validate_matching};
use super::{FAILURE_POLICIES, resource};
use crate::shared::conditions::validate_conditions;
use crate::shared::metadata::{keep_metadata, next_generation_if, validate_name};
use crate::table::{Column, or_unset};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

const MAX_AUDIT_ANNOTATIONS: usize = 20;
const MAX_AUDIT_EXPRESSION_BYTES: usize = 5 << 10;

pub(super) struct Policies;

impl Strategy for Policies {
    type Shape = shape::ValidatingAdmissionPolicy;

    const RESOURCE: Resource =
        Resource { scope: Scope::Except(&["status"]), ..resource("validatingadmissionpolicies") };

    fn default(&self, policy: &mut PolicyDraft) {
        policy.spec().failure_policy().or("Fail");
        policy.spec().match_constraints().if_set(default_matching);
    }

    fn prepare_create(&self, policy: &mut PolicyDraft, _: &Context<'_>) {
        policy.status().reset();
        policy.metadata().generation().set(1);
    }

    fn prepare_update(&self, policy: &mut PolicyDraft, old: Policy<'_>, _: &Context<'_>) {
        policy.status().assign(old.status());
        next_generation_if(policy.view().spec() != old.spec(), policy.metadata());
    }

    fn validate(&self, policy: Policy<'_>, problems: &mut Problems) {
        let spec = policy.spec();
        validate_name(policy.metadata(), names::dns_subdomain, problems);
        problems.optional(spec.failure_policy()).one_of(FAILURE_POLICIES);
        if let Some(kind) = *spec.param_kind() {
            validate_param_kind(kind, problems);
        }
        match *spec.match_constraints() {
            Some(constraints) => {
                validate_matching(constraints, problems);
                problems.require(constraints.resource_rules());
            }
            None => problems.required(spec.match_constraints(), ""),
        }
        let mut compiler = Compiler::for_policy(spec);
        // These come first, and so cannot use the variables.
        validate_match_conditions(spec.match_conditions(), &compiler, problems);
        for variable in spec.variables().iter() {
            match variable.name().trim() {
                "" => problems.required(variable.name(), ""),
                _ => drop(problems.always(variable.name()).check(identifier)),
            }
            validate_expression(variable.expression(), |source| compiler.define(&variable.name(), source), problems);
        }
        if spec.validations().is_empty() && spec.audit_annotations().is_empty() {
            let why = "validations or auditAnnotations must contain at least one item";
            problems.required(spec.validations(), why);
            problems.required(spec.audit_annotations(), why);
        }
        spec.validations().iter().for_each(|validation| validate_validation(validation, &compiler, problems));
        validate_audit_annotations(policy, &compiler, problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let param_kind = |policy: Policy<'_>| {
            or_unset(
                policy.spec().param_kind().map(|kind| format!("{}/{}", kind.api_version(), kind.kind())).as_deref(),
            )
        };
        let count = |policy: Policy<'_>| policy.spec().validations().len() as i64;
        vec![
            Column::name(),
            Column::integer("Validations", "How many checks it makes.", count),
            Column::text("ParamKind", "The kind of its parameters.", param_kind),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn validate_param_kind(kind: ParamKind<'_>, problems: &mut Problems) {
    problems.require(kind.api_version()).check(api_version);
    problems.require(kind.kind()).check(|kind| names::dns_1035_label(&kind.to_lowercase()));
}

fn api_version(text: &str) -> Result<(), Flaw> {
    let (group, version) = text.split_once('/').unwrap_or(("", text));
    if !group.is_empty() {
        names::dns_subdomain(group)?;
    }
    names::dns_1035_label(version)
}

fn validate_validation(validation: Validation<'_>, compiler: &Compiler, problems: &mut Problems) {
    validate_expression(validation.expression(), |source| compiler.condition(source), problems);
    if !validation.message_expression().trim().is_empty() {
        validate_expression(validation.message_expression(), |source| compiler.message(source), problems);
    }
    for text in [validation.message(), validation.message_expression()] {
        problems.optional(text).must(|text| !text.trim().is_empty(), "must be non-empty if specified");
    }
    problems.optional(validation.message()).must(|text| !text.trim().contains(['\n', '\r']), "must be one line");
    problems.optional(validation.reason()).one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
}

fn validate_audit_annotations(policy: Policy<'_>, compiler: &Compiler, problems: &mut Problems) {
    let (annotations, name) = (policy.spec().audit_annotations(), policy.metadata().name());
    if annotations.len() > MAX_AUDIT_ANNOTATIONS {
        problems.invalid(annotations, format_args!("may have at most {MAX_AUDIT_ANNOTATIONS} items"));
    }
    for annotation in annotations.iter() {
        // In the audit log, the policy's name is the key's prefix.
        problems.always(annotation.key()).check(|key| names::qualified_name(&format!("{name}/{key}")));
        let expression = annotation.value_expression();
        if expression.trim().len() > MAX_AUDIT_EXPRESSION_BYTES {
            // Upstream reports this one as missing.
            problems.required(expression, format_args!("may have at most {MAX_AUDIT_EXPRESSION_BYTES} bytes"));
        } else {
            validate_expression(expression, |source| compiler.annotation(source), problems);
        }
    }
    problems.unique(annotations.iter().map(|annotation| annotation.key()));
}

struct Status;

impl Update<shape::ValidatingAdmissionPolicy> for Status {
    const SCOPE: Scope = Scope::Except(&["metadata", "spec"]);

    fn prepare(&self, policy: &mut PolicyDraft, old: Policy<'_>, _: &Context<'_>) {
        policy.spec().assign(old.spec());
        keep_metadata(policy.metadata(), old.metadata());
    }

    fn validate(&self, policy: Policy<'_>, _: Policy<'_>, problems: &mut Problems) {
        validate_conditions(policy.status().conditions(), problems);
        for warning in policy.status().type_checking().or_blank().expression_warnings().iter() {
            problems.require(warning.warning());
            if warning.field_ref().trim().is_empty() {
                problems.required(warning.field_ref(), "");
            } else {
                problems
                    .always(warning.field_ref())
                    .must(is_json_path, "must be a JSONPath, such as spec.validations[0]");
            }
        }
    }
}

/// Here a path may begin with its first key, and no dot. Upstream also takes numbers before that.
fn is_json_path(text: &str) -> bool {
    let mut text = text.trim();
    while let Some(digits) = text.strip_prefix(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-')) {
        let rest = digits.trim_start_matches(|next: char| next.is_ascii_digit() || next == '.');
        if text[..text.len() - rest.len()].parse::<f64>().is_err() {
            return false;
        }
        text = rest.trim_start();
    }
    let dot = if text.starts_with(|first: char| first.is_alphanumeric() || first == '_') { "." } else { "" };
    JsonPath::parse(&format!("{dot}{text}")).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn with(changes: &str) -> String {
        let rule = "{operations: ['*'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*']}";
        let base = format!("matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: 'true'}}]");
        format!("spec: {}", merged(&base, changes))
    }

    #[test]
    fn a_policy_matches_something_and_checks_something() {
        Trial::of(Policies).judges(&[
            (&with(""), &[]),
            (&with("matchConstraints: {}"), &["Required spec.matchConstraints.resourceRules"]),
            (&with("validations: []"), &["Required spec.auditAnnotations", "Required spec.validations"]),
            (&with("paramKind: {apiVersion: a/b/c, kind: ConfigMap}"), &["Invalid spec.paramKind.apiVersion"]),
            (&with("variables: [{name: in, expression: '1'}]"), &["Invalid spec.variables[0].name"]),
            (
                &with("auditAnnotations: [{key: a/b, valueExpression: 'null'}]"),
                &["Invalid spec.auditAnnotations[0].key"],
            ),
        ]);
    }

    #[test]
    fn each_expression_must_compile_to_its_type_from_what_it_may_see() {
        let later = "variables: [{name: a, expression: variables.b}, {name: b, expression: '1'}]";
        let message =
            "validations: [{expression: 'true', messageExpression: \"authorizer.path('/').check('get').reason()\"}]";
        let early = "variables: [{name: a, expression: 'true'}], matchConditions: [{name: c, expression: variables.a}]";
        Trial::of(Policies).judges(&[
            (&with("validations: [{expression: '1 +'}]"), &["Invalid spec.validations[0].expression"]),
            (&with("validations: [{expression: object.a}]"), &["Invalid spec.validations[0].expression"]),
            (&with("validations: [{expression: has(request.typo)}]"), &["Invalid spec.validations[0].expression"]),
            (&with("validations: [{expression: has(params.a)}]"), &["Invalid spec.validations[0].expression"]),
            (&with("validations: [{expression: has(params.a)}], paramKind: {apiVersion: v1, kind: Secret}"), &[]),
            (
                &with("auditAnnotations: [{key: a, valueExpression: '1'}]"),
                &["Invalid spec.auditAnnotations[0].valueExpression"],
            ),
            (&with(later), &["Invalid spec.variables[0].expression"]),
            (&with(message), &["Invalid spec.validations[0].messageExpression"]),
            (&with(early), &["Invalid spec.matchConditions[0].expression"]),
        ]);
    }

    #[test]
    fn a_warning_in_the_status_names_its_field_by_a_path() {
        assert_eq!(
            ["spec.validations[0].expression", ".spec", "/spec", "spec["].map(is_json_path),
            [true, true, false, false]
        );
    }

    #[test]
    fn a_digit_begins_a_number_and_not_a_key() {
        assert!(["spec.validations[0]", "a:b", "-1", "1.5", "10Gi"].into_iter().all(super::is_json_path));
        assert!(!["2001:db8::1", "10.0.0.1", "-a", "1/2"].into_iter().any(super::is_json_path));
    }
}
