//! The default backend: a [`Table`] in a data [`Folder`].

mod careful;
mod folder;
mod record;
mod staged;
mod table;

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

pub use folder::{Folder, OpenError};
use redb::backends::FileBackend;
pub use table::{Table, TableError};

use crate::{Backend, BackendError, Encryption, Found, Mutation, Revision};

/// The file that says which keys the database has been written with. There is none until there are keys.
const OUTLINE: &str = "encryption";

pub struct Embedded {
    table: Table,
    folder: Arc<Folder>,
}

impl Embedded {
    /// Nothing in the folder is changed until all of it has been read, decrypted and found whole.
    pub fn open(folder: Arc<Folder>, encryption: Encryption) -> Result<Self, OpenError> {
        let table = if folder.is_new() {
            install(&folder, Folder::PLAIN_FORMAT, |file| Table::create(file, encryption))
                .map_err(|cause| folder.unusable(cause))?
        } else {
            let file = File::options().read(true).write(true).open(folder.database());
            Table::open(FileBackend::new(file.map_err(|cause| folder.unusable(cause))?), encryption)
                .map_err(|cause| folder.damaged(cause))?
        };
        Ok(Self { table, folder })
    }

    /// A backend that gives what this one holds, and keeps nothing: not a byte of the folder changes.
    pub fn untouched(self) -> impl Backend {
        Untouched(self)
    }

    fn read(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        self.table.read(found).map_err(|cause| match cause {
            TableError::Engine(cause) => BackendError::new(self.folder.damaged(cause)),
            TableError::Key(cause) => BackendError::new(self.folder.unusable(cause)),
        })
    }

    /// Free pages keep what they held, plain or under a retired key. So when the keys change, the file is made anew.
    fn make_writable(&mut self) -> Result<(), TableError> {
        let outline = self.table.encryption().outline();
        let known = match fs::read(self.folder.file(OUTLINE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        if known == outline.as_bytes() {
            return self.table.release();
        }
        let copy = install(&self.folder, Folder::FORMAT, |file| self.table.copy_to(file));
        self.table = copy.inspect_err(|_| {
            // Most likely the disk is full, and half a copy would keep it so.
            let _ = fs::remove_file(self.folder.unfinished_database());
        })?;
        Ok(self.folder.write(OUTLINE, outline.as_bytes())?)
    }
}

/// A database is made under another name, so that a crash leaves either all of it or none.
fn install(
    folder: &Folder,
    format: u32,
    make: impl FnOnce(FileBackend) -> Result<Table, TableError>,
) -> Result<Table, TableError> {
    let table = make(FileBackend::new(Folder::create_private(&folder.unfinished_database())?))?;
    folder.write_format(format)?;
    fs::rename(folder.unfinished_database(), folder.database())?;
    folder.sync()?;
    Ok(table)
}

impl Backend for Embedded {
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        let revision = self.read(found)?;
        self.make_writable().map_err(|cause| BackendError::new(self.folder.unusable(cause)))?;
        Ok(revision)
    }

    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError> {
        self.table.commit(batch)
    }
}

struct Untouched(Embedded);

impl Backend for Untouched {
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        self.0.read(found)
    }

    fn commit(&mut self, _: &[Mutation<'_>]) -> Result<(), BackendError> {
        Ok(())
    }
}
