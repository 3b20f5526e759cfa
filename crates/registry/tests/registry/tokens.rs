use std::sync::Arc;
use std::time::Duration;

use coracle_api::authentication::v1::shape::{TokenRequest, TokenReview};
use coracle_api::core::v1::shape::{Pod, ServiceAccount};
use coracle_object::Status;
use coracle_registry::TokenError;

use crate::shorthand::{assert_refused, at, pod};
use crate::{Api, at_once};

async fn token(api: &Api, spec: &str) -> Result<String, Status> {
    let reply = api.ask::<ServiceAccount, TokenRequest>("default/token", &format!("spec: {{{spec}}}")).await?;
    Ok(at(&reply, "status.token"))
}

fn holder(api: &Api, token: &str) -> Result<String, TokenError> {
    at_once(api.registry.authenticate(token.as_bytes())).map(|bearer| bearer.user.name.to_string())
}

#[tokio::test]
async fn a_token_stands_for_its_account_until_it_expires() {
    let api = Api::new().await;
    let token = token(&api, "expirationSeconds: 600").await.unwrap();
    assert_eq!(holder(&api, &token).unwrap(), "system:serviceaccount:default:default");
    assert_eq!(holder(&Api::new().await, &token), Err(TokenError::Unknown));
    api.registry.clock().advance(Duration::from_secs(661)).await;
    assert_eq!(holder(&api, &token), Err(TokenError::Expired));
}

#[tokio::test]
async fn a_token_dies_with_what_it_is_bound_to_even_if_that_is_made_again() {
    let api = Api::new().await;
    api.make::<Pod>("p", &pod("")).await.unwrap();
    let (bound, plain) =
        (token(&api, "boundObjectRef: {kind: Pod, name: p}").await.unwrap(), token(&api, "").await.unwrap());
    let user = api.registry.authenticate(bound.as_bytes()).await.unwrap().user;
    assert_eq!(user.extra["authentication.kubernetes.io/pod-name"], ["p"]);

    api.delete::<Pod>("p", "{}").await.unwrap();
    api.make::<Pod>("p", &pod("")).await.unwrap();
    assert_eq!(holder(&api, &bound), Err(TokenError::Orphaned("Pod")));
    api.delete::<ServiceAccount>("default", "{}").await.unwrap();
    assert_eq!(holder(&api, &plain), Err(TokenError::Orphaned("ServiceAccount")));
}

#[tokio::test]
async fn a_token_for_another_audience_passes_only_a_review_for_that_one() {
    let api = Api::new().await;
    let token = token(&api, "audiences: [vault]").await.unwrap();
    assert_eq!(holder(&api, &token), Err(TokenError::WrongAudience));
    for (audiences, want) in [("[]", "null"), ("[other, vault]", "[vault]")] {
        let review = format!("spec: {{token: {token}, audiences: {audiences}}}");
        assert_eq!(at(&api.ask::<TokenReview, TokenReview>("", &review).await.unwrap(), "status.audiences"), want);
    }
}

#[tokio::test]
async fn a_long_token_is_believed_but_nothing_of_it_is_kept() {
    let api = Api::new().await;
    for (audience, is_kept) in [("a".to_owned(), true), ("a".repeat(4096), false)] {
        let token = token(&api, &format!("audiences: [{audience}]")).await.unwrap();
        let bearer = api.registry.authenticate_for(token.as_bytes(), &[audience.into()]).await.unwrap();
        assert_eq!(Arc::strong_count(&bearer.user) > 1, is_kept);
    }
}

#[tokio::test]
async fn a_bad_request_for_a_token_is_refused() {
    let api = Api::new().await;
    api.make::<ServiceAccount>("other", "").await.unwrap();
    api.make::<Pod>("p", &pod("serviceAccountName: other")).await.unwrap();
    for (spec, code, phrase) in [
        ("expirationSeconds: 599", 422, "spec.expirationSeconds"),
        ("boundObjectRef: {kind: Pod, name: p}", 400, "does not run as"),
        ("boundObjectRef: {kind: Pod, name: p, uid: x}", 409, "UID"),
        ("boundObjectRef: {kind: Secret, name: s}", 404, "not found"),
        ("boundObjectRef: {kind: Service, name: s}", 400, "only to"),
    ] {
        assert_refused(token(&api, spec).await, code, phrase);
    }
}
