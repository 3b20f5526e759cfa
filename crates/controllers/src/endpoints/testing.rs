use coracle_api::core::v1::shape::{Pod, Service};
use coracle_control::testing::stored;
use coracle_registry::Stored;

use super::services::Selected;
use crate::testing::NOW;

pub(super) const READY: &str = "conditions: [{type: Ready, status: 'True'}]";
pub(super) const GOING: &str = "deletionTimestamp: '2020-01-01T00:00:00Z'";

/// It has an address of each family that ends in `number`, and is on the node of that number.
pub(super) fn pod(number: u8, metadata: &str, spec: &str, status: &str) -> Stored<Pod> {
    stored(&format!(
        "metadata: {{name: p{number}, {metadata}}}\nspec: {{nodeName: n{number}, {spec}}}\n\
         status: {{podIPs: [{{ip: 10.0.0.{number}}}, {{ip: 'fd00::{number}'}}], {status}}}"
    ))
}

pub(super) fn selected(metadata: &str, spec: &str, pods: &[Stored<Pod>]) -> Selected {
    let stored = stored::<Service>(&format!("metadata: {{name: web, uid: u, {metadata}}}\nspec: {{{spec}}}"));
    Selected { service: stored.decode(), stored, pods: pods.into(), triggered: Some(NOW) }
}
