//! The keys and values that kube-apiserver 1.34 reads and writes.

mod definitions;
mod folders;
mod unknown;
mod values;

use std::time::Duration;

use coracle_object::Text;
use coracle_object::protobuf::MAGIC;
use coracle_registry::{Catalog, MASTER_LEASES};
use coracle_store::{BackendError, Encryption, KeyError, Object, Place};

use self::folders::Folders;
use self::values::Values;
use crate::{Flaw, Layout, Location};

pub struct Upstream {
    folders: Folders,
    values: Values,
    encryption: Encryption,
    /// For what servers note for themselves, which upstream never encrypts.
    no_encryption: Encryption,
}

impl Upstream {
    pub fn new(encryption: Encryption) -> Result<Self, BackendError> {
        let catalog = Catalog::detached()?;
        let (folders, values) = (Folders::of(&catalog), Values::new(catalog));
        Ok(Self { folders, values, encryption, no_encryption: Encryption::default() })
    }

    fn encryption_of(&self, collection: &str) -> &Encryption {
        if values::type_of_note(collection).is_some() { &self.no_encryption } else { &self.encryption }
    }
}

impl Layout for Upstream {
    fn folder(&self, collection: &str) -> Text {
        self.folders.folder(collection)
    }

    fn locate<'a>(&self, path: &'a str) -> Option<Location<'a>> {
        self.folders.locate(path)
    }

    fn encode(&self, collection: &str, key: &[u8], object: &Object) -> Result<Vec<u8>, String> {
        let plain = self.values.encode(collection, object)?;
        let stored = self.encryption_of(collection).encrypt(collection, key, &plain);
        stored.map(Vec::from).map_err(|cause| cause.to_string())
    }

    fn decode(&self, collection: &str, place: &Place, key: &[u8], value: &[u8]) -> Result<Object, Flaw> {
        let is_sound = |plain: &[u8]| plain.starts_with(MAGIC) || plain.starts_with(b"{\"");
        let decrypted = match self.encryption_of(collection).decrypt(collection, key, value, is_sound) {
            Ok(decrypted) => decrypted,
            Err(missing @ KeyError::Missing { .. }) => return Err(Flaw::Locked(missing.to_string())),
            Err(other) => return Err(Flaw::Damaged(other.to_string())),
        };
        let object = self.values.decode(collection, place, &decrypted.plain).map_err(Flaw::Damaged)?;
        if Place::of(&object) != *place {
            return Err(Flaw::Damaged("it holds an object of another name".into()));
        }
        Ok(object.with_staleness(decrypted.is_stale))
    }

    fn lifetime(&self, collection: &str) -> Option<Duration> {
        match collection {
            "events" => Some(Duration::from_secs(3600)),
            MASTER_LEASES => Some(Duration::from_secs(15)),
            _ => None,
        }
    }

    /// What looks like a custom object, but has no definition, is some other program's.
    fn is_restored(&self, collection: &str, has: &dyn Fn(&str) -> bool) -> bool {
        collection != MASTER_LEASES && self.folders.definition_of(collection).is_none_or(|path| has(&path))
    }
}
