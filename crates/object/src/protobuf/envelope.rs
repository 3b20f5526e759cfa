//! The frame around a message on the network, which says what kind it is.

use super::DecodeError;
use super::wire::{Reader, put_bytes, put_heading, put_message};

pub const MAGIC: &[u8; 4] = b"k8s\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeMeta<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
}

/// The kind that `body` claims to be, and the message inside.
pub fn unwrap(body: &[u8]) -> Result<(TypeMeta<'_>, &[u8]), DecodeError> {
    let envelope = Reader::new(body.strip_prefix(MAGIC).ok_or(DecodeError::NoMagic)?);
    let type_meta = Reader::new(envelope.bytes_of(1)?);
    let text = |number| str::from_utf8(type_meta.bytes_of(number)?).map_err(|_| DecodeError::BadValue("kind"));
    Ok((TypeMeta { api_version: text(1)?, kind: text(2)? }, envelope.bytes_of(2)?))
}

/// What goes before a message of `length` bytes. It is apart from the suffix so that a list can stream between them.
pub fn wrap_prefix(type_meta: TypeMeta<'_>, length: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(MAGIC);
    put_message(1, out, |out| {
        put_bytes(1, type_meta.api_version.as_bytes(), out);
        put_bytes(2, type_meta.kind.as_bytes(), out);
    });
    put_heading(2, length, out);
}

/// An empty content encoding and content type.
pub fn wrap_suffix(out: &mut Vec<u8>) {
    put_bytes(3, &[], out);
    put_bytes(4, &[], out);
}
