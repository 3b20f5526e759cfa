//! What one proxy wants of one type, and what it is owed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use coracle_object::Text;
use foldhash::HashSet;
use tonic::Status;

use crate::feed::{Log, Position, Resource};
use crate::wire::discovery::Request;

const WILDCARD: &str = "*";
/// Of the names that a proxy has asked for, each of which counts as 64 bytes more than it is.
const MOST_NAME_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Subscription {
    is_wildcard: bool,
    /// It has been sent every change up to here that it wants. `None` until it has been answered.
    position: Option<Position>,
    /// The versions that it held when it connected, until it has been answered.
    known: HashMap<String, String>,
    /// Its node's workloads are sent unasked.
    node: Option<Text>,
    /// Names and topics.
    asked: HashSet<Text>,
    asked_bytes: usize,
    unanswered: BTreeSet<Text>,
    /// What it was sent on demand, and hears of from then on.
    held: HashSet<Text>,
}

pub(super) struct Delta {
    pub(super) resources: Vec<Arc<Resource>>,
    pub(super) removed: Vec<String>,
    /// Where it leaves the proxy.
    pub(super) position: Position,
}

fn weight(name: &str) -> usize {
    name.len() + 64
}

impl Subscription {
    /// Starts from the first request of its type, which [`Subscription::revise`] must then be given too.
    pub(super) fn new(request: &mut Request, node: Option<Text>) -> Self {
        let known = std::mem::take(&mut request.known_versions);
        let is_wildcard = request.subscribe.is_empty() || request.subscribe.iter().any(|name| name == WILDCARD);
        if !is_wildcard || request.unsubscribe.iter().any(|name| name == WILDCARD) {
            request.subscribe.extend(known.keys().cloned());
        }
        Self { is_wildcard, known, node, ..Self::default() }
    }

    pub(super) fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    pub(super) fn revise(&mut self, request: &Request, log: &Log) -> Result<(), Status> {
        for name in request.subscribe.iter().map(Text::new) {
            if name == WILDCARD {
                self.position = self.position.filter(|_| self.is_wildcard);
                self.is_wildcard = true;
                continue;
            }
            self.asked_bytes += if self.asked.insert(name.clone()) { weight(&name) } else { 0 };
            if self.asked_bytes > MOST_NAME_BYTES {
                return Err(Status::resource_exhausted("the names that it asks for are over 16 MiB: subscribe to *"));
            }
            self.unanswered.insert(name);
        }
        for name in request.unsubscribe.iter().map(Text::new) {
            self.is_wildcard &= name != WILDCARD;
            if self.asked.remove(&name) {
                self.asked_bytes -= weight(&name);
                self.unanswered.remove(&name);
                self.release(&name, log);
            }
        }
        Ok(())
    }

    /// Lets go of what was held only for the sake of `name`.
    fn release(&mut self, name: &Text, log: &Log) {
        let found = Vec::from_iter(log.get(name).into_iter().chain(log.about(name)));
        let behind = found.iter().flat_map(|resource| log.about(&resource.name));
        for resource in found.iter().copied().chain(behind) {
            if !self.wants(resource) {
                self.held.remove(&resource.name);
            }
        }
    }

    fn wants(&self, resource: &Resource) -> bool {
        let is_wanted =
            |topic| self.asked.contains(topic) || self.held.contains(topic) || self.node.as_ref() == Some(topic);
        self.asked.contains(&resource.name) || resource.topics.iter().any(is_wanted)
    }

    /// `None` if there is nothing to say. The first answer is whole, since ztunnel starts to serve once it has it.
    pub(super) fn owed(&mut self, log: &Log) -> Result<Option<Delta>, Status> {
        let (since, known) = (self.position.replace(log.head()), std::mem::take(&mut self.known));
        let lost = || Status::aborted("it has missed too many removals, and must say again what it holds");
        let removals = since.map(|since| log.removed_after(since).ok_or_else(lost)).transpose()?.into_iter().flatten();
        let removals = removals.filter(|name| self.held.remove(*name) || self.is_wildcard).map(Text::as_str);
        let mut removed: BTreeSet<&str> = removals.collect();
        // ztunnel waits until the very name that it asked for comes back, and an address is the name of nothing.
        let asked = std::mem::take(&mut self.unanswered);
        let to_account_for = asked.iter().map(Text::as_str).chain(known.keys().map(String::as_str));
        removed.extend(to_account_for.filter(|name| log.get(name).is_none()));

        let mut resources: Vec<_> = match self.is_wildcard {
            true if asked.is_empty() || since.is_none() => log.changed_after(since.unwrap_or(0)).cloned().collect(),
            _ => self.on_demand(&asked, since, log),
        };
        resources.retain(|resource| known.get(resource.name.as_str()).is_none_or(|held| *held != resource.version));
        let is_news = since.is_none() || !resources.is_empty() || !removed.is_empty();
        let removed = removed.into_iter().map(String::from).collect();
        Ok(is_news.then_some(Delta { resources, removed, position: log.head() }))
    }

    fn on_demand(&mut self, asked: &BTreeSet<Text>, since: Option<Position>, log: &Log) -> Vec<Arc<Resource>> {
        let changed = since.into_iter().flat_map(|since| log.changed_after(since));
        let changed = changed.filter(|it| self.is_wildcard || self.held.contains(&it.name) || self.wants(it));
        let topics = asked.iter().chain(self.node.as_ref().filter(|_| since.is_none()));
        let named = topics.flat_map(|name| log.get(name).into_iter().chain(log.about(name)));
        let (mut due, mut found) = (Vec::from_iter(changed.chain(named)), BTreeMap::new());
        while let Some(resource) = due.pop() {
            // A service is of no use without the workloads behind it.
            if self.held.insert(resource.name.clone()) {
                due.extend(log.about(&resource.name));
            }
            found.insert(&resource.name, resource.clone());
        }
        found.into_values().collect()
    }
}
