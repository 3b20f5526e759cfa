//! Turns the cluster's objects into resources, and after a change works out only those that it bears on.
//!
//! `changes.rs` records a change and marks [`Source`]s as stale. `derive.rs` makes a source's resources from what is
//! recorded. Neither does I/O.

mod changes;
mod derive;
mod front;
mod inputs;
mod member;
mod slice;
mod waypoints;

use coracle_api::core::v1::shape::Pod;
use coracle_control::{Links, Name, ObjectIndex, SelectorIndex};
use coracle_object::Text;
use coracle_registry::Stored;
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use self::front::Front;
pub(crate) use self::inputs::Inputs;
use self::member::Member;
use self::slice::Slice;
use self::waypoints::Waypoints;
use crate::feed::{Edits, Type};
use crate::policy::Policies;
use crate::wire::workload::Locality;

/// What some resources are made from. No two sources make the same one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Source {
    Pod(Name),
    WorkloadEntry(Name),
    /// The endpoints that are written in a ServiceEntry.
    Endpoints(Name),
    Slice(Name),
    /// The services of this name in all namespaces, one of which is canonical.
    Host(Text),
    Authorization(Name),
    GuardWithPorts(Name),
    GuardOfAllPorts,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Origin {
    Service,
    ServiceEntry,
}

type FrontKey = (Origin, Name);

/// A front's claim to a hostname. The least wins.
type Claim = (Origin, Option<Timestamp>, Name);

#[derive(Default)]
pub(crate) struct Index {
    /// The store's own objects, which are decoded again when they are needed.
    pods: HashMap<Name, Stored<Pod>>,
    pod_labels: ObjectIndex,
    pods_on_node: Links<Text, Name>,
    localities: HashMap<Text, Locality>,
    entries: HashMap<Name, Member>,
    entry_labels: ObjectIndex,

    fronts: HashMap<FrontKey, Front>,
    fronts_in_namespace: Links<Text, FrontKey>,
    /// By [`Origin`].
    front_selectors: [SelectorIndex; 2],
    claims: Links<Text, Claim>,
    slices: HashMap<Name, Slice>,
    slices_of_service: Links<Name, Name>,
    slices_of_pod: Links<Name, Name>,

    policies: Policies,
    waypoints: Waypoints,
    users_of_gateway: Links<Name, Source>,

    stale: HashSet<Source>,
    made: HashMap<Source, Made>,
}

/// What was last made of a source.
#[derive(Default)]
struct Made {
    names: Box<[Text]>,
    /// Those that were looked for.
    gateways: Box<[Name]>,
}

impl Source {
    fn type_(&self) -> Type {
        match self {
            Self::Authorization(_) | Self::GuardWithPorts(_) | Self::GuardOfAllPorts => Type::Authorization,
            _ => Type::Address,
        }
    }
}

impl Index {
    /// What the changes since the last call come to. Some of the resources may be as they were.
    pub(crate) fn settle(&mut self) -> Edits {
        let mut edits = Edits::default();
        for source in std::mem::take(&mut self.stale) {
            let (resources, gateways) = self.derive(&source);
            let old = self.made.remove(&source).unwrap_or_default();
            self.users_of_gateway.relink(&source, old.gateways, gateways.iter().cloned());
            let kept: HashSet<&Text> = resources.iter().map(|resource| &resource.name).collect();
            let removed = old.names.into_iter().filter(|name| !kept.contains(name));
            edits.removed.extend(removed.map(|name| (source.type_(), name)));
            if !resources.is_empty() {
                let names = resources.iter().map(|resource| resource.name.clone()).collect();
                self.made.insert(source, Made { names, gateways: gateways.into() });
            }
            edits.resources.extend(resources);
        }
        edits
    }
}
