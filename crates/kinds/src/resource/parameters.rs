//! What classes, claims and allocations carry for others to interpret: selectors, and drivers' own JSON.

use coracle_api::resource::v1::{DeviceSelector, OpaqueDeviceConfiguration};
use coracle_api::{At, Items};
use coracle_object::{Value, json};

use crate::Problems;
use crate::shared::volume_sources::validate_csi_driver_name;

pub(super) const MAX_CONFIGS: usize = 32;

const MAX_BYTES: usize = 10 << 10;

/// The expressions are not compiled.
pub(super) fn validate_selectors<'a>(selectors: Items<'a, DeviceSelector<'a>>, problems: &mut Problems) {
    problems.optional(selectors).max_items(32).each(|selector, problems| {
        if let Some(cel) = problems.require(selector.cel()).get() {
            let expression = cel.expression();
            problems
                .always(expression)
                .max_bytes(MAX_BYTES)
                .must(|text| !text.trim().is_empty(), "must be a CEL expression");
        }
    });
}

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
