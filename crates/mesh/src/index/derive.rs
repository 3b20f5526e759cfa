//! The resources that each source makes.

use std::collections::BTreeMap;

use coracle_control::Name;
use coracle_object::Text;
use itertools::Itertools;

use super::front::Front;
use super::member::Member;
use super::{FrontKey, Index, Origin, Source};
use crate::feed::Resource;
use crate::wire::security::Authorization;
use crate::wire::workload::{Ports, Service, Workload};

/// A workload's services, by `NAMESPACE/HOSTNAME`.
type Memberships = BTreeMap<String, Ports>;

impl Index {
    /// Also gives the Gateways that they depend on.
    pub(super) fn derive(&self, source: &Source) -> (Vec<Resource>, Vec<Name>) {
        let policy = |policy: Option<Authorization>| Vec::from_iter(policy.map(|policy| (policy.into(), None)));
        let made: Vec<(Resource, Option<Name>)> = match source {
            Source::Pod(name) => self.pod(name).into_iter().collect(),
            Source::WorkloadEntry(name) => {
                Vec::from_iter(self.entries.get(name).map(|entry| self.workload(entry.clone(), self.selecting(entry))))
            }
            Source::Endpoints(name) => self.endpoints(&(Origin::ServiceEntry, name.clone())),
            Source::Slice(name) => self.slice(name).unwrap_or_default(),
            Source::Host(host) => self.services(host),
            Source::Authorization(name) => policy(self.policies.authorization(name).cloned()),
            Source::GuardWithPorts(name) => policy(self.policies.peers.guard_with_ports(name)),
            Source::GuardOfAllPorts => policy(self.policies.peers.guard_of_all_ports()),
        };
        let (resources, gateways): (Vec<_>, Vec<_>) = made.into_iter().unzip();
        (resources, gateways.into_iter().flatten().collect())
    }

    fn pod(&self, name: &Name) -> Option<(Resource, Option<Name>)> {
        let mut pod = Member::of_pod(self.pods.get(name)?)?;
        pod.workload.locality = self.localities.get(pod.header.node()).cloned();
        let mut services: Memberships = self.slices_of_pod.of(name).flat_map(|slice| self.listing(slice)).collect();
        services.extend(self.selecting(&pod));
        Some(self.workload(pod, services))
    }

    fn endpoints(&self, key: &FrontKey) -> Vec<(Resource, Option<Name>)> {
        let Some(front) = self.fronts.get(key) else { return Vec::new() };
        let hosts = self.hosts_of(key, front).collect_vec();
        let workloads = front.endpoints.iter().filter_map(|(member, only)| {
            let hosts = hosts.iter().filter(|host| only.as_ref().is_none_or(|only| only == **host));
            let services: Memberships = hosts.map(|host| (service_name(key, host), front.ports_to(member))).collect();
            (!services.is_empty()).then(|| self.workload(member.clone(), services))
        });
        workloads.collect()
    }

    fn slice(&self, name: &Name) -> Option<Vec<(Resource, Option<Name>)>> {
        let services = Some(self.listing(name)).filter(|services| !services.is_empty())?;
        let workloads = self.slices.get(name)?.workloads(name);
        Some(workloads.map(|workload| (Workload { services: services.clone(), ..workload }.into(), None)).collect())
    }

    fn workload(&self, Member { header, workload, .. }: Member, services: Memberships) -> (Resource, Option<Name>) {
        let workload = Workload {
            services,
            policies: self.policies.listed_by(&header),
            waypoint: self.waypoints.in_front_of(&header, "workload"),
            application_tunnel: self.waypoints.binding_of(&header),
            ..workload
        };
        (workload.into(), self.waypoints.named_by(&header))
    }

    fn services(&self, host: &Text) -> Vec<(Resource, Option<Name>)> {
        let winners = self.claims.of(host).unique_by(|(.., name)| &name.namespace);
        let services = winners.enumerate().filter_map(|(rank, (origin, _, name))| {
            let front = self.fronts.get(&(*origin, name.clone()))?;
            let service = Service {
                name: name.name.to_string(),
                namespace: name.namespace.to_string(),
                hostname: host.to_string(),
                addresses: front.hosts.iter().find(|(own, _)| own == host)?.1.clone(),
                ports: front.own_ports(),
                waypoint: self.waypoints.in_front_of(&front.header, "service"),
                canonical: rank == 0,
                ..front.shared.clone()
            };
            Some((service.into(), self.waypoints.named_by(&front.header)))
        });
        services.collect()
    }

    /// Those that no other front in its namespace has a better claim to.
    fn hosts_of<'a>(&'a self, (origin, name): &'a FrontKey, front: &'a Front) -> impl Iterator<Item = &'a Text> {
        front.hosts.iter().map(|(host, _)| host).filter(move |host| {
            let winner = self.claims.of(host).find(|(.., rival)| rival.namespace == name.namespace);
            winner.is_some_and(|(its_origin, _, its_name)| (its_origin, its_name) == (origin, name))
        })
    }

    fn selecting(&self, member: &Member) -> Memberships {
        let mut services = Memberships::new();
        for origin in [Origin::Service, Origin::ServiceEntry] {
            for key in self.front_selectors[origin as usize].matching(&member.header).map(|name| (origin, name)) {
                let Some(front) = self.fronts.get(&key) else { continue };
                let hosts = self.hosts_of(&key, front);
                services.extend(hosts.map(|host| (service_name(&key, host), front.ports_to(member))));
            }
        }
        services
    }

    /// The Service that a slice is for, if it exists.
    fn listing(&self, slice: &Name) -> Memberships {
        let found = self.slices.get(slice).and_then(|slice| {
            let (key, front) = self.fronts.get_key_value(&(Origin::Service, slice.service.clone()))?;
            Some((service_name(key, self.hosts_of(key, front).next()?), slice.ports_behind(front)))
        });
        found.into_iter().collect()
    }
}

fn service_name((_, front): &FrontKey, host: &str) -> String {
    format!("{}/{host}", front.namespace)
}
