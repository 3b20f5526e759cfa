//! Real packets between network namespaces.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use coracle_policy::network::Protocol;
use socket2::{Domain, Socket, Type};

use super::lab::within;

pub(crate) const PORTS: [u16; 3] = [81, 82, 83];

/// From, to, and how. The first two are positions among the stations.
pub(crate) type Cell = (usize, usize, Protocol, u16);

/// Listens on every port of [`PORTS`], by each protocol.
pub(crate) struct Station {
    netns: PathBuf,
    address: Ipv4Addr,
    tcp: [TcpListener; 3],
    udp: [UdpSocket; 3],
    /// Raw, since many kernels have no SCTP of their own.
    sctp: Socket,
}

fn socket(type_: Type, protocol: Option<socket2::Protocol>) -> Socket {
    Socket::new(Domain::IPV4, type_.nonblocking(), protocol).unwrap()
}

impl Station {
    pub(crate) fn open(netns: PathBuf, address: Ipv4Addr) -> Self {
        within(&netns, || {
            let tcp = PORTS.map(|port| TcpListener::bind((address, port)).unwrap());
            let udp = PORTS.map(|port| UdpSocket::bind((address, port)).unwrap());
            tcp.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
            udp.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
            let sctp = socket(Type::RAW, Some(socket2::Protocol::SCTP));
            Self { netns: netns.clone(), address, tcp, udp, sctp }
        })
    }

    /// Whether a datagram arrives that claims to be from `posing_as`.
    pub(crate) fn reaches(&self, to: &Self, posing_as: &Self) -> bool {
        let udp = within(&self.netns, || socket(Type::DGRAM, None));
        udp.set_ip_transparent_v4(true).unwrap();
        udp.bind(&SocketAddr::from((posing_as.address, 0)).into()).unwrap();
        udp.send_to(&[0], &SocketAddr::from((to.address, PORTS[0])).into()).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        to.udp[0].recv(&mut [0]).is_ok()
    }
}

/// The cells in which a TCP connection opens, a UDP datagram arrives, or an SCTP packet does.
/// No two surveys may have the same `round`: it is the source port, so that none rides on an earlier flow.
pub(crate) fn survey(stations: &[Station], cells: &[Cell], round: u16) -> BTreeSet<Cell> {
    let mut connections = Vec::new();
    for (index, from) in stations.iter().enumerate() {
        let own = SocketAddr::from((from.address, 20000 + round));
        within(&from.netns, || {
            let udp = UdpSocket::bind(own).unwrap();
            for &cell @ (_, to, protocol, port) in cells.iter().filter(|cell| cell.0 == index) {
                let target = SocketAddr::from((stations[to].address, port));
                match protocol {
                    Protocol::Tcp => {
                        let tcp = socket(Type::STREAM, None);
                        tcp.set_reuse_address(true).unwrap();
                        tcp.bind(&own.into()).unwrap();
                        let _ = tcp.connect(&target.into());
                        connections.push((cell, tcp));
                    }
                    Protocol::Udp => drop(udp.send_to(&[index as u8], target).unwrap()),
                    Protocol::Sctp => {
                        let header = [&own.port().to_be_bytes()[..], &port.to_be_bytes(), &[0; 8]].concat();
                        let init = [1, 0, 0, 20, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, index as u8];
                        from.sctp.send_to(&[&header[..], &init].concat(), &target.into()).unwrap();
                    }
                }
            }
        });
    }
    // A virtual link delivers at once. Whatever is late shows as a difference, and is surveyed again.
    std::thread::sleep(Duration::from_millis(50));
    let mut open: BTreeSet<_> = connections.iter().filter(|(_, tcp)| tcp.peer_addr().is_ok()).map(|it| it.0).collect();
    let mut packet = [0; 100];
    for (to, station) in stations.iter().enumerate() {
        for (index, port) in PORTS.into_iter().enumerate() {
            while station.tcp[index].accept().is_ok() {}
            while station.udp[index].recv(&mut packet).is_ok() {
                open.insert((packet[0].into(), to, Protocol::Udp, port));
            }
        }
        // After the IP header come the two ports.
        while let Ok(length) = (&station.sctp).read(&mut packet) {
            let port = u16::from_be_bytes([packet[22], packet[23]]);
            open.extend(PORTS.contains(&port).then_some((packet[length - 1].into(), to, Protocol::Sctp, port)));
        }
    }
    open
}
