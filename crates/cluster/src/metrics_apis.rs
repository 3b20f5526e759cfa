//! The autoscaler's way to aggregated API servers.

use std::sync::Arc;

use coracle_controllers::MetricsApis;
use coracle_object::Value;
use coracle_policy::User;
use coracle_registry::CallError;
use coracle_server::Aggregator;
use futures_util::future::BoxFuture;

pub(crate) struct Aggregated(pub(crate) Arc<Aggregator>);

impl MetricsApis for Aggregated {
    fn is_available(&self, path: &str) -> bool {
        self.0.is_available(path)
    }

    fn get<'a>(&'a self, user: &'a User, path: &'a str) -> BoxFuture<'a, Result<Value, CallError>> {
        Box::pin(self.0.get_as(user, path))
    }
}
