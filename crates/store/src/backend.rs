use crate::{Header, Object, Revision};

/// Takes the collection, revision, header and body of an object that was kept.
pub type Found<'a> = dyn FnMut(&str, Revision, Header, &[u8]) + 'a;

/// Keeps objects for a later run. It is read once, at the start.
pub trait Backend: Send + 'static {
    /// Calls `found` for each object. Returns the last revision used.
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError>;

    /// Returns once all of `batch`, which is in revision order, would outlast a loss of power.
    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError>;
}

pub struct Mutation<'a> {
    pub collection: &'a str,
    pub revision: Revision,
    /// The revision that this one replaces or deletes.
    pub supersedes: Option<Revision>,
    /// `None` for a delete.
    pub object: Option<&'a Object>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BackendError(pub String);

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
