//! Kubernetes' protobuf encoding, driven by the schema. It is also how built-in objects are stored.

mod decode;
mod encode;
mod envelope;
pub mod wire;

pub use decode::{Source, decode};
pub use encode::{encode, to_vec};
pub use envelope::{MAGIC, TypeMeta, unwrap, wrap_prefix, wrap_suffix};

/// How deep the records of a stored message may nest: all that a request can hold, and room for defaults below that.
pub(crate) const MAX_STORED_DEPTH: usize = crate::MAX_DEPTH + 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the protobuf message ends too soon")]
    Truncated,
    #[error("a protobuf field has the wrong wire type")]
    WrongType,
    #[error("the protobuf body does not begin with \"k8s\\0\"")]
    NoMagic,
    #[error("the protobuf message is nested deeper than the limit of {} levels", crate::MAX_DEPTH)]
    TooDeep,
    #[error("a protobuf field does not hold a valid {0}")]
    BadValue(&'static str),
}

/// How a record's fields lie in a message, where inline structs are messages of their own.
pub struct Layout {
    /// In the order that JSON prints them.
    pub members: &'static [Member],
    /// For each field number, its place in `members`, or [`Layout::UNUSED`].
    pub by_number: &'static [u8],
    /// A bit for each member that JSON prints something for even when the message lacks it.
    pub printed_when_absent: u64,
    /// A bit for each member whose zero says nothing. Protobuf writes those all the same: they are half of a pod's fields.
    pub omitted_when_blank: u64,
    /// A bit for each member that protobuf writes something for even when the value lacks it.
    pub written_when_absent: u64,
}

pub struct Member {
    /// `,"name":`
    pub label: &'static str,
    pub content: Content,
}

#[derive(Clone, Copy)]
pub enum Content {
    /// An index into the record's fields.
    Field(u8),
    /// Such a field that is a list of whole objects. Each states this type, though the message has no room for it.
    Objects(u8, &'static TypeMeta<'static>),
    Inline(&'static Layout),
}

impl Layout {
    pub const UNUSED: u8 = u8::MAX;
    pub const NONE: Self =
        Self { members: &[], by_number: &[], printed_when_absent: 0, omitted_when_blank: 0, written_when_absent: 0 };

    #[inline]
    pub(crate) fn index_of(&self, number: u32) -> Option<usize> {
        self.by_number.get(number as usize).filter(|index| **index != Self::UNUSED).map(|index| usize::from(*index))
    }

    #[inline]
    pub(crate) fn omits(&self, index: usize, datum: wire::Datum<'_>) -> bool {
        datum.is_blank() && self.omitted_when_blank >> index & 1 == 1
    }
}
