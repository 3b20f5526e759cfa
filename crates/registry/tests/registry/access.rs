use coracle_api::rbac::v1::shape::{ClusterRole, Role, RoleBinding};
use coracle_policy::rbac::{Access, Resource, Target};

use crate::shorthand::assert_refused;
use crate::{Api, at_once, code};

fn binding(name: &str, kind: &str, role: &str) -> String {
    format!(
        "{{metadata: {{name: {name}}}, roleRef: {{kind: {kind}, name: {role}}}, subjects: [{{kind: User, name: ann}}]}}"
    )
}

fn role(name: &str, group: &str, resource: &str, verb: &str) -> String {
    format!(
        "{{metadata: {{name: {name}}}, rules: [{{apiGroups: ['{group}'], resources: [{resource}], verbs: [{verb}]}}]}}"
    )
}

#[tokio::test]
async fn a_binding_grants_its_role_in_its_own_namespace_while_it_lasts() {
    let api = Api::new().await;
    let may = |user, verb, namespace| {
        let target = Target::Resource(Resource { resource: "pods", namespace, ..Resource::default() });
        at_once(api.registry.decide(&api.as_user(user).user, &Access { verb, target })).is_allowed()
    };
    api.create::<ClusterRole>(&role("reader", "", "pods", "get")).await.unwrap();
    assert!(!may("ann", "get", "default"));
    api.create::<RoleBinding>(&binding("b", "ClusterRole", "reader")).await.unwrap();
    assert!(may("ann", "get", "default"));
    assert!(
        !may("ann", "list", "default")
            && !may("ann", "get", "other")
            && !may("ann", "get", "")
            && !may("bob", "get", "default")
    );
    api.delete::<RoleBinding>("b", "{}").await.unwrap();
    assert!(!may("ann", "get", "default"));
}

#[tokio::test]
async fn no_one_grants_what_they_do_not_hold_unless_allowed_to() {
    let api = Api::new().await;
    let ann = api.as_user("ann");
    api.create::<Role>(&role("pods", "", "pods", "get")).await.unwrap();
    api.create::<Role>(&role("secrets", "", "secrets", "get")).await.unwrap();
    api.create::<RoleBinding>(&binding("pods", "Role", "pods")).await.unwrap();
    assert_eq!(code(ann.create::<Role>(&role("same", "", "pods", "get")).await), 200);
    assert_eq!(code(ann.create::<Role>(&role("more", "", "pods", "delete")).await), 403);
    assert_eq!(code(ann.create::<RoleBinding>(&binding("more", "Role", "secrets")).await), 403);

    api.create::<Role>(&role("trusted", "rbac.authorization.k8s.io", "roles", "bind, escalate")).await.unwrap();
    api.create::<RoleBinding>(&binding("trusted", "Role", "trusted")).await.unwrap();
    assert_eq!(code(ann.create::<Role>(&role("more", "", "pods", "delete")).await), 200);
    assert_eq!(code(ann.create::<RoleBinding>(&binding("more", "Role", "secrets")).await), 200);
}

#[tokio::test]
async fn a_policy_names_only_parameters_that_its_author_may_read() {
    use coracle_api::admissionregistration::v1::shape::ValidatingAdmissionPolicyBinding as Binding;
    let api = Api::new().await;
    let binding =
        "spec: {policyName: p, validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Deny}}";
    assert_refused(api.as_user("ann").make::<Binding>("b", binding).await, 422, "spec.paramRef: Forbidden");
    api.make::<Binding>("b", binding).await.unwrap();
    api.as_user("ann").merge::<Binding>("b", "metadata: {labels: {a: b}}").await.unwrap();
}
