//! OpenID discovery, by which other programs check service accounts' tokens for themselves.

use std::net::SocketAddr;

use coracle_object::url::Url;
use coracle_object::{Map, Status, Value, json, map, text};
use coracle_registry::AccountIssuer;
use http::{HeaderValue, header};

use crate::response::{self, Response};

const DESCRIPTION: &str = "/.well-known/openid-configuration";
const KEYS: &str = "/openid/v1/jwks";

/// An issuer whose name is not an HTTPS URL cannot be discovered, and has none.
pub(crate) fn paths(issuer: &AccountIssuer) -> &'static [&'static str] {
    if Url::parse(&issuer.name).is_some_and(|url| url.is_plain_https()) { &[DESCRIPTION, KEYS] } else { &[] }
}

/// `address` is where the client reached this server.
pub(crate) fn serve(issuer: &AccountIssuer, path: &str, address: SocketAddr) -> Result<Response, Status> {
    Ok(match paths(issuer).iter().find(|known| **known == path.trim_end_matches('/')) {
        None => response::no_such_page(),
        Some(&KEYS) => {
            let keys = Value::from_iter(issuer.public_keys()?.iter().map(|key| key.to_jwk()));
            public("application/jwk-set+json", map! { "keys": keys })
        }
        Some(_) => public("application/json", description(issuer, address)?),
    })
}

fn description(issuer: &AccountIssuer, address: SocketAddr) -> Result<Map, Status> {
    let algorithms = std::collections::BTreeSet::from_iter(issuer.public_keys()?.iter().map(|key| key.algorithm()));
    Ok(map! {
        "issuer": issuer.name.clone(),
        "jwks_uri": issuer.keys_url.clone().unwrap_or_else(|| text!("https://{address}{KEYS}")),
        "response_types_supported": Value::from_iter(["id_token"]),
        "subject_types_supported": Value::from_iter(["public"]),
        "id_token_signing_alg_values_supported": Value::from_iter(algorithms),
    })
}

fn public(content_type: &'static str, document: Map) -> Response {
    let mut response = response::whole(200, content_type, json::to_vec(&document.into()));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("public, max-age=3600"));
    response
}
