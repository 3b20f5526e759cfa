//! Client certificates: the common name is the user, and each organisation a group.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use coracle_object::text;
use coracle_policy::User;
use ring::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, UnixTime};

use crate::Tls;

/// What is known of a connection before any request.
pub(crate) struct Peer {
    /// The address that the client reached.
    pub(crate) local_address: SocketAddr,
    pub(crate) remote_address: IpAddr,
    has_certificate: bool,
    /// With the second at which the certificate ends, since a connection can outlast it.
    proven: Option<(Arc<User>, i64)>,
}

impl Peer {
    pub(crate) fn new(
        tls: &Tls,
        chain: Option<&[CertificateDer<'_>]>,
        local_address: SocketAddr,
        remote_address: IpAddr,
    ) -> Self {
        Self {
            local_address,
            remote_address,
            has_certificate: chain.is_some(),
            proven: chain.and_then(|chain| prove(tls, chain)),
        }
    }

    pub(super) fn has_certificate(&self) -> bool {
        self.has_certificate
    }

    pub(super) fn user(&self) -> Option<&Arc<User>> {
        let (user, end) = self.proven.as_ref()?;
        (coracle_clock::wall_time().as_second() <= *end).then_some(user)
    }
}

fn prove(tls: &Tls, chain: &[CertificateDer<'_>]) -> Option<(Arc<User>, i64)> {
    let (leaf, intermediates) = chain.split_first()?;
    tls.clients.verify_client_cert(leaf, intermediates, UnixTime::now()).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(leaf).ok()?;
    let name = certificate.subject().iter_common_name().last()?.as_str().ok().filter(|name| !name.is_empty())?;
    let mut user =
        User::authenticated(name, certificate.subject().iter_organization().filter_map(|group| group.as_str().ok()));
    let fingerprint: String = digest(&SHA256, leaf).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    user.extra.insert("authentication.kubernetes.io/credential-id".into(), vec![text!("X509SHA256={fingerprint}")]);
    Some((Arc::new(user), certificate.validity().not_after.timestamp()))
}
