use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use crate::{Header, Revision};

/// One resource's objects, such as all pods. It means something only to the store that gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CollectionId(pub(crate) u32);

/// One revision of an object. It never changes, and all who read it share it. It dereferences to its header.
pub struct Object {
    pub(crate) revision: Revision,
    pub(crate) is_stale: bool,
    collection: CollectionId,
    header: Header,
    body: Box<[u8]>,
    memos: Memos,
}

/// What readers have derived from an object: one value of each type.
#[derive(Default)]
struct Memos(OnceLock<Box<(Box<dyn Any + Send + Sync>, Memos)>>);

impl Object {
    /// An object that has no revision until it is written.
    pub fn new(collection: CollectionId, header: Header, body: &[u8]) -> Self {
        Self { revision: 0, is_stale: false, collection, header, body: body.into(), memos: Memos::default() }
    }

    /// For an object that stands in for a stored one, as the result of a dry run does.
    pub fn with_revision(self, revision: Revision) -> Self {
        Self { revision, ..self }
    }

    /// See [`Object::is_stale`].
    pub fn with_staleness(self, is_stale: bool) -> Self {
        Self { is_stale, ..self }
    }

    /// For an object that was made for another store.
    pub fn moved_to(self, collection: CollectionId) -> Self {
        Self { collection, ..self }
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Whether it was stored under a key that no longer writes. It is then worth writing even if it has not changed.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn collection(&self) -> CollectionId {
        self.collection
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The `T` of this object, which `derive` makes the first time that anyone asks. It lives as long as the object.
    pub fn memo<T: Any + Send + Sync>(&self, derive: impl Fn() -> T) -> &T {
        let mut memos = &self.memos;
        loop {
            if memos.0.get().is_none() {
                // Derived outside the cell's lock, since one memo may be made from another.
                let _ = memos.0.set(Box::new((Box::new(derive()), Memos::default())));
            }
            if let Some((value, rest)) = memos.0.get().map(Box::as_ref) {
                match value.downcast_ref() {
                    Some(found) => return found,
                    None => memos = rest,
                }
            }
        }
    }

    /// About how many bytes it takes up.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>() + self.header.size() + self.body.len()
    }

    /// What tells it from every other live object.
    pub(crate) fn key(&self) -> (CollectionId, &str, &str) {
        (self.collection, self.namespace(), self.name())
    }
}

impl Deref for Object {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}@{}", self.namespace(), self.name(), self.revision)
    }
}
