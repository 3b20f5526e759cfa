//! `metrics.k8s.io`: what simulated pods and nodes are said to use. Nothing is kept; each reply is worked out anew.

use std::sync::Arc;

use coracle_api::core::v1::shape::{Node, Pod};
use coracle_object::{Map, Qualified, Quantity, Status, Value, json, map};
use coracle_registry::{Freshness, ListOptions, Request, Simulator, Usage, Verb};
use coracle_store::Object;
use jiff::Timestamp;

use super::no_such_resource;
use crate::discovery::metrics::{API_VERSION, GROUP, RESOURCES, VERSION};
use crate::handle::{Call, method_not_allowed};
use crate::negotiate::Form;
use crate::present;
use crate::response::Response;
use crate::route::ResourceRoute;

impl Call<'_> {
    pub(super) async fn serve_metrics(
        &self,
        route: &ResourceRoute<'_>,
        simulator: &dyn Simulator,
    ) -> Result<Response, Status> {
        let (registry, has_name, has_namespace) =
            (&self.server.registry, !route.name.is_empty(), !route.namespace.is_empty());
        let is_plain = route.version == VERSION && route.subresource.is_empty() && !route.has_more;
        let resource = RESOURCES.iter().find(|resource| is_plain && resource.plural == route.resource);
        let resource = resource.filter(|it| if it.is_namespaced { has_namespace || !has_name } else { !has_namespace });
        let (resource, catalog) = (resource.ok_or_else(no_such_resource)?, registry.catalog());
        if !matches!(route.verb, Some(Verb::Get | Verb::List)) {
            return Err(method_not_allowed());
        }
        let form = Form::for_plain_value(self.head, self.query)?;
        let served = if resource.is_namespaced { catalog.of::<Pod>() } else { catalog.of::<Node>() };
        let filter = self.filter(&Request::new(served, route.namespace, route.name, self.user, ""))?;
        let options =
            ListOptions { filter, freshness: Freshness::NotOlderThan(0), limit: None, continue_token: String::new() };
        let (objects, now) = (registry.list(served, &options).await?.items, registry.clock().now());
        let mut measured = objects.iter().filter_map(|object| self.measure(simulator, object, now));

        if has_name {
            let missing = || Status::not_found(Qualified { name: resource.plural, group: GROUP }, route.name);
            let mut one = measured.next().ok_or_else(missing)?;
            one.insert("apiVersion", API_VERSION);
            one.insert("kind", resource.kind);
            return present::finish(200, form, json::to_vec(&one.into()));
        }
        let kind = resource.kind;
        let mut list =
            format!(r#"{{"kind":"{kind}List","apiVersion":"{API_VERSION}","metadata":{{}},"items":["#).into_bytes();
        for item in measured {
            list.extend(json::to_vec(&item.into()));
            list.push(b',');
            tokio::task::consume_budget().await;
        }
        list.pop_if(|last| *last == b',');
        list.extend(b"]}");
        present::finish(200, form, list)
    }

    /// `None` for a pod with no running container, and for a node that is real or down.
    fn measure(&self, simulator: &dyn Simulator, object: &Arc<Object>, now: Timestamp) -> Option<Map> {
        let registry = &self.server.registry;
        let (pods, amounts) =
            (registry.objects::<Pod>(), |cpu: Quantity, memory: Quantity| map! { "cpu": cpu, "memory": memory });
        let labels: Map = object.labels().map(|(key, value)| (key.to_owned(), value)).collect();
        let mut metadata = map! { "name": object.name(), "creationTimestamp": now, "labels": labels };
        let mut metrics = map! { "timestamp": now, "window": "0s" };
        if let Some(pod) = pods.cast(object) {
            let usage = Some(simulator.usage(registry, &pod)).filter(|usage| !usage.is_empty())?;
            let container = |it: Usage| map! { "name": it.container, "usage": amounts(it.cpu, it.memory) };
            metadata.insert("namespace", pod.namespace());
            metrics.insert("containers", Value::from_iter(usage.into_iter().map(container)));
        } else {
            let node = registry.objects().cast(object).filter(|node| simulator.is_up(node))?;
            let usage = Vec::from_iter(pods.on_node(node.name()).iter().flat_map(|pod| simulator.usage(registry, pod)));
            metrics
                .insert("usage", amounts(usage.iter().map(|it| it.cpu).sum(), usage.iter().map(|it| it.memory).sum()));
        }
        metrics.insert("metadata", metadata);
        Some(metrics)
    }
}
