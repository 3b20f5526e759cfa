//! `/metrics`, and the count of requests. A label is never a client's own text, so there are only so many series.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use coracle_metrics::{Count, Histogram, Metric, Page, REQUEST_SECONDS};
use coracle_object::{Status, Text};
use coracle_policy::rbac::Target;
use coracle_registry::{Catalog, Patch, Verb};
use foldhash::HashMap;
use http::{Method, header};
use parking_lot::{Mutex, RwLock};

use crate::Server;
use crate::handle::Arrival;
use crate::response::{self, Response};
use crate::route::{ResourceRoute, Route};

const BUILD: Metric = Metric("kubernetes_build_info", "The release that is served");
const TOTAL: Metric = Metric("apiserver_request_total", "Requests that have ended");
const DURATION: Metric = Metric("apiserver_request_duration_seconds", "How long a request took");
const SIZES: Metric = Metric("apiserver_response_sizes", "Bytes in the reply to a read");
const LONG_RUNNING: Metric = Metric("apiserver_longrunning_requests", "Watches and connections that are open");
const IN_FLIGHT: Metric = Metric("apiserver_current_inflight_requests", "Other requests that are under way");
const BYTES: [f64; 8] = [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10];

/// Each counts as a subresource, spelled as upstream spells it.
const PATHS: [&str; 9] =
    ["/api", "/apis", "/healthz", "/livez", "/metrics", "/readyz", "/version", "openapi/v2", "openapi/v3"];

/// What is counted for a request whose client left before the reply.
const ABANDONED: u16 = 499;

#[derive(Default)]
pub struct Requests(RwLock<HashMap<Labels, Arc<Series>>>);

#[derive(Default, PartialEq, Eq, Hash)]
struct Labels {
    verb: &'static str,
    is_dry_run: bool,
    group: Text,
    version: Text,
    resource: Text,
    subresource: &'static str,
    scope: &'static str,
}

struct Series {
    open: Count,
    ended: Mutex<BTreeMap<u16, usize>>,
    seconds: Histogram,
    bytes: Histogram,
}

/// Counts one request, when it is dropped.
pub(crate) struct Meter {
    series: Arc<Series>,
    began: Instant,
    pub(crate) code: u16,
    pub(crate) bytes: usize,
}

impl Server {
    pub(crate) fn metrics(&self) -> Result<Response, Status> {
        let mut page = Page::default();
        page.gauge(BUILD, &[("git_version", coracle_api::KUBERNETES_VERSION), ("major", "1"), ("minor", "34")], 1);
        self.requests.report(&self.registry.catalog(), &mut page);
        self.fairness.report(&mut page);
        self.registry.report(&mut page);
        self.audit.iter().for_each(|audit| audit.report(&mut page));
        Ok(response::whole(200, Page::CONTENT_TYPE, page.into_text().map_err(Status::internal)?))
    }
}

impl Labels {
    fn of(arrival: &Arrival<'_>, catalog: &Catalog) -> Self {
        let verb = verb(arrival);
        match arrival.route {
            Route::Resource(route) => Self::of_served(arrival, route, catalog, verb),
            Route::Other { path, .. } => {
                let below = |top: &str| path.trim_start_matches('/').strip_prefix(top.trim_start_matches('/'));
                let is_under = |top: &&str| below(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
                PATHS.into_iter().find(is_under).map(|subresource| Self { verb, subresource, ..Self::default() })
            }
        }
        .unwrap_or_else(|| Self { verb, ..Self::default() })
    }

    fn of_served(
        arrival: &Arrival<'_>,
        route: &ResourceRoute<'_>,
        catalog: &Catalog,
        verb: &'static str,
    ) -> Option<Self> {
        let (served, asked) = (catalog.by_resource(route.group, route.version, route.resource)?, route.verb?);
        let endpoint = served.endpoint(route.subresource).filter(|endpoint| endpoint.verbs.contains(&asked))?;
        let scope = match arrival.route.access().target {
            Target::Resource(target) if asked == Verb::Create || !target.name.is_empty() => "resource",
            _ if route.namespace.is_empty() => "cluster",
            _ => "namespace",
        };
        let is_dry_run = !is_read(verb) && !is_long_running(verb) && arrival.query.get("dryRun").is_some();
        let [group, version, resource] = [route.group, route.version, route.resource].map(Text::new);
        Some(Self { verb, is_dry_run, group, version, resource, subresource: endpoint.subresource, scope })
    }
}

fn verb(Arrival { head, route, .. }: &Arrival<'_>) -> &'static str {
    match head.method {
        _ if route.is_connection() => "CONNECT",
        _ if route.is_watch() => "WATCH",
        _ if route.verb() == Some(Verb::List) => "LIST",
        Method::GET => "GET",
        Method::POST => "POST",
        Method::PUT => "PUT",
        Method::PATCH if head.headers.get(header::CONTENT_TYPE).is_some_and(|media| media == Patch::APPLY) => "APPLY",
        Method::PATCH => "PATCH",
        Method::DELETE => "DELETE",
        _ => "other",
    }
}

fn is_read(verb: &str) -> bool {
    matches!(verb, "GET" | "LIST")
}

fn is_long_running(verb: &str) -> bool {
    matches!(verb, "CONNECT" | "WATCH")
}

impl Requests {
    pub(crate) fn begin(&self, arrival: &Arrival<'_>, catalog: &Catalog) -> Meter {
        let labels = Labels::of(arrival, catalog);
        let known = self.0.read().get(&labels).cloned();
        let series = known.unwrap_or_else(|| self.0.write().entry(labels).or_default().clone());
        series.open.add(1);
        Meter { series, began: Instant::now(), code: ABANDONED, bytes: 0 }
    }

    fn report(&self, catalog: &Catalog, page: &mut Page) {
        let is_served = |it: &Labels| catalog.by_resource(&it.group, &it.version, &it.resource).is_some();
        self.0.write().retain(|labels, _| labels.resource.is_empty() || is_served(labels));
        let (mut reads, mut writes) = (0, 0);
        for (Labels { verb, is_dry_run, group, version, resource, subresource, scope }, series) in self.0.read().iter()
        {
            let component = if resource.is_empty() { "" } else { "apiserver" };
            let mut labels = vec![("component", component), ("verb", verb), ("scope", scope), ("group", group)];
            labels.extend([("version", &**version), ("resource", resource), ("subresource", subresource)]);
            if is_long_running(verb) {
                page.gauge(LONG_RUNNING, &labels, series.open.get());
            } else if is_read(verb) {
                page.histogram(SIZES, &labels, &series.bytes);
                reads += series.open.get();
            } else {
                writes += series.open.get();
            }
            labels.push(("dry_run", if *is_dry_run { "All" } else { "" }));
            page.histogram(DURATION, &labels, &series.seconds);
            for (code, count) in series.ended.lock().iter() {
                page.counter(TOTAL, &[&labels[..], &[("code", &code.to_string())]].concat(), *count);
            }
        }
        page.gauge(IN_FLIGHT, &[("request_kind", "readOnly")], reads);
        page.gauge(IN_FLIGHT, &[("request_kind", "mutating")], writes);
    }
}

impl Default for Series {
    fn default() -> Self {
        let (open, ended) = Default::default();
        Self { open, ended, seconds: Histogram::new(REQUEST_SECONDS), bytes: Histogram::new(BYTES) }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.series.open.subtract(1);
        *self.series.ended.lock().entry(if std::thread::panicking() { 500 } else { self.code }).or_default() += 1;
        self.series.seconds.observe(self.began.elapsed().as_secs_f64());
        self.series.bytes.observe(self.bytes as f64);
    }
}
