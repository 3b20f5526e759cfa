//! Exec, attach and port forwarding. A kubelet speaks SPDY and the older WebSocket protocols, and those pass through as
//! bytes. kubectl's two WebSocket protocols end here.

use std::net::IpAddr;

use coracle_object::Status;
use coracle_outbound::read_body;
use coracle_registry::{CallError, Destination};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;

use super::{Errand, Nodes, command, tunnel};
use crate::handle::Call;
use crate::response::Response;
use crate::{relay, websocket};

const STREAM_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
const REFUSAL_BYTES: usize = 64 << 10;

impl Call<'_> {
    pub(crate) async fn stream(&self, verb: &str, to: Destination, client: IpAddr) -> Result<Response, Status> {
        let (nodes, offered) = (&self.server.nodes, websocket::offered(&self.head.headers));
        let tunnelled = Vec::from_iter(offered.iter().filter_map(|protocol| protocol.strip_prefix(tunnel::PREFIX)));
        if verb == "portforward" && !tunnelled.is_empty() {
            let reply = nodes.ask(&to, for_spdy(&tunnelled)?).await.map_err(Status::internal)?;
            if reply.status() != StatusCode::SWITCHING_PROTOCOLS {
                return self.pass_back_upgrade(reply);
            }
            let chosen = reply.headers().get(STREAM_PROTOCOL).and_then(|protocol| protocol.to_str().ok());
            let chosen = chosen.map(|protocol| format!("{}{protocol}", tunnel::PREFIX));
            let far = socket_of(reply).await.map_err(Status::internal)?;
            return websocket::accept(self.head, chosen.as_deref(), |near| tunnel::carry(near, far));
        } else if verb != "portforward" && offered.contains(&command::PROTOCOL) {
            let nodes = nodes.clone();
            let translate = async move |near| command::translate(near, nodes.open_command(&to).await, &to).await;
            return websocket::accept(self.head, Some(command::PROTOCOL), translate);
        }
        let headers = relay::passed_on(self.head, client, self.server.tls.front_proxy());
        if !headers.contains_key(header::UPGRADE) {
            return Err(Status::bad_request("Upgrade request required"));
        }
        let reply = nodes.ask(&to, Errand::new(self.head.method.clone(), without_body(headers))).await;
        self.pass_back_upgrade(reply.map_err(Status::internal)?)
    }

    /// A reply that neither changes protocol nor refuses could lead the client anywhere.
    pub(super) fn pass_back_upgrade(&self, reply: http::Response<Incoming>) -> Result<Response, Status> {
        match reply.status().as_u16() {
            101 | 400.. => Ok(relay::passed_back(self.head, reply)),
            code => Err(Status::internal(format_args!("invalid upgrade response: status code {code}"))),
        }
    }
}

impl Nodes {
    async fn open_command(&self, destination: &Destination) -> Result<TokioIo<Upgraded>, Status> {
        let reply = self.ask(destination, for_spdy(&[command::AT_KUBELET])?).await.map_err(Status::internal)?;
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            return socket_of(reply).await.map_err(Status::internal);
        }
        let why = read_body(reply, REFUSAL_BYTES).await.map_err(Status::internal)?;
        Err(Status::internal(format_args!("unable to upgrade connection: {}", String::from_utf8_lossy(&why).trim())))
    }
}

fn for_spdy(protocols: &[&str]) -> Result<Errand, Status> {
    let upgrade = [(header::CONNECTION, "Upgrade"), (header::UPGRADE, "SPDY/3.1")];
    let headers = upgrade.into_iter().chain(protocols.iter().map(|protocol| (STREAM_PROTOCOL, *protocol)));
    let headers = headers.map(|(name, value)| Ok((name, HeaderValue::from_str(value).map_err(Status::bad_request)?)));
    Ok(Errand::new(Method::POST, headers.collect::<Result<_, Status>>()?))
}

fn without_body(mut headers: HeaderMap) -> HeaderMap {
    headers.remove(header::CONTENT_LENGTH);
    headers
}

async fn socket_of(reply: http::Response<Incoming>) -> Result<TokioIo<Upgraded>, CallError> {
    hyper::upgrade::on(reply).await.map(TokioIo::new).map_err(|why| CallError(why.to_string()))
}
