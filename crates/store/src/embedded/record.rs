//! Part of the data format. A record is the collection's name, a zero byte, and a value: the header and then the body,
//! encrypted together if at all. No header begins as an encrypted value does, since that would count a billion strings.

use super::table::TableError;
use crate::encryption::is_encrypted;
use crate::{Encryption, Found, Header, Kept, KeyError, Object, Revision};

/// Turns objects into records and back. It keeps its buffers, so that a plain record costs no allocation.
#[derive(Clone, Default)]
pub(super) struct Codec {
    pub(super) encryption: Encryption,
    plain: Vec<u8>,
    record: Vec<u8>,
}

impl Codec {
    pub(super) fn new(encryption: Encryption) -> Self {
        Self { encryption, ..Self::default() }
    }

    pub(super) fn encode(&mut self, collection: &str, object: &Object) -> Result<&[u8], KeyError> {
        self.plain.clear();
        object.write(&mut self.plain);
        self.plain.extend_from_slice(object.body());
        self.seal(collection, object.revision())
    }

    pub(super) fn decode(&self, revision: Revision, record: &[u8], found: &mut Found<'_>) -> Result<(), TableError> {
        let (collection, value) = split(revision, record)?;
        let is_sound = |mut plain: &[u8]| Header::read(&mut plain).is_some();
        let decrypted = self.encryption.decrypt(collection, &place(revision), value, is_sound)?;
        let mut body = &decrypted.plain[..];
        let header = Header::read(&mut body).ok_or_else(|| unreadable(revision))?;
        found(Kept { collection, revision, header, body, is_stale: decrypted.is_stale });
        Ok(())
    }

    /// The same record, but encrypted if it was plain and should not be.
    pub(super) fn conceal<'a>(&'a mut self, revision: Revision, record: &'a [u8]) -> Result<&'a [u8], TableError> {
        let (collection, value) = split(revision, record)?;
        if is_encrypted(value) {
            return Ok(record);
        }
        value.clone_into(&mut self.plain);
        Ok(self.seal(collection, revision)?)
    }

    fn seal(&mut self, collection: &str, revision: Revision) -> Result<&[u8], KeyError> {
        self.record.clear();
        self.record.extend(collection.bytes().chain([0]));
        self.record.extend_from_slice(&self.encryption.encrypt(collection, &place(revision), &self.plain)?);
        Ok(&self.record)
    }
}

fn place(revision: Revision) -> [u8; 8] {
    revision.to_be_bytes()
}

fn split(revision: Revision, record: &[u8]) -> Result<(&str, &[u8]), TableError> {
    let parts = |end: usize| Some((str::from_utf8(&record[..end]).ok()?, &record[end + 1..]));
    record.iter().position(|byte| *byte == 0).and_then(parts).ok_or_else(|| unreadable(revision))
}

fn unreadable(revision: Revision) -> TableError {
    TableError::corrupted(format_args!("revision {revision} cannot be read"))
}
