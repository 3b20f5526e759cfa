//! Who may approve and sign for a signer, and what may not be asked of the cluster's own.

use async_trait::async_trait;
use coracle_api::certificates::v1::{CertificateSigningRequest, shape::CertificateSigningRequest as Request};
use coracle_object::{Map, Status};
use coracle_policy::User;
use coracle_policy::rbac::Resource;

use super::{Attempt, Plugin};
use crate::authorize::May;

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

pub(super) struct CertificateApproval;

#[async_trait]
impl Plugin for CertificateApproval {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.updates_part::<Request>("approval")
    }

    async fn validate(&self, attempt: &Attempt<'_>, _: Option<&Map>) -> Result<(), Status> {
        authorize(attempt, "approve").await
    }
}

pub(super) struct CertificateSigning;

#[async_trait]
impl Plugin for CertificateSigning {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.updates_part::<Request>("status")
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let is_unchanged = or_blank(attempt.old).status() == or_blank(object).status();
        if is_unchanged { Ok(()) } else { authorize(attempt, "sign").await }
    }
}

fn or_blank(request: Option<&Map>) -> CertificateSigningRequest<'_> {
    CertificateSigningRequest::of(request.unwrap_or(Map::empty()))
}

/// A role names either the signer or its whole domain, as `example.com/*`.
async fn authorize(attempt: &Attempt<'_>, verb: &str) -> Result<(), Status> {
    let signer = *or_blank(attempt.old).spec().signer_name();
    let domain = format!("{}/*", signer.split_once('/').map_or(signer, |(domain, _)| domain));
    let signers = Resource { group: "certificates.k8s.io", version: "*", resource: "signers", ..Resource::default() };
    let check = |may: May<'_>| [signer, &domain].into_iter().any(|name| may(verb, Resource { name, ..signers }));
    if attempt.registry.consult(attempt.request.user, check).await {
        return Ok(());
    }
    Err(attempt.forbid(attempt.old, format_args!("user not permitted to {verb} requests with signerName {signer:?}")))
}

/// A client certificate for the masters could never be revoked, so none may be asked for.
pub(super) struct CertificateSubjectRestriction;

#[async_trait]
impl Plugin for CertificateSubjectRestriction {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<Request>()
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let request = object.map(CertificateSigningRequest::of);
        let Some(request) = request.filter(|request| request.spec().signer_name() == CLIENT_SIGNER) else {
            return Ok(());
        };
        let groups = coracle_kinds::requested_organizations(&request.spec().request().to_vec());
        if groups.map_err(|flaw| attempt.refuse(request, flaw))?.iter().any(|group| group == User::MASTERS) {
            let why = format_args!("{CLIENT_SIGNER} may not be asked for the group {}", User::MASTERS);
            return Err(attempt.refuse(request, why));
        }
        Ok(())
    }
}
