//! The three ways to ask whether someone may do something.

use coracle_api::authorization::v1::{
    LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec, shape,
};
use coracle_api::meta::v1::ObjectMeta;
use coracle_api::{At, Items, Read, View};

use crate::shared::label_selector::{validate_label_requirement, validate_operands};
use crate::{Problems, Resource, Strategy};

pub(super) struct Reviews;

impl Strategy for Reviews {
    type Shape = shape::SubjectAccessReview;

    const RESOURCE: Resource = Resource::cluster_wide("subjectaccessreviews").answered();

    fn validate(&self, review: SubjectAccessReview<'_>, problems: &mut Problems) {
        validate_blank(review.metadata(), problems);
        validate_subject(review.spec(), problems);
        validate_question(review.spec().cast(), problems);
    }
}

pub(super) struct SelfReviews;

impl Strategy for SelfReviews {
    type Shape = shape::SelfSubjectAccessReview;

    const RESOURCE: Resource = Resource::cluster_wide("selfsubjectaccessreviews").answered();

    fn validate(&self, review: SelfSubjectAccessReview<'_>, problems: &mut Problems) {
        validate_blank(review.metadata(), problems);
        validate_question(review.spec(), problems);
    }
}

pub(super) struct LocalReviews;

impl Strategy for LocalReviews {
    type Shape = shape::LocalSubjectAccessReview;

    const RESOURCE: Resource = Resource::namespaced("localsubjectaccessreviews").answered();

    fn validate(&self, review: LocalSubjectAccessReview<'_>, problems: &mut Problems) {
        let (spec, namespace) = (review.spec(), *review.metadata().namespace());
        validate_blank(review.metadata(), problems);
        validate_subject(spec, problems);
        validate_question(spec.cast(), problems);
        if let Some(resource) = *spec.resource_attributes() {
            problems.always(resource.namespace()).must(|asked| asked == namespace, "must match metadata.namespace");
        }
        if spec.non_resource_attributes().is_some() {
            problems.invalid(spec.non_resource_attributes(), "a path is in no namespace");
        }
    }
}

/// The pipeline has seen to the namespace and the owners.
fn validate_blank(metadata: ObjectMeta<'_>, problems: &mut Problems) {
    if metadata.differences(View::blank()).any(|field| !matches!(field, "namespace" | "managedFields")) {
        problems.invalid(metadata, "must be empty");
    }
}

fn validate_subject(spec: SubjectAccessReviewSpec<'_>, problems: &mut Problems) {
    if spec.user().is_empty() && spec.groups().is_empty() {
        problems.invalid(spec.user(), "a user or a group is needed");
    }
}

fn validate_question(spec: SelfSubjectAccessReviewSpec<'_>, problems: &mut Problems) {
    let (resource, path) = (spec.resource_attributes(), spec.non_resource_attributes());
    match (resource.is_some(), path.is_some()) {
        (true, true) => problems.invalid(path, "may not be given together with resourceAttributes"),
        (false, false) => problems.invalid(resource, "either this or nonResourceAttributes is needed"),
        _ => {}
    }
    // An operator that is not known is let through, since a newer client may know more of them.
    if let Some(selector) = *resource.or_blank().field_selector() {
        validate_one_form(selector.raw_selector(), selector.requirements(), problems);
        for requirement in selector.requirements().iter() {
            problems.require(requirement.key());
            validate_operands(*requirement.operator(), requirement.values(), problems);
        }
    }
    if let Some(selector) = *resource.or_blank().label_selector() {
        validate_one_form(selector.raw_selector(), selector.requirements(), problems);
        selector.requirements().iter().for_each(|requirement| validate_label_requirement(requirement, problems));
    }
}

fn validate_one_form<'a, T: Read<'a>>(text: At<'a, &'a str>, requirements: Items<'a, T>, problems: &mut Problems) {
    match (text.is_empty(), requirements.is_empty()) {
        (false, false) => problems.invalid(text, "may not be given together with requirements"),
        (true, true) => problems.required(requirements, "a selector needs either these or a rawSelector"),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn problems(strategy: impl Strategy, spec: &str) -> Vec<String> {
        let mut problems = Trial::of(strategy).create(&format!("spec: {{{spec}}}")).problems;
        // A trial gives every object a name.
        problems.retain(|problem| problem != "Invalid metadata");
        problems
    }

    #[test]
    fn a_review_asks_one_question_about_someone() {
        assert_eq!(problems(Reviews, ""), ["Invalid spec.resourceAttributes", "Invalid spec.user"]);
        assert!(problems(Reviews, "groups: [g], nonResourceAttributes: {}").is_empty());
        let both = "resourceAttributes: {}, nonResourceAttributes: {}";
        assert_eq!(problems(SelfReviews, both), ["Invalid spec.nonResourceAttributes"]);
    }

    #[test]
    fn a_local_review_stays_in_its_namespace() {
        let elsewhere = "user: u, resourceAttributes: {namespace: other}";
        assert_eq!(problems(LocalReviews, elsewhere), ["Invalid spec.resourceAttributes.namespace"]);
    }

    #[test]
    fn a_selector_has_one_form_and_may_use_an_unknown_operator() {
        let selectors =
            "resourceAttributes: {fieldSelector: {}, labelSelector: {requirements: [{key: k, operator: Near}]}}";
        assert_eq!(problems(SelfReviews, selectors), ["Required spec.resourceAttributes.fieldSelector.requirements"]);
    }
}
