//! The verbs of every resource, as HTTP.

mod connection;
mod log;
mod lull;
mod metrics;
mod options;
mod watch;

use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::meta::v1::{DeleteOptionsDraft, shape};
use coracle_kinds::{Nature, Type};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Reason, Status, names};
use coracle_registry::{Catalog, Endpoint, Listing, Patch, Reply, Request, Served, Stated, Verb, Written};
use http::header;

use crate::body::{self, RequestBody};
use crate::discovery::metrics::GROUP as METRICS_GROUP;
use crate::handle::{Call, method_not_allowed};
use crate::negotiate::{Form, Media, essence};
use crate::present::Presenter;
use crate::response::{self, Response};
use crate::route::ResourceRoute;

impl Call<'_> {
    pub(crate) async fn serve_resource(
        &self,
        route: &ResourceRoute<'_>,
        client: IpAddr,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        let catalog = self.server.registry.catalog();
        let Some(served) = catalog.by_resource(route.group, route.version, route.resource) else {
            if route.group == METRICS_GROUP && self.server.nodes.have_metrics() {
                return Box::pin(self.serve_metrics(route)).await;
            }
            return not_served(&catalog, route.group);
        };
        if served.is_custom() && !has_right_scope(served, route) {
            return Ok(response::no_such_page());
        }
        let (endpoint, verb) = resolve(served, route)?;
        if served.resource.nature == Nature::Stored {
            self.require_current()?;
        }
        let [field_manager, field_validation] = ["fieldManager", "fieldValidation"].map(|name| self.query.text(name));
        let stated = Stated { field_manager, field_validation };
        let request = Request {
            endpoint,
            stated,
            is_audited: self.trail.is_some(),
            ..Request::new(served, route.namespace, route.name, self.user, self.manager())
        };
        let registry = &self.server.registry;
        if endpoint.subresource == "log" {
            return Box::pin(self.log(&request)).await;
        } else if endpoint.is_connection() {
            return Ok(Box::pin(self.connect(request, client, body)).await);
        }
        let presenter = Presenter::new(self, served, Form::negotiate_for(self.head, self.query, &endpoint.type_)?)?;
        let mut response = match verb {
            Verb::Get => {
                self.send_one(served, 200, registry.get(&request, self.revision(Reason::Unknown)?).await?, presenter)
            }
            Verb::List => {
                self.send_list(served, registry.list(served, &self.list_options(&request)?).await?, presenter)
            }
            Verb::Watch => self.watch(served, &request, presenter).await,
            _ => {
                let body = self.server.fairness.receive(self.user, self.route, self.query, body.read()).await?;
                let mut request = request;
                let result = self.write(verb, &mut request, &body, presenter).await;
                let mut response =
                    result.unwrap_or_else(|status| crate::present::refusal(self.head, self.query, &status));
                self.add_remarks(request, &mut response);
                Ok(response)
            }
        }?;
        let deprecation = served.deprecation.as_ref().map(ToString::to_string);
        for warning in deprecation.into_iter().chain(registry.conversion_warning(served)) {
            response::add_warnings(&mut response, &[warning]);
        }
        Ok(response)
    }

    async fn write(
        &self,
        verb: Verb,
        request: &mut Request<'_>,
        body: &[u8],
        presenter: Presenter,
    ) -> Result<Response, Status> {
        let registry = &self.server.registry;
        let written = match verb {
            Verb::Create => {
                self.read_write_options(request, "CreateOptions", None)?;
                Written { reply: registry.create(request, self.object_in(body, request)?).await?, is_new: true }
            }
            Verb::Update => {
                self.read_write_options(request, "UpdateOptions", None)?;
                registry.update(request, self.object_in(body, request)?).await?
            }
            Verb::Patch => {
                let media_type = essence(self.header(header::CONTENT_TYPE));
                if !Patch::media_types(request.served).contains(&media_type) {
                    return Err(body::unsupported_media(&Patch::media_types(request.served).join(", ")));
                }
                self.read_write_options(request, "PatchOptions", Some(media_type))?;
                self.trail.inspect(|trail| trail.received_patch(body));
                registry
                    .patch(request, &Patch::parse(media_type, body, self.query.flag("force") == Some(true))?)
                    .await?
            }
            Verb::DeleteCollection => {
                let (list, options) = (self.list_options(request)?, self.delete_options(request, body)?);
                return self.send_list(
                    request.served,
                    registry.delete_collection(request, &list, &options).await?,
                    presenter,
                );
            }
            _ => {
                let options = self.delete_options(request, body)?;
                let (reply, is_gone) = registry.delete(request, &options).await?;
                let is_pending = !is_gone && options.view().orphan_dependents() == Some(false);
                return self.reply(request, if is_pending { 202 } else { 200 }, reply, presenter).await;
            }
        };
        self.reply(request, if written.is_new { 201 } else { 200 }, written.reply, presenter).await
    }

    async fn reply(
        &self,
        request: &Request<'_>,
        code: u16,
        reply: Reply,
        presenter: Presenter,
    ) -> Result<Response, Status> {
        if let Some(object) = reply.object() {
            self.server.registry.present_one(request.served, object).await?;
        }
        self.send_one(request.served, code, reply, presenter)
    }

    fn send_one(&self, served: &Served, code: u16, reply: Reply, presenter: Presenter) -> Result<Response, Status> {
        self.trail.inspect(|trail| trail.replied(served, &reply));
        presenter.reply(code, reply)
    }

    fn send_list(&self, served: &Served, listing: Listing, presenter: Presenter) -> Result<Response, Status> {
        self.trail.inspect(|trail| trail.listed(served, &listing));
        presenter.list(listing)
    }

    /// Passes on what admission had to say to the client, and to the audit log.
    fn add_remarks(&self, request: Request<'_>, response: &mut Response) {
        response::add_warnings(response, request.warnings.into_inner().as_slice());
        if let Some(trail) = self.trail {
            trail.admitted(request.annotations.into_inner());
        }
    }

    fn object_in(&self, body: &[u8], request: &Request<'_>) -> Result<Map, Status> {
        let type_ = &request.endpoint.type_;
        let TypeMeta { api_version, kind } = type_.meta();
        let accepts = |stated: TypeMeta<'_>| request.endpoint.accepts(stated);
        let media = body::media_of(self.header(header::CONTENT_TYPE))?;
        if media == Media::Protobuf && type_.message().is_none() {
            return Err(body::unsupported_media(Media::WITHOUT_PROTOBUF));
        }
        let decoded = body::decode(body, media, type_, accepts);
        let tolerated = decoded.and_then(|(object, oddities)| request.tolerate(&oddities).map(|()| object));
        self.trail.zip(tolerated.as_ref().ok()).inspect(|(trail, object)| trail.received(type_, object));
        let version = api_version.rsplit('/').next().unwrap_or_default();
        tolerated.map_err(|why| {
            Status::bad_request(format_args!("{kind} in version {version:?} cannot be handled as a {kind}: {why}"))
        })
    }

    /// From the body if there is one, and else from the URL.
    fn delete_options(&self, request: &mut Request<'_>, body: &[u8]) -> Result<DeleteOptionsDraft, Status> {
        let options = if body.is_empty() {
            self.delete_options_in_query()?
        } else {
            let (media, type_) =
                (body::media_of(self.header(header::CONTENT_TYPE))?, Type::of::<shape::DeleteOptions>());
            let decoded = body::decode(body, media, &type_, |stated| ["", "DeleteOptions"].contains(&stated.kind));
            let (stated, _) =
                decoded.map_err(|why| Status::bad_request(format_args!("expected DeleteOptions: {why}")))?;
            self.trail.inspect(|trail| trail.received(&type_, &stated));
            DeleteOptionsDraft::from_map(stated)
        };
        request.is_dry_run = options::dry_run("DeleteOptions", options.view().dry_run().texts())?;
        Ok(options)
    }
}

/// Upstream answers with a `Status` only inside a built-in group.
pub(crate) fn not_served(catalog: &Catalog, group: &str) -> Result<Response, Status> {
    let is_known = catalog.all().any(|served| served.group() == group && !served.is_custom());
    if is_known { Err(no_such_resource()) } else { Ok(response::no_such_page()) }
}

fn no_such_resource() -> Status {
    Status::new(Reason::NotFound, "the server could not find the requested resource")
}

/// Only a list or a watch may leave out the namespace of a kind that has them.
fn has_right_scope(served: &Served, route: &ResourceRoute<'_>) -> bool {
    let is_read_of_many = matches!(route.verb, Some(Verb::List | Verb::Watch));
    if route.namespace.is_empty() { is_read_of_many || !served.resource.namespaced } else { served.resource.namespaced }
}

/// Checks that the URL has the shape that its kind and verb call for.
fn resolve<'a>(served: &'a Arc<Served>, route: &ResourceRoute<'_>) -> Result<(&'a Endpoint, Verb), Status> {
    let (has_name, has_namespace) = (!route.name.is_empty(), !route.namespace.is_empty());
    let spans_namespaces = served.resource.namespaced && !has_namespace;
    let is_misplaced = route.has_more && route.subresource != "proxy"
        || has_namespace && !served.resource.namespaced
        || has_name && (spans_namespaces || served.resource.nature == Nature::Answered);
    let endpoint = served.endpoint(route.subresource).filter(|_| !is_misplaced).ok_or_else(no_such_resource)?;
    let fits = |verb: &Verb| match verb {
        Verb::List | Verb::Watch => true,
        _ if spans_namespaces => false,
        Verb::Create => has_name != route.subresource.is_empty(),
        Verb::DeleteCollection => true,
        Verb::Get | Verb::Update | Verb::Patch | Verb::Delete => has_name,
    };
    // A proxy also takes OPTIONS, which has no verb.
    let verb = route.verb.or((route.subresource == "proxy").then_some(Verb::Get));
    let verb = verb.filter(|verb| endpoint.verbs.contains(verb)).filter(fits).ok_or_else(method_not_allowed)?;
    names::path_segment(route.name)
        .map_err(|flaw| Status::bad_request(format_args!("Name parameter invalid: {:?}: {flaw}", route.name)))?;
    Ok((endpoint, verb))
}
