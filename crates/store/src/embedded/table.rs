//! One redb table, in which each live object is kept under its revision.
//!
//! Revisions only grow, so every write lands at the end of the tree and a batch fills whole pages. The last key is
//! also the last revision used: a delete that comes last leaves an empty marker there.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_object::Text;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use super::careful::CarefulFile;
use super::record::Codec;
use super::staged::StagedFile;
use crate::{Backend, BackendError, Encryption, Found, KeyError, Mutation, Object, Revision};

const OBJECTS: TableDefinition<'_, Revision, &[u8]> = TableDefinition::new("objects");
const MARKER: &[u8] = &[];

/// Reads are served from memory, so the cache need only hold the pages that a batch passes through.
const CACHE_BYTES: usize = 1 << 20;

/// A backend over any file.
pub struct Table {
    file: StagedFile,
    /// `None` after a failure, since redb then refuses everything until it is opened again.
    database: Option<Database>,
    codec: Codec,
    /// The last revision that was acknowledged.
    revision: Revision,
    has_marker: bool,
    /// What batches that failed would have replaced or deleted. They may have reached the file all the same.
    displaced: BTreeMap<Revision, (Text, Arc<Object>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error(transparent)]
    Engine(redb::Error),
    #[error(transparent)]
    Key(KeyError),
}

impl Table {
    /// Nothing in `file` is changed until all of it has been loaded and found whole.
    pub fn open(file: impl StorageBackend, encryption: Encryption) -> Result<Self, TableError> {
        let file = StagedFile::new(CarefulFile::new(file))?;
        let (database, codec) = (Some(open_database(&file)?), Codec::new(encryption));
        Ok(Self { file, database, codec, revision: 0, has_marker: false, displaced: BTreeMap::new() })
    }

    /// `file` must be empty, and holds a table only once this has returned.
    pub fn create(file: impl StorageBackend, encryption: Encryption) -> Result<Self, TableError> {
        let mut table = Self::open(file, encryption)?;
        table.save(&[Mutation { collection: "", revision: 1, supersedes: None, object: None }])?;
        table.file.release_at_once()?;
        Ok(table)
    }

    /// Copies the live records to an empty file, and encrypts those that are plain and should not be.
    pub(super) fn copy_to(&mut self, file: impl StorageBackend) -> Result<Self, TableError> {
        let mut copy = Self::open(file, self.encryption().clone())?;
        copy.release()?;
        let transaction = copy.database()?.begin_write()?;
        {
            let mut table = transaction.open_table(OBJECTS)?;
            for entry in self.database()?.begin_read()?.open_table(OBJECTS)?.iter()? {
                let (key, value) = entry?;
                match (key.value(), value.value()) {
                    (revision, MARKER) => table.insert(revision, MARKER)?,
                    (revision, record) => table.insert(revision, self.codec.conceal(revision, record)?)?,
                };
            }
        }
        transaction.commit()?;
        Ok(Self { revision: self.revision, has_marker: self.has_marker, ..copy })
    }

    pub(super) fn encryption(&self) -> &Encryption {
        &self.codec.encryption
    }

    pub(super) fn read(&mut self, found: &mut Found<'_>) -> Result<Revision, TableError> {
        for entry in self.database()?.begin_read()?.open_table(OBJECTS)?.iter()? {
            let (key, record) = entry?;
            (self.revision, self.has_marker) = (key.value(), record.value() == MARKER);
            if !self.has_marker {
                self.codec.decode(self.revision, record.value(), found)?;
            }
        }
        if self.revision == 0 { Err(TableError::corrupted("it holds no revision")) } else { Ok(self.revision) }
    }

    /// Lets writes reach the file.
    pub(super) fn release(&self) -> Result<(), TableError> {
        Ok(self.file.release()?)
    }

    fn database(&mut self) -> Result<&Database, TableError> {
        let database = match self.database.take() {
            Some(database) => database,
            None => {
                // What is read now must be on the disk, since later writes will rest on it.
                self.file.sync_data().map_err(redb::StorageError::from)?;
                open_database(&self.file)?
            }
        };
        Ok(self.database.insert(database))
    }

    fn save(&mut self, batch: &[Mutation<'_>]) -> Result<(), TableError> {
        let Some(last) = batch.last() else { return Ok(()) };
        let follows_failure = self.database.is_none();
        let transaction = self.database()?.begin_write()?;
        {
            let mut table = transaction.open_table(OBJECTS)?;
            if follows_failure {
                self.undo_failed_batches(&mut table)?;
            }
            for mutation in batch {
                if let Some(superseded) = mutation.supersedes {
                    table.remove(superseded.revision())?;
                }
                if let Some(object) = mutation.object {
                    table.insert(mutation.revision, self.codec.encode(mutation.collection, object)?)?;
                }
            }
            if last.object.is_none() {
                table.insert(last.revision, MARKER)?;
            }
            if self.has_marker {
                table.remove(self.revision)?;
            }
        }
        transaction.commit()?;
        (self.revision, self.has_marker) = (last.revision, last.object.is_none());
        self.displaced.clear();
        Ok(())
    }

    fn undo_failed_batches(&mut self, table: &mut redb::Table<'_, Revision, &[u8]>) -> Result<(), TableError> {
        if table.last()?.is_none_or(|(last, _)| last.value() < self.revision) {
            return Err(TableError::corrupted(format_args!("the disk has lost revision {}", self.revision)));
        }
        table.retain_in(self.revision + 1.., |_, _| false)?;
        for (revision, (collection, object)) in &self.displaced {
            table.insert(revision, self.codec.encode(collection, object)?)?;
        }
        Ok(())
    }

    fn note_failure(&mut self, batch: &[Mutation<'_>]) {
        self.database = None;
        for mutation in batch {
            if let Some(old) = mutation.supersedes.filter(|old| old.revision() <= self.revision) {
                self.displaced.insert(old.revision(), (mutation.collection.into(), old.clone()));
            }
        }
    }
}

fn open_database(file: &StagedFile) -> Result<Database, redb::DatabaseError> {
    Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).create_with_backend(file.clone())
}

impl Backend for Table {
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        self.read(found).and_then(|revision| self.release().map(|()| revision)).map_err(BackendError::new)
    }

    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError> {
        self.save(batch).inspect_err(|_| self.note_failure(batch)).map_err(BackendError::new)
    }
}

impl TableError {
    pub(super) fn corrupted(how: impl ToString) -> Self {
        Self::Engine(redb::Error::Corrupted(how.to_string()))
    }
}

impl<E: Into<redb::Error>> From<E> for TableError {
    fn from(cause: E) -> Self {
        Self::Engine(cause.into())
    }
}

impl From<KeyError> for TableError {
    fn from(cause: KeyError) -> Self {
        Self::Key(cause)
    }
}
