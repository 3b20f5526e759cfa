//! The API over the network. A request is authenticated, routed, authorized and then handed to the registry; what comes
//! back is presented in the form that the client asked for.

mod aggregation;
mod authenticate;
mod body;
mod connection;
mod deadline;
mod discovery;
mod entity_tag;
mod gzip;
mod handle;
mod health;
mod issuer;
mod negotiate;
mod openapi;
mod present;
mod query;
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
pub use authenticate::FrontProxy;
pub use connection::serve;
use coracle_identity::Anonymous;
use coracle_registry::Registry;
pub use tls::{ServingCertificate, Tls, TlsError};

/// All that a request may need.
pub struct Server {
    pub registry: Arc<Registry>,
    pub aggregator: Arc<Aggregator>,
    pub tls: Tls,
    pub anonymous: Anonymous,
}
