//! The autoscaler's way to aggregated API servers, and to kubelets.

use std::sync::Arc;

use coracle_controllers::MetricsApis;
use coracle_object::Value;
use coracle_object::selector::LabelSelector;
use coracle_policy::User;
use coracle_registry::CallError;
use coracle_server::{Aggregator, Nodes};
use futures_util::future::BoxFuture;

pub(crate) struct Sources(pub(crate) Arc<Aggregator>, pub(crate) Nodes);

impl MetricsApis for Sources {
    fn is_available(&self, path: &str) -> bool {
        self.0.is_available(path)
    }

    fn get<'a>(&'a self, user: &'a User, path: &'a str) -> BoxFuture<'a, Result<Value, CallError>> {
        Box::pin(self.0.get_as(user, path))
    }

    fn measure<'a>(&'a self, namespace: &'a str, pods: &'a LabelSelector) -> BoxFuture<'a, Option<Value>> {
        Box::pin(self.1.pod_metrics(namespace, pods))
    }
}
