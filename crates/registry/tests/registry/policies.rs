//! Admission policies, and the match conditions that webhooks share with them.

use coracle_api::Draft;
use coracle_api::admissionregistration::v1::shape::{
    ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding, ValidatingWebhookConfiguration,
};
use coracle_api::apps::v1::shape::Deployment;
use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler;
use coracle_api::core::v1::shape::{ConfigMap, Namespace};
use coracle_api::rbac::v1::shape::{Role, RoleBinding};
use coracle_object::Value;
use coracle_registry::Patch;

use crate::webhooks::{Hooks, parsed};
use crate::{Api, DEPLOYMENT, code};

const DENY: &str = "validationActions: [Deny]";

fn rule(version: &str, resource: &str) -> String {
    format!(
        "resourceRules: [{{operations: ['*'], apiGroups: ['*'], apiVersions: ['{version}'], resources: [{resource}]}}]"
    )
}

async fn with_policy(policy: &str, binding: &str) -> Api {
    let api = Api::new().await;
    let constraints = if policy.contains("matchConstraints") {
        String::new()
    } else {
        format!("matchConstraints: {{{}}},", rule("*", "deployments"))
    };
    api.create::<Policy>(&format!("{{metadata: {{name: p}}, spec: {{{constraints} {policy}}}}}")).await.unwrap();
    api.create::<Binding>(&format!("{{metadata: {{name: b}}, spec: {{policyName: p, {binding}}}}}")).await.unwrap();
    api
}

/// What follows `denied request: `, or nothing if a Deployment is let in.
async fn verdict(api: &Api) -> String {
    let refusal = Api { is_dry_run: true, ..api.clone() }.create::<Deployment>(DEPLOYMENT).await.err();
    refusal.map_or(String::new(), |status| status.message.split_once("denied request: ").unwrap().1.to_owned())
}

#[tokio::test]
async fn a_denial_names_the_policy_and_has_its_reason() {
    let api =
        with_policy("validations: [{expression: 'true'}, {expression: 'false', reason: Forbidden, message: m}]", DENY)
            .await;
    let refusal = api.create::<Deployment>(DEPLOYMENT).await.unwrap_err();
    let said = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: m";
    assert_eq!((refusal.code, refusal.message), (403, format!("deployments.apps \"web\" is forbidden: {said}")));
    assert_eq!(refusal.details.unwrap().causes[0].message, said);
    api.delete::<Binding>("b", "{}").await.unwrap();
    assert_eq!(verdict(&api).await, "");
}

#[tokio::test]
async fn expressions_see_the_write_and_messages_fall_back() {
    let variables =
        r#"variables: [{name: two, expression: "object.spec.replicas + 1"}, {name: bad, expression: "object.no"}]"#;
    for (validation, want) in [
        (r#"expression: "variables.two == 2 && oldObject == null && request.operation == 'CREATE'""#, ""),
        (r#"expression: "namespaceObject.metadata.name == request.namespace && request.dryRun""#, ""),
        (r#"expression: "object.spec.template.spec.containers[0].resources == {}""#, ""),
        (r#"expression: " 1 > 2 ""#, "failed expression: 1 > 2"),
        (r#"expression: "false", message: m, messageExpression: "'has ' + string(variables.two)""#, "has 2"),
        (r#"expression: "false", message: m, messageExpression: "string(variables.bad)""#, "m"),
        (r#"expression: "false", message: m, messageExpression: "'a\\nb'""#, "m"),
        (r#"expression: "object.no == 1""#, "expression 'object.no == 1' resulted in error: no such key: no"),
    ] {
        let api = with_policy(&format!("{variables}, validations: [{{{validation}}}]"), DENY).await;
        assert_eq!(verdict(&api).await, want, "{validation}");
    }
}

#[tokio::test]
async fn the_failure_policy_covers_errors_and_cost() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let costly = ('a'..='h').fold("object != null".to_owned(), |inner, name| format!("{ten}.all({name}, {inner})"));
    for (policy, want) in [
        ("validations: [{expression: 'object.no == 1'}]".to_owned(), "no such key"),
        (format!("validations: [{{expression: '{costly}'}}]"), "actual cost limit exceeded"),
        (
            "matchConditions: [{name: c, expression: 'object.no == 1'}], validations: [{expression: 'true'}]".into(),
            "no such key",
        ),
        ("auditAnnotations: [{key: k, valueExpression: 'string(object.no)'}]".into(), "no such key"),
        (
            r#"auditAnnotations: [{key: k, valueExpression: "authorizer.path('/').check('get').reason()"}]"#.into(),
            "authorizer",
        ),
        (
            "paramKind: {apiVersion: a.io/v1, kind: K}, validations: [{expression: 'true'}]".into(),
            "failed to configure policy",
        ),
    ] {
        let said = verdict(&with_policy(&policy, DENY).await).await;
        assert!(said.contains(want), "{said}");
        assert_eq!(verdict(&with_policy(&format!("failurePolicy: Ignore, {policy}"), DENY).await).await, "");
    }
}

#[tokio::test]
async fn every_parameter_that_is_found_must_pass() {
    let policy = r#"paramKind: {apiVersion: v1, kind: ConfigMap},
        validations: [{expression: "params == null || params.data.ok == 'y'", messageExpression: "params.kind + ' ' + params.metadata.name"}]"#;
    for (reference, want) in [
        ("name: good, parameterNotFoundAction: Deny", ""),
        ("name: bad, parameterNotFoundAction: Allow", "ConfigMap bad"),
        ("selector: {}, parameterNotFoundAction: Allow", "ConfigMap bad"),
        ("selector: {matchLabels: {ok: 'y'}}, parameterNotFoundAction: Deny", ""),
        ("name: bad, namespace: kube-system, parameterNotFoundAction: Allow", ""),
        (
            "name: gone, parameterNotFoundAction: Deny",
            "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction",
        ),
    ] {
        let api = with_policy(policy, &format!("{DENY}, paramRef: {{{reference}}}")).await;
        api.create::<ConfigMap>("{metadata: {name: good, labels: {ok: 'y'}}, data: {ok: 'y'}}").await.unwrap();
        api.create::<ConfigMap>("{metadata: {name: bad}, data: {ok: 'n'}}").await.unwrap();
        assert_eq!(verdict(&api).await, want, "{reference}");
    }
    assert_eq!(verdict(&with_policy(policy, DENY).await).await, "");
}

#[tokio::test]
async fn warning_and_auditing_let_the_write_in() {
    let policy = r#"validations: [{expression: "true"}, {expression: "false", message: m}],
        auditAnnotations: [{key: who, valueExpression: "request.userInfo.username"}, {key: none, valueExpression: "null"}]"#;
    let api = with_policy(policy, "validationActions: [Warn, Audit]").await;
    let request = api.request::<Deployment>("");
    api.registry.create(&request, Draft::<Deployment>::from_yaml(DEPLOYMENT).unwrap().into_map()).await.unwrap();
    assert_eq!(
        request.warnings.lock().as_slice(),
        ["Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': m"]
    );
    let annotations: Vec<Value> = request.annotations.lock().values().map(|value| parsed(value)).collect();
    let failure = "[{binding: b, expressionIndex: 1, message: m, policy: p, validationActions: [Warn, Audit]}]";
    assert_eq!(annotations, ["admin".into(), parsed(failure)]);
}

#[tokio::test]
async fn a_binding_narrows_what_its_policy_matches() {
    let excluded = rule("*", "deployments").replace("resourceRules", "excludeResourceRules");
    for (resources, want) in [
        (rule("*", "deployments").replace("}]", ", resourceNames: [web]}]"), "m"),
        (rule("*", "deployments").replace("}]", ", resourceNames: [other]}]"), ""),
        (excluded, ""),
        ("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}".into(), "m"),
        ("objectSelector: {matchLabels: {a: b}}".into(), ""),
    ] {
        let binding = format!("{DENY}, matchResources: {{{resources}}}");
        let api = with_policy("validations: [{expression: 'false', message: m}]", &binding).await;
        assert_eq!(verdict(&api).await, want, "{resources}");
        assert_eq!(code(api.create::<Namespace>("metadata: {name: other}").await), 200);
    }
}

#[tokio::test]
async fn a_policy_sees_the_version_that_it_names() {
    let constraints = rule("v1", "horizontalpodautoscalers");
    let test = "object.spec.targetCPUUtilizationPercentage != 80 || request.requestKind.version != 'v2'";
    let api =
        with_policy(&format!(r#"matchConstraints: {{{constraints}}}, validations: [{{expression: "{test}"}}]"#), DENY)
            .await;
    let scaler =
        "{metadata: {name: h}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: K, name: w}}}";
    assert!(api.create::<HorizontalPodAutoscaler>(scaler).await.unwrap_err().message.contains("failed expression"));
}

#[tokio::test]
async fn the_authorizer_answers_for_the_user_or_an_account() {
    let test = "authorizer.requestResource.check('approve').allowed() && \
        !authorizer.serviceAccount('default', 'a').path('/metrics').check('get').allowed()";
    let api = with_policy(&format!(r#"validations: [{{expression: "{test}", message: m}}]"#), DENY).await;
    assert_eq!(verdict(&api.as_user("ann")).await, "m");
    let role = "{metadata: {name: r}, rules: [{apiGroups: [apps], resources: [deployments], resourceNames: [web], verbs: [approve]}]}";
    api.create::<Role>(role).await.unwrap();
    let binding = "{metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: ann}]}";
    api.create::<RoleBinding>(binding).await.unwrap();
    assert_eq!(verdict(&api.as_user("ann")).await, "");
}

#[tokio::test]
async fn a_false_condition_spares_a_webhook_even_if_another_fails() {
    let (api, hooks) = Hooks::start().await;
    let conditions = r#"matchConditions: [{name: a, expression: "object.data.k == 'v'"}, {name: b, expression: "request.name != 'skip'"}]"#;
    hooks.add::<ValidatingWebhookConfiguration>(&api, "v", "", conditions, "allowed: true").await;
    let attempt = async |map| (code(api.create::<ConfigMap>(map).await), hooks.called());
    assert_eq!(attempt("{metadata: {name: a}, data: {k: v}}").await, (200, "v".into()));
    assert_eq!(attempt("{metadata: {name: b}, data: {k: w}}").await, (200, "".into()));
    assert_eq!(attempt("metadata: {name: skip}").await, (200, "".into()));
    assert_eq!(attempt("metadata: {name: c}").await, (403, "".into()));
    let ignore = r#"[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]"#;
    api.patch::<ValidatingWebhookConfiguration>("v", Patch::JSON, ignore).await.unwrap();
    assert_eq!(attempt("metadata: {name: c}").await, (200, "".into()));
}
