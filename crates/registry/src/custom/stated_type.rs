//! A built-in object may leave out its `apiVersion` and `kind`. A custom one may not.

use coracle_api::AnyObject;
use coracle_object::{Map, Problem, Qualified, Status};

use crate::{Endpoint, Served};

impl Served {
    /// Upstream's refusal depends on what is wrong, and on whether a patch made it so.
    pub(crate) fn require_type(&self, endpoint: &Endpoint, object: &Map, is_patched: bool) -> Result<(), Status> {
        let (stated, wanted) = (AnyObject::of(object), endpoint.type_.meta());
        let (api_version, kind) = (*stated.api_version(), *stated.kind());
        let problem = match is_patched {
            _ if endpoint.type_.message().is_some() => return Ok(()),
            true if kind.is_empty() => Problem::invalid("patch", "", "Object 'Kind' is missing"),
            false if kind.is_empty() => {
                return Err(Status::bad_request("the object is unrecognized: Object 'Kind' is missing"));
            }
            false if api_version != wanted.api_version => {
                let wanted = wanted.api_version;
                let why = format!(
                    "the API version in the data ({api_version}) does not match the expected API version ({wanted})"
                );
                return Err(Status::bad_request(why));
            }
            _ if kind != wanted.kind => Problem::invalid("kind", kind, format!("must be {}", wanted.kind)),
            _ if api_version != wanted.api_version => {
                Problem::invalid("apiVersion", api_version, format!("must be {}", wanted.api_version))
            }
            _ => return Ok(()),
        };
        Err(Status::invalid(Qualified { name: kind, group: self.group() }, &stated.metadata().name(), &[problem]))
    }
}
