use coracle_api::certificates::v1::{CertificateSigningRequestDraft, shape::CertificateSigningRequest};
use coracle_control::testing::stored;
use coracle_registry::Stored;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, SanType};

use super::Authority;

pub(super) const APPROVED: &str = "conditions: [{type: Approved, status: 'True'}]";
pub(super) const NODE: &[&str] = &["system:node:a", "system:nodes"];

/// It ends as 2060 begins.
pub(super) fn authority() -> Authority {
    let (mut parameters, key) =
        (CertificateParams::default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    (parameters.is_ca, parameters.not_after) =
        (IsCa::Ca(BasicConstraints::Unconstrained), rcgen::date_time_ymd(2060, 1, 1));
    Authority { certificate_pem: parameters.self_signed(&key).unwrap().pem(), key: key.serialize_der() }
}

/// `subject` is a common name and up to two organizations. The request asks to be an authority, which none is granted.
pub(super) fn request(
    subject: &[&str],
    aliases: &[&str],
    spec: &str,
    status: &str,
) -> Stored<CertificateSigningRequest> {
    let (emails, hosts): (Vec<_>, Vec<_>) =
        aliases.iter().map(ToString::to_string).partition(|name| name.contains('@'));
    let mut parameters = CertificateParams::new(hosts).unwrap();
    parameters.subject_alt_names.extend(emails.into_iter().map(|name| SanType::Rfc822Name(name.try_into().unwrap())));
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name = DistinguishedName::new();
    let types = [DnType::CommonName, DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
    types.into_iter().zip(subject).for_each(|(type_, name)| parameters.distinguished_name.push(type_, *name));
    let pem = parameters.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();

    let mut request =
        CertificateSigningRequestDraft::from_yaml(&format!("{{spec: {{{spec}}}, status: {{{status}}}}}")).unwrap();
    request.spec().request().set(pem.as_bytes());
    stored(&format!("{request:?}"))
}
