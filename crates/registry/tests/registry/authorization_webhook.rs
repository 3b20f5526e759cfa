use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_api::admissionregistration::v1::shape::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use coracle_api::authorization::v1::shape::SubjectAccessReview as Review;
use coracle_api::core::v1::shape::ConfigMap;
use coracle_object::{Value, json, map};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Target};
use coracle_registry::{AuthorizationWebhook, Authorizer, CallError, Outward, Peer, ReviewVersion, Settings, Trust};
use coracle_store::{Memory, Store};
use parking_lot::Mutex;

use crate::shorthand::at;
use crate::webhooks::parsed;
use crate::{Api, code};

/// It answers by the name of the user.
#[derive(Debug, Default)]
struct Judge(Mutex<Vec<Value>>);

#[async_trait]
impl Outward for Judge {
    async fn post(&self, _: &Peer, _: &str, body: Vec<u8>) -> Result<Vec<u8>, CallError> {
        let spec = json::parse(&body).unwrap().get("spec").unwrap().clone();
        self.0.lock().push(spec.clone());
        let status = match spec.get("user").and_then(Value::as_str).unwrap() {
            "friend" => "allowed: true",
            "foe" => "{denied: true, reason: banned}",
            "both" => "{allowed: true, denied: true}",
            "garbled" => "allowed: 'true'",
            "unlucky" => return Err(CallError("connection refused".into())),
            _ => "allowed: false",
        };
        Ok(json::to_vec(&map! { "status": parsed(status) }.into()))
    }
}

/// The webhook comes before roles.
async fn start(version: ReviewVersion, lifetimes: [u64; 2]) -> (Api, Arc<Judge>) {
    let (judge, [allowed_for, refused_for]) = (Arc::new(Judge::default()), lifetimes.map(Duration::from_secs));
    let target = coracle_registry::Target::at("https://judge", Trust::System, None);
    let webhook = Arc::new(AuthorizationWebhook::new(target, version, allowed_for, refused_for));
    let authorizers = vec![Authorizer::Webhook(webhook), Authorizer::Roles];
    let settings = Settings { outward: judge.clone(), authorizers, ..Settings::default() };
    (Api::over(Store::open(Memory).unwrap(), settings).await, judge)
}

async fn get(api: &Api, user: &str, path: &str) -> u16 {
    code(
        api.registry
            .authorize(&User::authenticated(user, []), &Access { verb: "get", target: Target::Path(path) })
            .await,
    )
}

#[tokio::test]
async fn roles_decide_only_where_the_webhook_has_no_opinion() {
    let (api, _) = start(ReviewVersion::V1, [300, 30]).await;
    for (user, want) in [
        ("friend", [200, 200]),
        ("foe", [403, 403]),
        ("stranger", [200, 403]),
        ("unlucky", [200, 500]),
        ("garbled", [200, 500]),
        ("both", [500, 500]),
    ] {
        assert_eq!([get(&api, user, "/version").await, get(&api, user, "/metrics").await], want, "{user}");
    }
    let review = api.ask::<Review, Review>("", "spec: {user: foe, nonResourceAttributes: {verb: get, path: /}}").await;
    assert_eq!(at(&review.unwrap(), "status"), "{denied:true,reason:banned}");
}

#[tokio::test]
async fn an_answer_is_remembered_for_its_own_time_and_a_failure_is_not() {
    let (api, judge) = start(ReviewVersion::V1, [300, 30]).await;
    for (seconds, want) in [(0, "friend foe unlucky"), (29, "unlucky"), (1, "foe unlucky"), (270, "friend foe unlucky")]
    {
        api.registry.clock().advance(Duration::from_secs(seconds)).await;
        for user in ["friend", "foe", "unlucky"] {
            get(&api, user, "/").await;
        }
        let asked = std::mem::take(&mut *judge.0.lock());
        assert_eq!(Vec::from_iter(asked.iter().filter_map(|spec| spec.get("user")?.as_str())).join(" "), want);
    }
}

#[tokio::test]
async fn the_webhook_is_told_of_selectors_in_the_version_that_it_reads() {
    let (api, judge) = start(ReviewVersion::V1Beta1, [0, 0]).await;
    let selectors = "fieldSelector: {rawSelector: a!=b}, labelSelector: {rawSelector: 'c=d,!e,f>1'}";
    let asked =
        format!("spec: {{user: u, groups: [g], resourceAttributes: {{verb: list, resource: pods, {selectors}}}}}");
    api.ask::<Review, Review>("", &asked).await.unwrap();
    let want = "{user: u, group: [g], resourceAttributes: {verb: list, version: '*', resource: pods,
        fieldSelector: {requirements: [{key: a, operator: NotIn, values: [b]}]},
        labelSelector: {requirements: [{key: c, operator: In, values: [d]}, {key: e, operator: DoesNotExist}]}}}";
    assert_eq!(*judge.0.lock(), [parsed(want)]);
}

#[tokio::test]
async fn a_policy_waits_for_the_webhook_even_if_nothing_is_remembered() {
    let (api, judge) = start(ReviewVersion::V1, [0, 0]).await;
    let rule = "{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [configmaps]}";
    let test = "['/a', '/b'].all(path, authorizer.path(path).check('get').allowed())";
    let policy =
        format!("spec: {{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: {test:?}}}]}}");
    api.make::<ValidatingAdmissionPolicy>("p", &policy).await.unwrap();
    api.make::<ValidatingAdmissionPolicyBinding>("p", "spec: {policyName: p, validationActions: [Deny]}")
        .await
        .unwrap();
    assert_eq!(code(api.as_user("friend").make::<ConfigMap>("a", "").await), 200);
    assert_eq!(judge.0.lock().len(), 2);
    assert_eq!(code(api.as_user("foe").make::<ConfigMap>("b", "").await), 422);
}
