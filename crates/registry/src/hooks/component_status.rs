//! `kubectl get componentstatuses`. The components are in this process, so each is healthy if it was started.

use coracle_api::core::v1::ComponentStatusDraft;
use coracle_object::Map;

use crate::Registry;

pub(super) fn all(registry: &Registry) -> Vec<Map> {
    let settings = registry.settings();
    let components =
        [("controller-manager", settings.has_controllers), ("etcd-0", true), ("scheduler", settings.has_scheduler)];
    let status = |(name, is_running)| {
        let mut component = ComponentStatusDraft::new();
        component.metadata().name().set(name);
        let health = component.conditions().append();
        health.type_().set("Healthy");
        health.status().set(if is_running { "True" } else { "False" });
        health.message().set(if is_running { "ok" } else { "it was left out of --controllers" });
        component.into_map()
    };
    components.map(status).into()
}
