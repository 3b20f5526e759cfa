//! The one route guard. It is a layer of the client, so no request can pass it by.

use std::collections::HashSet;
use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Body as _;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;

use super::route::Route;
use super::{Access, Grant};
use crate::error::{Code, Error, Result};

const SELF_REVIEWS: [(&str, &str); 3] = [
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
];

/// Marks a read whose result only the redactor sees, which a profile's limit on kinds must not blind.
#[derive(Clone)]
pub(crate) struct ForRedactor;

#[derive(Clone)]
pub struct Guard {
    access: Arc<Access>,
    /// The group and plural of each kind that has no namespace, once discovery has told.
    cluster_wide: Arc<Mutex<HashSet<(String, String)>>>,
    /// The grants of the plan that is being carried out. Without one, nothing can change.
    confirmed: Vec<Grant>,
}

impl Guard {
    pub fn new(access: Access) -> Self {
        Self { access: access.into(), cluster_wide: Arc::default(), confirmed: Vec::new() }
    }

    pub fn for_plan(&self, grants: impl IntoIterator<Item = Grant>) -> Self {
        Self { confirmed: grants.into_iter().collect(), ..self.clone() }
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    pub fn note_cluster_wide(&self, group: &str, plural: &str) {
        self.cluster_wide.lock().insert((group.to_owned(), plural.to_owned()));
    }

    /// A client whose refused requests go nowhere, and are answered with a `Status`.
    pub(crate) fn around(self, inner: Client) -> Client {
        let namespace = inner.default_namespace().to_owned();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (verdict, inner) = (self.check(&request), inner.clone());
            async move {
                match verdict {
                    Ok(()) => inner.send(request).await,
                    Err(error) => Ok(refusal(&error)),
                }
            }
        });
        Client::new(service, namespace)
    }

    pub fn check(&self, request: &Request<Body>) -> Result<()> {
        let (method, path) = (request.method(), request.uri().path());
        let unknown =
            || Code::EffectUnclassified.says(format_args!("{method} {path} is no route that an agent may use"));
        let route = Route::parse(path).filter(|_| request.uri().authority().is_none()).ok_or_else(unknown)?;
        let Some(resource) = route.resource else { return (method == Method::GET).then_some(()).ok_or_else(unknown) };
        if method == Method::POST && route.name.is_none() && SELF_REVIEWS.contains(&(route.group, resource)) {
            return Ok(());
        }
        let grant = match (method.as_str(), route.subresource) {
            (_, Some("exec")) if self.confirmed.contains(&Grant::Copy) => Some(Grant::Copy),
            (_, Some("exec" | "attach")) => Some(Grant::Exec),
            (_, Some("portforward")) => Some(Grant::Forward),
            ("POST", Some("token")) => Some(Grant::MintToken),
            ("GET", None | Some("status" | "scale" | "log")) => None,
            ("POST", Some("eviction")) => Some(Grant::Delete),
            ("DELETE", None) if route.name.is_some() => Some(Grant::Delete),
            ("PATCH", Some("ephemeralcontainers")) => Some(Grant::Exec),
            ("POST" | "PUT" | "PATCH", None) => Some(Grant::Write),
            ("PATCH", Some("status" | "scale" | "resize" | "approval")) => Some(Grant::Write),
            _ => return Err(unknown()),
        };
        self.check_limits(request, &route, resource, grant.is_none())?;
        let Some(grant) = grant.filter(|_| !is_dry_run(request, &route)) else { return Ok(()) };
        self.access.require(grant)?;
        match self.confirmed.contains(&grant) {
            true => Ok(()),
            false => Err(Code::ReadOnly.says(format_args!("{method} {path} can be sent only by a confirmed plan"))),
        }
    }

    fn check_limits(&self, request: &Request<Body>, route: &Route<'_>, resource: &str, is_read: bool) -> Result<()> {
        let Access { namespaces, kinds, .. } = &*self.access;
        let is_listed =
            |kind: &String| kind.split_once('.').map_or(kind == resource, |it| it == (resource, route.group));
        let is_exempt = is_read && request.extensions().get::<ForRedactor>().is_some();
        if !kinds.is_empty() && !kinds.iter().any(is_listed) && !is_exempt {
            let kinds = kinds.join(", ");
            return Err(
                Code::CapabilityUnavailable.says(format_args!("the profile covers {kinds}, and not {resource}"))
            );
        }
        let is_within = match route.namespace {
            _ if namespaces.is_empty() => true,
            Some(namespace) => namespaces.iter().any(|allowed| allowed == namespace),
            None => is_read && self.cluster_wide.lock().contains(&(route.group.to_owned(), resource.to_owned())),
        };
        let outside =
            || format!("the profile covers only the namespaces {}: give -n one of them", namespaces.join(", "));
        is_within.then_some(()).ok_or_else(|| Code::CapabilityUnavailable.says(outside()))
    }
}

/// A stream has no dry run, and a DELETE with a body takes its options from there.
fn is_dry_run(request: &Request<Body>, route: &Route<'_>) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "dryRun=All"))
        && !matches!(route.subresource, Some("exec" | "attach" | "portforward" | "token"))
        && (request.method() != Method::DELETE || request.body().is_end_stream())
}

fn refusal(error: &Error) -> Response<Body> {
    let status =
        serde_json::json!({ "status": "Failure", "code": 403, "reason": error.code, "message": error.message });
    let mut response = Response::new(Body::from(status.to_string().into_bytes()));
    *response.status_mut() = StatusCode::FORBIDDEN;
    response
}
