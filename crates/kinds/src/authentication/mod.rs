//! The group `authentication.k8s.io`. Its kinds are questions, which the registry answers.

use coracle_api::authentication::v1::{SelfSubjectReview, TokenReview, shape};

use crate::{Kind, Problems, Resource, Strategy};

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(SelfSubjectReviews), Kind::of(TokenReviews)]
}

struct SelfSubjectReviews;

impl Strategy for SelfSubjectReviews {
    type Shape = shape::SelfSubjectReview;

    const RESOURCE: Resource = Resource::cluster_wide("selfsubjectreviews").answered();

    fn validate(&self, _: SelfSubjectReview<'_>, _: &mut Problems) {}
}

struct TokenReviews;

impl Strategy for TokenReviews {
    type Shape = shape::TokenReview;

    const RESOURCE: Resource = Resource::cluster_wide("tokenreviews").answered();

    fn check_decoded(&self, review: TokenReview<'_>) -> Result<(), String> {
        if review.spec().token().is_empty() { Err("a TokenReview needs a token".to_owned()) } else { Ok(()) }
    }

    fn validate(&self, _: TokenReview<'_>, _: &mut Problems) {}
}
