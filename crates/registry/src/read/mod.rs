//! Gets, lists and watches. All are served from memory, and always see every write that has been acknowledged.

mod filter;
mod list;
mod watch;

use std::sync::Arc;

use coracle_api::autoscaling::v1::shape::Scale;
use coracle_kinds::Action;
use coracle_object::{Map, Reason, Status};
use coracle_store::{Object, Revision};
pub use filter::Filter;
pub use list::{Freshness, ListOptions, Listing};
pub use watch::{Event, EventType, WatchStart, Watching};

use crate::catalog::Handler;
use crate::write::scale_of;
use crate::{Registry, Reply, Request, Served};

impl Registry {
    pub async fn get(&self, request: &Request<'_>, not_older_than: Revision) -> Result<Reply, Status> {
        if let Some(objects) = self.computed(request.served) {
            let named = objects.into_iter().find(|object| object.name() == request.name);
            return named.map(Reply::Object).ok_or_else(|| request.not_found());
        }
        self.require_revision(not_older_than)?;
        let stored = self.stored(request)?;
        self.present_one(request.served, &stored).await?;
        Ok(match request.served.subresource(request.subresource()).map(|subresource| &subresource.action) {
            Some(Action::Scale(rules)) => {
                let object = request.served.decode(&stored)?;
                if let Some(path) = rules.missing_count(&object) {
                    return Err(Status::internal(format_args!("the spec replicas field {path:?} does not exist")));
                }
                Reply::of::<Scale>(scale_of(&object, &**rules))
            }
            _ => Reply::Object(stored),
        })
    }

    pub(crate) fn stored(&self, request: &Request<'_>) -> Result<Arc<Object>, Status> {
        self.find(request)?.ok_or_else(|| request.not_found())
    }

    pub(crate) fn find(&self, request: &Request<'_>) -> Result<Option<Arc<Object>>, Status> {
        self.require_readable(request.served.collection, Some(request.namespace), Some(request.name))?;
        Ok(self.store.get(request.served.collection, request.namespace, request.name))
    }

    /// A stored object, for a write to work on.
    pub(crate) async fn load(&self, served: &Served, stored: &Arc<Object>) -> Result<Map, Status> {
        self.present_one(served, stored).await?;
        served.decode(stored)
    }

    /// All objects of a kind that is worked out on demand. They have no revision.
    fn computed(&self, served: &Served) -> Option<Vec<Arc<Object>>> {
        let Handler::Computed(compute) = served.endpoint("")?.handler else { return None };
        Some(compute(self).iter_mut().map(|object| Arc::new(served.encode(object))).collect())
    }

    /// A client can know of a later revision than the store's only from some other cluster.
    fn require_revision(&self, revision: Revision) -> Result<(), Status> {
        if revision == 0 || revision <= self.store.revision() {
            return Ok(());
        }
        let message = format!("Timeout: Too large resource version: {revision}, current: {}", self.store.revision());
        Err(Status::new(Reason::Timeout, message)
            .with_cause("ResourceVersionTooLarge", "", "Too large resource version")
            .retry_after(1))
    }
}
