//! What `kubectl explain` says of each built-in type and field.
//!
//! The words are Kubernetes' own, and come from the k8s-openapi crate at build time. That crate is slow to compile, so
//! this one depends on nothing else of coracle's and is never rebuilt. It also fails to compile if two of its users
//! choose different Kubernetes versions, so the libraries reach this one only through their `descriptions` feature.

use std::io::{BufRead, BufReader};

use flate2::bufread::DeflateDecoder;

static PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptions.deflate"));

/// A line for each OpenAPI definition, in order of name, and unpacked only as it is taken. After the name and a space
/// comes a JSON object, which has a text for each field and, under the empty key, one for the definition itself.
pub fn lines() -> impl Iterator<Item = String> + Send {
    BufReader::new(DeflateDecoder::new(PACKED)).lines().map_while(Result::ok)
}
