//! A whole cluster in one file.
//!
//! A snapshot holds objects as the API shows them, and nothing of how they are stored. So one format serves coracle's
//! own clusters and copies of others, and outlasts any change to the store.

mod copy;
mod file;
mod format;
mod load;

use coracle_object::Status;
use coracle_registry::Registry;
pub use file::{Destination, read};
pub use format::{Origin, Writer};
pub use load::{Loaded, load};

/// Why a snapshot cannot be used. It is the end of a sentence about the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a snapshot of coracle's")]
    Foreign,
    #[error("it has format {0}, and this coracle reads up to {newest}: use a newer one", newest = format::VERSION)]
    TooNew(u64),
    #[error("it is cut short or damaged: {0}")]
    Damaged(String),
    #[error("it is past the limit of {0}")]
    TooLarge(&'static str),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] Status),
}

/// The cluster as it is at this call, in pieces that are made as they are taken.
pub fn save(registry: &Registry) -> impl Iterator<Item = Result<Vec<u8>, Status>> + Send + use<> {
    /// About how many bytes of objects go into one piece.
    const PIECE_BYTES: usize = 256 << 10;

    let (mut objects, mut writer) = (registry.export(), Some(Writer::new(Origin::Coracle, registry.clock().lead())));
    std::iter::from_fn(move || {
        let (mut open, mut size) = (writer.take()?, 0);
        while size < PIECE_BYTES {
            let object = match objects.next() {
                Some(Ok(object)) => object,
                Some(Err(status)) => return Some(Err(status)),
                None => return Some(Ok(open.finish())),
            };
            size += object.len();
            open.object(&object);
        }
        Some(Ok(writer.insert(open).take()))
    })
}
