//! Reads all the keys under a folder, as of one revision.

use std::time::Duration;

use bytes::Bytes;
use coracle_store::Revision;

use crate::client::{Client, Failure};
use crate::rpc::{KeyValue, Range};

const PATIENCE: Duration = Duration::from_secs(60);
/// For each page etcd counts all the keys that are left, so pages are as long as their values allow.
const BYTES: usize = 16 << 20;
const FEWEST: usize = 128;
const MOST: usize = 10_000;

pub(crate) struct Pages<'a> {
    client: &'a Client,
    range: Range,
    has_more: bool,
}

impl<'a> Pages<'a> {
    /// `folder` ends with a slash. Revision 0 is the present.
    pub(crate) fn of(client: &'a Client, folder: Bytes, revision: Revision) -> Self {
        let end = [folder.strip_suffix(b"/").unwrap_or(&folder), &[b'/' + 1]].concat().into();
        let range = Range { key: folder, end, limit: FEWEST as u64, revision, keys_only: false };
        Self { client, range, has_more: true }
    }

    pub(crate) fn without_values(self) -> Self {
        Self { range: Range { keys_only: true, ..self.range }, ..self }
    }

    pub(crate) fn revision(&self) -> Revision {
        self.range.revision
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Vec<KeyValue>>, Failure> {
        if !self.has_more {
            return Ok(None);
        }
        let member = self.client.member();
        let reply = self.client.call_on(&member, self.range.clone(), PATIENCE).await?;
        let present = self.client.revision_in(&member, reply.header)?;
        if self.range.revision == 0 {
            self.range.revision = present;
        }
        self.has_more = reply.has_more && !reply.found.is_empty();
        if let Some(last) = reply.found.last() {
            let bytes: usize = reply.found.iter().map(|entry| entry.key.len() + entry.value.len()).sum();
            self.range.limit = (BYTES * reply.found.len() / bytes.max(1)).clamp(FEWEST, MOST) as u64;
            self.range.key = [&last.key[..], &[0]].concat().into();
        }
        Ok(Some(reply.found))
    }
}
