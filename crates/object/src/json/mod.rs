//! JSON text to values and back, and from stored protobuf without a value in between.

mod parse;
mod transcode;
mod write;

pub(crate) use parse::compact;
pub use parse::{ParseError, parse, parse_noting};
pub use transcode::transcode;
pub use write::{prettify, to_vec, write, write_map, write_text};
