//! What `kubectl explain` says of each built-in type and field.
//!
//! The words are Kubernetes' own, and come from the k8s-openapi crate at build time. That crate is slow to compile, so
//! this one depends on nothing else of coracle's and is never rebuilt. It also fails to compile if two of its users
//! choose different Kubernetes versions, so the libraries reach this one only through their `descriptions` feature.

use std::io::{self, Read};

use flate2::bufread::DeflateDecoder;

static PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptions.deflate"));

/// A JSON object with an object for each OpenAPI definition. That has a text for each field, and under the empty key
/// one for the definition itself.
pub fn unpack() -> io::Result<Vec<u8>> {
    let mut json = Vec::new();
    DeflateDecoder::new(PACKED).read_to_end(&mut json)?;
    Ok(json)
}
