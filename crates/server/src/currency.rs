//! On a store that other servers write to, a request first waits until this one has caught up. That comes before
//! authentication, so accounts, roles, definitions, webhooks and quotas are all as current as the objects.

use coracle_object::{Reason, Status};
use coracle_registry::Verb;
use coracle_store::Revision;

use crate::Server;
use crate::query::Query;
use crate::route::Route;

impl Server {
    /// Gives the reason if it could not. Much can be answered all the same, so that is no refusal yet.
    pub(crate) async fn catch_up(&self, route: &Route<'_>, query: &Query<'_>) -> Option<Status> {
        let store = self.registry.store();
        if !store.is_shared() {
            None
        } else if route.is_watch() && !store.is_writable() {
            // It would be silent. After this status a client tries again from where it was, perhaps elsewhere.
            Some(Status::new(Reason::TooManyRequests, "this server is out of touch with etcd").retry_after(1))
        } else if reads_the_present(route, query, store.revision()) {
            Box::pin(self.registry.catch_up()).await.err()
        } else {
            None
        }
    }
}

fn reads_the_present(route: &Route<'_>, query: &Query<'_>, reached: Revision) -> bool {
    match route {
        Route::Resource(_) => {
            let is_read = matches!(route.verb(), Some(Verb::Get | Verb::List | Verb::Watch));
            let is_reached = query.text("resourceVersion").parse().is_ok_and(|asked: Revision| asked <= reached);
            !(is_read && is_reached && query.text("continue").is_empty())
        }
        Route::Other { path, .. } => ["/api", "/coracle", "/openapi", "/readyz"].iter().any(|it| path.starts_with(it)),
    }
}
