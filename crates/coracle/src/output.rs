//! What commands that print a result have in common.

use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
pub(crate) use coracle_client::Inert;
use itertools::Itertools;
use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// `1 pod`, or `2 pods`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes to standard output. A reader that leaves early, as `head` does, is no failure.
pub(crate) fn print(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Writes nothing if there are no rows.
pub(crate) fn table(
    out: &mut dyn Write,
    heading: &str,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    let mut aligned = TabWriter::new(out).padding(3);
    writeln!(aligned, "\n{heading}")?;
    for row in rows {
        writeln!(aligned, "{}", row.iter().map(|cell| Inert(if cell.is_empty() { "-" } else { cell })).format("\t"))?;
    }
    aligned.flush()
}
