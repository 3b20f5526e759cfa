//! What it takes to believe a signed token: keys, signatures, and the rules by which another issuer's claims become a
//! user. It also chooses the algorithms of TLS. Nothing here does I/O.

mod configuration;
mod issuer;
mod jwt;
mod public_key;
mod signing_key;
mod tls;

pub use configuration::{Anonymous, Authentication, Configuration};
pub use issuer::Issuer;
pub use jwt::{Jwt, detached_signature};
pub use public_key::{KeyError, PublicKey};
pub use signing_key::SigningKey;
pub use tls::tls_provider;
