//! The two kinds of policy: what ztunnel is sent for them, and what it will then decide. Nothing here does I/O.

mod authorization;
mod fields;
mod matching;
mod peers;
mod reach;

use coracle_control::{Name, SelectorIndex};
use coracle_object::selector::LabelSelector;
use coracle_store::Header;
use foldhash::HashMap;
use itertools::Itertools;

pub(crate) use self::authorization::{Translation, translate};
pub(crate) use self::fields::address_or_range;
pub(crate) use self::peers::{Peer, Peers};
pub use self::reach::{Decider, Verdict, can_reach};
use crate::flaws::Flaws;
use crate::kinds::security::Selector;
use crate::kinds::{pairs, selector_of};
use crate::names::ROOT_NAMESPACE;
use crate::wire::security::Authorization;

#[derive(Default)]
pub(crate) struct Policies {
    authorizations: HashMap<Name, Translation>,
    selectors: SelectorIndex,
    pub(crate) peers: Peers,
}

impl Policies {
    /// Gives the selectors of the workloads that may now name other policies.
    pub(crate) fn set_authorization(&mut self, name: &Name, translation: Option<Translation>) -> Vec<LabelSelector> {
        let (old, new) = (self.selectors.get(name).cloned(), translation.as_ref().and_then(|it| it.selector.clone()));
        self.selectors.set(name, new.clone());
        match translation {
            Some(translation) => self.authorizations.insert(name.clone(), translation),
            None => self.authorizations.remove(name),
        };
        if old == new { Vec::new() } else { old.into_iter().chain(new).collect() }
    }

    pub(crate) fn authorization(&self, name: &Name) -> Option<&Authorization> {
        self.authorizations.get(name)?.sent.as_ref()
    }

    fn selecting<'a>(&'a self, workload: &'a Header) -> impl Iterator<Item = Name> {
        let namespaces = [workload.namespace(), ROOT_NAMESPACE].into_iter().dedup();
        namespaces.flat_map(|namespace| self.selectors.matching_from(namespace, workload))
    }

    /// The names of the policies that a workload has to list. Those of a namespace or the mesh apply unlisted.
    pub(crate) fn listed_by(&self, workload: &Header) -> Vec<String> {
        let selecting = self.selecting(workload).map(|name| format!("{}/{}", name.namespace, name.name));
        selecting.chain(self.peers.guard_of(workload).as_ref().map(Authorization::key)).sorted().collect()
    }
}

impl Authorization {
    pub(crate) fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

fn selection(selector: &Selector, flaws: &mut Flaws) -> Option<LabelSelector> {
    let parsed = selector_of(pairs(&selector.match_labels));
    if parsed.is_none() {
        flaws.fault("spec.selector.matchLabels", "no workload can have these labels");
    }
    parsed
}
