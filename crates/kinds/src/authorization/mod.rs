//! The group `authorization.k8s.io`. Its kinds are questions, which the registry answers.

mod access_review;
mod rules_review;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(access_review::LocalReviews),
        Kind::of(access_review::SelfReviews),
        Kind::of(rules_review::RulesReviews),
        Kind::of(access_review::Reviews),
    ]
}
