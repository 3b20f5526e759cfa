//! Opens what a cluster keeps: its keys, and its objects.

use std::path::Path;
use std::sync::Arc;

use coracle_api::core::v1::shape::ConfigMap;
use coracle_registry::Registry;
use coracle_store::{Embedded, Encryption, Folder, Memory, Store};
use tokio::task::spawn_blocking;

use crate::authority::Authority;
use crate::keys::Keys;
use crate::{Builder, Error};

impl Builder {
    pub(crate) async fn open(&self, encryption: Encryption) -> Result<(Keys, Store), Error> {
        let (data_dir, is_rehearsal) = (self.data_dir.clone(), self.is_rehearsal);
        let Some(etcd) = &self.etcd else {
            let opening = spawn_blocking(move || open_folder(data_dir.as_deref(), encryption, is_rehearsal));
            return opening.await.map_err(Error::new)?;
        };
        let store = etcd.open(encryption, self.snapshot.is_some()).await?;
        let keys = match data_dir.filter(|_| !is_rehearsal) {
            Some(folder) => spawn_blocking(move || Keys::kept_in(&Folder::lock(&folder).map_err(Error::new)?)),
            None => spawn_blocking(Keys::generate),
        };
        let store = if is_rehearsal { store.copy().map_err(Error::new)? } else { store };
        Ok((keys.await.map_err(Error::new)??, store))
    }
}

fn open_folder(data_dir: Option<&Path>, encryption: Encryption, is_rehearsal: bool) -> Result<(Keys, Store), Error> {
    let folder =
        data_dir.filter(|path| !is_rehearsal || path.exists()).map(Folder::lock).transpose().map_err(Error::new)?;
    let Some(folder) = folder.filter(|folder| !is_rehearsal || !folder.is_new()) else {
        return Ok((Keys::generate()?, Store::open(Memory).map_err(Error::new)?));
    };
    let (keys, backend) = (Keys::kept_in(&folder)?, Embedded::open(Arc::new(folder), encryption).map_err(Error::new)?);
    let store = if is_rehearsal { Store::open(backend.untouched()) } else { Store::open(backend) };
    Ok((keys, store.map_err(Error::new)?))
}

/// Servers with different authorities all start, and it is only their clients that fail, some of the time.
pub(crate) fn warn_of_other_authority(registry: &Registry, own: &Authority) {
    let published = || registry.objects::<ConfigMap>().get("kube-system", "extension-apiserver-authentication");
    if let Some(published) = registry.store().is_shared().then(published).flatten()
        && !published.view().data().text("client-ca-file").unwrap_or_default().contains(own.certificate_pem.trim())
    {
        tracing::warn!(
            "the cluster in etcd has had another certificate authority than this server's: give every server the same \
             --cluster-signing-cert-file, --cluster-signing-key-file and --service-account-signing-key-file"
        );
    }
}
