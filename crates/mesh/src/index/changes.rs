//! What a change to each kind of object makes stale. `None` is an object that has gone, or that counts for nothing.

use std::hash::Hash;

use coracle_api::core::v1::shape::Pod;
use coracle_control::Name;
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_registry::Stored;
use coracle_store::Header;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::front::Front;
use super::member::Member;
use super::slice::Slice;
use super::waypoints::{Terms, Waypoint};
use super::{FrontKey, Index, Origin, Source};
use crate::names::ROOT_NAMESPACE;
use crate::policy::{Peer, Translation};
use crate::wire::workload::Locality;

/// Gives what was there.
fn swap<K: Clone + Eq + Hash, V>(map: &mut HashMap<K, V>, key: &K, new: Option<V>) -> Option<V> {
    match new {
        Some(new) => map.insert(key.clone(), new),
        None => map.remove(key),
    }
}

/// Says whether that made a difference.
fn revise<K: Clone + Eq + Hash, V: PartialEq>(map: &mut HashMap<K, V>, key: &K, new: Option<V>) -> bool {
    swap(map, key, new).as_ref() != map.get(key)
}

impl Index {
    pub(super) fn set_pod(&mut self, name: Name, new: Option<Stored<Pod>>) {
        let old = swap(&mut self.pods, &name, new.clone());
        let is_alike =
            |(old, new): (&Stored<Pod>, &Stored<Pod>)| old.node() == new.node() && old.labels().eq(new.labels());
        if !old.as_ref().zip(new.as_ref()).is_some_and(is_alike) {
            old.iter().for_each(|old| self.pod_labels.remove(old));
            new.iter().for_each(|new| self.pod_labels.insert(new));
            let [old, new] = [old, new].map(|side| side.map(|pod| Text::new(pod.node())));
            self.pods_on_node.relink(&name, old, new);
        }
        self.stale.insert(Source::Pod(name));
    }

    pub(super) fn set_entry(&mut self, name: Name, new: Option<Member>) {
        swap(&mut self.entries, &name, new).iter().for_each(|old| self.entry_labels.remove(&old.header));
        self.entries.get(&name).iter().for_each(|new| self.entry_labels.insert(&new.header));
        self.stale.insert(Source::WorkloadEntry(name));
    }

    pub(super) fn set_locality(&mut self, node: &Text, new: Option<Locality>) {
        if revise(&mut self.localities, node, new) {
            self.stale.extend(self.pods_on_node.of(node).cloned().map(Source::Pod));
        }
    }

    pub(super) fn set_namespace(&mut self, namespace: &Text, new: Option<Header>) {
        if revise(&mut self.waypoints.namespaces, namespace, new) {
            self.mark_workloads(namespace, &LabelSelector::default());
            let fronts = self.fronts_in_namespace.of(namespace).filter_map(|key| self.fronts.get(key));
            self.stale.extend(fronts.flat_map(|front| &front.hosts).map(|(host, _)| Source::Host(host.clone())));
        }
    }

    pub(super) fn set_front(&mut self, key: FrontKey, new: Option<Front>) {
        if self.fronts.get(&key) == new.as_ref() {
            return;
        }
        self.mark_backends(&key);
        let (origin, name) = &key;
        let (old, mut hosts) = (swap(&mut self.fronts, &key, new), HashSet::default());
        let new = self.fronts.get(&key);
        for (front, is_new) in [(old.as_ref(), false), (new, true)] {
            let Some(front) = front else { continue };
            for (host, _) in &front.hosts {
                let claim = (*origin, front.created, name.clone());
                if is_new {
                    self.claims.insert(host.clone(), claim)
                } else {
                    self.claims.remove(host, &claim)
                }
                hosts.insert(host.clone());
            }
        }
        self.front_selectors[*origin as usize].set(name, new.and_then(|front| front.selector.clone()));
        self.fronts_in_namespace.relink(&key, [name.namespace.clone()], new.map(|_| name.namespace.clone()));

        // Another front may have lost a hostname to this one, or gained one.
        let rivals = hosts.iter().flat_map(|host| self.claims.of(host));
        let rivals = rivals.filter(|(.., rival)| rival.namespace == name.namespace);
        for front in rivals.map(|(origin, _, rival)| (*origin, rival.clone())).unique().collect_vec() {
            self.mark_backends(&front);
        }
        self.stale.extend(hosts.into_iter().map(Source::Host));
    }

    pub(super) fn set_slice(&mut self, name: Name, new: Option<Slice>) {
        if self.slices.get(&name) == new.as_ref() {
            return;
        }
        self.mark_slice(&name);
        let (old, new) = (swap(&mut self.slices, &name, new), self.slices.get(&name));
        let [old_service, new_service] = [old.as_ref(), new].map(|side| side.map(|slice| slice.service.clone()));
        self.slices_of_service.relink(&name, old_service, new_service);
        let [old_pods, new_pods] = [old.as_ref(), new].map(|side| side.into_iter().flat_map(|it| it.pods.clone()));
        self.slices_of_pod.relink(&name, old_pods, new_pods);
        self.mark_slice(&name);
    }

    pub(super) fn set_gateway(&mut self, name: &Name, new: Option<Waypoint>) {
        if revise(&mut self.waypoints.gateways, name, new) {
            self.stale.extend(self.users_of_gateway.of(name).cloned());
        }
    }

    pub(super) fn set_class(&mut self, class: &Text, new: Option<Terms>) {
        if revise(&mut self.waypoints.classes, class, new) {
            let gateways = self.waypoints.gateways.iter().filter(|(_, gateway)| gateway.class == *class);
            self.stale.extend(gateways.flat_map(|(name, _)| self.users_of_gateway.of(name)).cloned());
        }
    }

    pub(super) fn set_authorization(&mut self, name: Name, new: Option<Translation>) {
        for selector in self.policies.set_authorization(&name, new) {
            self.mark_subjects(&name.namespace, &selector);
        }
        self.stale.insert(Source::Authorization(name));
    }

    pub(super) fn set_peer(&mut self, name: Name, new: Option<Peer>) {
        let peers = &mut self.policies.peers;
        if peers.get(&name) == new.as_ref() {
            return;
        }
        let old = peers.set(&name, new);
        let sides = || old.iter().chain(peers.get(&name));
        if sides().any(Peer::is_default) {
            self.stale.extend(peers.with_ports().cloned().map(Source::GuardWithPorts));
        }
        for selector in sides().filter_map(|peer| peer.selector.clone()).collect_vec() {
            self.mark_subjects(&name.namespace, &selector);
        }
        self.stale.extend([Source::GuardOfAllPorts, Source::GuardWithPorts(name)]);
    }

    /// Those that a policy in `namespace` selects.
    fn mark_subjects(&mut self, namespace: &Text, selector: &LabelSelector) {
        if namespace != ROOT_NAMESPACE {
            return self.mark_workloads(namespace, selector);
        }
        let everywhere = [&self.pod_labels, &self.entry_labels].into_iter().flat_map(|labels| labels.namespaces());
        let everywhere = everywhere.chain(self.fronts.keys().map(|(_, name)| &name.namespace));
        for namespace in everywhere.unique().cloned().collect_vec() {
            self.mark_workloads(&namespace, selector);
        }
    }

    fn mark_workloads(&mut self, namespace: &Text, selector: &LabelSelector) {
        self.mark_selected(namespace, selector);
        // ServiceEntries sort last.
        let fronts = self.fronts_in_namespace.of(namespace).rev();
        let entries = fronts.take_while(|(origin, _)| *origin == Origin::ServiceEntry);
        self.stale.extend(entries.map(|(_, name)| Source::Endpoints(name.clone())));
    }

    fn mark_selected(&mut self, namespace: &str, selector: &LabelSelector) {
        let named = |name: &Text| Name::new(namespace, name);
        self.stale.extend(self.pod_labels.candidates(namespace, selector).map(named).map(Source::Pod));
        self.stale.extend(self.entry_labels.candidates(namespace, selector).map(named).map(Source::WorkloadEntry));
    }

    fn mark_backends(&mut self, key @ (origin, name): &FrontKey) {
        if let Some(selector) = self.fronts.get(key).and_then(|front| front.selector.clone()) {
            self.mark_selected(&name.namespace, &selector);
        }
        match origin {
            Origin::Service => {
                self.slices_of_service.of(name).cloned().collect_vec().iter().for_each(|slice| self.mark_slice(slice));
            }
            Origin::ServiceEntry => self.stale.extend([Source::Endpoints(name.clone())]),
        }
    }

    fn mark_slice(&mut self, name: &Name) {
        let pods = self.slices.get(name).into_iter().flat_map(|slice| slice.pods.iter().cloned());
        self.stale.extend(pods.map(Source::Pod).chain([Source::Slice(name.clone())]));
    }
}
