//! Snapshots on disk.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;
use crate::format::Reader;

const MAX_FILE_BYTES: usize = 1 << 30;
const FILE_LIMIT: &str = "1 GiB";

/// Refuses at once a file that does not begin as a snapshot does.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Reader::open(&bytes[..])?;
    if bytes.len() > MAX_FILE_BYTES { Err(Error::TooLarge(FILE_LIMIT)) } else { Ok(bytes) }
}

/// A snapshot that is being written. It appears whole or not at all, and only its owner can read it.
pub struct Destination {
    draft: NamedTempFile,
    path: PathBuf,
    length: usize,
}

impl Destination {
    /// It may take the place of an empty file or of another snapshot, but of nothing else.
    pub fn new(path: &Path) -> Result<Self, Error> {
        let is_replaceable = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Ok(found) if found.is_file() => {
                found.len() == 0 || !matches!(Reader::open(File::open(path)?), Err(Error::Foreign))
            }
            other => other.map(|_| false)?,
        };
        if !is_replaceable {
            return Err(io::Error::other("something that is not a snapshot is already there").into());
        }
        // A link to an earlier snapshot stays a link.
        let path = if path.exists() { path.canonicalize()? } else { std::path::absolute(path)? };
        if !folder_of(&path).exists() {
            return Err(io::Error::other("its folder does not exist").into());
        }
        // The error would name a temporary file that the user has never heard of.
        let draft = NamedTempFile::new_in(folder_of(&path)).map_err(|error| io::Error::from(error.kind()))?;
        Ok(Self { draft, path, length: 0 })
    }

    pub fn write(&mut self, piece: &[u8]) -> Result<(), Error> {
        self.length += piece.len();
        if self.length > MAX_FILE_BYTES {
            return Err(Error::TooLarge(FILE_LIMIT));
        }
        Ok(self.draft.as_file_mut().write_all(piece)?)
    }

    pub fn finish(self) -> Result<(), Error> {
        self.draft.as_file().sync_all()?;
        self.draft.persist(&self.path).map_err(|failure| failure.error)?;
        Ok(File::open(folder_of(&self.path))?.sync_all()?)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
