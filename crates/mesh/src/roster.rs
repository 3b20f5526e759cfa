//! The proxies that are connected, what each has acknowledged, and the calls that were refused.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use coracle_object::Text;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tonic::Status;

use crate::caller::Caller;
use crate::feed::{Feed, Position, Type};
use crate::flaws::brief;

const MOST_STREAMS_OF_A_TOKEN: usize = 8;
const MOST_REFUSALS: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct Roster(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    last_number: u64,
    proxies: BTreeMap<u64, Arc<Mutex<Proxy>>>,
    streams_of_token: HashMap<Text, usize>,
    /// Oldest first.
    refusals: VecDeque<Refusal>,
}

struct Proxy {
    id: String,
    identity: String,
    node: Option<Text>,
    address: SocketAddr,
    since: String,
    /// By [`Type`].
    progress: [Option<Progress>; 2],
}

#[derive(Default)]
struct Progress {
    is_wildcard: bool,
    sent: Option<Position>,
    acknowledged: Option<Position>,
    is_waited_for: bool,
    is_last_refused: bool,
    refusals: u64,
    last_refusal: Option<String>,
}

#[derive(Serialize)]
struct Refusal {
    time: String,
    address: SocketAddr,
    identity: Option<String>,
    reason: String,
    count: u64,
}

fn now() -> String {
    format!("{:.0}", coracle_clock::wall_time())
}

impl Roster {
    pub(crate) fn seat(&self, caller: &Caller) -> Result<Seat, Status> {
        let (token, identity, node) = (caller.credential(), caller.identity().to_string(), caller.node());
        let mut entries = self.0.lock();
        let streams = entries.streams_of_token.entry(token.clone()).or_default();
        if *streams == MOST_STREAMS_OF_A_TOKEN {
            return Err(Status::resource_exhausted(format!("its token already has {streams} streams")));
        }
        *streams += 1;
        entries.last_number += 1;
        let proxy =
            Proxy { id: String::new(), identity, node, address: caller.address, since: now(), progress: [None, None] };
        let (number, proxy) = (entries.last_number, Arc::new(Mutex::new(proxy)));
        entries.proxies.insert(number, proxy.clone());
        Ok(Seat { roster: self.clone(), number, token, proxy })
    }

    /// One that repeats is counted, so that a caller in a loop does not crowd out the rest.
    pub(crate) fn note_refusal(&self, address: SocketAddr, caller: Option<&Caller>, status: &Status) {
        let (identity, reason) = (caller.map(|it| it.identity().to_string()), brief(status.message()).to_owned());
        let refusals = &mut self.0.lock().refusals;
        let is_same =
            |old: &Refusal| (old.address.ip(), &old.identity, &old.reason) == (address.ip(), &identity, &reason);
        let earlier = refusals.iter().position(is_same).and_then(|at| refusals.remove(at)).map_or(0, |old| old.count);
        if refusals.len() == MOST_REFUSALS {
            refusals.pop_front();
        }
        refusals.push_back(Refusal { time: now(), address, identity, reason, count: earlier + 1 });
    }

    pub(crate) fn report(&self, feed: &Feed) -> Value {
        let [addresses, authorizations] =
            feed.read().each_ref().map(|log| json!({ "count": log.len(), "version": log.head() }));
        let entries = self.0.lock();
        let proxies = entries.proxies.values().map(|proxy| {
            let Proxy { id, identity, node, address, since, progress } = &*proxy.lock();
            let [addresses, authorizations] = progress.each_ref().map(|it| it.as_ref().map(Progress::report));
            json!({
                "id": id, "identity": identity, "node": node, "address": address, "since": since,
                "addresses": addresses, "authorizations": authorizations,
            })
        });
        json!({
            "addresses": addresses, "authorizations": authorizations,
            "proxies": proxies.collect::<Value>(), "refusals": entries.refusals,
        })
    }
}

impl Progress {
    fn report(&self) -> Value {
        let state = match self {
            Self { is_last_refused: true, .. } => "Refused",
            Self { is_waited_for: true, .. } | Self { sent: None, .. } => "Waiting",
            _ => "Acknowledged",
        };
        json!({
            "state": state, "onDemand": !self.is_wildcard, "sent": self.sent, "acknowledged": self.acknowledged,
            "refusals": self.refusals, "lastRefusal": self.last_refusal,
        })
    }
}

/// A proxy is on the roster for as long as this is held.
pub(crate) struct Seat {
    roster: Roster,
    number: u64,
    token: Text,
    proxy: Arc<Mutex<Proxy>>,
}

impl Seat {
    /// Its own word for its node counts only if its token names none.
    pub(crate) fn introduce(&self, id: &str, node: Option<&str>) {
        let mut proxy = self.proxy.lock();
        (proxy.id, proxy.node) = (id.into(), proxy.node.take().or(node.map(Text::new)));
    }

    pub(crate) fn subscribed(&self, type_: Type, is_wildcard: bool) {
        self.note(type_, |progress| progress.is_wildcard = is_wildcard);
    }

    pub(crate) fn sent(&self, type_: Type, position: Position) {
        self.note(type_, |progress| (progress.sent, progress.is_waited_for) = (Some(position), true));
    }

    pub(crate) fn answered(&self, type_: Type, position: Position, is_last: bool, refusal: Option<&str>) {
        self.note(type_, |progress| {
            (progress.is_waited_for, progress.is_last_refused) = (!is_last, refusal.is_some());
            match refusal {
                Some(why) => (progress.refusals, progress.last_refusal) = (progress.refusals + 1, Some(why.into())),
                None => progress.acknowledged = Some(position),
            }
        });
    }

    fn note(&self, type_: Type, change: impl FnOnce(&mut Progress)) {
        change(self.proxy.lock().progress[type_ as usize].get_or_insert_default());
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut entries = self.roster.0.lock();
        entries.proxies.remove(&self.number);
        if let Some(streams) = entries.streams_of_token.remove(&self.token).filter(|streams| *streams > 1) {
            entries.streams_of_token.insert(self.token.clone(), streams - 1);
        }
    }
}
