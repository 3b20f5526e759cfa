//! Node ports, and the port on which nodes answer a load balancer's health checks.

use std::ops::RangeInclusive;

use coracle_api::core::v1::{Service, ServiceDraft, ServiceSpec, ServiceSpecDraft};
use coracle_kinds::service::{has_node_ports, needs_health_check_port, needs_node_ports};
use coracle_object::{Problem, Reason, Status};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::invalid;
use super::ledger::{Ledger, node_ports};
use super::pool::Bands;
use super::port_map::PortMap;
use crate::Registry;

pub(super) const RANGE: RangeInclusive<i32> = 30000..=32767;
/// A thirty-second of the range is kept for last.
const BANDS: Bands = Bands { all: *RANGE.start() as u128..=*RANGE.end() as u128, reserved: 86 };

/// Fills in the ports that the service lacks. Those that are new to it are reserved in the ledger, and returned.
pub(super) fn assign(
    registry: &Registry,
    ledger: &Mutex<Ledger>,
    service: &mut ServiceDraft,
    old: Option<Service<'_>>,
    is_dry_run: bool,
) -> Result<Vec<i32>, Status> {
    if !has_node_ports(service.view().spec()) {
        return Ok(Vec::new());
    }
    let mut ledger = ledger.lock();
    ledger.catch_up(registry);
    if registry.store.is_shared() {
        ledger.claimed_ports = PortMap::read(registry)?.claimed;
    }
    let (mut picker, old) =
        (Picker { ledger: &ledger, is_dry_run, taken: HashSet::default(), highest: None }, old.map(Service::spec));
    let spec = service.spec();
    let assigned = match old {
        None => picker.for_create(spec),
        Some(old) => picker.for_update(spec, old),
    };
    assigned.map_err(|refusal| refusal.about(service.view()))?;

    let spec = service.spec();
    if needs_health_check_port(spec.view()) && !old.is_some_and(needs_health_check_port) {
        let port = picker.take(*spec.view().health_check_node_port());
        let failure = |why| Status::internal(format_args!("failed to allocate a health check node port: {why}"));
        spec.health_check_node_port().set(port.map_err(failure)?);
    }
    let reserved: Vec<i32> = picker.taken.into_iter().filter(|_| !is_dry_run).collect();
    ledger.reserve(&reserved);
    Ok(reserved)
}

enum Refusal {
    Unavailable { index: usize, asked: i32, why: Unavailable },
    Repeated(i32),
}

#[derive(Debug, thiserror::Error)]
enum Unavailable {
    #[error("provided port is already allocated")]
    Taken,
    #[error("provided port is not in the valid range, which is {}-{}", RANGE.start(), RANGE.end())]
    OutOfRange,
    #[error("range is full")]
    Full,
}

impl Refusal {
    fn about(self, service: Service<'_>) -> Status {
        match self {
            Self::Unavailable { asked: 0, why, .. } => {
                Status::internal(format_args!("failed to allocate a nodePort: {why}"))
            }
            Self::Unavailable { index, asked, why } => {
                invalid(service, &[Problem::invalid(format!("spec.ports[{index}].nodePort"), asked, why.to_string())])
            }
            // Upstream gives this no reason.
            Self::Repeated(port) => Status::new(Reason::Unknown, format_args!("duplicate nodePort: {port}")),
        }
    }
}

struct Picker<'a> {
    ledger: &'a Ledger,
    is_dry_run: bool,
    taken: HashSet<i32>,
    highest: Option<i32>,
}

impl Picker<'_> {
    /// Ports with one number share a node port, unless they ask for different ones.
    fn for_create(&mut self, spec: &mut ServiceSpecDraft) -> Result<(), Refusal> {
        let fills = needs_node_ports(spec.view());
        let asking = spec.view().ports().iter().rev().filter(|port| port.node_port() != 0);
        let first_asked: HashMap<i32, i32> = asking.map(|port| (*port.port(), *port.node_port())).collect();
        let mut shared = HashMap::default();
        for (index, port) in spec.ports().iter_mut().enumerate() {
            let (number, asked) = (*port.view().port(), *port.view().node_port());
            let given = match shared.get(&number) {
                _ if asked == 0 && !fills => continue,
                Some(&given) if asked == 0 || asked == given => given,
                Some(_) => self.take_for(index, asked)?,
                None => self.take_for(index, first_asked.get(&number).copied().unwrap_or(0))?,
            };
            shared.entry(number).or_insert(given);
            port.node_port().set(given);
        }
        Ok(())
    }

    /// Here upstream shares a node port only where that is asked for, and then between any ports.
    fn for_update(&mut self, spec: &mut ServiceSpecDraft, old: ServiceSpec<'_>) -> Result<(), Refusal> {
        let (fills, held) = (needs_node_ports(spec.view()), node_ports(old).collect::<HashSet<_>>());
        let mut used = HashSet::default();
        for (index, port) in spec.ports().iter_mut().enumerate() {
            let given = match *port.view().node_port() {
                0 if !fills => continue,
                asked if held.contains(&asked) || self.taken.contains(&asked) => asked,
                asked => self.take_for(index, asked)?,
            };
            port.node_port().set(given);
            if !used.insert((port.view().protocol().to_string(), given)) {
                return Err(Refusal::Repeated(given));
            }
        }
        Ok(())
    }

    fn take_for(&mut self, index: usize, asked: i32) -> Result<i32, Refusal> {
        self.take(asked).map_err(|why| Refusal::Unavailable { index, asked, why })
    }

    /// 0 asks for any. As upstream's, a dry run ignores the range, and makes up ports beyond it.
    fn take(&mut self, asked: i32) -> Result<i32, Unavailable> {
        let port = match asked {
            0 if self.is_dry_run => self.highest.map_or(32769, |highest| highest.max(0).saturating_add(1)),
            0 => self.ledger.free_port(&BANDS, &self.taken).ok_or(Unavailable::Full)?,
            _ if !self.is_dry_run && !RANGE.contains(&asked) => return Err(Unavailable::OutOfRange),
            _ if self.taken.contains(&asked) || self.ledger.has_port(asked) => return Err(Unavailable::Taken),
            _ => asked,
        };
        self.taken.insert(port);
        self.highest = self.highest.max(Some(port));
        Ok(port)
    }
}
