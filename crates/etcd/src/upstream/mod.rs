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
        let unfit = |why| format!("the value of {} could not be read back from etcd: {why}", key.escape_ascii());
        let plain = self.values.encode(collection, object).map_err(unfit)?;
        // One that no other server can read would stop their controllers. Field ownership can nest it past the limit.
        self.values.decode(collection, &Place::of(object), &plain).map_err(unfit)?;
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

#[cfg(test)]
mod tests {
    use coracle_object::{MAX_DEPTH, Value, map};
    use coracle_registry::encode_custom;
    use coracle_store::Mirror;

    use super::*;

    #[test]
    fn what_could_not_be_read_back_is_not_written() {
        let (layout, name) = (Upstream::new(Encryption::default()).unwrap(), "widgets.a.test");
        let widget = |depth| {
            let spec = (1..depth).fold(Value::from("secret"), |inner, _| map! { "a": inner }.into());
            let object = map! { "apiVersion": "a.test/v1", "metadata": map! { "name": "w" }, "spec": spec };
            encode_custom(Mirror::default().collection(name), object)
        };
        let deepest = widget(MAX_DEPTH);
        let value = layout.encode(name, b"/the/key", &deepest).unwrap();
        assert_eq!(layout.decode(name, &Place::of(&deepest), b"/the/key", &value).unwrap().body(), deepest.body());

        let why = layout.encode(name, b"/the/key", &widget(MAX_DEPTH + 1)).unwrap_err();
        assert!(why.contains("/the/key") && why.contains("limit of 200 levels") && !why.contains("secret"), "{why}");
    }
}
