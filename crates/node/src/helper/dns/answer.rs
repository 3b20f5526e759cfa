//! Answers a question from the zone, or passes it on.

use std::net::SocketAddr;

use hickory_proto::op::{Edns, Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder};
use tokio::sync::{Semaphore, watch};

use super::transport::{MAX_UDP_BYTES, Transport};
use super::zone::{self, TTL, Zone};

/// Fewer than a listener takes at once, so that slow servers elsewhere cannot hold up the cluster's own names.
const MAX_FORWARDED: usize = 200;
const MAX_ALIASES: usize = 8;

type Servers = Box<dyn Fn() -> Vec<SocketAddr>>;

pub struct Resolver {
    origin: Name,
    /// `None` until the cluster has been heard from.
    zone: watch::Receiver<Option<Zone>>,
    servers: Servers,
    forwarding: Semaphore,
}

impl Resolver {
    pub fn new(zone: watch::Receiver<Option<Zone>>, servers: Servers) -> Self {
        Self { origin: zone::origin(), zone, servers, forwarding: Semaphore::new(MAX_FORWARDED) }
    }

    /// `None` for what is no question.
    pub(super) async fn answer(&self, bytes: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let request = Message::from_vec(bytes).ok().filter(|it| it.metadata.message_type == MessageType::Query)?;
        let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
        reply.metadata = Metadata::response_from_request(&request.metadata);
        reply.metadata.recursion_available = true;
        reply.queries.clone_from(&request.queries);
        if request.edns.is_some() {
            reply.edns.insert(Edns::new()).set_max_payload(MAX_UDP_BYTES);
        }
        reply.metadata.response_code = match &request.queries[..] {
            _ if request.metadata.op_code != OpCode::Query => ResponseCode::NotImp,
            [query] if !self.is_ours(query.name()) => match self.forward(bytes, transport).await {
                Some(answer) => return Some(answer),
                None => ResponseCode::ServFail,
            },
            [query] if query.query_class() == DNSClass::IN => self.resolve(query, transport, &mut reply).await,
            [_] => ResponseCode::Refused,
            _ => ResponseCode::FormErr,
        };
        // The encoder leaves out what does not fit, and marks the reply so.
        let mut encoded = Vec::new();
        let mut encoder = BinEncoder::new(&mut encoded);
        encoder.set_max_size(match transport {
            Transport::Udp => request.max_payload().min(MAX_UDP_BYTES),
            Transport::Tcp => u16::MAX,
        });
        reply.emit(&mut encoder).ok()?;
        Some(encoded)
    }

    fn records(&self, name: &Name) -> Option<Vec<RData>> {
        self.zone.borrow().as_ref()?.records(name)
    }

    /// Outside the domain, those are the names of the cluster's addresses.
    fn is_ours(&self, name: &Name) -> bool {
        self.origin.zone_of(name) || self.records(name).is_some()
    }

    async fn resolve(&self, query: &Query, transport: Transport, reply: &mut Message) -> ResponseCode {
        if self.zone.borrow().is_none() {
            return ResponseCode::ServFail;
        }
        reply.metadata.authoritative = true;
        let (mut name, wanted) = (query.name().clone(), query.query_type());
        let is_wanted = |data: &RData| wanted == RecordType::ANY || data.record_type() == wanted;
        for _ in 0..MAX_ALIASES {
            if !self.is_ours(&name) {
                return self.resolve_elsewhere(Query::query(name, wanted), transport, reply).await;
            }
            let records = self.records(&name);
            if let Some([alias @ RData::CNAME(target)]) = records.as_deref()
                && !is_wanted(alias)
            {
                reply.add_answer(Record::from_rdata(name, TTL, alias.clone()));
                name = target.0.clone();
                continue;
            }
            let code = if records.is_some() { ResponseCode::NoError } else { ResponseCode::NXDomain };
            let mut found: Vec<_> = records.into_iter().flatten().filter(is_wanted).collect();
            if found.is_empty() {
                reply.add_authority(Record::from_rdata(self.origin.clone(), TTL, zone::start_of_authority()));
            }
            // Many clients use only the first.
            fastrand::shuffle(&mut found);
            reply.add_answers(found.into_iter().map(|data| Record::from_rdata(name.clone(), TTL, data)));
            return code;
        }
        reply.answers.clear();
        ResponseCode::ServFail
    }

    /// A pod's resolver does not follow an alias by itself.
    async fn resolve_elsewhere(&self, query: Query, transport: Transport, reply: &mut Message) -> ResponseCode {
        let mut question = Message::query();
        question.metadata.recursion_desired = true;
        question.add_query(query).edns.insert(Edns::new()).set_max_payload(MAX_UDP_BYTES);
        let ask = async { Message::from_vec(&self.forward(&question.to_vec().ok()?, transport).await?).ok() };
        let Some(answer) = ask.await else { return ResponseCode::ServFail };
        reply.metadata.truncation = answer.metadata.truncation;
        reply.add_answers(answer.answers);
        answer.metadata.response_code
    }

    async fn forward(&self, question: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let _seat = self.forwarding.try_acquire().ok()?;
        for server in (self.servers)() {
            if let Some(answer) = transport.ask(server, question).await {
                return Some(answer);
            }
        }
        None
    }
}
