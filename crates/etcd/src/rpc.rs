//! As much of etcd's protocol as is used. A member of a `oneof` is an optional field, which is the same on the wire.

use bytes::Bytes;
use coracle_store::Revision;
use prost::Message;

pub(crate) trait Call: Message + Send + Sync + 'static {
    const PATH: &'static str;
    type Reply: Message + Default + Send + Sync + 'static;
}

macro_rules! calls {
    ($($request:ident => $reply:ty, $path:literal;)*) => {$(
        impl Call for $request {
            const PATH: &'static str = concat!("/etcdserverpb.", $path);
            type Reply = $reply;
        }
    )*};
}

calls! {
    Range => RangeReply, "KV/Range";
    Txn => TxnReply, "KV/Txn";
    Compact => (), "KV/Compact";
    Grant => GrantReply, "Lease/LeaseGrant";
    Watch => WatchReply, "Watch/Watch";
}

#[derive(Clone, Copy, Message)]
pub(crate) struct Header {
    #[prost(uint64, tag = "1")]
    pub(crate) cluster_id: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) revision: Revision,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(uint64, tag = "3")]
    pub(crate) mod_revision: Revision,
    /// How often it has been written. In the event of a delete it is 0.
    #[prost(uint64, tag = "4")]
    pub(crate) version: u64,
    #[prost(bytes = "bytes", tag = "5")]
    pub(crate) value: Bytes,
    /// It tells apart writes that are otherwise the same.
    #[prost(int64, tag = "6")]
    lease: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Range {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) end: Bytes,
    #[prost(uint64, tag = "3")]
    pub(crate) limit: u64,
    /// 0 for the present.
    #[prost(uint64, tag = "4")]
    pub(crate) revision: Revision,
    #[prost(bool, tag = "8")]
    pub(crate) keys_only: bool,
}

#[derive(Message)]
pub(crate) struct RangeReply {
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
    #[prost(message, repeated, tag = "2")]
    pub(crate) found: Vec<KeyValue>,
    #[prost(bool, tag = "3")]
    pub(crate) has_more: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Put {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) value: Bytes,
    /// 0 for none.
    #[prost(int64, tag = "3")]
    pub(crate) lease: i64,
}

#[derive(Clone, Message)]
struct Delete {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
}

#[derive(Clone, Message)]
pub(crate) struct Operation {
    #[prost(message, optional, tag = "1")]
    range: Option<Range>,
    #[prost(message, optional, tag = "2")]
    put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    delete: Option<Delete>,
}

impl Operation {
    /// Finds all about a key but its value.
    pub(crate) fn look_up(key: Bytes) -> Self {
        Self { range: Some(Range { key, keys_only: true, ..Range::default() }), ..Self::default() }
    }

    pub(crate) fn put(key: Bytes, value: Bytes, lease: i64) -> Self {
        Self { put: Some(Put { key, value, lease }), ..Self::default() }
    }

    pub(crate) fn delete(key: Bytes) -> Self {
        Self { delete: Some(Delete { key }), ..Self::default() }
    }
}

#[derive(Message)]
struct Outcome {
    #[prost(message, optional, tag = "1")]
    range: Option<RangeReply>,
}

/// A test for equality. A key that is missing has 0 for both numbers.
#[derive(Message)]
pub(crate) struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(bytes = "bytes", tag = "3")]
    key: Bytes,
    #[prost(uint64, optional, tag = "4")]
    version: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    mod_revision: Option<Revision>,
}

impl Compare {
    pub(crate) fn on_version(key: Bytes, version: u64) -> Self {
        Self { target: 0, key, version: Some(version), mod_revision: None }
    }

    pub(crate) fn on_revision(key: Bytes, revision: Revision) -> Self {
        Self { target: 2, key, version: None, mod_revision: Some(revision) }
    }
}

#[derive(Message)]
pub(crate) struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub(crate) when: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) then: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) otherwise: Vec<Operation>,
}

#[derive(Message)]
pub(crate) struct TxnReply {
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
    #[prost(bool, tag = "2")]
    pub(crate) has_succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    outcomes: Vec<Outcome>,
}

impl TxnReply {
    /// What an [`Operation::look_up`] found.
    pub(crate) fn found(&self) -> Option<&KeyValue> {
        self.outcomes.first()?.range.as_ref()?.found.first()
    }
}

#[derive(Message)]
pub(crate) struct Compact {
    #[prost(uint64, tag = "1")]
    pub(crate) revision: Revision,
}

#[derive(Message)]
pub(crate) struct Grant {
    #[prost(uint64, tag = "1")]
    pub(crate) seconds: u64,
}

#[derive(Message)]
pub(crate) struct GrantReply {
    #[prost(int64, tag = "2")]
    pub(crate) id: i64,
}

#[derive(Message)]
pub(crate) struct Watch {
    #[prost(message, required, tag = "1")]
    create: WatchCreation,
}

#[derive(Message)]
struct WatchCreation {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    end: Bytes,
    #[prost(uint64, tag = "3")]
    start: Revision,
}

impl Watch {
    /// Revision 0 is the next.
    pub(crate) fn of_every_key(start: Revision) -> Self {
        let unbounded = Bytes::from_static(&[0]);
        Self { create: WatchCreation { key: unbounded.clone(), end: unbounded, start } }
    }
}

/// It holds whole revisions.
#[derive(Message)]
pub(crate) struct WatchReply {
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
    #[prost(bool, tag = "4")]
    pub(crate) is_cancelled: bool,
    #[prost(uint64, tag = "5")]
    pub(crate) compacted_to: Revision,
    #[prost(string, tag = "6")]
    pub(crate) cancel_reason: String,
    #[prost(message, repeated, tag = "11")]
    pub(crate) events: Vec<Event>,
}

#[derive(Message)]
pub(crate) struct Event {
    #[prost(message, required, tag = "2")]
    pub(crate) subject: KeyValue,
}
