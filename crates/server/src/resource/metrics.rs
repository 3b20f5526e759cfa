//! `metrics.k8s.io`. Nothing is stored; each reply is worked out anew.

use coracle_api::core::v1::shape::{Node, Pod};
use coracle_object::{Qualified, Status, json};
use coracle_registry::{Freshness, ListOptions, Request, Verb};

use super::no_such_resource;
use crate::discovery::metrics::{API_VERSION, GROUP, RESOURCES, VERSION};
use crate::handle::{Call, method_not_allowed};
use crate::negotiate::Form;
use crate::present;
use crate::response::Response;
use crate::route::ResourceRoute;

impl Call<'_> {
    pub(super) async fn serve_metrics(&self, route: &ResourceRoute<'_>) -> Result<Response, Status> {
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
        let objects = registry.list(served, &options).await?.items;
        let mut measured = self.server.nodes.measure(&objects).await;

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
}
