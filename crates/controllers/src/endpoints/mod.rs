//! Publishes where a Service's pods are: as Endpoints, as EndpointSlices, and as slices that mirror others' Endpoints.

mod api_server;
mod backend;
mod ledger;
mod lists;
mod mirroring;
mod packing;
mod services;
mod slices;
mod subsets;
#[cfg(test)]
mod testing;

pub use api_server::api_server_endpoints;
pub use lists::endpoints;
pub use mirroring::endpoint_slice_mirroring;
pub use slices::endpoint_slices;

const HEADLESS: &str = "service.kubernetes.io/headless";
const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
