//! What proxies are to know, in the order in which it last changed.
//!
//! A resource is in a log once, at the position of its last change. So a proxy needs no queue: it has a position, and
//! however far behind it falls, it is owed each resource at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_object::{Text, text};
use foldhash::{HashMap, HashSet};
use parking_lot::{RwLock, RwLockReadGuard};
use prost::Message;
use ring::digest::{SHA256, digest};
use tokio::sync::watch;

use crate::wire::security::{self, Authorization};
use crate::wire::workload::{self, Address, Service, Workload};
use crate::wire::{discovery, from_octets};

/// A proxy that has missed more removals than this has to connect again, and say what it holds.
const MOST_REMOVALS: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Address,
    Authorization,
}

impl Type {
    pub const ALL: [Self; 2] = [Self::Address, Self::Authorization];

    pub fn url(self) -> &'static str {
        match self {
            Self::Address => workload::TYPE_URL,
            Self::Authorization => security::TYPE_URL,
        }
    }

    pub fn at(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|type_| type_.url() == url)
    }
}

pub(crate) struct Resource {
    pub(crate) type_: Type,
    pub(crate) name: Text,
    /// A hash of its content, so that every replica and every run agrees on it.
    pub(crate) version: Text,
    /// What else a proxy may ask for it by: `NETWORK/ADDRESS`, its node, and the services that it is behind.
    pub(crate) topics: Box<[Text]>,
    /// As a field of a response. Messages in protobuf join end to end, so all responses share these bytes.
    pub(crate) encoded: Box<[u8]>,
}

pub(crate) fn node_topic(node: &str) -> Text {
    text!("node {node}")
}

fn address_topic(network: &str, octets: &[u8]) -> Option<Text> {
    from_octets(octets).map(|address| text!("{network}/{address}"))
}

impl Resource {
    fn new(type_: Type, name: &str, topics: Box<[Text]>, content: &impl Message) -> Self {
        let value = content.encode_to_vec();
        let hash = digest(&SHA256, &value).as_ref().first_chunk().copied().unwrap_or_default();
        let version = text!("{:016x}", u64::from_be_bytes(hash));
        let content = Some(discovery::Any { type_url: type_.url().into(), value: value.into() });
        let resources = vec![discovery::Resource { version: version.to_string(), content, name: name.into() }];
        let encoded = discovery::Response { resources, ..Default::default() }.encode_to_vec().into();
        Self { type_, name: name.into(), version, topics, encoded }
    }
}

impl From<Workload> for Resource {
    fn from(workload: Workload) -> Self {
        // A workload on its node's network does not own its address.
        let own = workload.addresses.iter().filter(|_| workload.network_mode() == workload::NetworkMode::Standard);
        let topics = own
            .filter_map(|octets| address_topic(&workload.network, octets))
            .chain(workload.services.keys().map(Text::new))
            .chain((!workload.node.is_empty()).then(|| node_topic(&workload.node)));
        let (name, topics) = (workload.uid.clone(), topics.collect());
        Self::new(Type::Address, &name, topics, &Address { workload: Some(workload), service: None })
    }
}

impl From<Service> for Resource {
    fn from(service: Service) -> Self {
        let topics = service.addresses.iter().filter_map(|it| address_topic(&it.network, &it.address)).collect();
        let name = format!("{}/{}", service.namespace, service.hostname);
        Self::new(Type::Address, &name, topics, &Address { workload: None, service: Some(service) })
    }
}

impl From<Authorization> for Resource {
    fn from(policy: Authorization) -> Self {
        Self::new(Type::Authorization, &policy.key(), Box::default(), &policy)
    }
}

/// No name is in both.
#[derive(Default)]
pub(crate) struct Edits {
    pub(crate) resources: Vec<Resource>,
    pub(crate) removed: Vec<(Type, Text)>,
}

/// A count of the changes to one log.
pub(crate) type Position = u64;

#[derive(Default)]
pub(crate) struct Log {
    live: BTreeMap<Position, Arc<Resource>>,
    removed: BTreeMap<Position, Text>,
    /// Where each name is, in one of those two.
    positions: HashMap<Text, Position>,
    by_topic: BTreeSet<(Text, Position)>,
    head: Position,
    /// Removals up to here are no longer known.
    horizon: Position,
}

impl Log {
    pub(crate) fn head(&self) -> Position {
        self.head
    }

    pub(crate) fn len(&self) -> usize {
        self.live.len()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Resource>> {
        self.live.get(self.positions.get(name)?)
    }

    pub(crate) fn about(&self, topic: &Text) -> impl Iterator<Item = &Arc<Resource>> + use<'_> {
        let entries = self.by_topic.range((topic.clone(), 0)..=(topic.clone(), Position::MAX));
        entries.filter_map(|(_, position)| self.live.get(position))
    }

    pub(crate) fn changed_after(&self, position: Position) -> impl Iterator<Item = &Arc<Resource>> {
        self.live.range(position + 1..).map(|(_, resource)| resource)
    }

    /// `None` if that is too long ago.
    pub(crate) fn removed_after(&self, position: Position) -> Option<impl Iterator<Item = &Text>> {
        (position >= self.horizon).then(|| self.removed.range(position + 1..).map(|(_, name)| name))
    }

    /// Empties the place that `name` had, and gives it the next one.
    fn advance(&mut self, name: &Text) -> Position {
        self.head += 1;
        if let Some(old) = self.positions.insert(name.clone(), self.head) {
            self.removed.remove(&old);
            for topic in self.live.remove(&old).iter().flat_map(|resource| &resource.topics) {
                self.by_topic.remove(&(topic.clone(), old));
            }
        }
        self.head
    }

    fn put(&mut self, resource: Resource) {
        if self.get(&resource.name).is_none_or(|known| known.version != resource.version) {
            let position = self.advance(&resource.name);
            self.by_topic.extend(resource.topics.iter().map(|topic| (topic.clone(), position)));
            self.live.insert(position, Arc::new(resource));
        }
    }

    fn remove(&mut self, name: Text) {
        let position = self.advance(&name);
        self.removed.insert(position, name);
        if self.removed.len() > MOST_REMOVALS
            && let Some((position, oldest)) = self.removed.pop_first()
        {
            self.positions.remove(&oldest);
            self.horizon = position;
        }
    }
}

/// By [`Type`].
type Logs = [Log; 2];

#[derive(Default)]
pub(crate) struct Feed {
    logs: RwLock<Logs>,
    news: watch::Sender<()>,
}

impl Feed {
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Logs> {
        self.logs.read()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// All at once, so that no proxy sees a workload without the policies that it names.
    pub(crate) fn publish(&self, Edits { resources, removed }: Edits) {
        let mut logs = self.logs.write();
        let before = logs.each_ref().map(Log::head);
        resources.into_iter().for_each(|resource| logs[resource.type_ as usize].put(resource));
        removed.into_iter().for_each(|(type_, name)| logs[type_ as usize].remove(name));
        if logs.each_ref().map(Log::head) != before {
            drop(logs);
            self.news.send_replace(());
        }
    }

    /// Leaves just `resources`. Proxies are sent only the differences.
    pub(crate) fn replace(&self, resources: Vec<Resource>) {
        let kept: HashSet<_> = resources.iter().map(|resource| (resource.type_ as usize, &resource.name)).collect();
        let removed = (self.read().iter().flat_map(|log| log.changed_after(0)))
            .filter(|old| !kept.contains(&(old.type_ as usize, &old.name)))
            .map(|old| (old.type_, old.name.clone()))
            .collect();
        self.publish(Edits { resources, removed });
    }
}
