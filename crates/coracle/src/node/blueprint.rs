//! What the flags of `coracle node add` say that a node is to be, and the objects that make one so.

use std::collections::BTreeMap;

use coracle_api::SIMULATED_NODE_ANNOTATION;
use coracle_object::Quantity;
use k8s_openapi::api::core::v1::{Node, NodeSpec, NodeStatus, Taint};
use k8s_openapi::api::resource::v1::{
    CELDeviceSelector, Device, DeviceAttribute, DeviceCapacity, DeviceClass, DeviceClassSpec, DeviceSelector,
    ResourcePool, ResourceSlice, ResourceSliceSpec,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Amount;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

const ZONE: &str = "topology.kubernetes.io/zone";
/// What one ResourceSlice holds.
const MOST_DEVICES: u8 = 128;

#[derive(clap::Args)]
pub(super) struct Blueprint {
    /// Each node's CPUs [default: 32]
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    cpu: Option<Amount>,
    /// Each node's memory [default: 128Gi]
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    memory: Option<Amount>,
    /// How many pods each node takes [default: 110]
    #[arg(long, value_name = "COUNT")]
    pods: Option<u16>,
    /// A label for each node; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    label: Vec<(String, String)>,
    /// A taint for each node; may be repeated
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT", value_delimiter = ',', value_parser = taint)]
    taint: Vec<Taint>,
    /// Zones to put the nodes in by turns: their names with commas between, or how many of sim-a to sim-z [default: 3]
    #[arg(long, value_name = "LIST", value_parser = zones)]
    zones: Option<Zones>,
    /// Another resource of each node, such as example.com/gpu=4; may be repeated
    #[arg(long, value_name = "NAME=COUNT", value_delimiter = ',', value_parser = named_amount)]
    resource: Vec<(String, Amount)>,
    /// Devices of each node that claims can ask for, by a DeviceClass named as their driver is; may be repeated
    #[arg(long, value_name = "DRIVER=COUNT", value_delimiter = ',', value_parser = devices)]
    device: Vec<(String, u8)>,
    /// An attribute of each device: an integer, true, false, or else text; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "device", value_parser = attribute)]
    device_attribute: Vec<(String, DeviceAttribute)>,
    /// A capacity of each device, such as memory=80Gi; may be repeated
    #[arg(long, value_name = "NAME=AMOUNT", requires = "device", value_parser = named_amount)]
    device_capacity: Vec<(String, Amount)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Zones(Vec<String>);

impl Blueprint {
    /// After this many turns, nodes differ from earlier ones only in name.
    pub(super) fn variety(&self) -> usize {
        self.zones.as_ref().map_or(1, |zones| zones.0.len())
    }

    /// Simulation fills in what is left out.
    pub(super) fn node(&self, name: &str, turn: usize) -> Node {
        let zone = self.zones.iter().map(|zones| (ZONE.into(), zones.0[turn % zones.0.len()].clone()));
        let pods = self.pods.map(|count| Amount(count.to_string()));
        let usual = [("cpu", self.cpu.clone()), ("memory", self.memory.clone()), ("pods", pods)];
        let usual = usual.into_iter().filter_map(|(name, amount)| Some((name.into(), amount?)));
        Node {
            metadata: ObjectMeta {
                name: Some(name.into()),
                labels: Some(self.label.iter().cloned().chain(zone).collect()),
                annotations: Some([(SIMULATED_NODE_ANNOTATION.into(), "true".into())].into()),
                ..ObjectMeta::default()
            },
            spec: Some(NodeSpec { taints: Some(self.taint.clone()), ..NodeSpec::default() }),
            status: Some(NodeStatus {
                capacity: Some(self.resource.iter().cloned().chain(usual).collect()),
                ..NodeStatus::default()
            }),
        }
    }

    /// Of a flag that names a driver twice, the last counts.
    fn drivers(&self) -> BTreeMap<&str, u8> {
        self.device.iter().map(|(driver, count)| (driver.as_str(), *count)).collect()
    }

    pub(super) fn device_classes(&self) -> impl Iterator<Item = DeviceClass> {
        self.drivers().into_keys().map(|driver| {
            let cel = Some(CELDeviceSelector { expression: format!("device.driver == {driver:?}") });
            DeviceClass {
                metadata: ObjectMeta { name: Some(driver.into()), ..ObjectMeta::default() },
                spec: DeviceClassSpec { selectors: Some(vec![DeviceSelector { cel }]), ..DeviceClassSpec::default() },
            }
        })
    }

    /// The node owns them, so they go when it does.
    pub(super) fn resource_slices(&self, node: &Node) -> Vec<ResourceSlice> {
        let capacity = |(name, value): (String, Amount)| (name, DeviceCapacity { value, ..DeviceCapacity::default() });
        let device = |index| Device {
            name: format!("device-{index}"),
            attributes: Some(self.device_attribute.iter().cloned().collect()),
            capacity: Some(self.device_capacity.iter().cloned().map(capacity).collect()),
            ..Device::default()
        };
        let slice = |(driver, count): (&str, u8)| ResourceSlice {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-{driver}-", node.name_any())),
                owner_references: Some(Vec::from_iter(node.controller_owner_ref(&()))),
                ..ObjectMeta::default()
            },
            spec: ResourceSliceSpec {
                driver: driver.into(),
                node_name: node.metadata.name.clone(),
                pool: ResourcePool { name: node.name_any(), generation: 1, resource_slice_count: 1 },
                devices: Some((0..count).map(device).collect()),
                ..ResourceSliceSpec::default()
            },
        };
        self.drivers().into_iter().map(slice).collect()
    }
}

fn pair(text: &str) -> Result<(&str, &str), String> {
    text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| "expected a name, =, and a value".into())
}

fn amount(text: &str) -> Result<Amount, String> {
    let amount = text.parse().ok().filter(|amount: &Quantity| !amount.is_negative());
    amount.map(|amount| Amount(amount.to_string())).ok_or_else(|| "expected an amount such as 8, 500m or 32Gi".into())
}

fn named_amount(text: &str) -> Result<(String, Amount), String> {
    let (name, value) = pair(text)?;
    coracle_object::names::qualified_name(name)?;
    Ok((name.into(), amount(value)?))
}

fn label(text: &str) -> Result<(String, String), String> {
    pair(text).map(|(key, value)| (key.into(), value.into()))
}

fn taint(text: &str) -> Result<Taint, String> {
    let (rest, effect) = text.rsplit_once(':').ok_or("expected KEY=VALUE:EFFECT, such as gpu=true:NoSchedule")?;
    let (key, value) = rest.split_once('=').map_or((rest, None), |(key, value)| (key, Some(value.into())));
    Ok(Taint { key: key.into(), value, effect: effect.into(), time_added: None })
}

fn zones(text: &str) -> Result<Zones, String> {
    let names = Vec::from_iter(text.split(',').map(|name| name.trim().to_owned()));
    match text.parse() {
        Ok(count @ 1..=26) => Ok(Zones(('a'..='z').take(count).map(|letter| format!("sim-{letter}")).collect())),
        Err(_) if !names.iter().any(String::is_empty) => Ok(Zones(names)),
        _ => Err("expected names with commas between, or a number from 1 to 26".into()),
    }
}

fn devices(text: &str) -> Result<(String, u8), String> {
    let (driver, count) = pair(text)?;
    coracle_object::names::dns_subdomain(driver)?;
    let count = count.parse().ok().filter(|count| (1..=MOST_DEVICES).contains(count));
    Ok((driver.into(), count.ok_or(format!("expected a count from 1 to {MOST_DEVICES}"))?))
}

fn attribute(text: &str) -> Result<(String, DeviceAttribute), String> {
    let (name, value) = pair(text)?;
    let (int, bool) = (value.parse().ok(), value.parse().ok());
    let string = (int.is_none() && bool.is_none()).then(|| value.into());
    Ok((name.into(), DeviceAttribute { int, bool, string, version: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_are_named_or_counted() {
        let read = ["2", "east, west", "0", "27", "a,"].map(|text| zones(text).map(|zones| zones.0.join(" ")).ok());
        assert_eq!(read, [Some("sim-a sim-b".into()), Some("east west".into()), None, None, None]);
    }
}
