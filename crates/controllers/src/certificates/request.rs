//! What a request asks for, and what each of the cluster's signers will sign.

use std::collections::BTreeSet;

use coracle_api::certificates::v1::CertificateSigningRequestSpec;
use coracle_object::names::{Flaw, ensure};
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest};

pub(super) const KUBELET_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub(super) const KUBELET_SERVING: &str = "kubernetes.io/kubelet-serving";
const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
pub(super) const SIGNERS: [&str; 4] = [CLIENT, KUBELET_CLIENT, KUBELET_SERVING, "kubernetes.io/legacy-unknown"];

/// The sorts of alternative name that are copied to a certificate, by their tags in RFC 5280.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alias {
    Email = 1,
    Dns = 2,
    Uri = 6,
    Ip = 7,
}

/// All of a PKCS #10 request that a certificate takes from it. The extensions that it asks for are not among that.
pub(super) struct Asked {
    /// In DER, as is the key.
    pub(super) subject: Vec<u8>,
    pub(super) public_key: Vec<u8>,
    pub(super) aliases: Vec<(Alias, Vec<u8>)>,
    pub(super) common_name: String,
    /// `None` stands for one that is not in ASCII or UTF-8.
    organizations: Vec<Option<String>>,
}

impl Asked {
    /// The server has checked its signature.
    pub(super) fn read(spec: CertificateSigningRequestSpec<'_>) -> Result<Self, Flaw> {
        let (_, block) = parse_x509_pem(&spec.request().to_vec()).map_err(|_| "the request is not in PEM")?;
        let (_, request) = X509CertificationRequest::from_der(&block.contents)
            .map_err(|error| format!("the request cannot be read: {error}"))?;
        let names = request.requested_extensions().into_iter().flatten().flat_map(|extension| match extension {
            ParsedExtension::SubjectAlternativeName(names) => &names.general_names[..],
            _ => &[],
        });
        let aliases = names.filter_map(|name| match *name {
            GeneralName::RFC822Name(name) => Some((Alias::Email, name.into())),
            GeneralName::DNSName(name) => Some((Alias::Dns, name.into())),
            GeneralName::URI(name) => Some((Alias::Uri, name.into())),
            GeneralName::IPAddress(bytes) => Some((Alias::Ip, bytes.into())),
            _ => None,
        });
        let info = &request.certification_request_info;
        // Of several, the last is the one that the server would take for the user.
        let common_name = info.subject.iter_common_name().last().and_then(|name| name.as_str().ok());
        Ok(Self {
            subject: info.subject.as_raw().into(),
            public_key: info.subject_pki.raw.into(),
            aliases: aliases.collect(),
            common_name: common_name.unwrap_or_default().into(),
            organizations: info.subject.iter_organization().map(|name| name.as_str().ok().map(Into::into)).collect(),
        })
    }

    /// Whether the signer that it is for will sign it.
    pub(super) fn check(&self, spec: CertificateSigningRequestSpec<'_>) -> Result<(), Flaw> {
        let usages: BTreeSet<&str> = spec.usages().texts().filter(|usage| *usage != "key encipherment").collect();
        match *spec.signer_name() {
            CLIENT => ensure(
                usages.iter().filter(|usage| **usage != "digital signature").eq(&["client auth"]),
                "the usages must be client auth, with or without digital signature and key encipherment",
            ),
            KUBELET_CLIENT => {
                ensure(self.aliases.is_empty(), "a kubelet's client certificate may have no alternative names")?;
                self.check_kubelet(&usages, "client auth")
            }
            KUBELET_SERVING => {
                let are_hosts = self.aliases.iter().all(|(sort, _)| matches!(sort, Alias::Dns | Alias::Ip));
                let why = "a kubelet's serving certificate must have alternative names, all of them DNS names or IPs";
                ensure(are_hosts && !self.aliases.is_empty(), why)?;
                self.check_kubelet(&usages, "server auth")
            }
            _ => Ok(()),
        }
    }

    fn check_kubelet(&self, usages: &BTreeSet<&str>, purpose: &str) -> Result<(), Flaw> {
        let organizations = self.organizations.iter().map(Option::as_deref);
        ensure(organizations.eq([Some("system:nodes")]), "the subject's one organization must be system:nodes")?;
        ensure(self.common_name.starts_with("system:node:"), "the subject's common name must begin with system:node:")?;
        if *usages == ["digital signature", purpose].into() {
            return Ok(());
        }
        Err(format!("the usages must be digital signature and {purpose}, with or without key encipherment").into())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{NODE, request};
    use super::*;

    #[test]
    fn each_signer_signs_only_what_it_is_for() {
        let [client, server] = ["digital signature, client auth", "digital signature, key encipherment, server auth"];
        for (signer, subject, aliases, usages, flaw) in [
            (CLIENT, &["a", "b"][..], &["h"][..], "client auth", ""),
            (CLIENT, &["a"], &[], "digital signature", "must be client auth"),
            (CLIENT, &["a"], &[], "client auth, cert sign", "must be client auth"),
            (KUBELET_CLIENT, NODE, &[], client, ""),
            (KUBELET_CLIENT, NODE, &[], "client auth", "usages"),
            (KUBELET_CLIENT, NODE, &["h"], client, "no alternative names"),
            (KUBELET_CLIENT, &["admin", "system:nodes"], &[], client, "common name"),
            (KUBELET_CLIENT, &["system:node:a", "system:nodes", "system:masters"], &[], client, "organization"),
            (KUBELET_SERVING, NODE, &["h", "10.0.0.1"], server, ""),
            (KUBELET_SERVING, NODE, &[], server, "must have alternative names"),
            (KUBELET_SERVING, NODE, &["h", "a@b"], server, "must have alternative names"),
            (KUBELET_SERVING, NODE, &["h"], client, "usages"),
            (SIGNERS[3], &["a"], &["a@b"], "any", ""),
        ] {
            let request = request(subject, aliases, &format!("signerName: {signer}, usages: [{usages}]"), "").decode();
            let got =
                Asked::read(request.view().spec()).unwrap().check(request.view().spec()).err().unwrap_or_default();
            assert!(got.contains(flaw) && got.is_empty() == flaw.is_empty(), "{signer} {subject:?} {usages}: {got}");
        }
    }
}
