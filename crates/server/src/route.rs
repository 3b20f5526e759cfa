//! What a URL asks for, judged by its shape alone. Authorization comes before any look at what is served.

use coracle_object::selector::{FieldSelector, LabelSelector};
use coracle_object::{Text, names};
use coracle_policy::rbac::{self, Access, Target};
use coracle_registry::Verb;
use http::Method;

use crate::query::Query;

#[derive(Debug, PartialEq)]
pub(crate) enum Route<'a> {
    Resource(ResourceRoute<'a>),
    Other { verb: Text, path: &'a str },
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ResourceRoute<'a> {
    /// `None` for a method that has no verb.
    pub(crate) verb: Option<Verb>,
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    /// What follows `/namespaces/`, when more than a subresource follows that.
    pub(crate) namespace: &'a str,
    pub(crate) resource: &'a str,
    pub(crate) name: &'a str,
    pub(crate) subresource: &'a str,
    pub(crate) has_more: bool,
    /// The name that a list or watch selects, which lets a role for that name allow it.
    selected_name: Text,
    /// One that cannot be read counts as absent. The request is refused for it later.
    fields: FieldSelector,
    labels: LabelSelector,
}

impl<'a> Route<'a> {
    pub(crate) fn of(method: &Method, path: &'a str, query: &Query<'_>) -> Self {
        let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() && !group.is_empty() => (*group, *version, rest),
            _ => return Self::Other { verb: method.as_str().to_ascii_lowercase().into(), path },
        };
        let (is_watch_path, rest) = match rest {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, next, ..] if !matches!(*next, "status" | "finalize") => (*namespace, &rest[2..]),
            _ => ("", rest),
        };
        let [resource, name, subresource] = std::array::from_fn(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match (method, name.is_empty()) {
            (&Method::GET, _) if is_watch_path => Some(Verb::Watch),
            _ if is_watch_path => None,
            (&Method::GET, true) if query.flag("watch") == Some(true) => Some(Verb::Watch),
            (&Method::GET, true) => Some(Verb::List),
            (&Method::GET, false) => Some(Verb::Get),
            (&Method::HEAD, false) if subresource == "proxy" => Some(Verb::Get),
            (&Method::POST, _) => Some(Verb::Create),
            (&Method::PUT, _) => Some(Verb::Update),
            (&Method::PATCH, _) => Some(Verb::Patch),
            (&Method::DELETE, true) => Some(Verb::DeleteCollection),
            (&Method::DELETE, false) => Some(Verb::Delete),
            _ => None,
        };
        // Upstream does not tell authorizers of the selectors on a `/watch/` path.
        let selects = !is_watch_path && matches!(verb, Some(Verb::List | Verb::Watch | Verb::DeleteCollection));
        let selector = |name| query.get(name).filter(|_| selects);
        let fields: FieldSelector = selector("fieldSelector").and_then(|text| text.parse().ok()).unwrap_or_default();
        let labels = selector("labelSelector").and_then(|text| text.parse().ok()).unwrap_or_default();
        let selected = fields.pinned("metadata.name").filter(|_| verb != Some(Verb::DeleteCollection)).cloned();
        let selected_name = selected.filter(|name| names::path_segment(name).is_ok()).unwrap_or_default();
        // An empty segment would shift what the others mean.
        let has_more = rest.len() > 3 || segments.contains(&"");
        Self::Resource(ResourceRoute {
            verb,
            group,
            version,
            namespace,
            resource,
            name,
            subresource,
            has_more,
            selected_name,
            fields,
            labels,
        })
    }

    pub(crate) fn verb(&self) -> Option<Verb> {
        if let Self::Resource(route) = self { route.verb } else { None }
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.access().verb, "get" | "list" | "watch")
    }

    pub(crate) fn is_watch(&self) -> bool {
        self.verb() == Some(Verb::Watch)
    }

    /// Whether it leads to a container or a node, and lasts as long as they like.
    pub(crate) fn is_connection(&self) -> bool {
        matches!(
            self,
            Self::Resource(ResourceRoute { subresource: "attach" | "exec" | "log" | "portforward" | "proxy", .. })
        )
    }

    pub(crate) fn is_long_running(&self) -> bool {
        self.is_watch() || self.is_connection()
    }

    pub(crate) fn is_confidential(&self) -> bool {
        let Self::Resource(ResourceRoute { group, resource, subresource, .. }) = *self else { return false };
        coracle_registry::is_confidential(group, resource, subresource)
    }

    pub(crate) fn access(&self) -> Access<'_> {
        match self {
            Self::Other { verb, path } => Access { verb, target: Target::Path(path) },
            Self::Resource(route @ ResourceRoute { group, version, resource, subresource, .. }) => {
                // A namespace counts as being in itself.
                let namespace =
                    if route.namespace.is_empty() && *resource == "namespaces" { route.name } else { route.namespace };
                let name = if route.name.is_empty() { &route.selected_name } else { route.name };
                let (fields, labels) = (&route.fields.terms[..], route.labels.requirements());
                let target = Target::Resource(rbac::Resource {
                    group,
                    version,
                    resource,
                    subresource,
                    namespace,
                    name,
                    fields,
                    labels,
                });
                Access { verb: route.verb.map_or("", Verb::name), target }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_says_what_is_to_be_authorized() {
        for (method, url, want) in [
            ("GET", "/api/v1/pods", "list ,pods,,,"),
            ("GET", "/api/v1/namespaces/a/pods/?watch&fieldSelector=metadata.name%3Dp", "watch ,pods,,a,p"),
            ("GET", "/api/v1/watch/namespaces/a/pods/p", "watch ,pods,,a,p"),
            ("GET", "/api/v1/watch/pods?fieldSelector=metadata.name%3Dp", "watch ,pods,,,"),
            ("GET", "/api/v1/namespaces/a/pods/p?watch=1", "get ,pods,,a,p"),
            ("PUT", "/api/v1/namespaces/a/finalize", "update ,namespaces,finalize,a,a"),
            ("PATCH", "/apis/apps/v1/namespaces/a/deployments/d/scale", "patch apps,deployments,scale,a,d"),
            ("DELETE", "/api/v1/nodes?fieldSelector=metadata.name%3Dn", "deletecollection ,nodes,,,"),
            ("GET", "/apis/apps/v1", "get /apis/apps/v1"),
        ] {
            let (path, query) = url.split_once('?').unwrap_or((url, ""));
            let route = Route::of(&method.parse().unwrap(), path, &Query::parse(query));
            let target = match route.access().target {
                Target::Path(path) => path.to_owned(),
                Target::Resource(to) => [to.group, to.resource, to.subresource, to.namespace, to.name].join(","),
            };
            assert_eq!(format!("{} {target}", route.access().verb), want);
        }
    }
}
