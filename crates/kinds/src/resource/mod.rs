//! The group `resource.k8s.io`: devices, and claims on them.
//!
//! The gates DRAConsumableCapacity, DRADeviceBindingConditions, DRADeviceTaints, DRAExtendedResource and
//! DRAPartitionableDevices are off, so most of their fields are dropped.

mod claim;
mod claim_spec;
mod claim_status;
mod claim_template;
mod device_class;
mod names;
mod parameters;
mod selectors;
mod slice;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(device_class::DeviceClasses),
        Kind::of(claim::ResourceClaims),
        Kind::of(claim_template::ResourceClaimTemplates),
        Kind::of(slice::ResourceSlices),
    ]
}
