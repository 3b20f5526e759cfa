//! What is inside a signing request's two PEM fields.

use coracle_object::names::{self, Flaw};
use x509_parser::error::X509Error;
use x509_parser::pem::{Pem, parse_x509_pem};
use x509_parser::prelude::{FromDer, X509CertificationRequest, parse_x509_certificate};

/// A PKCS #10 request that is signed by its own key.
pub(super) fn signed_request(pem: &[u8]) -> Result<(), Flaw> {
    read_request(pem, |request| request.verify_signature())?.map_err(|error| match error {
        X509Error::SignatureUnsupportedAlgorithm => {
            "must be signed with RSA, Ed25519, or ECDSA on P-256 or P-384".into()
        }
        _ => "is not signed by its own key, or that key is RSA of under 2048 or over 8192 bits".into(),
    })
}

/// The groups that a certificate for this request would put its holder in.
pub fn requested_organizations(pem: &[u8]) -> Result<Vec<String>, Flaw> {
    read_request(pem, |request| {
        let organizations = request.certification_request_info.subject.iter_organization();
        // A name in an encoding that we cannot read might be any group.
        organizations.map(|name| name.as_str().map(str::to_owned)).collect::<Result<_, _>>()
    })?
    .map_err(|_| "the subject has an organization that is not in ASCII or UTF-8".into())
}

/// The user that a certificate for this request would make its holder. Of several, the last counts.
pub fn requested_common_name(pem: &[u8]) -> Result<String, Flaw> {
    let name = read_request(pem, |request| {
        Some(request.certification_request_info.subject.iter_common_name().last()?.as_str().ok()?.to_owned())
    });
    name?.ok_or_else(|| "the subject has no common name in ASCII or UTF-8".into())
}

fn read_request<T>(pem: &[u8], read: impl FnOnce(&X509CertificationRequest<'_>) -> T) -> Result<T, Flaw> {
    let block = parse_x509_pem(pem).ok().map(|(_, block)| block).filter(|block| block.label == "CERTIFICATE REQUEST");
    let block = block.ok_or("must begin with a PEM block of the type CERTIFICATE REQUEST")?;
    let (rest, request) = X509CertificationRequest::from_der(&block.contents)
        .map_err(|error| format!("the request cannot be read: {error}"))?;
    names::ensure(rest.is_empty(), "the PEM block goes on after the request")?;
    Ok(read(&request))
}

/// One or more certificates. Text between the blocks is allowed.
pub(super) fn certificates(pem: &[u8]) -> Result<(), Flaw> {
    let mut blocks = Pem::iter_from_buffer(pem).peekable();
    names::ensure(blocks.peek().is_some(), "must have at least one PEM block")?;
    blocks.try_for_each(|block| {
        let block = block.map_err(|error| format!("a PEM block cannot be read: {error}"))?;
        names::ensure(block.label == "CERTIFICATE", "every PEM block must be of the type CERTIFICATE")?;
        let mut rest = &*block.contents;
        loop {
            (rest, _) =
                parse_x509_certificate(rest).map_err(|error| format!("a certificate cannot be read: {error}"))?;
            if rest.is_empty() {
                return Ok(());
            }
        }
    })
}

#[cfg(test)]
pub(super) mod samples {
    use coracle_api::certificates::v1::CertificateSigningRequestStatusDraft;
    use rcgen::{CertificateParams, DnType, KeyPair};

    pub(crate) fn request(key: &KeyPair) -> String {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::OrganizationName, "team");
        parameters.serialize_request(key).unwrap().pem().unwrap()
    }

    pub(crate) fn certificate() -> String {
        CertificateParams::default().self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
    }

    /// As a field of bytes holds it.
    pub(crate) fn encoded(text: &str) -> String {
        let status = CertificateSigningRequestStatusDraft::build(|status| status.certificate().set(text.as_bytes()));
        status.into_map().get("certificate").unwrap().to_string()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::KeyPair;

    use super::samples::{certificate, request};
    use super::*;

    #[test]
    fn a_request_is_signed_by_its_own_key() {
        for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
            let pem = request(&KeyPair::generate_for(algorithm).unwrap());
            assert_eq!(signed_request(format!("A note\n{pem}").replace('\n', "\r\n").as_bytes()), Ok(()));
            assert_eq!(requested_organizations(pem.as_bytes()).unwrap(), ["team"]);

            let (mut forged, in_signature) = (pem.clone().into_bytes(), pem.find("\n-----END").unwrap() - 12);
            let letter = forged[in_signature..].iter_mut().find(|byte| byte.is_ascii_alphanumeric()).unwrap();
            *letter = if *letter == b'A' { b'B' } else { b'A' };
            assert!(signed_request(&forged).unwrap_err().starts_with("is not signed"));
        }
        for other in [String::new(), certificate(), certificate().replace("CERTIFICATE", "CERTIFICATE REQUEST")] {
            assert!(signed_request(other.as_bytes()).is_err());
        }
    }

    #[test]
    fn a_chain_has_only_certificates() {
        let (one, request) = (certificate(), request(&KeyPair::generate().unwrap()));
        assert_eq!(certificates(format!("Leaf\n{one}Root\n{one}The end").as_bytes()), Ok(()));
        let with_header = one.replacen("-----\n", "-----\nName: a\n\n", 1);
        for bad in ["text".to_owned(), format!("{one}{request}"), request.replace(" REQUEST", ""), with_header] {
            assert!(certificates(bad.as_bytes()).is_err(), "for {bad}");
        }
    }
}
