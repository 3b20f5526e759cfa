#![cfg(test)]

mod contract;
mod disk;
mod durability;
mod encryption;
mod etcd;
mod faults;
mod folder;
mod linearizable;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_store::{CollectionId, Embedded, Encryption, Folder, Header, HeaderParts, Object, Store, Write};

fn object(collection: CollectionId, key: &str, body: &[u8]) -> Object {
    let (namespace, name) = key.split_once('/').unwrap();
    Object::new(collection, Header::new(&HeaderParts { namespace, name, ..HeaderParts::default() }), body)
}

/// Creates the object, or replaces the one that has its name.
async fn put(store: &Store, object: Object) -> Arc<Object> {
    let write = match store.get(object.collection(), object.namespace(), object.name()) {
        Some(old) => Write::Replace(object, old.revision()),
        None => Write::Create(object),
    };
    store.write(write).await.unwrap().new.unwrap()
}

fn keys<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Vec<String> {
    objects.into_iter().map(|object| format!("{}/{}", object.namespace(), object.name())).collect()
}

fn open(path: &Path) -> Result<Store, String> {
    open_with(path, Encryption::default())
}

fn open_with(path: &Path, encryption: Encryption) -> Result<Store, String> {
    let folder = Folder::lock(path).map_err(|error| error.to_string())?;
    let backend = Embedded::open(Arc::new(folder), encryption).map_err(|error| error.to_string())?;
    Store::open(backend).map_err(|error| error.to_string())
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}
