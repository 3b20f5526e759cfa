//! A signing request's status has two writers: one gives a verdict through `approval`, and one signs through `status`.

use std::collections::HashMap;

use coracle_api::Items;
use coracle_api::certificates::v1::{
    CertificateSigningRequest as Request, CertificateSigningRequestCondition as Condition,
    CertificateSigningRequestDraft as RequestDraft, shape,
};
use coracle_merge::Scope;
use jiff::Timestamp;

use super::pem;
use crate::shared::metadata::validate_finalizers;
use crate::{Context, Problems, Update};

pub(super) const APPROVED: &str = "Approved";
pub(super) const DENIED: &str = "Denied";
pub(super) const FAILED: &str = "Failed";

const VERDICTS: [&str; 2] = [APPROVED, DENIED];

/// These are only ever true, and are never taken back.
const FINAL: [&str; 3] = [APPROVED, DENIED, FAILED];

pub(super) struct Approval;

impl Update<shape::CertificateSigningRequest> for Approval {
    const SCOPE: Scope = Scope::Except(&["spec", "status.certificate"]);

    fn prepare(&self, request: &mut RequestDraft, old: Request<'_>, context: &Context<'_>) {
        request.spec().assign(old.spec());
        request.status().certificate().set(old.status().certificate());
        fill_in_times(request, old, context.now);
    }

    fn validate(&self, request: Request<'_>, old: Request<'_>, problems: &mut Problems) {
        validate_finalizers(request.metadata(), problems);
        validate_conditions(request.status().conditions(), old, problems);
    }
}

pub(super) struct Status;

impl Update<shape::CertificateSigningRequest> for Status {
    const SCOPE: Scope = Scope::Except(&["spec", "status.conditions"]);

    fn prepare(&self, request: &mut RequestDraft, old: Request<'_>, context: &Context<'_>) {
        request.spec().assign(old.spec());
        // A signer that rewords the verdict is not refused, only ignored.
        for verdict in VERDICTS.into_iter().filter_map(|type_| old.status().conditions().of_type(type_)) {
            let conditions = request.status().conditions().iter_mut();
            conditions.filter(|one| one.view().type_() == verdict.type_()).for_each(|one| one.assign(verdict));
        }
        fill_in_times(request, old, context.now);
    }

    fn validate(&self, request: Request<'_>, old: Request<'_>, problems: &mut Problems) {
        Approval.validate(request, old, problems);
        let (conditions, certificate) = (request.status().conditions(), request.status().certificate());
        for type_ in VERDICTS.into_iter().filter(|type_| count(request, type_) > count(old, type_)) {
            problems.forbidden(conditions, format_args!("{type_} can be added only through the approval subresource"));
        }
        if *certificate != *old.status().certificate() {
            if !certificate.is_empty() {
                problems.always(certificate).check(|bytes| pem::certificates(&bytes.to_vec()));
            }
            if !old.status().certificate().is_empty() {
                problems.forbidden(certificate, "may not change once it is issued");
            }
        }
    }
}

fn count(request: Request<'_>, type_: &str) -> usize {
    request.status().conditions().iter().filter(|condition| condition.type_() == type_).count()
}

fn fill_in_times(request: &mut RequestDraft, old: Request<'_>, now: Timestamp) {
    let earlier = old.status().conditions().iter();
    let since: HashMap<_, _> =
        earlier.map(|one| ((*one.type_(), *one.status()), *one.last_transition_time())).collect();
    for condition in request.status().conditions().iter_mut() {
        let since = since.get(&(*condition.view().type_(), *condition.view().status())).copied().flatten();
        condition.last_transition_time().or(since.unwrap_or(now));
        condition.last_update_time().or(now);
    }
}

fn validate_conditions<'a>(conditions: Items<'a, Condition<'a>>, old: Request<'_>, problems: &mut Problems) {
    for condition in conditions.iter() {
        let is_final = FINAL.contains(&condition.type_());
        problems.require(condition.type_());
        problems.require(condition.status()).one_of(if is_final { &["True"] } else { &["False", "True", "Unknown"] });
    }
    problems.unique(conditions.iter().map(Condition::type_));
    if VERDICTS.iter().all(|type_| conditions.of_type(type_).is_some()) {
        problems.invalid(conditions.place().holding(DENIED), "a request cannot be both Approved and Denied");
    }
    for type_ in FINAL.into_iter().filter(|type_| count(old, type_) > 0 && conditions.of_type(type_).is_none()) {
        problems.forbidden(conditions, format_args!("{type_} cannot be taken back"));
    }
}

#[cfg(test)]
mod tests {
    use super::pem::samples::{certificate, encoded};
    use crate::certificates::signing_request::CertificateSigningRequests;
    use crate::testing::Trial;

    const APPROVED: &str = "{type: Approved, status: 'True'}";
    const DENIED: &str = "{type: Denied, status: 'True'}";

    fn with(conditions: &[&str]) -> String {
        format!("status: {{conditions: [{}]}}", conditions.join(", "))
    }

    #[test]
    fn a_verdict_is_given_once_and_only_through_approval() {
        let trial = Trial::of(CertificateSigningRequests);
        type Texts<'a> = &'a [&'a str];
        let cases: [(&str, Texts<'_>, Texts<'_>, Texts<'_>); 9] = [
            ("approval", &[], &[APPROVED], &[]),
            ("status", &[], &[APPROVED], &["Forbidden status.conditions"]),
            ("status", &[APPROVED], &[APPROVED, "{type: Failed, status: 'True'}"], &[]),
            ("approval", &[APPROVED], &[DENIED], &["Forbidden status.conditions"]),
            ("approval", &[APPROVED], &[APPROVED, DENIED], &["Invalid status.conditions"]),
            ("approval", &[], &[DENIED, DENIED], &["Duplicate status.conditions[1].type"]),
            ("approval", &[], &["{type: Denied, status: 'False'}"], &["NotSupported status.conditions[0].status"]),
            ("status", &["{type: A}"], &["{type: B, status: Unknown}"], &[]),
            ("status", &[], &["{}"], &["Required status.conditions[0].status", "Required status.conditions[0].type"]),
        ];
        for (subresource, old, new, problems) in cases {
            let outcome = trial.update_subresource(subresource, &with(old), &with(new));
            assert_eq!(outcome.problems, problems, "for {new:?} through {subresource}");
        }
    }

    #[test]
    fn times_are_filled_in_and_a_signer_cannot_reword_the_verdict() {
        let old = with(&["{type: Approved, status: 'True', reason: A, lastTransitionTime: '2020-01-01T00:00:00Z'}"]);
        for (subresource, reason) in [("approval", r#""B""#), ("status", r#""A""#)] {
            let new = with(&["{type: Approved, status: 'True', reason: B}"]);
            let outcome = Trial::of(CertificateSigningRequests).update_subresource(subresource, &old, &new);
            let fields = ["reason", "lastTransitionTime", "lastUpdateTime"];
            assert_eq!(
                fields.map(|field| outcome.at(&format!("status.conditions.0.{field}"))),
                [reason, r#""2020-01-01T00:00:00Z""#, r#""2023-11-14T22:13:20Z""#]
            );
        }
    }

    #[test]
    fn a_certificate_is_issued_once_and_only_through_status() {
        let trial = Trial::of(CertificateSigningRequests);
        let [first, second] = [(); 2].map(|()| format!("status: {{certificate: {}}}", encoded(&certificate())));
        trial.judges_statuses("", &[(&first, &[]), ("status: {certificate: YQ==}", &["Invalid status.certificate"])]);
        let refused: &[&str] = &["Forbidden status.certificate"];
        trial.judges_statuses(&first, &[(&first, &[]), (&second, refused), ("", refused)]);
        assert_eq!(trial.update_subresource("approval", "", &first).at("status.certificate"), "null");
    }
}
