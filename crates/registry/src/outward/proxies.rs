//! Where the `proxy` of a pod, Service or node leads.

use std::net::IpAddr;
use std::num::NonZeroU16;

use coracle_api::core::v1::{EndpointAddress, EndpointSubset, shape};
use coracle_object::{Reason, Status, Text};

use super::kubelet::{Destination, Sort, authority};
use crate::{Registry, Request};

/// A name in a proxy's URL: `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`.
struct Aim<'a> {
    sort: Sort,
    name: &'a str,
    port: &'a str,
}

impl<'a> Aim<'a> {
    fn parse(text: &'a str) -> Result<Self, Status> {
        let (sort, name, port) = match text.split(':').collect::<Vec<_>>()[..] {
            [name] => (Sort::Http, name, ""),
            [name, port] | ["" | "http", name, port] => (Sort::Http, name, port),
            ["https", name, port] => (Sort::Https, name, port),
            _ => (Sort::Http, "", ""),
        };
        if name.is_empty() {
            return Err(Status::bad_request(format_args!("{text:?} is not NAME, NAME:PORT or SCHEME:NAME:PORT")));
        }
        Ok(Self { sort, name, port })
    }

    fn port_number(&self) -> Result<Option<i32>, Status> {
        let number = (!self.port.is_empty()).then(|| self.port.parse::<NonZeroU16>()).transpose();
        let number = number.map_err(|_| Status::bad_request(format_args!("{:?} is not a port number", self.port)))?;
        Ok(number.map(|number| number.get().into()))
    }
}

impl Registry {
    pub(crate) async fn behind_proxy(&self, request: &Request<'_>, path: &str) -> Result<Destination, Status> {
        let aim = Aim::parse(request.name)?;
        let (sort, authority) = match request.served.plural() {
            "pods" => (aim.sort, self.pod_behind(request.namespace, &aim)?),
            "services" => (aim.sort, self.service_behind(request.namespace, &aim)?),
            _ => self.node_behind(&aim).await?,
        };
        Ok(Destination { sort, authority, path: path.into(), query: Vec::new() })
    }

    fn pod_behind(&self, namespace: &str, aim: &Aim<'_>) -> Result<Text, Status> {
        let pod = self.real_pod(namespace, aim.name, "proxy")?.decode();
        let (spec, address) = (pod.view().spec(), *pod.view().status().pod_ip());
        if !address.parse().is_ok_and(is_remote) {
            return Err(address_not_allowed());
        }
        let first = spec.containers().iter().find_map(|it| Some(*it.ports().first()?.container_port()));
        let of_scheme = if aim.sort == Sort::Https { 443 } else { 80 };
        Ok(authority(address, aim.port_number()?.or(first).unwrap_or(of_scheme)))
    }

    fn service_behind(&self, namespace: &str, aim: &Aim<'_>) -> Result<Text, Status> {
        let unavailable = |why: String| Status::new(Reason::ServiceUnavailable, why);
        let mut port_name = Text::new(aim.port);
        if let Ok(number) = aim.port.parse::<i32>() {
            let service = self.required::<shape::Service>(namespace, aim.name)?.decode();
            let port = service.view().spec().ports().iter().find(|port| port.port() == number);
            let missing = || unavailable(format!("no service port {number} found for service {:?}", aim.name));
            port_name = Text::new(*port.ok_or_else(missing)?.name());
        }
        let endpoints = self.required::<shape::Endpoints>(namespace, aim.name)?.decode();
        let serving = |subset: EndpointSubset<'_>| {
            let port = *subset.ports().iter().find(|port| port.name() == &*port_name)?.port();
            let addresses = subset.addresses().iter().filter(|address| self.is_of_real_pod(*address));
            Some(Vec::from_iter(addresses.map(|address| authority(&address.ip(), port))))
        };
        fastrand::choice(endpoints.view().subsets().iter().filter_map(serving).flatten().collect::<Vec<_>>())
            .ok_or_else(|| unavailable(format!("no endpoints available for service {:?}", aim.name)))
    }

    /// Whoever may write Endpoints could otherwise send the server to any address.
    fn is_of_real_pod(&self, address: EndpointAddress<'_>) -> bool {
        let target = address.target_ref().filter(|target| target.kind() == "Pod");
        let pod = target.and_then(|target| self.real_pod(&target.namespace(), &target.name(), "proxy").ok());
        pod.is_some_and(|pod| pod.decode().view().status().pod_ips().iter().any(|own| *own.ip() == *address.ip()))
    }

    async fn node_behind(&self, aim: &Aim<'_>) -> Result<(Sort, Text), Status> {
        let (host, own_port) = self.kubelet_of(aim.name)?;
        let found = tokio::net::lookup_host((&*host, 0)).await.map_err(Status::bad_request)?;
        if !found.map(|found| found.ip()).all(is_remote) {
            return Err(address_not_allowed());
        }
        let port = aim.port_number()?.unwrap_or(own_port);
        Ok((if port == own_port { Sort::Kubelet } else { aim.sort }, authority(&host, port)))
    }
}

/// False for what only this machine can reach, such as a cloud's metadata service. No proxy may lead there.
pub fn is_remote(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_on_link = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_on_link || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

fn address_not_allowed() -> Status {
    Status::bad_request("address not allowed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_carry_a_port_and_a_scheme() {
        let parsed = |text| Aim::parse(text).ok().map(|aim| (aim.sort, aim.name, aim.port));
        assert_eq!(parsed("a"), Some((Sort::Http, "a", "")));
        assert_eq!(parsed("a:web"), Some((Sort::Http, "a", "web")));
        assert_eq!(parsed("https:a:"), Some((Sort::Https, "a", "")));
        assert_eq!([":80", "ftp:a:21", "http:a:80:"].map(parsed), [None; 3]);
    }

    #[test]
    fn a_proxy_does_not_lead_to_the_servers_own_machine_or_link() {
        let near = ["127.0.0.2", "::1", "::ffff:127.0.0.1", "0.0.0.0", "169.254.0.1", "fe80::1", "224.0.0.1"];
        assert_eq!(near.map(|address| is_remote(address.parse().unwrap())), [false; 7]);
        assert_eq!(["10.0.0.1", "fd00::1"].map(|address| is_remote(address.parse().unwrap())), [true; 2]);
    }
}
