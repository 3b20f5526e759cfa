//! `--apply`: manifests from files to running workloads.

mod apply;
mod progress;
mod read;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

pub(crate) use apply::apply;
use coracle_object::Map;
pub(crate) use progress::follow;
pub(crate) use read::read;

/// One object, and where it was written.
pub(crate) struct Manifest {
    object: Map,
    source: Arc<Source>,
    /// Its path within its document: empty, unless it is an item of a list.
    prefix: String,
}

/// One document of a file.
struct Source {
    file: String,
    /// Counted from 1, leaving out those that are empty.
    number: usize,
    first_line: usize,
    lines: HashMap<String, usize>,
}

impl Manifest {
    /// An error at the line of `field`, or of the nearest thing around it that was written.
    fn error(&self, field: &str, why: impl Display) -> anyhow::Error {
        let Source { file, number, first_line, lines } = &*self.source;
        let path = [self.prefix.as_str(), field].join(".");
        let path = path.trim_matches('.');
        let mut around = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(at, _)| at));
        let line = around.find_map(|end| lines.get(&path[..end])).unwrap_or(first_line);
        anyhow::anyhow!("{file}, document {number}, line {line}: {why}")
    }
}
