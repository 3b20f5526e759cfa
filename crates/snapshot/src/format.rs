//! A snapshot is gzip around lines of JSON: a heading, and then objects and notes. gzip's trailer is its checksum.

use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const VERSION: u64 = 1;
const MAX_LINE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// One of coracle's own clusters, which comes back exactly.
    Coracle,
    /// Any other, read through its API. It is adapted to simulation as it is loaded.
    Copy,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Heading {
    /// The format's version.
    coracle_snapshot: u64,
    pub(crate) origin: Origin,
    pub(crate) clock_lead_milliseconds: u64,
}

/// Definitions must be written before their objects.
pub struct Writer(GzEncoder<Vec<u8>>);

#[expect(clippy::expect_used, reason = "it writes to memory")]
impl Writer {
    pub fn new(origin: Origin, clock_lead: Duration) -> Self {
        let clock_lead_milliseconds = clock_lead.as_millis().try_into().unwrap_or(u64::MAX);
        let mut writer = Self(GzEncoder::new(Vec::new(), Compression::new(2)));
        let heading = Heading { coracle_snapshot: VERSION, origin, clock_lead_milliseconds };
        writer.object(&serde_json::to_vec(&heading).expect("its keys are text"));
        writer
    }

    /// Takes JSON that has no line break in it.
    pub fn object(&mut self, json: &[u8]) {
        self.0.write_all(json).and_then(|()| self.0.write_all(b"\n")).expect("memory takes any write");
    }

    /// Something that whoever loads the snapshot is to be told.
    pub fn note(&mut self, note: &str) {
        self.object(serde_json::json!({ "note": note }).to_string().as_bytes());
    }

    /// The next piece of the file, which may be empty.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.0.get_mut())
    }

    /// The last piece.
    pub fn finish(self) -> Vec<u8> {
        self.0.finish().expect("memory takes any write")
    }
}

pub(crate) struct Reader<R> {
    text: BufReader<MultiGzDecoder<R>>,
    line: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub(crate) fn open(file: R) -> Result<(Heading, Self), Error> {
        let mut reader = Self { text: BufReader::new(MultiGzDecoder::new(file)), line: Vec::new() };
        let first = reader.next_line().ok().flatten().and_then(|line| serde_json::from_slice(line).ok());
        let first: serde_json::Value = first.ok_or(Error::Foreign)?;
        match first["coracleSnapshot"].as_u64().ok_or(Error::Foreign)? {
            1..=VERSION => Ok((Heading::deserialize(first).map_err(|why| Error::Damaged(why.to_string()))?, reader)),
            newer => Err(Error::TooNew(newer)),
        }
    }

    /// `None` only once the checksum has been found right.
    pub(crate) fn next_line(&mut self) -> Result<Option<&[u8]>, Error> {
        self.line.clear();
        let read = (&mut self.text).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line);
        match read.map_err(|why| Error::Damaged(why.to_string()))? {
            0 => Ok(None),
            1..=MAX_LINE_BYTES => Ok(Some(&self.line)),
            _ => Err(Error::TooLarge("16 MiB for one object")),
        }
    }
}
