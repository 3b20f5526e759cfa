//! Hands each change to the watches that may want it, and to no others.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use coracle_clock::{Busy, Clock};
use coracle_object::Text;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::state::State;
use crate::{Change, CollectionId, Revision};

/// The part of a collection that a watch is woken for. Finer filters are the watcher's own work.
#[derive(Clone, Debug)]
pub enum Topic {
    All,
    Namespace(Text),
    Name(Text),
    Node(Text),
}

impl Topic {
    pub(crate) fn covers(&self, change: &Change) -> bool {
        change.sides().any(|object| match self {
            Self::All => true,
            Self::Namespace(namespace) => object.namespace() == namespace,
            Self::Name(name) => object.name() == name,
            Self::Node(node) => object.node() == node,
        })
    }
}

/// A change on its way to watchers. It is dropped when the last of them has had it.
pub struct Delivery {
    pub change: Change,
    encodings: Mutex<Vec<(Box<dyn Any + Send>, Bytes)>>,
    senders: AtomicU32,
}

impl Delivery {
    pub(crate) fn new(change: Change) -> Arc<Self> {
        Arc::new(Self { change, encodings: Mutex::default(), senders: AtomicU32::new(0) })
    }

    /// Counts one more watcher as having sent the change to its client, and gives how many did before.
    pub fn count_sender(&self) -> u32 {
        self.senders.fetch_add(1, Ordering::Relaxed)
    }

    /// The change in one form. Of all who ask for that form, only the first calls `encode`.
    pub fn encoded<Form: Any + PartialEq + Send, E>(
        &self,
        form: Form,
        encode: impl FnOnce() -> Result<Bytes, E>,
    ) -> Result<Bytes, E> {
        let mut encodings = self.encodings.lock();
        Ok(match encodings.iter().find(|(known, _)| known.downcast_ref() == Some(&form)) {
            Some((_, bytes)) => bytes.clone(),
            None => encodings.push_mut((Box::new(form), encode()?)).1.clone(),
        })
    }

    fn weight(&self) -> usize {
        self.change.sides().map(|object| object.weight()).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WatchEnded {
    #[error("the watcher fell too far behind")]
    Lagged,
    #[error("the store has closed")]
    Closed,
}

/// What one watch has yet to take.
pub(crate) struct Inbox {
    /// Changes up to this revision are not wanted.
    after: Revision,
    weight_limit: usize,
    /// If set, the cluster counts as busy while changes wait here.
    clock: Option<Clock>,
    mail: Mutex<Mail>,
}

#[derive(Default)]
struct Mail {
    deliveries: VecDeque<Arc<Delivery>>,
    weight: usize,
    busy: Option<Busy>,
    ended: Option<WatchEnded>,
    waker: Option<Waker>,
}

impl Inbox {
    pub(crate) fn new(after: Revision, weight_limit: usize, clock: Option<Clock>) -> Arc<Self> {
        Arc::new(Self { after, weight_limit, clock, mail: Mutex::default() })
    }

    pub(crate) fn push(&self, delivery: &Arc<Delivery>) {
        let mut mail = self.mail.lock();
        if mail.ended.is_some() || delivery.change.revision <= self.after {
            return;
        }
        mail.weight += delivery.weight();
        mail.deliveries.push_back(delivery.clone());
        if mail.weight > self.weight_limit {
            (mail.deliveries, mail.ended) = (VecDeque::new(), Some(WatchEnded::Lagged));
        }
        if mail.busy.is_none() {
            mail.busy = self.clock.as_ref().map(Clock::busy);
        }
        mail.waker.take().into_iter().for_each(Waker::wake);
    }

    pub(crate) fn end(&self, why: WatchEnded) {
        let mut mail = self.mail.lock();
        mail.ended.get_or_insert(why);
        mail.waker.take().into_iter().for_each(Waker::wake);
    }
}

/// The watches of one topic, by the address of their inbox.
#[derive(Default)]
pub(crate) struct Audience(BTreeMap<usize, Arc<Inbox>>);

impl Audience {
    pub(crate) fn join(&mut self, inbox: &Arc<Inbox>) {
        self.0.insert(Arc::as_ptr(inbox).addr(), inbox.clone());
    }

    fn leave(&mut self, inbox: &Arc<Inbox>) {
        self.0.remove(&Arc::as_ptr(inbox).addr());
    }

    pub(crate) fn end(&self, why: WatchEnded) {
        self.0.values().for_each(|inbox| inbox.end(why));
    }
}

/// The watches of one collection.
#[derive(Default)]
pub(crate) struct Watchers {
    of_all: HashMap<Text, Audience>,
    by_namespace: HashMap<Text, Audience>,
    by_name: HashMap<Text, Audience>,
    by_node: HashMap<Text, Audience>,
}

impl Watchers {
    fn place_of(&mut self, topic: &Topic) -> (&mut HashMap<Text, Audience>, Text) {
        match topic.clone() {
            Topic::All => (&mut self.of_all, Text::default()),
            Topic::Namespace(namespace) => (&mut self.by_namespace, namespace),
            Topic::Name(name) => (&mut self.by_name, name),
            Topic::Node(node) => (&mut self.by_node, node),
        }
    }

    pub(crate) fn join(&mut self, topic: &Topic, inbox: &Arc<Inbox>) {
        let (audiences, key) = self.place_of(topic);
        audiences.entry(key).or_default().join(inbox);
    }

    fn leave(&mut self, topic: &Topic, inbox: &Arc<Inbox>) {
        let (audiences, key) = self.place_of(topic);
        if let Some(audience) = audiences.get_mut(&key) {
            audience.leave(inbox);
            if audience.0.is_empty() {
                audiences.remove(&key);
            }
        }
    }

    pub(crate) fn deliver(&self, change: &Change, everywhere: &Audience) {
        let (Some(first), Some(last)) = (change.sides().next(), change.sides().last()) else { return };
        let audiences = [
            Some(everywhere),
            self.of_all.get(""),
            self.by_namespace.get(first.namespace()),
            self.by_name.get(first.name()),
            self.by_node.get(first.node()),
            self.by_node.get(last.node()).filter(|_| first.node() != last.node()),
        ];
        let mut delivery = None;
        for inbox in audiences.into_iter().flatten().flat_map(|audience| audience.0.values()) {
            inbox.push(delivery.get_or_insert_with(|| Delivery::new(change.clone())));
        }
    }

    fn audiences(&self) -> impl Iterator<Item = &Audience> {
        [&self.of_all, &self.by_namespace, &self.by_name, &self.by_node].into_iter().flat_map(HashMap::values)
    }

    pub(crate) fn end(&self, why: WatchEnded) {
        self.audiences().for_each(|audience| audience.end(why));
    }

    pub(crate) fn dismiss_clients(&self) {
        let inboxes = self.audiences().flat_map(|audience| audience.0.values());
        inboxes.filter(|inbox| inbox.clock.is_none()).for_each(|inbox| inbox.end(WatchEnded::Closed));
    }
}

/// Changes in revision order.
pub struct Batch {
    pub deliveries: Vec<Arc<Delivery>>,
    /// Keeps the cluster busy while the batch is worked on, if the watch was given a clock.
    pub busy: Option<Busy>,
}

/// A stream of changes. Dropping it leaves the audience.
pub struct Watch {
    pub(crate) state: Weak<RwLock<State>>,
    pub(crate) inbox: Arc<Inbox>,
    /// None at all, for a watch of every collection.
    pub(crate) topics: Vec<(CollectionId, Topic)>,
}

impl Watch {
    /// Takes waiting changes, until they weigh about `bytes`.
    pub fn poll_next(&mut self, context: &mut Context<'_>, bytes: usize) -> Poll<Result<Batch, WatchEnded>> {
        let mut mail = self.inbox.mail.lock();
        let (mut deliveries, mut taken) = (Vec::new(), 0);
        while taken < bytes
            && let Some(delivery) = mail.deliveries.pop_front()
        {
            taken += delivery.weight();
            deliveries.push(delivery);
        }
        if !deliveries.is_empty() {
            mail.weight -= taken;
            let busy =
                if mail.deliveries.is_empty() { mail.busy.take() } else { self.inbox.clock.as_ref().map(Clock::busy) };
            return Poll::Ready(Ok(Batch { deliveries, busy }));
        }
        mail.waker = Some(context.waker().clone());
        mail.ended.map_or(Poll::Pending, |ended| Poll::Ready(Err(ended)))
    }

    /// Takes all waiting changes, or waits for some.
    pub async fn next(&mut self) -> Result<Batch, WatchEnded> {
        std::future::poll_fn(|context| self.poll_next(context, usize::MAX)).await
    }

    /// The store's revision, if this watch has taken every change of its own up to there.
    pub fn caught_up_to(&self) -> Option<Revision> {
        let state = self.state.upgrade()?;
        let (state, mail) = (state.read(), self.inbox.mail.lock());
        (mail.deliveries.is_empty() && mail.ended.is_none()).then(|| state.revision.max(self.inbox.after))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(state) = self.state.upgrade() else { return };
        let mut state = state.write();
        state.everywhere.leave(&self.inbox);
        for (collection, topic) in &self.topics {
            state.collection_mut(*collection).watchers.leave(topic, &self.inbox);
        }
    }
}
