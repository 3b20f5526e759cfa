//! A pod's log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use coracle_api::core::v1::PodLogOptionsDraft;
use coracle_object::{Problem, Qualified, Reason, Status, time};
use coracle_outbound::{read_body, stream_body};
use coracle_registry::{Destination, Log, LogSource, Request};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use tokio_tungstenite::tungstenite::Message;

use crate::handle::Call;
use crate::response::{self, Chunks, Response};
use crate::websocket;

const TEXT: &str = "text/plain";
const BINARY: &str = "binary.k8s.io";
const BASE64: &str = "base64.binary.k8s.io";
const REFUSAL_BYTES: usize = 64 << 10;

impl Call<'_> {
    pub(super) async fn log(&self, request: &Request<'_>) -> Result<Response, Status> {
        let chunks = match self.server.registry.log(request, self.log_options(request.name)?)? {
            LogSource::Nowhere => return Ok(response::empty(StatusCode::NO_CONTENT)),
            LogSource::Kubelet(destination) => self.log_at(&destination).await?,
            LogSource::Simulated(Log { content, end }) => {
                let silence = stream::once(OptionFuture::from(end)).filter_map(|_| async { None });
                stream::iter([Ok(Bytes::from(content))]).chain(silence).boxed()
            }
        };
        if !websocket::is_asked_for(&self.head.headers) {
            return Ok(response::streamed(TEXT, chunks));
        }
        let protocol = websocket::offered(&self.head.headers).into_iter().find(|name| [BINARY, BASE64].contains(name));
        let is_text = protocol == Some(BASE64);
        let message = move |chunk| if is_text { Message::text(STANDARD.encode(chunk)) } else { Message::Binary(chunk) };
        // An empty message tells the client that the connection stands.
        let batches = stream::iter([Ok(Bytes::new())]).chain(chunks).map_ok(move |chunk| vec![message(chunk)]);
        websocket::accept(self.head, protocol, |socket| websocket::pump(socket, batches.boxed()))
    }

    async fn log_at(&self, destination: &Destination) -> Result<Chunks, Status> {
        let skips_verification = self.query.flag("insecureSkipTLSVerifyBackend") == Some(true);
        let reply = self.server.nodes.get(destination, skips_verification).await.map_err(Status::internal)?;
        let reason = match reply.status().as_u16() {
            200..=206 => return Ok(stream_body(reply).map_err(Status::internal).boxed()),
            400 => Reason::BadRequest,
            403 => Reason::Forbidden,
            404 => Reason::NotFound,
            _ => Reason::InternalError,
        };
        let why = read_body(reply, REFUSAL_BYTES).await.map_err(Status::internal)?;
        Err(Status::new(reason, String::from_utf8_lossy(&why).trim_end()))
    }

    fn log_options(&self, pod: &str) -> Result<PodLogOptionsDraft, Status> {
        let (query, mut options) = (self.query, PodLogOptionsDraft::new());
        let (tail, limit) = (query.integer("tailLines")?, query.integer("limitBytes")?);
        let (since_seconds, since_time) = (query.integer("sinceSeconds")?, query.get("sinceTime"));
        let since_time = since_time.map(|text| {
            time::parse(text).ok_or_else(|| Status::bad_request(format_args!("sinceTime must be a time, not {text:?}")))
        });
        let since_time = since_time.transpose()?;

        let at_least = |field: &str, value: Option<i64>, least| {
            value
                .filter(|value| *value < least)
                .map(|value| Problem::invalid(field, value, format!("must be at least {least}")))
        };
        let problems = [
            at_least("tailLines", tail, 0),
            at_least("limitBytes", limit, 1),
            at_least("sinceSeconds", since_seconds, 1),
            since_seconds.and(since_time).map(|_| Problem::forbidden("", "give sinceSeconds or sinceTime, not both")),
        ];
        if let problems @ [_, ..] = &Vec::from_iter(problems.into_iter().flatten())[..] {
            return Err(Status::invalid(Qualified { name: "PodLogOptions", group: "" }, pod, problems));
        }
        options.container().set(query.get("container"));
        options.follow().set(query.flag("follow"));
        options.previous().set(query.flag("previous"));
        options.timestamps().set(query.flag("timestamps"));
        options.tail_lines().set(tail);
        options.limit_bytes().set(limit);
        options.since_seconds().set(since_seconds);
        options.since_time().set(since_time);
        Ok(options)
    }
}
