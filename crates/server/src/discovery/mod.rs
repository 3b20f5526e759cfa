//! Tells clients what is served. Each reply is made from the catalog as it then stands, so none is kept or goes stale.

mod aggregated;
mod classic;
mod groups;
pub(crate) mod metrics;
mod remote;

use std::net::SocketAddr;

use coracle_api::apidiscovery::v2::shape::APIGroupDiscoveryList;
use coracle_api::{Draft, Shape};
use coracle_object::json::{self, Indenter};
use coracle_object::protobuf::{self, TypeMeta};
use coracle_object::{Status, Value, map};
use coracle_registry::{AccountIssuer, Catalog, Endpoint, Served, Verb};
pub(crate) use groups::{Group, GroupVersion, groups};
use http::request::Parts;
use http::{HeaderValue, header};

use crate::aggregation::Remote;
use crate::entity_tag::EntityTag;
use crate::health;
use crate::issuer;
use crate::negotiate::{Form, Media, not_acceptable};
use crate::present::value_response;
use crate::query::Query;
use crate::resource::not_served;
use crate::response::{self, Response};

/// `/`
pub(crate) fn index(catalog: &Catalog, remotes: &[Remote], accounts: &AccountIssuer) -> Response {
    let fixed = ["/apis", "/apis/", "/metrics", "/openapi/v2", "/openapi/v3", "/openapi/v3/", "/version"];
    let mut paths: Vec<_> =
        fixed.iter().chain(issuer::paths(accounts)).map(ToString::to_string).chain(health::paths()).collect();
    for group in remote::merged(groups(catalog), remotes) {
        paths.extend(group.versions.iter().map(GroupVersion::path).chain([group.path()]));
    }
    paths.sort();
    let index = map! { "paths": Value::from_iter(paths) };
    response::whole(200, Media::Json.content_type(), Indenter::default().indent(&json::to_vec(&index.into())))
}

/// A request for `/api`, for `/apis`, or for a group or version under them.
pub(crate) struct Discovery<'a> {
    pub(crate) head: &'a Parts,
    pub(crate) query: &'a Query<'a>,
    pub(crate) catalog: &'a Catalog,
    pub(crate) remotes: &'a [Remote],
    /// Whether simulation is on.
    pub(crate) has_metrics: bool,
    /// Where the client reached this server.
    pub(crate) address: SocketAddr,
}

impl Discovery<'_> {
    pub(crate) fn serve(&self, segments: &[&str]) -> Result<Response, Status> {
        let mut groups = groups(self.catalog);
        if self.has_metrics {
            metrics::add_to(&mut groups);
        }
        let (core, named): (Vec<_>, Vec<_>) =
            remote::merged(groups, self.remotes).into_iter().partition(|group| group.name.is_empty());
        let aggregated = Form::with_conversion(self.head, self.query, Some(aggregated::CONVERSION));
        let group_named = |name| named.iter().find(|group| group.name == name);
        // Upstream states no apiVersion in the core group's two documents, which are older than that field.
        match (segments, aggregated) {
            (["api"], Some(form)) => self.aggregated(form, &core),
            (["apis"], Some(form)) => self.aggregated(form, &named),
            (["api"], None) => self.classic("", classic::core_versions(&core, self.address)),
            (["apis"], None) => self.classic("v1", classic::group_list(&named)),
            (&["api", version], _) => self.resources("", core.first(), version),
            (&["apis", name, version], _) => self.resources("v1", group_named(name), version),
            (&["apis", name], _) if let Some(group) = group_named(name) => self.classic("v1", classic::group(group)),
            _ => Ok(response::no_such_page()),
        }
    }

    fn resources(&self, api_version: &str, group: Option<&Group<'_>>, version: &str) -> Result<Response, Status> {
        let Some(group) = group else { return Ok(response::no_such_page()) };
        match group.versions.iter().find(|served| served.version == version) {
            Some(version) => self.classic(api_version, classic::resource_list(version)),
            None => not_served(self.catalog, group.name),
        }
    }

    fn classic<S: Shape>(&self, api_version: &str, document: Draft<S>) -> Result<Response, Status> {
        let form =
            Form::with_conversion(self.head, self.query, None).ok_or_else(|| not_acceptable(&Media::listed()))?;
        value_response(200, form, TypeMeta { api_version, ..S::TYPE }, S::RECORD, &document.into_map())
    }

    fn aggregated(&self, form: Form, groups: &[Group<'_>]) -> Result<Response, Status> {
        let (list, record) = (aggregated::group_list(groups).into_map(), APIGroupDiscoveryList::RECORD);
        let mut response = EntityTag::of(&protobuf::to_vec(&list, record)).reply(self.head, || {
            let mut response = value_response(200, form, APIGroupDiscoveryList::TYPE, record, &list)?;
            // This is how a client tells which of the two forms it got.
            let [group, version, kind] = aggregated::CONVERSION;
            let content_type = format!("{};g={group};v={version};as={kind}", form.media.content_type());
            response.headers_mut().insert(header::CONTENT_TYPE, content_type.try_into().map_err(Status::internal)?);
            Ok(response)
        })?;
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("public"));
        Ok(response)
    }
}

/// The group and version of an endpoint's kind. Both are left empty when they are the resource's own.
fn foreign_group_version<'a>(served: &Served, endpoint: &'a Endpoint) -> (&'a str, &'a str) {
    match endpoint.type_.meta().api_version {
        own if own == served.type_.meta().api_version => ("", ""),
        foreign => foreign.split_once('/').unwrap_or(("", foreign)),
    }
}

/// Upstream lists a custom kind's in an order of their own, and fewer once its definition is being deleted.
fn verbs(served: &Served, endpoint: &Endpoint) -> Vec<&'static str> {
    use Verb::{Create, Delete, DeleteCollection, Get, List, Patch, Update, Watch};
    let verbs: &[Verb] = match endpoint.subresource {
        "" if served.is_terminating() => &[Delete, DeleteCollection, Get, List, Watch],
        "" if served.is_custom() => &[Delete, DeleteCollection, Get, List, Patch, Create, Update, Watch],
        _ => &endpoint.verbs,
    };
    verbs.iter().map(|verb| verb.name()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, catalog, content, head, parsed};

    const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

    fn get(path: &str, headers: &[(&str, &str)]) -> Result<Response, Status> {
        let (head, query, address) = (&head(headers), &Query::parse(""), "127.0.0.1:6443".parse().unwrap());
        Discovery { head, query, catalog: &catalog(), remotes: &[], has_metrics: false, address }
            .serve(&path.split('/').collect::<Vec<_>>())
    }

    async fn document(path: &str, accept: &str) -> Value {
        parsed(content(get(path, &[("accept", accept)]).unwrap()).await)
    }

    fn entry(list: &Value, key: &[&str], name: &str) -> Value {
        list.as_list().unwrap().iter().find(|entry| at(entry, key) == name.into()).unwrap().clone()
    }

    #[tokio::test]
    async fn the_core_group_states_where_the_server_is_and_no_api_version() {
        let want = r#"{"kind":"APIVersions","versions":["v1"],
            "serverAddressByClientCIDRs":[{"clientCIDR":"0.0.0.0/0","serverAddress":"127.0.0.1:6443"}]}"#;
        assert_eq!(document("api", "*/*").await, parsed(want));
    }

    #[tokio::test]
    async fn a_group_is_the_same_alone_and_in_the_list() {
        let (mut alone, list) = (document("apis/apps", "*/*").await, document("apis", "*/*").await);
        assert_eq!(at(&alone, &["preferredVersion"]), parsed(r#"{"groupVersion":"apps/v1","version":"v1"}"#));
        alone.make_map().retain(|key, _| !matches!(key, "kind" | "apiVersion"));
        assert_eq!(entry(&at(&list, &["groups"]), &["name"], "apps"), alone);
    }

    #[tokio::test]
    async fn a_version_lists_resources_and_their_subresources() {
        let resources = at(&document("apis/apps/v1", "*/*").await, &["resources"]);
        let deployments = r#"{"name":"deployments","singularName":"deployment","namespaced":true,"kind":"Deployment",
            "verbs":["create","delete","deletecollection","get","list","patch","update","watch"],
            "shortNames":["deploy"],"categories":["all"],"storageVersionHash":"8aSe+NMegvE="}"#;
        let scale = r#"{"name":"deployments/scale","singularName":"","namespaced":true,
            "group":"autoscaling","version":"v1","kind":"Scale","verbs":["get","patch","update"]}"#;
        assert_eq!(entry(&resources, &["name"], "deployments"), parsed(deployments));
        assert_eq!(entry(&resources, &["name"], "deployments/scale"), parsed(scale));
    }

    #[tokio::test]
    async fn the_aggregated_form_nests_subresources() {
        let list = document("apis", &format!("{AGGREGATED},application/json")).await;
        let version = at(&entry(&at(&list, &["items"]), &["metadata", "name"], "apps"), &["versions", "0"]);
        let want = r#"[
            {"subresource":"scale","responseKind":{"group":"autoscaling","version":"v1","kind":"Scale"},
                "verbs":["get","patch","update"]},
            {"subresource":"status","responseKind":{"group":"","version":"","kind":"Deployment"},
                "verbs":["get","patch","update"]}]"#;
        let deployments = entry(&at(&version, &["resources"]), &["resource"], "deployments");
        assert_eq!(at(&deployments, &["subresources"]), parsed(want));
        assert_eq!(at(&version, &["freshness"]), "Current".into());
    }

    #[test]
    fn the_aggregated_form_names_itself_and_is_not_sent_twice() {
        let first = get("apis", &[("accept", AGGREGATED)]).unwrap();
        assert_eq!(first.headers()[header::CONTENT_TYPE], AGGREGATED);
        let again = [("accept", AGGREGATED), ("if-none-match", first.headers()[header::ETAG].to_str().unwrap())];
        assert_eq!(get("apis", &again).unwrap().status(), 304);
        assert_eq!(get("api", &again).unwrap().status(), 200);
    }

    #[tokio::test]
    async fn other_media_are_served_and_other_conversions_are_not() {
        let binary = content(get("apis/apps", &[("accept", Media::Protobuf.content_type())]).unwrap()).await;
        assert_eq!(protobuf::unwrap(&binary).unwrap().0, TypeMeta { api_version: "v1", kind: "APIGroup" });
        let yaml = content(get("api", &[("accept", "application/yaml")]).unwrap()).await;
        assert!(yaml.starts_with(b"kind: APIVersions\n"));
        assert_eq!(get("apis/apps", &[("accept", AGGREGATED)]).err().unwrap().code, 406);
    }

    #[test]
    fn what_is_missing_gets_a_status_only_inside_a_group() {
        for path in ["api/v2", "apis/apps/v9"] {
            assert_eq!(get(path, &[]).err().unwrap().code, 404);
        }
        for path in ["apis/example.com", "apis/example.com/v1", "apis//v1"] {
            assert_eq!(get(path, &[]).unwrap().status(), 404);
        }
    }

    #[tokio::test]
    async fn the_index_lists_groups_and_versions_in_order() {
        let paths = at(&parsed(content(index(&catalog(), &[], &Default::default())).await), &["paths"]);
        let paths: Vec<_> = paths.as_list().unwrap().iter().filter_map(Value::as_str).collect();
        assert!(paths.is_sorted());
        for path in ["/api", "/api/v1", "/apis/apps", "/apis/apps/v1", "/readyz/ping"] {
            assert!(paths.contains(&path), "{path}");
        }
    }
}
