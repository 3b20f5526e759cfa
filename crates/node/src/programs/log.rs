//! A program's output, in two files of bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::{layout, system};

const MAX_BYTES: u64 = 16 << 20;
const CHUNK: usize = 8 << 10;

pub(super) struct Log {
    output: pipe::Receiver,
    path: PathBuf,
    file: File,
    last_chunk: Vec<u8>,
}

impl Log {
    pub(super) fn new(program: &str, output: pipe::Receiver) -> Result<Self> {
        system::make_folder(layout::LOGS)?;
        let path = PathBuf::from(format!("{}/{program}.log", layout::LOGS));
        let file = File::options().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { output, path, file, last_chunk: Vec::new() })
    }

    /// The pipe's own end is no sign, since the program's children may hold it open.
    pub(super) async fn keep_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let (mut end, mut chunk) = (std::pin::pin!(end), vec![0; CHUNK]);
        loop {
            tokio::select! {
                biased;
                Ok(length @ 1..) = self.output.read(&mut chunk) => {
                    // A full disk loses the log, and must not stall the program.
                    let _ = self.append(&chunk[..length]);
                }
                ended = &mut end => return ended,
            }
        }
    }

    fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        chunk.clone_into(&mut self.last_chunk);
        if self.file.metadata()?.len() > MAX_BYTES {
            let _ = fs::rename(&self.path, self.path.with_extension("log.1"));
            self.file = File::create(&self.path)?;
        }
        self.file.write_all(chunk)
    }

    pub(super) fn last_words(&self) -> String {
        let text = String::from_utf8_lossy(&self.last_chunk);
        let line = text.trim_end().lines().last().unwrap_or_default().replace(char::is_control, " ");
        format!("{} ends with: {line}", self.path.display())
    }
}
