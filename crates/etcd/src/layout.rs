use std::time::Duration;

use coracle_object::Text;
use coracle_store::{Object, Place};

/// How objects lie in etcd. A path is a key without the prefix: a folder, a namespace if there is one, and a name.
pub trait Layout: Send + Sync + 'static {
    /// With no slash at either end.
    fn folder(&self, collection: &str) -> Text;

    /// `None` if the path is no object's.
    fn locate<'a>(&self, path: &'a str) -> Option<Location<'a>>;

    fn encode(&self, collection: &str, key: &[u8], object: &Object) -> Result<Vec<u8>, String>;

    fn decode(&self, collection: &str, place: &Place, key: &[u8], value: &[u8]) -> Result<Object, Flaw>;

    /// How long after its last write etcd is to delete an object.
    fn lifetime(&self, collection: &str) -> Option<Duration>;

    /// Whether a restore deletes what the snapshot lacks. `has` says if a path is there before the restore, or after.
    fn is_restored(&self, collection: &str, has: &dyn Fn(&str) -> bool) -> bool;
}

#[derive(Debug, PartialEq)]
pub struct Location<'a> {
    pub collection: Text,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// Why a value cannot be read.
#[derive(Debug)]
pub enum Flaw {
    /// The fault is this server's, which lacks a key.
    Locked(String),
    Damaged(String),
}
