//! Ports of containers, and of the host.

use coracle_api::core::v1::{Container, ContainerPort, PodSpec};

use super::Holder;
use crate::seen::Seen;
use crate::shared::network::{PROTOCOLS, port_name, port_number};
use crate::{Problems, Warnings};

pub(super) fn validate_ports(container: Container<'_>, problems: &mut Problems) {
    let mut names = Seen::new();
    for port in container.ports().iter() {
        match port_name(&port.name()) {
            _ if port.name().is_empty() => {}
            Err(flaw) => problems.invalid(port.name(), flaw),
            Ok(()) if !names.insert(*port.name()) => problems.duplicate(port.name()),
            Ok(()) => {}
        }
        problems.require(port.container_port()).check(port_number);
        problems.optional(port.host_port()).check(port_number);
        problems.require(port.protocol()).one_of(&PROTOCOLS);
    }
}

pub(super) fn validate_host_ports(spec: PodSpec<'_>, holder: Holder<'_>, problems: &mut Problems) {
    let ports = spec.containers().iter().flat_map(|container| container.ports().iter());
    refuse_shared_host_ports(ports.clone(), problems);
    // Init containers run one by one. Upstream reports each as if it were the first.
    for container in spec.init_containers().iter().filter(|container| container.ports().len() > 1) {
        refuse_shared_host_ports(container.at(spec.init_containers().place().index(0)).ports().iter(), problems);
    }
    if *spec.host_network() {
        // A template may leave the host port out, since each pod's is defaulted.
        for port in ports.filter(|port| port.host_port() != 0 || matches!(holder, Holder::Pod(_))) {
            let is_same = |host_port| port.container_port() == host_port;
            problems.always(port.host_port()).must(is_same, "on the host's network, the two ports must be the same");
        }
    }
}

fn refuse_shared_host_ports<'a>(ports: impl Iterator<Item = ContainerPort<'a>>, problems: &mut Problems) {
    let mut taken = Seen::new();
    for port in ports.filter(|port| port.host_port() != 0) {
        if !taken.insert((*port.protocol(), *port.host_ip(), *port.host_port())) {
            problems.duplicate(port.host_port());
        }
    }
}

pub(super) fn warn_ports(spec: PodSpec<'_>, warnings: &mut Warnings) {
    // Each port is noted three times, with `None` for a part that may be anything.
    let (mut names, mut earlier) = (Seen::new(), Seen::new());
    for port in spec.all_containers().flat_map(|container| container.ports().iter()) {
        let (host_port, host_ip) = (*port.host_port(), *port.host_ip());
        let binding = |host_port, host_ip| (*port.container_port(), *port.protocol(), host_port, host_ip);
        let is_taken = |host_port, host_ip| earlier.contains(binding(host_port, host_ip));
        if host_port == 0 && !host_ip.is_empty() {
            warnings.about(port, "hostIP does nothing without hostPort");
        }
        if is_taken(Some(host_port), Some(host_ip)) {
            warnings.about(port, "repeats an earlier port");
        } else if is_taken((host_port != 0).then_some(0), None) {
            warnings.about(port, "repeats an earlier port, but only one of the two has a hostPort");
        } else if is_taken(Some(host_port), (!host_ip.is_empty()).then_some("")) {
            warnings.about(port, "repeats an earlier port, but only one of the two has a hostIP");
        }
        for (host_port, host_ip) in [(None, None), (Some(host_port), None), (Some(host_port), Some(host_ip))] {
            earlier.insert(binding(host_port, host_ip));
        }
        if !port.name().is_empty() && !names.insert(*port.name()) {
            warnings.about(port, format_args!("services and probes will take {:?} for an earlier port", port.name()));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges_containers, judges_specs, warned_paths, with_container};

    #[test]
    fn ports_have_numbers_and_distinct_names() {
        judges_containers(&[
            ("ports: [{containerPort: 1, hostPort: 1}, {containerPort: 1, hostPort: 1, protocol: UDP}]", &[]),
            (
                "ports: [{name: '1', protocol: tcp}]",
                &["Invalid _.ports[0].name", "Required _.ports[0].containerPort", "NotSupported _.ports[0].protocol"],
            ),
            (
                "ports: [{name: a, containerPort: 1}, {name: a, containerPort: 65536}]",
                &["Duplicate _.ports[1].name", "Invalid _.ports[1].containerPort"],
            ),
            (
                "ports: [{containerPort: 1, hostPort: 1}, {containerPort: 2, hostPort: 1}]",
                &["Duplicate _.ports[1].hostPort"],
            ),
        ]);
    }

    #[test]
    fn on_the_hosts_network_a_port_is_the_hosts() {
        judges_specs(&[(
            "hostNetwork: true, containers: [{name: a, image: b, ports: [{containerPort: 1, hostPort: 2}]}]",
            &["Invalid _.containers[0].ports[0].hostPort"],
        )]);
    }

    #[test]
    fn ports_that_may_be_confused_are_warned_of() {
        let cases: &[(&str, &[&str])] = &[
            ("{hostPort: 1}, {hostPort: 2}, {protocol: UDP}", &[]),
            ("{hostPort: 1, hostIP: a}, {hostPort: 1, hostIP: b}", &[]),
            ("{hostIP: a}", &["spec.containers[0].ports[0]"]),
            ("{name: a}, {name: b}", &["spec.containers[0].ports[1]"]),
            ("{name: a}, {hostPort: 1}", &["spec.containers[0].ports[1]"]),
            ("{hostPort: 1, hostIP: a}, {hostPort: 1}", &["spec.containers[0].ports[1]"]),
        ];
        for (fields, paths) in cases {
            assert_eq!(
                warned_paths(&with_container(&format!("ports: [{}]", fields.replace('{', "{containerPort: 80, ")))),
                *paths,
                "for {fields}"
            );
        }
    }
}
