//! A data folder: its lock, its format version, and files in it that only their owner may read.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A data folder that this process has to itself for as long as this lives.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    /// The folder itself is what is locked, so that trying the lock adds no file.
    handle: File,
    is_new: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the data folder {0} is in use by another coracle: stop that one, or choose another folder")]
    Locked(PathBuf),
    #[error(
        "the data folder {path} has format {found}, and this coracle reads up to {}: use a newer one",
        Folder::FORMAT
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("the data folder {path} is damaged, and was left as it is: {cause}")]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot use the data folder {path}: {cause}")]
    Unusable { path: PathBuf, cause: String },
}

impl Folder {
    /// The version of all that a folder holds. Raise it, and migrate, for any change that an older release would misread.
    pub const FORMAT: u32 = 2;
    /// A folder has this one until it is first given keys, so that releases which cannot decrypt still open it.
    pub(super) const PLAIN_FORMAT: u32 = 1;

    /// Makes the folder if there is none.
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let unusable = |cause: io::Error| OpenError::Unusable { path: path.into(), cause: cause.to_string() };
        Self::make(path).map_err(unusable)?;
        let handle = File::open(path).map_err(unusable)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked(path.into()),
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let folder = Self { path: path.into(), handle, is_new: false };
        Ok(Self { is_new: folder.inspect()?, ..folder })
    }

    /// A new folder outlasts a loss of power only once the folder above it is synced.
    fn make(path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        if missing == 0 && !path.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|above| File::open(above)?.sync_all())
    }

    /// Whether the folder has yet to be given a database.
    fn inspect(&self) -> Result<bool, OpenError> {
        let has_database = self.database().exists();
        let format = match fs::read(self.file("format")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !has_database => return Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(self.damaged("its file `format` is missing"));
            }
            read => read.map_err(|cause| self.unusable(cause))?,
        };
        match String::from_utf8_lossy(&format).trim().parse() {
            Ok(1..=Self::FORMAT) if has_database => Ok(false),
            Ok(1..=Self::FORMAT) if self.unfinished_database().exists() => Ok(true),
            Ok(1..=Self::FORMAT) => Err(self.damaged("its file `objects.redb` is missing")),
            Ok(found) if found > Self::FORMAT => Err(OpenError::Newer { path: self.path.clone(), found }),
            _ => Err(self.damaged("its file `format` does not hold a format version")),
        }
    }

    /// Whether it held no cluster when it was locked.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Replaces a file. After a crash it holds either what it held before, or all of `content`.
    pub fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let unfinished = self.file(&format!("{name}.new"));
        let mut file = Self::create_private(&unfinished)?;
        file.write_all(content)?;
        file.sync_data()?;
        fs::rename(unfinished, self.file(name))?;
        self.sync()
    }

    pub fn damaged(&self, cause: impl Display) -> OpenError {
        OpenError::Damaged { path: self.path.clone(), cause: cause.to_string() }
    }

    pub fn unusable(&self, cause: impl Display) -> OpenError {
        OpenError::Unusable { path: self.path.clone(), cause: cause.to_string() }
    }

    pub(super) fn database(&self) -> PathBuf {
        self.file("objects.redb")
    }

    pub(super) fn unfinished_database(&self) -> PathBuf {
        self.file("objects.redb.new")
    }

    pub(super) fn write_format(&self, format: u32) -> io::Result<()> {
        self.write("format", format!("{format}\n").as_bytes())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    pub(super) fn create_private(path: &Path) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
    }
}
