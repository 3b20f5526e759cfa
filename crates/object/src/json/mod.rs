//! JSON text to values and back, and from stored protobuf without a value in between.

mod parse;
mod spacing;
mod transcode;
mod write;

pub use parse::{ParseError, parse, parse_noting, pieces};
pub use spacing::Indenter;
pub(crate) use spacing::compact;
pub use transcode::transcode;
pub use write::{to_vec, write, write_map, write_text, write_utf8};
