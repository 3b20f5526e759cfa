//! The autoscaler's way to aggregated API servers.

use coracle_controllers::MetricsApis;
use coracle_object::Value;
use coracle_policy::User;
use coracle_registry::CallError;
use futures_util::future::BoxFuture;

pub(crate) struct Unconnected;

impl MetricsApis for Unconnected {
    fn get<'a>(&'a self, _: &'a User, _: &'a str) -> BoxFuture<'a, Result<Value, CallError>> {
        Box::pin(async { Err(CallError("this cluster passes no request on to an aggregated API server".into())) })
    }
}
