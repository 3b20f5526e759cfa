//! Where objects live. The store knows nothing of kinds: an object is a [`Header`] and some bytes.
//!
//! Every read is served from memory. Every write goes through one sequencer, which checks its precondition, gives it
//! a revision, hands it to the [`Backend`] with all others that are waiting, and publishes it once it is durable.
//! Where several servers share the objects, a [`Remote`] does that instead.

mod backend;
mod census;
mod embedded;
mod encryption;
mod fence;
mod gather;
mod header;
mod history;
mod mirror;
mod object;
mod remote;
mod replacement;
mod sequencer;
mod snapshot;
mod state;
mod store;
mod watch;

pub use backend::{Backend, BackendError, Found, Kept, Memory, Mutation};
pub use census::Census;
pub use embedded::{Embedded, Folder, OpenError, Table, TableError};
pub use encryption::{Decrypted, Encryption, KeyError};
pub use fence::Fence;
pub use header::{Header, HeaderParts, Owner};
pub use history::Change;
pub use mirror::{Content, Mirror, Place};
pub use object::{CollectionId, Object};
pub use remote::Remote;
pub use sequencer::{Write, WriteError};
pub use snapshot::Snapshot;
pub use store::{Expired, Store};
pub use watch::{Batch, Delivery, Topic, Watch, WatchEnded};

/// A count of writes to the whole store. It is what clients see as a resourceVersion.
pub type Revision = u64;
