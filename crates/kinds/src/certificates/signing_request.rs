use coracle_api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestDraft, shape};
use coracle_merge::Scope;

use super::pem;
use super::signer_name::validate_signer_name;
use super::status::{APPROVED, Approval, DENIED, FAILED, Status};
use crate::shared::metadata::validate_finalizers;
use crate::strategy::Selectable;
use crate::table::{self, Column};
use crate::{Context, Problems, Resource, Strategy, Subresources};

const USAGES: [&str; 23] = [
    "any",
    "cert sign",
    "client auth",
    "code signing",
    "content commitment",
    "crl sign",
    "data encipherment",
    "decipher only",
    "digital signature",
    "email protection",
    "encipher only",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "key agreement",
    "key encipherment",
    "microsoft sgc",
    "netscape sgc",
    "ocsp signing",
    "s/mime",
    "server auth",
    "signing",
    "timestamping",
];

pub(super) struct CertificateSigningRequests;

impl Strategy for CertificateSigningRequests {
    type Shape = shape::CertificateSigningRequest;

    const RESOURCE: Resource = Resource {
        short_names: &["csr"],
        scope: Scope::Except(&["spec", "status"]),
        ..Resource::cluster_wide("certificatesigningrequests")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] =
        &[("spec.signerName", |request| request.spec().signer_name().get().into())];

    fn prepare_create(&self, request: &mut CertificateSigningRequestDraft, context: &Context<'_>) {
        request.status().reset();
        let (spec, user) = (request.spec(), context.user);
        spec.username().set(&user.name);
        spec.uid().set(&user.uid);
        spec.groups().set(user.groups.clone());
        spec.extra().clear();
        spec.extra().extend(user.extra.clone());
    }

    fn prepare_update(
        &self,
        request: &mut CertificateSigningRequestDraft,
        old: CertificateSigningRequest<'_>,
        _: &Context<'_>,
    ) {
        request.spec().assign(old.spec());
        request.status().assign(old.status());
    }

    fn validate(&self, request: CertificateSigningRequest<'_>, problems: &mut Problems) {
        validate_finalizers(request.metadata(), problems);
        let spec = request.spec();
        problems.always(spec.request()).check(|bytes| pem::signed_request(&bytes.to_vec()));
        problems.require(spec.usages()).each(|usage, problems| {
            problems.always(usage).one_of(&USAGES);
        });
        problems.unique(spec.usages().iter());
        validate_signer_name(spec.signer_name(), problems);
        problems.optional(spec.expiration_seconds()).must(|seconds| seconds >= 600, "must be at least 600 seconds");
    }

    fn validate_update(
        &self,
        request: CertificateSigningRequest<'_>,
        _: CertificateSigningRequest<'_>,
        problems: &mut Problems,
    ) {
        validate_finalizers(request.metadata(), problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let signer = |request: CertificateSigningRequest<'_>| table::or_none(*request.spec().signer_name());
        let user = |request: CertificateSigningRequest<'_>| request.spec().username().to_string();
        let lifetime = |request: CertificateSigningRequest<'_>| {
            let seconds = request.spec().expiration_seconds();
            table::or_none(seconds.map(|seconds| table::duration(seconds.into())).unwrap_or_default())
        };
        vec![
            Column::name(),
            Column::age(),
            Column::text("SignerName", "Who is asked to sign it.", signer),
            Column::text("Requestor", "The user who made it.", user),
            Column::text("RequestedDuration", "How long the certificate should last.", lifetime),
            Column::text("Condition", "What has become of it.", progress),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("approval", Approval);
        subresources.update("status", Status);
    }
}

/// `Approved,Issued`
fn progress(request: CertificateSigningRequest<'_>) -> String {
    let has = |type_: &&str| request.status().conditions().of_type(type_).is_some();
    let verdict = [DENIED, APPROVED].into_iter().find(has).unwrap_or("Pending");
    let issued = (!request.status().certificate().is_empty()).then_some("Issued");
    table::joined([Some(verdict), Some(FAILED).filter(has), issued].into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use super::pem::samples::{encoded, request};
    use super::*;
    use crate::testing::{Trial, merged};

    fn asking(fields: &str) -> String {
        let pem = encoded(&request(&rcgen::KeyPair::generate().unwrap()));
        format!("spec: {}\n", merged(&format!("request: {pem}, signerName: a.io/b, usages: [any]"), fields))
    }

    #[test]
    fn it_names_a_signer_and_what_the_key_is_for() {
        let long = format!("{}io", "a.".repeat(127));
        Trial::of(CertificateSigningRequests).judges(&[
            (&(asking("expirationSeconds: 600") + "metadata: {name: 'Any:Name'}"), &[]),
            ("", &["Invalid spec.request", "Required spec.signerName", "Required spec.usages"]),
            (&asking("expirationSeconds: 599"), &["Invalid spec.expirationSeconds"]),
            (&asking("usages: [any, any, all]"), &["Duplicate spec.usages[1]", "NotSupported spec.usages[2]"]),
            (&asking(&format!("signerName: a.io/{long}")), &[]),
            (&asking(&format!("signerName: {long}/b")), &["TooLong spec.signerName"]),
            (&asking(&format!("signerName: a.io/{long}{long}{long}")), &["TooLong spec.signerName"]),
        ]);
        for name in ["a.io", "a/b", "a.io/", "a.io/b/c", "a.io./b", "a.io/B", "kubernetes.io/legacy-unknown"] {
            let outcome = Trial::of(CertificateSigningRequests).create(&asking(&format!("signerName: {name}")));
            assert_eq!(outcome.problems, ["Invalid spec.signerName"], "for {name}");
        }
    }

    #[test]
    fn the_server_says_who_asked_and_that_stays() {
        let trial = Trial::of(CertificateSigningRequests);
        let posing = asking("username: root, uid: u, groups: [g], extra: {a: [b]}") + "status: {conditions: [{}]}";
        let created = trial.create(&posing);
        assert_eq!(
            ["spec.username", "spec.uid", "spec.groups", "spec.extra", "status.conditions"]
                .map(|path| created.at(path)),
            [r#""tester""#, "null", r#"["system:authenticated"]"#, "null", "null"]
        );
        let updated = trial.update(&asking("username: ann"), &posing);
        assert_eq!([updated.at("spec.username"), updated.at("status.conditions")], [r#""ann""#, "null"]);
    }

    #[test]
    fn its_row_says_how_far_it_has_come() {
        let trial = Trial::of(CertificateSigningRequests);
        assert_eq!(trial.row(""), "a | <unknown> | <none> |  | <none> | Pending");
        let done = asking("username: ann, expirationSeconds: 3600")
            + "status: {certificate: YQ==, conditions: [{type: Failed}, {type: Approved}]}";
        assert_eq!(trial.row(&done), "a | <unknown> | a.io/b | ann | 60m | Approved,Failed,Issued");
        assert_eq!(trial.selected(&done), "spec.signerName=a.io/b");
    }
}
