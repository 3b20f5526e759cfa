//! PeerAuthentications. ztunnel has no such thing, so STRICT becomes a DENY of those who have no identity.

use std::collections::BTreeMap;

use coracle_control::{Links, Name, SelectorIndex};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_store::Header;
use foldhash::HashMap;

use super::{fields, selection};
use crate::flaws::Flaws;
use crate::kinds::security::{Mode, PeerAuthentication};
use crate::names::ROOT_NAMESPACE;
use crate::wire::security::{Action, Authorization, Clause, Match, Pattern, Rule, Scope, TextMatch};

#[derive(PartialEq)]
pub(crate) struct Peer {
    created: Option<Text>,
    /// Empty for the default of a namespace or of the mesh, and `None` if it is for no workload.
    pub(crate) selector: Option<LabelSelector>,
    /// `None` inherits.
    is_strict: Option<bool>,
    is_strict_at: BTreeMap<u32, bool>,
    pub(crate) flaws: Flaws,
}

impl Peer {
    pub(crate) fn of(PeerAuthentication { metadata, spec, .. }: &PeerAuthentication) -> Self {
        let mut flaws = Flaws::default();
        let mut selector = selection(&spec.selector, &mut flaws);
        let is_default = spec.selector.match_labels.is_empty();
        if !is_default && metadata.namespace == ROOT_NAMESPACE {
            flaws.gap("spec.selector", format_args!("in {ROOT_NAMESPACE} only a policy with no selector is enforced"));
            selector = None;
        }
        let is_strict = strictness("spec.mtls.mode", spec.mtls.mode, &mut flaws);
        let mut is_strict_at = BTreeMap::new();
        for (port, mtls) in &spec.port_level_mtls {
            let path = format!("spec.portLevelMtls[{port}]");
            match fields::port(port) {
                _ if is_default => flaws.fault(path, "only a policy with a selector can single out ports"),
                Some(port) => is_strict_at.extend(strictness(&path, mtls.mode, &mut flaws).map(|is| (port, is))),
                None => flaws.fault(path, "it is no port from 1 to 65535"),
            }
        }
        Self { created: metadata.creation_timestamp.clone(), selector, is_strict, is_strict_at, flaws }
    }

    pub(crate) fn is_default(&self) -> bool {
        self.selector.as_ref().is_some_and(LabelSelector::is_empty)
    }
}

fn strictness(path: &str, mode: Mode, flaws: &mut Flaws) -> Option<bool> {
    if mode == Mode::Disable {
        flaws.gap(path, "ztunnel always takes mutual TLS, so DISABLE acts as PERMISSIVE");
    }
    (mode != Mode::Unset).then_some(mode == Mode::Strict)
}

#[derive(Default)]
pub(crate) struct Peers {
    all: HashMap<Name, Peer>,
    selectors: SelectorIndex,
    /// For each namespace, those without a selector, oldest first.
    defaults: Links<Text, (Option<Text>, Name)>,
}

impl Peers {
    pub(crate) fn get(&self, name: &Name) -> Option<&Peer> {
        self.all.get(name)
    }

    /// Gives back the one that was there.
    pub(crate) fn set(&mut self, name: &Name, peer: Option<Peer>) -> Option<Peer> {
        let old = self.all.remove(name);
        if let Some(old) = &old {
            self.defaults.remove(&name.namespace, &(old.created.clone(), name.clone()));
        }
        let selector = peer.as_ref().and_then(|peer| peer.selector.clone());
        self.selectors.set(name, selector.filter(|selector| !selector.is_empty()));
        if let Some(peer) = peer {
            if peer.is_default() {
                self.defaults.insert(name.namespace.clone(), (peer.created.clone(), name.clone()));
            }
            self.all.insert(name.clone(), peer);
        }
        old
    }

    /// The one that counts among a namespace's policies without a selector.
    pub(crate) fn default_of(&self, namespace: &str) -> Option<&Name> {
        self.defaults.of(&namespace.into()).next().map(|(_, name)| name)
    }

    pub(crate) fn with_ports(&self) -> impl Iterator<Item = &Name> {
        self.all.iter().filter(|(_, peer)| !peer.is_strict_at.is_empty()).map(|(name, _)| name)
    }

    fn selecting(&self, workload: &Header) -> Option<(&Name, &Peer)> {
        let matching = self.selectors.matching(workload).filter_map(|name| self.all.get_key_value(&name));
        matching.min_by_key(|(name, peer)| (&peer.created, *name))
    }

    /// The nearest policy that states a mode, if that mode is STRICT.
    fn strict_by<'a>(&'a self, own: Option<&'a Name>, namespace: &str) -> Option<&'a Name> {
        let mut levels = [own, self.default_of(namespace), self.default_of(ROOT_NAMESPACE)].into_iter().flatten();
        let (name, is_strict) = levels.find_map(|name| Some((name, self.all.get(name)?.is_strict?)))?;
        is_strict.then_some(name)
    }

    /// What refuses plaintext to a workload, if anything does.
    pub(super) fn guard_of(&self, workload: &Header) -> Option<Authorization> {
        let own = self.selecting(workload).map(|(name, _)| name);
        own.and_then(|own| self.guard_with_ports(own))
            .or_else(|| self.strict_by(own, workload.namespace()).and(self.guard_of_all_ports()))
    }

    /// The policy that sets the mode of a port where plaintext is refused.
    pub(super) fn strict_at(&self, workload: &Header, port: u32) -> Option<&Name> {
        match self.selecting(workload) {
            Some((name, peer)) if peer.is_strict_at.contains_key(&port) => Some(name),
            own => self.strict_by(own.map(|(name, _)| name), workload.namespace()),
        }
    }

    /// All workloads that are STRICT throughout share this one.
    pub(crate) fn guard_of_all_ports(&self) -> Option<Authorization> {
        (!self.all.is_empty()).then(|| guard(ROOT_NAMESPACE, "istio_converted_static_strict".into(), Match::default()))
    }

    /// `None` unless some port differs from the rest.
    pub(crate) fn guard_with_ports(&self, name: &Name) -> Option<Authorization> {
        let is_strict = self.strict_by(Some(name), &name.namespace).is_some();
        let exceptions = self.all.get(name)?.is_strict_at.iter().filter(|(_, at_port)| **at_port != is_strict);
        let exceptions = Some(Vec::from_iter(exceptions.map(|(port, _)| *port))).filter(|ports| !ports.is_empty())?;
        let ports = match is_strict {
            true => Match { not_ports: exceptions, ..Match::default() },
            false => Match { ports: exceptions, ..Match::default() },
        };
        Some(guard(&name.namespace, format!("converted_peer_authentication_{}", name.name), ports))
    }
}

fn guard(namespace: &str, name: String, ports: Match) -> Authorization {
    let nameless = Match { not_principals: vec![TextMatch { pattern: Some(Pattern::Present(())) }], ..ports };
    Authorization {
        name,
        namespace: namespace.into(),
        scope: Scope::WorkloadSelector.into(),
        action: Action::Deny.into(),
        rules: vec![Rule { clauses: vec![Clause { matches: vec![nameless] }] }],
        dry_run: false,
    }
}
