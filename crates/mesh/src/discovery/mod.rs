//! One proxy's stream of delta xDS.
//!
//! It runs only when its connection asks for more bytes, and holds no lock while it waits. So a proxy that is slow or
//! silent costs a position in the feed and the response in hand, and no other proxy waits for it.

mod framing;
mod subscription;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_object::Text;
use futures_util::stream;
use http::HeaderMap;
use http::header::{CONTENT_TYPE, HeaderValue};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tonic::Status;
use tonic::body::Body;

use self::framing::{Chunks, Requests};
use self::subscription::{Delta, Subscription};
use crate::Mesh;
use crate::caller::Caller;
use crate::feed::{Position, Type, node_topic};
use crate::flaws::brief;
use crate::roster::Seat;
use crate::wire::discovery::{Request, Response};

/// With this many responses unanswered, changes wait in the feed, where later ones take their place.
const MOST_UNANSWERED: usize = 32;
/// How long a proxy that has subscribed to one type has to subscribe to the other, so that policies can go first.
const OPENING_TIME: Duration = Duration::from_millis(250);

struct Session {
    mesh: Arc<Mesh>,
    caller: Caller,
    seat: Seat,
    requests: Requests,
    news: watch::Receiver<()>,
    /// Until then, unless it has subscribed to both types.
    silent_until: Option<Instant>,
    node: Option<Text>,
    /// By [`Type`].
    subscriptions: [Option<Subscription>; 2],
    responses: VecDeque<Chunks>,
    last_nonce: u64,
    unanswered: VecDeque<(u64, Type, Position)>,
}

pub(crate) fn serve(mesh: &Arc<Mesh>, caller: Caller, body: Incoming) -> Result<http::Response<Body>, Status> {
    let session = Session {
        mesh: mesh.clone(),
        seat: mesh.roster.seat(&caller)?,
        caller,
        requests: Requests::new(body),
        news: mesh.feed.subscribe(),
        silent_until: None,
        node: None,
        subscriptions: Default::default(),
        responses: VecDeque::new(),
        last_nonce: 0,
        unanswered: VecDeque::new(),
    };
    let frames = stream::unfold(Some(Box::new(session)), |session| async {
        let mut session = session?;
        let (frame, session) = match session.next_chunk().await {
            Ok(Some(chunk)) => (Frame::data(chunk), Some(session)),
            Ok(None) => (trailers(&Status::ok("")), None),
            Err(status) => {
                session.mesh.roster.note_refusal(session.caller.address, Some(&session.caller), &status);
                (trailers(&status), None)
            }
        };
        Some((Ok::<_, Infallible>(frame), session))
    });
    let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    Ok(response)
}

fn trailers(status: &Status) -> Frame<Bytes> {
    let mut headers = HeaderMap::new();
    // It percent-encodes the message, after which nothing can fail.
    let _ = status.add_header(&mut headers);
    Frame::trailers(headers)
}

impl Session {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        loop {
            while let Some(response) = self.responses.front_mut() {
                // However fast a proxy reads or asks, the others get their turn.
                tokio::task::consume_budget().await;
                match response.next() {
                    Some(chunk) => return Ok(Some(chunk)),
                    None => drop(self.responses.pop_front()),
                }
            }
            let may_send = self.silent_until.is_none() && self.unanswered.len() < MOST_UNANSWERED;
            if may_send {
                self.prepare_responses()?;
            }
            if !self.responses.is_empty() {
                // A token that has expired, or whose pod has gone, is told nothing more.
                self.caller.confirm().await?;
                continue;
            }
            tokio::select! {
                biased;
                request = self.requests.next() => match request? {
                    Some(request) => self.take(request)?,
                    None => return Ok(None),
                },
                _ = self.news.changed(), if may_send => {}
                () = sleep_until(self.silent_until.unwrap_or_else(Instant::now)), if self.silent_until.is_some() => {
                    self.silent_until = None;
                }
            }
            tokio::task::consume_budget().await;
        }
    }

    fn take(&mut self, mut request: Request) -> Result<(), Status> {
        let unknown = || format!("coracle serves ztunnel's types, and not {:?}", brief(&request.type_url));
        let type_ = Type::at(&request.type_url).ok_or_else(|| Status::unimplemented(unknown()))?;
        if let Some(node) = request.node.take() {
            let name = node.metadata.as_ref().and_then(|metadata| metadata.text("NODE_NAME")).map(brief);
            self.node = name.map(node_topic);
            self.seat.introduce(brief(&node.id), name);
        }
        let nonce = request.nonce.parse().ok();
        let answered = self.unanswered.iter().position(|(own, its_type, _)| (Some(*own), *its_type) == (nonce, type_));
        if let Some((nonce, _, position)) = answered.and_then(|at| self.unanswered.remove(at)) {
            // xDS lets a client answer only the last of several.
            self.unanswered.retain(|(other, its_type, _)| *other > nonce || *its_type != type_);
            let is_last = self.unanswered.iter().all(|(_, its_type, _)| *its_type != type_);
            self.seat.answered(type_, position, is_last, request.error.as_ref().map(|error| brief(&error.message)));
        }
        if self.subscriptions.iter().all(Option::is_none) {
            self.silent_until = Some(Instant::now() + OPENING_TIME);
        }
        let subscription = self.subscriptions[type_ as usize]
            .get_or_insert_with(|| Subscription::new(&mut request, self.node.clone()));
        subscription.revise(&request, &self.mesh.feed.read()[type_ as usize])?;
        self.seat.subscribed(type_, subscription.is_wildcard());
        self.silent_until = self.silent_until.filter(|_| self.subscriptions.iter().any(Option::is_none));
        Ok(())
    }

    /// ztunnel passes over a policy that it does not have. So one comes before the workloads that name it, and goes
    /// only after them.
    fn prepare_responses(&mut self) -> Result<(), Status> {
        self.news.mark_unchanged();
        let logs = self.mesh.feed.read();
        let [addresses, policies] = Type::ALL.map(|type_| {
            self.subscriptions[type_ as usize].as_mut().map_or(Ok(None), |own| own.owed(&logs[type_ as usize]))
        });
        drop(logs);
        let (addresses, mut policies) = (addresses?, policies?);
        let withdrawn = policies.as_mut().filter(|it| addresses.is_some() && !it.removed.is_empty()).map(|policies| {
            Delta { resources: Vec::new(), removed: std::mem::take(&mut policies.removed), position: policies.position }
        });
        let policies = policies.filter(|policies| withdrawn.is_none() || !policies.resources.is_empty());
        let in_order = [(Type::Authorization, policies), (Type::Address, addresses), (Type::Authorization, withdrawn)];
        in_order.into_iter().try_for_each(|(type_, delta)| delta.map_or(Ok(()), |delta| self.queue(type_, delta)))
    }

    fn queue(&mut self, type_: Type, Delta { resources, removed, position }: Delta) -> Result<(), Status> {
        self.last_nonce += 1;
        self.unanswered.push_back((self.last_nonce, type_, position));
        self.seat.sent(type_, position);
        let (version, nonce) = (position.to_string(), self.last_nonce.to_string());
        let rest = Response { version, type_url: type_.url().into(), nonce, removed, resources: Vec::new() };
        self.responses.push_back(Chunks::new(&rest, resources)?);
        Ok(())
    }
}
