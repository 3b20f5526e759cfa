use coracle_api::Draft;
use coracle_api::authorization::v1::shape::{
    LocalSubjectAccessReview as Local, SelfSubjectAccessReview as Own, SelfSubjectRulesReview as Rules,
    SubjectAccessReview as Review,
};
use coracle_api::rbac::v1::shape::{Role, RoleBinding};
use coracle_policy::User;
use coracle_registry::Request;

use crate::Api;
use crate::shorthand::at;

async fn with_reader() -> Api {
    let api = Api::new().await;
    api.make::<Role>("reader", "rules: [{verbs: [get], apiGroups: [''], resources: [pods]}]").await.unwrap();
    let binding = "roleRef: {kind: Role, name: reader}, subjects: [{kind: User, name: ann}]";
    api.make::<RoleBinding>("readers", binding).await.unwrap();
    api
}

fn question(verb: &str, namespace: &str) -> String {
    format!("spec: {{user: ann, resourceAttributes: {{verb: {verb}, resource: pods, namespace: {namespace}}}}}")
}

#[tokio::test]
async fn a_review_says_which_binding_allows_it() {
    let api = with_reader().await;
    let allowed = api.ask::<Review, Review>("", &question("get", "default")).await.unwrap();
    assert_eq!(
        allowed.view().status().reason(),
        r#"RBAC: allowed by RoleBinding "readers/default" of Role "reader" to User "ann""#
    );
    for (verb, namespace) in [("delete", "default"), ("get", "kube-system")] {
        assert!(!*api.ask::<Review, Review>("", &question(verb, namespace)).await.unwrap().view().status().allowed());
    }
}

#[tokio::test]
async fn a_local_review_does_not_tell_whether_its_namespace_exists() {
    let api = with_reader().await;
    let request = Request { namespace: "absent", ..api.request::<Local>("") };
    let review = Draft::<Local>::from_yaml(&question("get", "absent")).unwrap().into_map();
    let answer = Draft::<Local>::from_map(api.decode::<Local>(api.registry.create(&request, review).await.unwrap()));
    assert!(!*answer.view().status().allowed());
}

#[tokio::test]
async fn a_user_can_ask_about_themselves() {
    let mut api = with_reader().await;
    api.user = User { name: "ann".into(), ..User::default() };
    let own = "spec: {resourceAttributes: {verb: get, resource: pods, namespace: default}}";
    assert!(*api.ask::<Own, Own>("", own).await.unwrap().view().status().allowed());
    let rules = api.ask::<Rules, Rules>("", "spec: {namespace: default}").await.unwrap();
    assert_eq!(at(&rules, "status.resourceRules.0.resources"), "[pods]");
    assert_eq!(at(&rules, "status.nonResourceRules"), "[]");
}
