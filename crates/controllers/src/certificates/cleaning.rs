//! Deletes requests that have been answered, or never will be.

use coracle_api::certificates::v1::{CertificateSigningRequest, shape};
use coracle_clock::after;
use coracle_control::{Action, Controller, Plan};
use coracle_registry::{Registry, Stored};
use jiff::Timestamp;
use x509_parser::pem::parse_x509_pem;

use super::EachRequest;

const ANSWERED_SECONDS: i64 = 3600;
const PENDING_SECONDS: i64 = 24 * 3600;

pub fn certificate_cleaning(registry: &Registry) -> impl Controller + use<> {
    EachRequest { requests: registry.objects(), plan }
}

fn plan(request: &Stored<shape::CertificateSigningRequest>, now: Timestamp) -> Plan {
    match deadline(request.decode().view()).filter(|_| !request.is_being_deleted()) {
        Some(due) if due <= now => Plan::from_iter([Action::delete::<shape::CertificateSigningRequest>(request)]),
        again_at => Plan { again_at, ..Plan::default() },
    }
}

/// One that is approved waits for its signer however long that takes.
fn deadline(request: CertificateSigningRequest<'_>) -> Option<Timestamp> {
    let (conditions, certificate) = (request.status().conditions(), request.status().certificate().to_vec());
    if conditions.is_empty() {
        return request.metadata().creation_timestamp().map(|created| after(created, PENDING_SECONDS));
    }
    let is_issued = conditions.of_type("Approved").is_some() && !certificate.is_empty();
    let answers = ["Denied", "Failed"].into_iter().chain(is_issued.then_some("Approved"));
    let answered = answers.filter_map(|type_| *conditions.of_type(type_)?.last_update_time());
    answered.map(|time| after(time, ANSWERED_SECONDS)).chain(end_of(&certificate).filter(|_| is_issued)).min()
}

fn end_of(certificate: &[u8]) -> Option<Timestamp> {
    let (_, block) = parse_x509_pem(certificate).ok()?;
    Timestamp::from_second(block.parse_x509().ok()?.validity().not_after.timestamp()).ok()
}

#[cfg(test)]
mod tests {
    use coracle_api::certificates::v1::CertificateSigningRequestDraft;

    use super::super::request::Asked;
    use super::super::testing::{authority, request};
    use super::*;
    use crate::testing::{NOW, ago};

    #[test]
    fn a_request_goes_an_hour_after_its_answer_or_a_day_after_none() {
        let asked = Asked::read(request(&["ann"], &[], "", "").decode().view().spec()).unwrap();
        for (types, lasts, want) in [
            (&[][..], None, Some(86_400)),
            (&["Approved"], None, None),
            (&["Other"], Some(600), None),
            (&["Denied"], None, Some(3610)),
            (&["Approved", "Failed"], None, Some(3610)),
            (&["Approved"], Some(9000), Some(3610)),
            (&["Approved"], Some(600), Some(600)),
        ] {
            let mut request = CertificateSigningRequestDraft::build(|it| it.metadata().creation_timestamp().set(NOW));
            for type_ in types {
                let condition = request.status().conditions().append();
                condition.type_().set(*type_);
                condition.last_update_time().set(ago(-10));
            }
            let certificate = lasts.map(|seconds| authority().issue(&asked, &[], [NOW, ago(-seconds)]).unwrap());
            request.status().certificate().set(certificate.as_deref().map(str::as_bytes));
            assert_eq!(deadline(request.view()), want.map(|seconds| ago(-seconds)), "{types:?}");
        }
    }
}
