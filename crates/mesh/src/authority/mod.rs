//! The certificate authority, which gives a workload the identity of its service account.

mod keeper;
mod root;

use rcgen::CertificateSigningRequestParams;
use tonic::Status;

pub(crate) use self::keeper::{Keeper, SECRET, secret_for};
pub(crate) use self::root::Root;
use crate::caller::Caller;
use crate::flaws::brief;
use crate::names::Identity;
use crate::wire::certificates::{CertificateRequest, CertificateResponse, ON_BEHALF_OF};

pub(crate) const MOST_REQUEST_BYTES: usize = 64 << 10;
const USUAL_SECONDS: i64 = 24 * 3600;
const MOST_SECONDS: i64 = 90 * USUAL_SECONDS;

/// Only the key is taken from the signing request. Who it is for follows from the token.
pub(crate) fn sign(
    keeper: &Keeper,
    caller: &Caller,
    request: &CertificateRequest,
) -> Result<CertificateResponse, Status> {
    let identity = match request.metadata.as_ref().and_then(|metadata| metadata.text(ON_BEHALF_OF)) {
        Some(uri) => Identity::from_uri(uri)
            .ok_or_else(|| Status::invalid_argument(format!("{:?} is no identity of this mesh", brief(uri))))?,
        None => caller.identity(),
    };
    caller.check_speaks_for(identity)?;
    let seconds = match request.validity_seconds {
        0 => USUAL_SECONDS,
        seconds @ 1..=MOST_SECONDS => seconds,
        _ => return Err(Status::invalid_argument("a certificate can last from 1 second to 90 days")),
    };
    let signed = CertificateSigningRequestParams::from_pem(&request.csr)
        .map_err(|why| Status::invalid_argument(format!("the signing request cannot be used: {why}")))?;
    let root = keeper.root(&caller.registry).map_err(Status::internal)?;
    let leaf = root.certify(identity, &signed.public_key, seconds).map_err(|why| Status::internal(why.to_string()))?;
    Ok(CertificateResponse { chain: vec![leaf, root.certificates.clone()] })
}
