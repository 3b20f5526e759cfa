//! A cluster whose objects are in etcd.

use std::path::PathBuf;
use std::time::Duration;

use coracle_etcd::{Client, Options, Tls, Upstream};
use coracle_store::{Encryption, Store};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;
use crate::files::parse;

/// Where a cluster's etcd is. Each field is kube-apiserver's flag of that name, after `--etcd-`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Etcd {
    /// The URLs of its members.
    pub servers: Vec<String>,
    /// What every key begins with. The default is `/registry`.
    pub prefix: String,
    /// The authorities of its certificates, in place of the system's.
    pub cafile: Option<PathBuf>,
    /// A client certificate to show it.
    pub certfile: Option<PathBuf>,
    /// That certificate's key.
    pub keyfile: Option<PathBuf>,
    /// How often it is told to forget old revisions. The default is five minutes, and zero means never.
    pub compaction_interval: Duration,
}

impl Etcd {
    /// With the defaults for all else.
    pub fn at(servers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            servers: servers.into_iter().map(Into::into).collect(),
            prefix: "/registry".into(),
            cafile: None,
            certfile: None,
            keyfile: None,
            compaction_interval: Duration::from_secs(300),
        }
    }

    /// `will_restore` lets it open on what an earlier restore left unfinished.
    pub(crate) async fn open(&self, encryption: Encryption, will_restore: bool) -> Result<Store, Error> {
        let client = Client::new(&self.servers, &self.tls()?).map_err(Error::new)?;
        let options = Options { prefix: self.prefix.clone(), compaction_interval: self.compaction_interval };
        let opened = async {
            let store = coracle_etcd::open(client, Upstream::new(encryption)?, &options).await?;
            if will_restore { Ok(store) } else { store.catch_up().await.map(|()| store) }
        };
        opened.await.map_err(|cause| Error::new(format_args!("cannot use etcd: {cause}")))
    }

    fn tls(&self) -> Result<Tls, Error> {
        let authorities = self.cafile.as_deref().map(|file| parse("etcd CA file", file, certificates)).transpose()?;
        let identity = match (&self.certfile, &self.keyfile) {
            (Some(certificate), Some(key)) => Some([
                parse("etcd client certificate", certificate, |pem| certificates(pem).map(|_| pem.to_vec()))?,
                parse("etcd client key", key, |pem| {
                    PrivateKeyDer::from_pem_slice(pem)
                        .map(|_| pem.to_vec())
                        .map_err(|_| "it holds no private key in PEM")
                })?,
            ]),
            (None, None) => None,
            _ => return Err(Error::new("a client certificate for etcd needs both its file and its key's")),
        };
        Ok(Tls { authorities, identity })
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().map_err(|flaw| flaw.to_string())?;
    Some(all).filter(|all| !all.is_empty()).ok_or_else(|| "it holds no certificate in PEM".into())
}
