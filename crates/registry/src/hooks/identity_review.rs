//! The reviews that ask who someone is.

use async_trait::async_trait;
use coracle_api::authentication::v1::{SelfSubjectReviewDraft, TokenReviewDraft, UserInfoDraft, shape};
use coracle_object::{Map, Status, Text};
use coracle_policy::User;

use super::Operation;
use crate::{Bearer, Registry, Reply, Request};

pub(super) struct ReviewToken;

#[async_trait]
impl Operation for ReviewToken {
    async fn perform(&self, registry: &Registry, _: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let mut review = TokenReviewDraft::from_map(body);
        let audiences: Vec<Text> = match review.view().spec().audiences() {
            asked if asked.is_empty() => registry.settings.tokens.accounts.audiences.clone(),
            asked => asked.texts().map(Text::new).collect(),
        };
        let token = *review.view().spec().token();
        let outcome = registry.authenticate_for(token.as_bytes(), &audiences).await;
        let status = review.status();
        status.reset();
        match outcome {
            Ok(Bearer { user, audiences, .. }) => {
                status.authenticated().set(true);
                status.audiences().set(audiences);
                *status.user() = user_info(&user);
            }
            Err(why) => status.error().set(why.to_string()),
        }
        Ok(Reply::of::<shape::TokenReview>(review.into_map()))
    }
}

pub(super) struct ReviewSelf;

#[async_trait]
impl Operation for ReviewSelf {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, _: Map) -> Result<Reply, Status> {
        let mut review = SelfSubjectReviewDraft::new();
        review.metadata().creation_timestamp().set(registry.clock.now());
        *review.status().user_info() = user_info(request.user);
        Ok(Reply::of::<shape::SelfSubjectReview>(review.into_map()))
    }
}

pub(crate) fn user_info(user: &User) -> UserInfoDraft {
    UserInfoDraft::build(|info| {
        info.username().set(user.name.clone());
        info.uid().set(user.uid.clone());
        info.groups().set(user.groups.clone());
        info.extra().extend(user.extra.clone());
    })
}
