//! Signs the approved requests that are for one of the cluster's own signers.

use coracle_api::certificates::v1::{CertificateSigningRequestDraft, shape};
use coracle_clock::{after, wall_time};
use coracle_control::{Action, Controller, Plan};
use coracle_registry::{Registry, Stored};
use itertools::Itertools;
use jiff::Timestamp;

use super::request::{Asked, SIGNERS};
use super::{Authority, EachRequest, add_condition};

const LONGEST_SECONDS: i64 = 365 * 24 * 3600;
/// For clients whose clocks are behind. It comes out of a certificate's life, unless that is short.
const BACKDATING_SECONDS: i64 = 300;
const SHORT_SECONDS: i64 = 8 * 3600;

pub fn certificate_signing(registry: &Registry, authority: Authority) -> impl Controller + use<> {
    // Whoever checks a certificate goes by the machine's time, wherever the cluster's has been moved to.
    let plan =
        move |request: &Stored<shape::CertificateSigningRequest>, _| plan(request.decode(), &authority, wall_time());
    EachRequest { requests: registry.objects(), plan }
}

fn plan(mut request: CertificateSigningRequestDraft, authority: &Authority, now: Timestamp) -> Plan {
    let (spec, status) = (request.view().spec(), request.view().status());
    let is_due = status.conditions().is_true("Approved") && !status.conditions().is_true("Failed");
    if !is_due || !status.certificate().is_empty() || !SIGNERS.contains(&spec.signer_name()) {
        return Plan::default();
    }
    let seconds = spec.expiration_seconds().map_or(LONGEST_SECONDS, |asked| LONGEST_SECONDS.min(asked.into()));
    let start = after(now, -BACKDATING_SECONDS);
    let end = after(if seconds < SHORT_SECONDS { now } else { start }, seconds);
    let issued = Asked::read(spec).and_then(|asked| {
        asked.check(spec)?;
        authority.issue(&asked, &spec.usages().texts().collect_vec(), [start, end])
    });
    match issued {
        Ok(certificate) => request.status().certificate().set(certificate.as_bytes()),
        Err(flaw) => add_condition(&mut request, "Failed", "SignerValidationFailure", &flaw),
    }
    Plan::from_iter([Action::update_status(request)])
}

#[cfg(test)]
mod tests {
    use x509_parser::pem::{Pem, parse_x509_pem};

    use super::super::testing::{APPROVED, authority, request};
    use super::*;
    use crate::testing::{NOW, written};

    const CLIENT: &str = "signerName: kubernetes.io/kube-apiserver-client, usages: [client auth]";

    fn issued(authority: &Authority, spec: &str, now: Timestamp) -> Pem {
        let request = request(&["ann", "one", "two"], &["h", "10.0.0.1", "a@b"], spec, APPROVED);
        let plan = plan(request.decode(), authority, now);
        let status = written::<shape::CertificateSigningRequest>(&plan).unwrap().status();
        parse_x509_pem(&status.certificate().to_vec()).unwrap().1
    }

    #[test]
    fn a_certificate_has_the_subject_that_was_asked_for_and_only_the_usages_of_the_spec() {
        let authority = authority();
        let usages = "usages: [signing, key encipherment, decipher only, client auth, s/mime]";
        let block = issued(&authority, &format!("signerName: {}, {usages}", SIGNERS[3]), NOW);
        let own = parse_x509_pem(authority.certificate_pem.as_bytes()).unwrap().1;
        let (certificate, own) = (block.parse_x509().unwrap(), own.parse_x509().unwrap());
        certificate.verify_signature(Some(own.public_key())).unwrap();
        assert_eq!(
            (certificate.issuer(), &*certificate.subject().to_string()),
            (own.subject(), "CN=ann, O=one, O=two")
        );
        assert!(!certificate.basic_constraints().unwrap().unwrap().value.ca);
        assert_eq!(certificate.key_usage().unwrap().unwrap().value.flags, 0b1_0000_0101);
        let purposes = certificate.extended_key_usage().unwrap().unwrap().value;
        assert_eq!([purposes.client_auth, purposes.email_protection, purposes.server_auth], [true, true, false]);
        let aliases = &certificate.subject_alternative_name().unwrap().unwrap().value.general_names;
        assert_eq!(aliases.iter().join(" "), "DNSName(h) IPAddress(0a:00:00:01) RFC822Name(a@b)");
    }

    #[test]
    fn it_lasts_as_long_as_was_asked_but_no_longer_than_a_year_or_its_authority() {
        let (authority, late) = (authority(), "2059-12-31T23:00:00Z".parse().unwrap());
        for (asked, now, want) in [
            ("null", NOW, LONGEST_SECONDS - 300),
            ("2000000000", NOW, LONGEST_SECONDS - 300),
            ("28800", NOW, 28500),
            ("600", NOW, 600),
            ("null", late, 3600),
        ] {
            let block = issued(&authority, &format!("{CLIENT}, expirationSeconds: {asked}"), now);
            let validity = block.parse_x509().unwrap().validity().clone();
            assert_eq!(
                [validity.not_before, validity.not_after].map(|it| it.timestamp() - now.as_second()),
                [-300, want]
            );
        }
    }

    #[test]
    fn only_an_approved_request_to_a_signer_of_ours_is_answered_and_only_once() {
        for (spec, status, want) in [
            (CLIENT, "", None),
            (CLIENT, "conditions: [{type: Denied, status: 'True'}]", None),
            (CLIENT, &format!("{APPROVED}, certificate: YQ=="), None),
            (CLIENT, "conditions: [{type: Approved, status: 'True'}, {type: Failed, status: 'True'}]", None),
            ("signerName: a.io/b", APPROVED, None),
            (&CLIENT.replace("client auth", "server auth"), APPROVED, Some("SignerValidationFailure")),
            (CLIENT, APPROVED, Some("")),
        ] {
            let plan = plan(request(&["ann"], &[], spec, status).decode(), &authority(), NOW);
            let status = written::<shape::CertificateSigningRequest>(&plan).map(|request| request.status());
            assert_eq!(status.map(|it| it.conditions().of_type("Failed").map_or("", |failed| *failed.reason())), want);
        }
    }
}
