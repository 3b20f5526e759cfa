//! The default backend: one redb table, in which each live object is kept under its revision.
//!
//! Revisions only grow, so every write lands at the end of the tree and a batch fills whole pages. The last key is
//! also the last revision used: a delete that comes last leaves an empty marker there.

mod folder;
mod staged;

use std::fs::{self, File};
use std::sync::Arc;

pub use folder::{Folder, OpenError};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use staged::StagedFile;

use crate::{Backend, BackendError, Found, Header, Mutation, Revision};

const OBJECTS: TableDefinition<'_, Revision, &[u8]> = TableDefinition::new("objects");

/// Reads are served from memory, so the cache need only hold the pages that a batch passes through.
const CACHE_BYTES: usize = 1 << 20;

pub struct Embedded {
    database: Database,
    file: StagedFile,
    marker: Option<Revision>,
    folder: Arc<Folder>,
}

impl Embedded {
    /// Nothing in the folder is changed until all of it has been read and found whole.
    pub fn open(folder: Arc<Folder>) -> Result<Self, OpenError> {
        if folder.is_new() {
            return Self::create(folder.clone()).map_err(|cause| folder.unusable(cause));
        }
        let file =
            File::options().read(true).write(true).open(folder.database()).map_err(|cause| folder.unusable(cause))?;
        let embedded = Self::over(file, folder.clone());
        embedded.map_err(|cause| folder.damaged(cause))
    }

    /// A backend that gives what this one holds, and keeps nothing: not a byte of the folder changes.
    pub fn untouched(self) -> impl Backend {
        Untouched(self)
    }

    fn over(file: File, folder: Arc<Folder>) -> Result<Self, redb::Error> {
        let file = StagedFile::new(file)?;
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        Ok(Self { database: builder.create_with_backend(file.clone())?, file, marker: None, folder })
    }

    /// The database is made under another name, so that a crash leaves either all of it or none.
    fn create(folder: Arc<Folder>) -> Result<Self, redb::Error> {
        let mut embedded = Self::over(Folder::create_private(&folder.unfinished_database())?, folder.clone())?;
        embedded.file.release()?;
        embedded.save(&[Mutation { collection: "", revision: 1, supersedes: None, object: None }])?;
        folder.write_format()?;
        fs::rename(folder.unfinished_database(), folder.database())?;
        folder.sync()?;
        Ok(embedded)
    }

    fn read(&mut self, found: &mut Found<'_>) -> Result<Revision, redb::Error> {
        let mut last = None;
        for entry in self.database.begin_read()?.open_table(OBJECTS)?.iter()? {
            let (key, value) = entry?;
            let (revision, record) = (*last.insert(key.value()), value.value());
            self.marker = record.is_empty().then_some(revision);
            if self.marker.is_none() {
                let unreadable = || redb::Error::Corrupted(format!("revision {revision} cannot be read"));
                let (collection, header, body) = decode(record).ok_or_else(unreadable)?;
                found(collection, revision, header, body);
            }
        }
        last.ok_or_else(|| redb::Error::Corrupted("it holds no revision".into()))
    }

    fn save(&mut self, batch: &[Mutation<'_>]) -> Result<(), redb::Error> {
        let (transaction, mut record) = (self.database.begin_write()?, Vec::new());
        let marker = batch.last().filter(|last| last.object.is_none()).map(|last| last.revision);
        {
            let mut table = transaction.open_table(OBJECTS)?;
            for mutation in batch {
                if let Some(superseded) = mutation.supersedes {
                    table.remove(superseded)?;
                }
                if mutation.object.is_some() || Some(mutation.revision) == marker {
                    encode(mutation, &mut record);
                    table.insert(mutation.revision, &record[..])?;
                }
            }
            if let Some(old_marker) = self.marker {
                table.remove(old_marker)?;
            }
        }
        transaction.commit()?;
        self.marker = marker;
        Ok(())
    }
}

impl Backend for Embedded {
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        let revision = self.read(found).map_err(|cause| BackendError(self.folder.damaged(cause).to_string()))?;
        self.file.release().map_err(|cause| BackendError(self.folder.unusable(cause).to_string()))?;
        Ok(revision)
    }

    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError> {
        self.save(batch).map_err(|cause| BackendError(cause.to_string()))
    }
}

struct Untouched(Embedded);

impl Backend for Untouched {
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        self.0.read(found).map_err(|cause| BackendError(self.0.folder.damaged(cause).to_string()))
    }

    fn commit(&mut self, _: &[Mutation<'_>]) -> Result<(), BackendError> {
        Ok(())
    }
}

/// Part of the data format: the collection's name, a zero byte, the header, then the body.
fn encode(mutation: &Mutation<'_>, record: &mut Vec<u8>) {
    record.clear();
    if let Some(object) = mutation.object {
        record.extend(mutation.collection.bytes().chain([0]));
        object.write(record);
        record.extend_from_slice(object.body());
    }
}

fn decode(record: &[u8]) -> Option<(&str, Header, &[u8])> {
    let end = record.iter().position(|byte| *byte == 0)?;
    let mut rest = &record[end + 1..];
    Some((str::from_utf8(&record[..end]).ok()?, Header::read(&mut rest)?, rest))
}
