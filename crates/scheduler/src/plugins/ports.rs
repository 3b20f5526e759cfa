//! Upstream's NodePorts.

use super::Plugin;
use crate::cluster::Node;
use crate::pod::{Footprint, HostPort};
use crate::refusal::Refusal;

pub(super) struct HostPorts<'a>(&'a [HostPort]);

impl<'a> HostPorts<'a> {
    pub(super) fn new(footprint: &'a Footprint) -> Option<Self> {
        (!footprint.ports.is_empty()).then_some(Self(&footprint.ports))
    }
}

impl<'a> Plugin<'a> for HostPorts<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        let holders = |port: &HostPort| node.load.ports.get(&port.number()).into_iter().flatten();
        if self.0.iter().any(|port| holders(port).any(|held| held.clashes_with(port))) {
            refusals.push(Refusal::PortsTaken);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    #[test]
    fn ports_clash_by_number_protocol_and_address() {
        let taken = "0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.";
        let held = "spec: {containers: [{ports: [{hostPort: 80, hostIP: 10.0.0.1}, {hostPort: 81}]}]}";
        Trial::on(&["a: {}"]).with("a", held).check(&[
            ("spec: {containers: [{ports: [{hostPort: 80}]}]}", taken),
            ("spec: {containers: [{ports: [{hostPort: 80, hostIP: 10.0.0.2}]}]}", "a"),
            ("spec: {containers: [{ports: [{hostPort: 81, hostIP: 10.0.0.2}]}]}", taken),
            ("spec: {containers: [{ports: [{hostPort: 81, protocol: UDP}, {containerPort: 81}]}]}", "a"),
            ("spec: {initContainers: [{ports: [{hostPort: 81}]}]}", "a"),
            ("spec: {initContainers: [{ports: [{hostPort: 81}], restartPolicy: Always}]}", taken),
        ]);
    }
}
