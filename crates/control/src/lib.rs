//! The thin runner under every controller, the scheduler and the simulated nodes.
//!
//! A [`Controller`] reads the store and decides; it does no I/O and never waits. The runner works in rounds: it shows
//! the controller every change, asks for a [`Plan`] for each key that is due, and performs all their actions together,
//! so that they share a sync. A round begins only when the last one's writes are visible, and so a controller needs no
//! record of what it expects to see.
//!
//! The exception is a plan that comes to wait for a webhook. Rounds go on without it, so that it holds up no other key,
//! and its own key is not planned for again until it has finished.
//!
//! A panic in a plan pauses that key, and the controller starts over without it. Any other pauses the whole controller.

mod action;
mod events;
mod label_index;
mod links;
mod peek;
mod queue;
mod runner;
pub mod testing;

pub use action::{Action, Outcome, owner_reference};
pub use coracle_kinds::Type;
use coracle_object::Text;
use coracle_store::{Change, CollectionId, Header};
pub use events::Notice;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
pub use label_index::{ObjectIndex, SelectorIndex};
pub use links::Links;
pub use peek::has_field;
pub use queue::Queue;
pub use runner::{Identity, run};

/// What a plan is made for; most often a [`Name`].
pub trait Key: Clone + Ord + std::hash::Hash + std::fmt::Debug + Send + Sync + 'static {}

impl<K: Clone + Ord + std::hash::Hash + std::fmt::Debug + Send + Sync + 'static> Key for K {}

#[expect(unused_variables, reason = "a default that does nothing still names what it is given")]
pub trait Controller: Send + 'static {
    type Key: Key;

    fn identity(&self) -> Identity;

    /// The collections whose changes it is shown. None at all stands for every one. Whenever the answer changes,
    /// the controller starts over.
    fn follows(&self) -> Vec<CollectionId>;

    /// A collection without which it has nothing to do. It is not started until that has an object.
    fn waits_for(&self) -> Option<CollectionId> {
        None
    }

    /// Forgets all that it knew, and queues every key. This runs first, and again if the controller falls too far
    /// behind. The store may already hold changes that [`Controller::observe`] has yet to be shown.
    fn start(&mut self, queue: &mut Queue<Self::Key>);

    /// Queues the keys that a change bears on. It sees every change, so it should read headers and summaries only.
    fn observe(&mut self, change: &Change, queue: &mut Queue<Self::Key>);

    /// Asked before each plan, for what cannot be read from the store. Rounds go on while it is fetched, and then the
    /// key is due again.
    fn inquire(&mut self, key: &Self::Key) -> Option<BoxFuture<'static, ()>> {
        None
    }

    fn plan(&mut self, key: &Self::Key, now: Timestamp) -> Plan;

    /// Learns that a plan waits for a webhook. Some of its writes may now be observed before it has finished.
    fn detoured(&mut self, key: &Self::Key, queue: &mut Queue<Self::Key>) {}

    /// Learns how each action of a plan went, in their order, and says what is worth an Event.
    /// If any failed, the runner queues the key again: at once if it lost a race, and otherwise after a pause.
    fn finished(
        &mut self,
        key: &Self::Key,
        outcomes: &[(Action, Outcome)],
        queue: &mut Queue<Self::Key>,
    ) -> Vec<Notice> {
        Vec::new()
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Performed together, in no order. A step that must follow another belongs in a later plan.
    pub actions: Vec<Action>,
    /// Recorded if every action succeeds.
    pub notices: Vec<Notice>,
    /// When to plan again even if nothing changes. It replaces the time that the key's last plan gave.
    pub again_at: Option<Timestamp>,
}

impl Plan {
    /// Adds an action, and a notice that is recorded if that one succeeds, however the others go.
    pub fn announce(&mut self, action: Action, notice: Notice) {
        self.notices.push(Notice { tells_of: Some(self.actions.len()), ..notice });
        self.actions.push(action);
    }
}

impl FromIterator<Action> for Plan {
    fn from_iter<I: IntoIterator<Item = Action>>(actions: I) -> Self {
        Self { actions: actions.into_iter().collect(), ..Self::default() }
    }
}

/// An object's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub namespace: Text,
    pub name: Text,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Header) -> Self {
        Self::new(object.namespace(), object.name())
    }
}
