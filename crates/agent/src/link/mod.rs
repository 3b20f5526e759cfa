//! A call's connection to a cluster. What it gives is redacted, unless the method's name says otherwise.

mod discovery;
mod quotes;
mod selection;
mod watch;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use coracle_client::{Pages, remote};
use coracle_object::{Map, Value, json};
pub(crate) use discovery::Kind;
use http::{Method, Request, Response, header};
use kube::Client;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub(crate) use selection::{Query, Selectors, Targets, selector_of};
pub(crate) use watch::{LineReader, Watch};

use crate::access::guard::Guard;
use crate::access::login::{self, Login};
use crate::access::{Access, Grant, profile};
use crate::call::{Call, safe, within};
use crate::error::{Code, Result, usage};
use crate::loose::{Loose, object};

const REPLY_TIME: Duration = Duration::from_secs(30);
/// The most objects of one kind that an operation holds.
pub(crate) const MAX_LISTED: usize = 10_000;
pub(crate) const JSON: &str = "application/json";
pub(crate) const ONLY_METADATA: &str =
    "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,application/json";

pub(crate) struct Link<'a> {
    pub(crate) call: &'a Call,
    pub(crate) login: Rc<Login>,
    pub(crate) client: Client,
    /// `-n`, or else the context's.
    pub(crate) namespace: String,
    pub(crate) is_strict: bool,
    unguarded: Client,
    guard: Guard,
    catalog: Rc<RefCell<discovery::Catalog>>,
    /// What has been read for the redactor.
    consulted: RefCell<HashSet<String>>,
}

pub(crate) struct Reply {
    pub(crate) unredacted: Map,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Link<'a> {
    pub(crate) async fn open(call: &'a Call) -> Result<Self> {
        let (access, profile) = profile::resolve(&call.flags)?;
        let login = Login::new(login::kubeconfig(&profile)?, profile.context).await?;
        Ok(Self { is_strict: profile.strict, ..Self::with(call, access, login).await? })
    }

    pub(crate) async fn with(call: &'a Call, access: Access, mut login: Login) -> Result<Self> {
        login.obtain_credentials(&call.redactor).await?;
        let unusable = |why| Code::ConfigInvalid.says(format_args!("the kubeconfig: {}", remote::plain(why)));
        let unguarded = Client::try_from(login.config.clone()).map_err(unusable)?;
        let usual = &login.config.default_namespace;
        let usual = access.namespaces.first().filter(|_| !access.namespaces.contains(usual)).unwrap_or(usual);
        let namespace = call.flags.namespace.as_ref().unwrap_or(usual).clone();
        let guard = Guard::new(access);
        let client = guard.clone().around(unguarded.clone());
        Ok(Self {
            call,
            login: login.into(),
            client,
            namespace,
            is_strict: false,
            unguarded,
            guard,
            catalog: Rc::default(),
            consulted: RefCell::default(),
        })
    }

    /// The same link, able to do what a confirmed plan was granted.
    pub(crate) fn for_plan(&self, grants: impl IntoIterator<Item = Grant>) -> Self {
        let guard = self.guard.for_plan(grants);
        let (client, unguarded) = (guard.clone().around(self.unguarded.clone()), self.unguarded.clone());
        let (login, namespace, catalog) = (self.login.clone(), self.namespace.clone(), self.catalog.clone());
        let (call, is_strict, consulted) = (self.call, self.is_strict, self.consulted.clone());
        Self { call, login, client, namespace, is_strict, unguarded, guard, catalog, consulted }
    }

    pub(crate) fn access(&self) -> &Access {
        self.guard.access()
    }

    pub(crate) async fn stream(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Response<Body>> {
        let body = if body.is_empty() { Body::empty() } else { body.into() };
        let request = request.body(body).map_err(|why| usage(format_args!("no request can be made of that: {why}")))?;
        let late = |_| Code::UpstreamTimeout.says("the cluster gave no answer in 30 s");
        Ok(tokio::time::timeout(REPLY_TIME, remote::exchange(&self.client, request)).await.map_err(late)??)
    }

    pub(crate) async fn exchange(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Reply> {
        let response = self.stream(request, body).await?;
        let warnings = remote::warnings(&response).collect();
        let object = json::parse(&remote::whole(response).await?).ok().and_then(Value::into_map);
        let unredacted = object.ok_or_else(|| Code::UpstreamInvalid.says("the reply is not a JSON object"))?;
        Ok(Reply { unredacted, warnings })
    }

    pub(crate) async fn send(&self, method: Method, url: &str, media_type: &str, body: &Value) -> Result<Reply> {
        let request = Request::builder().method(method).uri(url).header(header::CONTENT_TYPE, media_type);
        self.exchange(request, if body.is_null() { Vec::new() } else { json::to_vec(body) }).await
    }

    pub(crate) async fn unredacted(&self, url: &str) -> Result<Map> {
        Ok(self.exchange(Request::get(url), Vec::new()).await?.unredacted)
    }

    /// `None` if there is no such object.
    pub(crate) async fn unredacted_if_any(&self, url: &str) -> Result<Option<Map>> {
        match self.unredacted(url).await {
            Err(error) if error.code == Code::ResourceNotFound => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Map> {
        let url = self.kind(kind).await?.url(namespace, name);
        Ok(self.call.redactor.object(self.unredacted(&url).await?))
    }

    pub(crate) async fn list(&self, query: &Query) -> Result<Vec<Map>> {
        let objects = self.list_as(query, JSON).await?;
        self.learn_secrets_behind(&objects).await?;
        Ok(objects.into_iter().map(|object| self.call.redactor.object(object)).collect())
    }

    /// All of a kind in a namespace, or in every one if that is empty.
    pub(crate) async fn all(&self, kind: &str, namespace: &str) -> Result<Vec<Map>> {
        self.list(&Query::all(self.kind(kind).await?, namespace)).await
    }

    pub(crate) async fn list_unredacted(&self, query: &Query) -> Result<Vec<Map>> {
        self.list_as(query, JSON).await
    }

    pub(crate) async fn list_metadata(&self, query: &Query) -> Result<Vec<Map>> {
        let objects = self.list_as(query, ONLY_METADATA).await?;
        Ok(objects.into_iter().map(|object| self.call.redactor.object(object)).collect())
    }

    async fn list_as(&self, query: &Query, accepted: &'static str) -> Result<Vec<Map>> {
        if query.name.is_some() {
            let others = format!("get {}{}", safe(&query.kind.full_name()), within(&query.namespace));
            let lead_on = |error: crate::error::Error| match error.code {
                Code::ResourceNotFound => error.fixed_by(others),
                _ => error,
            };
            return Ok(vec![query.kind.stamped(self.unredacted(&query.url()).await.map_err(lead_on)?)]);
        }
        let (mut pages, mut objects) = (Pages::new(&self.client, query.url()).accepting(accepted), Vec::new());
        while let Some(page) = pages.next().await? {
            objects.extend(page.items("items").iter().map(|item| query.kind.stamped(item.root().clone())));
            if objects.len() > MAX_LISTED {
                let plural = &query.kind.plural;
                return Err(
                    Code::SelectionLimit.says(format_args!("there are over {MAX_LISTED} {plural}: give -n or -l"))
                );
            }
        }
        Ok(objects)
    }

    /// Who the server takes us for.
    pub(crate) async fn user(&self) -> Result<Map> {
        let review = object!({ "apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview" }).into();
        let reply = self.send(Method::POST, "/apis/authentication.k8s.io/v1/selfsubjectreviews", JSON, &review).await?;
        Ok(reply.unredacted.entries("status.userInfo").clone())
    }
}

/// A name as one part of a path.
pub(crate) fn encoded(name: &str) -> String {
    const UNUSUAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':').remove(b'~');
    utf8_percent_encode(name, UNUSUAL).to_string()
}

/// Adds the pairs whose values are not empty.
pub(crate) fn with_query<'p>(url: &str, pairs: impl IntoIterator<Item = (&'p str, &'p str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish() {
        query if query.is_empty() => url.to_owned(),
        query => format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' }),
    }
}
