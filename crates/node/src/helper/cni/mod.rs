//! How a pod gets its network. The stock `ptp` plugin gives it a link of its own, so that all its packets are routed
//! past the firewall. Coracle's plugin runs next, and holds the pod until the helper is ready for it.

pub(crate) mod plugin;
mod sandbox;

use anyhow::Result;
pub(super) use sandbox::{Sandbox, Sandboxes};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Complaint, Helper, REPAIR_EVERY};
use crate::{layout, system};

const VERSION: &str = "1.0.0";
const MAX_MESSAGE_BYTES: u64 = 1 << 20;

/// What the plugin tells the helper, as JSON. The reply is a `Result<(), String>`.
#[derive(Serialize, Deserialize)]
enum Notice {
    Made(Sandbox),
    Removed { id: String },
}

/// The Node is not Ready until this file exists.
pub(super) async fn keep_configured(helper: &Helper) -> Result<()> {
    let (mut written, mut complaint) = (None, Complaint::default());
    loop {
        let change = helper.facts.nodes.next_change();
        if let Some(range) = helper.own_range().filter(|range| Some(*range) != written) {
            let addresses = json!({
                "type": "host-local",
                "dataDir": format!("{}/addresses", layout::RUN),
                "ranges": [[{"subnet": range}]],
                "routes": [{"dst": "0.0.0.0/0"}],
            });
            let plugins = json!([{"type": "ptp", "mtu": helper.link.mtu, "ipam": addresses}, {"type": plugin::NAME}]);
            let config = json!({"cniVersion": VERSION, "name": "coracle", "plugins": plugins});
            let result = system::write(format!("{}/coracle.conflist", layout::CNI_CONFIGS), format!("{config:#}\n"));
            written = result.is_ok().then_some(range);
            complaint.note(result);
        }
        let _ = tokio::time::timeout(REPAIR_EVERY, change).await;
    }
}
