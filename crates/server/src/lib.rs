//! The API over the network. A request is routed, authenticated, queued, authorized and then handed to the registry;
//! what comes back is presented in the form that the client asked for.

mod aggregation;
mod audit;
mod authenticate;
mod body;
mod connection;
mod controls;
mod cork;
mod currency;
mod deadline;
mod discovery;
mod entity_tag;
mod fairness;
mod faults;
mod gzip;
mod handle;
mod health;
mod issuer;
mod metrics;
mod negotiate;
mod nodes;
mod openapi;
mod present;
mod query;
mod relay;
mod resource;
mod response;
mod route;
#[cfg(test)]
mod testing;
mod tls;
mod upgrade;
mod version;
mod websocket;

use std::sync::Arc;

pub use aggregation::{Aggregator, monitor};
pub use audit::{Audit, AuditLog, AuditPolicy, Rotation};
pub use authenticate::FrontProxy;
pub use connection::serve;
pub use controls::Steering;
use coracle_identity::Anonymous;
use coracle_registry::Registry;
pub use fairness::{Concurrency, Fairness};
pub use faults::{Armed, Fault, Faults, WatchFault};
pub use metrics::Requests;
pub use nodes::Nodes;
pub use tls::{ServingCertificate, Tls, TlsError};

/// All that a request may need.
pub struct Server {
    pub registry: Arc<Registry>,
    pub aggregator: Arc<Aggregator>,
    pub nodes: Nodes,
    pub tls: Tls,
    pub anonymous: Anonymous,
    pub fairness: Fairness,
    pub audit: Option<Arc<Audit>>,
    pub requests: Requests,
    pub steering: Box<dyn Steering>,
    /// `None` unless the cluster has test controls.
    pub faults: Option<Arc<Faults>>,
}
