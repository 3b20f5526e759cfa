//! Has etcd forget old revisions, taking turns with every other server by upstream's rule.
//!
//! Each tries, once an interval, to write one key whose version it saw an interval ago. Whoever succeeds knows that no one
//! has compacted since, and compacts to the revision of that earlier look. So at least one interval is always kept.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_store::Revision;

use crate::client::{Failure, PATIENCE};
use crate::replica::Replica;
use crate::rpc::{Compact, Compare, Operation, Txn};

/// It lies outside any prefix, since compaction is of all etcd.
const KEY: Bytes = Bytes::from_static(b"compact_rev_key");

#[derive(Clone, Copy, Default)]
struct Look {
    version: u64,
    revision: Revision,
}

impl Replica {
    pub(crate) async fn compact(self: Arc<Self>, interval: Duration) {
        let mut last = Look::default();
        loop {
            tokio::time::sleep(interval).await;
            match self.take_turn(last).await {
                Ok(look) => last = look,
                Err(Failure::Compacted) => {}
                Err(Failure::Other(cause)) => tracing::warn!("etcd was not compacted: {cause}"),
            }
        }
    }

    async fn take_turn(&self, last: Look) -> Result<Look, Failure> {
        let txn = Txn {
            when: vec![Compare::on_version(KEY, last.version)],
            then: vec![Operation::put(KEY, last.revision.to_string().into(), 0)],
            otherwise: vec![Operation::look_up(KEY)],
        };
        let reply = self.client.call(txn, PATIENCE).await?;
        if reply.has_succeeded && last.revision > 0 {
            self.client.call(Compact { revision: last.revision }, PATIENCE).await?;
        }
        let version = if reply.has_succeeded { last.version + 1 } else { reply.found().map_or(0, |key| key.version) };
        Ok(Look { version, revision: reply.header.revision })
    }
}
