//! Coracle's own routes, under `/coracle/v1/`: the clock, faults, the mesh and snapshots.

use std::time::Duration;

use bytes::Bytes;
use coracle_object::{Reason, Status};
use coracle_policy::rbac::{Access, Resource, Target};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::RequestBody;
use crate::faults::{Armed, Fault, Faults};
use crate::handle::{Call, method_not_allowed};
use crate::response::{self, Response};
use crate::version;

pub(crate) const PREFIX: &str = "/coracle/v1/";
const UPLOAD_BYTES: usize = 1 << 30;
const UPLOAD_TIME: Duration = Duration::from_secs(600);

/// What only the owner of the controllers can do.
pub trait Steering: Send + Sync {
    fn advance(&self, by: Duration) -> BoxFuture<'_, Result<(), Status>>;

    fn save(&self) -> BoxStream<'static, Result<Bytes, Status>>;

    /// Gives the snapshot's notes.
    fn restore(&self, snapshot: Bytes) -> BoxFuture<'_, Result<Vec<String>, Status>>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Advance {
    advance_seconds: f64,
}

impl Call<'_> {
    pub(crate) async fn serve_control(&self, path: &[&str], body: &mut RequestBody) -> Result<Response, Status> {
        let registry = &self.server.registry;
        match (&self.head.method, path) {
            // This is how coracle's own commands tell that a cluster is coracle's.
            (&Method::GET, ["version"]) => Ok(version::version()),
            (&Method::GET, ["clock"]) => Ok(self.clock()),
            (&Method::POST, ["clock"]) => {
                self.faults()?;
                let Advance { advance_seconds } = parse(&body.read().await?)?;
                let by = Duration::try_from_secs_f64(advance_seconds).map_err(Status::bad_request)?;
                self.server.steering.advance(by).await.map(|()| self.clock())
            }
            (&Method::GET, ["faults"]) => Ok(listed(&self.faults()?.list())),
            (&Method::POST, ["faults"]) => {
                let (faults, fault) = (self.faults()?, parse::<Fault>(&body.read().await?)?);
                let armed = faults.add(fault, &registry.catalog())?;
                let mut response = reply(201, &shown(&armed));
                response::add_warnings(&mut response, armed.fault.warning(&registry.catalog()).as_slice());
                Ok(response)
            }
            (&Method::DELETE, ["faults"]) => Ok(listed(&self.faults()?.clear(None))),
            (&Method::DELETE, ["faults", id]) => {
                let faults = self.faults()?;
                let removed = id.parse().ok().map(|id| faults.clear(Some(id))).filter(|all| !all.is_empty());
                let missing = || Status::new(Reason::NotFound, format_args!("there is no fault {id:?}"));
                removed.map(|removed| listed(&removed)).ok_or_else(missing)
            }
            (&Method::GET, ["mesh"]) => {
                let off = || Status::new(Reason::NotFound, "this cluster was started without --mesh-listen");
                let mesh = registry.settings().mesh.as_ref().ok_or_else(off)?;
                Ok(response::whole(200, "application/json", mesh.report() + "\n"))
            }
            (&Method::GET, ["snapshot"]) => {
                self.require_everywhere("list").await?;
                self.require_current()?;
                Ok(response::streamed("application/gzip", self.server.steering.save()))
            }
            (&Method::PUT, ["snapshot"]) => {
                self.require_everywhere("*").await?;
                let notes = self.server.steering.restore(body.read_within(UPLOAD_BYTES, UPLOAD_TIME).await?).await?;
                Ok(reply(200, &json!({ "notes": notes })))
            }
            (_, ["version" | "clock" | "faults" | "mesh" | "snapshot"] | ["faults", _]) => Err(method_not_allowed()),
            _ => Ok(response::no_such_page()),
        }
    }

    fn clock(&self) -> Response {
        let clock = self.server.registry.clock();
        reply(200, &json!({ "now": format!("{:.0}", clock.now()), "leadSeconds": clock.lead().as_secs_f64() }))
    }

    fn faults(&self) -> Result<&Faults, Status> {
        let off = || Status::new(Reason::Forbidden, "this cluster was started without --test-controls");
        self.server.faults.as_deref().ok_or_else(off)
    }

    /// Many a role for monitoring may get every URL, and must not gain every Secret by that.
    async fn require_everywhere(&self, verb: &str) -> Result<(), Status> {
        let all = Resource { group: "*", resource: "*", ..Resource::default() };
        let access = Access { verb, target: Target::Resource(all) };
        self.server.registry.decide(self.user, &access).await.enforce(self.user, &access)
    }
}

fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(body).map_err(Status::bad_request)
}

fn reply(code: u16, content: &Value) -> Response {
    response::whole(code, "application/json", format!("{content}\n"))
}

fn shown(armed: &Armed) -> Value {
    json!({ "id": armed.id, "hits": armed.hits(), "fault": armed.fault })
}

fn listed(all: &[std::sync::Arc<Armed>]) -> Response {
    reply(200, &json!({ "items": all.iter().map(|armed| shown(armed)).collect::<Value>() }))
}
