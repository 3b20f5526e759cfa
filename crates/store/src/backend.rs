use std::sync::Arc;

use crate::{Header, Object, Revision};

/// An object from an earlier run.
pub struct Kept<'a> {
    pub collection: &'a str,
    pub revision: Revision,
    pub header: Header,
    pub body: &'a [u8],
    /// See [`Object::is_stale`].
    pub is_stale: bool,
}

pub type Found<'a> = dyn FnMut(Kept<'_>) + 'a;

/// Keeps objects for a later run. It is read once, at the start.
pub trait Backend: Send + 'static {
    /// Calls `found` for each object. Returns the last revision used.
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError>;

    /// Returns once all of `batch`, which is in revision order, would outlast a loss of power.
    ///
    /// A batch that fails may be kept all the same, but only until a later one succeeds. That takes its revisions.
    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError>;
}

pub struct Mutation<'a> {
    pub collection: &'a str,
    pub revision: Revision,
    /// What this one replaces or deletes.
    pub supersedes: Option<&'a Arc<Object>>,
    /// `None` for a delete.
    pub object: Option<&'a Object>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BackendError(pub String);

impl BackendError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Keeps nothing.
pub struct Memory;

impl Backend for Memory {
    fn load(&mut self, _: &mut Found<'_>) -> Result<Revision, BackendError> {
        // To clients, resourceVersion 0 means "any".
        Ok(1)
    }

    fn commit(&mut self, _: &[Mutation<'_>]) -> Result<(), BackendError> {
        Ok(())
    }
}
