//! What classes, claims and allocations carry for others to interpret: drivers' own JSON.

use coracle_api::At;
use coracle_api::resource::v1::OpaqueDeviceConfiguration;
use coracle_object::{Value, json};

use crate::Problems;
use crate::shared::volume_sources::validate_csi_driver_name;

pub(super) const MAX_CONFIGS: usize = 32;

const MAX_BYTES: usize = 10 << 10;

pub(super) fn validate_opaque<'a>(opaque: At<'a, Option<OpaqueDeviceConfiguration<'a>>>, problems: &mut Problems) {
    if let Some(opaque) = problems.require(opaque).get() {
        validate_csi_driver_name(opaque.driver(), problems);
        validate_driver_data(opaque.parameters(), problems);
    }
}

pub(super) fn validate_driver_data(data: At<'_, &Value>, problems: &mut Problems) {
    let parsed = data.parsed();
    if parsed.is_null() {
        problems.required(data.place(), "");
    } else if json::to_vec(&data).len() > MAX_BYTES {
        problems.too_long(data.place(), MAX_BYTES);
    } else if parsed.as_map().is_none() {
        problems.invalid(data.place().holding("<value omitted>"), "must be a JSON object");
    }
}
