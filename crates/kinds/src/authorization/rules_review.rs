use coracle_api::authorization::v1::{SelfSubjectRulesReview, shape};

use crate::{Problems, Resource, Strategy};

pub(super) struct RulesReviews;

impl Strategy for RulesReviews {
    type Shape = shape::SelfSubjectRulesReview;

    const RESOURCE: Resource = Resource::cluster_wide("selfsubjectrulesreviews").answered();

    fn check_decoded(&self, review: SelfSubjectRulesReview<'_>) -> Result<(), String> {
        if review.spec().namespace().is_empty() { Err("no namespace on request".to_owned()) } else { Ok(()) }
    }

    fn validate(&self, _: SelfSubjectRulesReview<'_>, _: &mut Problems) {}
}
