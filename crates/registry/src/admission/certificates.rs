//! Who may approve and sign for a signer, and what may not be asked of the cluster's own.

use async_trait::async_trait;
use coracle_api::certificates::v1::{CertificateSigningRequest, shape::CertificateSigningRequest as Request};
use coracle_object::{Map, Status};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};

use super::{Attempt, Plugin};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

pub(super) struct CertificateApproval;

#[async_trait]
impl Plugin for CertificateApproval {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.updates_part::<Request>("approval")
    }

    async fn validate(&self, attempt: &Attempt<'_>, _: Option<&Map>) -> Result<(), Status> {
        attempt.old.map_or(Ok(()), |old| authorize(attempt, "approve", CertificateSigningRequest::of(old)))
    }
}

pub(super) struct CertificateSigning;

#[async_trait]
impl Plugin for CertificateSigning {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.updates_part::<Request>("status")
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        match [attempt.old, object].map(|side| side.map(CertificateSigningRequest::of)) {
            [Some(old), Some(new)] if old.status() != new.status() => authorize(attempt, "sign", old),
            _ => Ok(()),
        }
    }
}

/// A role names either the signer or its whole domain, as `example.com/*`.
fn authorize(attempt: &Attempt<'_>, verb: &str, request: CertificateSigningRequest<'_>) -> Result<(), Status> {
    let signer = *request.spec().signer_name();
    let may = |name: &str| {
        let signers = Resource { group: "certificates.k8s.io", resource: "signers", name, ..Resource::default() };
        attempt.registry.allows(attempt.request.user, &Access { verb, target: Target::Resource(signers) })
    };
    if may(signer) || signer.split_once('/').is_some_and(|(domain, _)| may(&format!("{domain}/*"))) {
        return Ok(());
    }
    Err(attempt.refuse(request, format_args!("user not permitted to {verb} requests with signerName {signer:?}")))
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
