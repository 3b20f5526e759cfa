//! Client certificates: the common name is the user, and each organisation a group.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use coracle_object::text;
use coracle_policy::User;
use ring::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use x509_parser::certificate::X509Certificate;

use crate::Tls;

/// The part of a subject in which Kubernetes keeps a user's uid.
const UID_ATTRIBUTE: &str = "1.3.6.1.4.1.57683.2";

/// What is known of a connection before any request.
pub(crate) struct Peer {
    /// The address that the client reached.
    pub(crate) local_address: SocketAddr,
    pub(crate) remote_address: IpAddr,
    certificate: Option<Shown>,
}

#[derive(Default)]
struct Shown {
    user: Option<Arc<User>>,
    is_front_proxy: bool,
    /// The second at which it ends, since a connection can outlast it.
    end: i64,
}

impl Peer {
    pub(crate) fn new(
        tls: &Tls,
        chain: Option<&[CertificateDer<'_>]>,
        local_address: SocketAddr,
        remote_address: IpAddr,
    ) -> Self {
        Self { local_address, remote_address, certificate: chain.map(|chain| judge(tls, chain).unwrap_or_default()) }
    }

    pub(super) fn has_certificate(&self) -> bool {
        self.certificate.is_some()
    }

    pub(super) fn user(&self) -> Option<&Arc<User>> {
        self.current()?.user.as_ref()
    }

    pub(super) fn is_front_proxy(&self) -> bool {
        self.current().is_some_and(|shown| shown.is_front_proxy)
    }

    fn current(&self) -> Option<&Shown> {
        self.certificate.as_ref().filter(|shown| coracle_clock::wall_time().as_second() <= shown.end)
    }
}

fn judge(tls: &Tls, chain: &[CertificateDer<'_>]) -> Option<Shown> {
    let (leaf, intermediates) = chain.split_first()?;
    let is_from =
        |issuers: &dyn ClientCertVerifier| issuers.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok();
    let (_, certificate) = x509_parser::parse_x509_certificate(leaf).ok()?;
    let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok()).unwrap_or_default();
    Some(Shown {
        user: (!name.is_empty() && is_from(&*tls.clients))
            .then(|| user(name, &certificate, leaf))
            .flatten()
            .map(Arc::new),
        is_front_proxy: tls
            .front_proxy
            .as_ref()
            .is_some_and(|(proxy, issuers)| proxy.allows(name) && is_from(&**issuers)),
        end: certificate.validity().not_after.timestamp(),
    })
}

fn user(name: &str, certificate: &X509Certificate<'_>, der: &[u8]) -> Option<User> {
    let subject = certificate.subject();
    let mut user = User::authenticated(name, subject.iter_organization().filter_map(|group| group.as_str().ok()));
    let uids = subject.iter_attributes().filter(|part| part.attr_type().to_id_string() == UID_ATTRIBUTE);
    user.uid = match uids.collect::<Vec<_>>()[..] {
        [] => Default::default(),
        [uid] => uid.as_str().ok().filter(|uid| !uid.is_empty())?.into(),
        _ => return None,
    };
    let fingerprint: String = digest(&SHA256, der).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    user.extra.insert(User::CREDENTIAL_ID.into(), vec![text!("X509SHA256={fingerprint}")]);
    Some(user)
}
