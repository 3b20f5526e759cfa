//! API groups that other servers serve. An APIService with a Service says which server has a version of a group.
//!
//! Requests are routed by the APIServices as they are stored. Only what their servers have said is kept here.

mod availability;
mod fetch;
mod identity;
mod proxy;

use std::sync::Arc;

pub use availability::monitor;
use coracle_api::apidiscovery::v2::APIVersionDiscoveryDraft;
use coracle_api::apiregistration::v1::{APIService, shape};
use coracle_object::{Text, text};
use coracle_outbound::Client;
use coracle_registry::{CallError, Objects, Peer, Registry, ServicePort, Stored, Summary, Trust};
use foldhash::HashMap;
use parking_lot::Mutex;

pub struct Aggregator {
    registry: Arc<Registry>,
    client: Arc<Client>,
    api_services: Objects<shape::APIService>,
    /// By the name of the APIService.
    offers: Mutex<HashMap<Text, Offer>>,
}

/// What a server last said that it has in one version of a group.
#[derive(Clone, Default)]
pub(crate) struct Offer {
    /// `None` if it could not be asked.
    pub(crate) discovery: Option<APIVersionDiscoveryDraft>,
    pub(crate) openapi_url: Option<Text>,
}

/// A version of a group, as discovery lists it.
pub(crate) struct Remote {
    pub(crate) backend: Arc<Backend>,
    pub(crate) offer: Offer,
}

/// An APIService that has a Service.
pub(crate) struct Backend {
    pub(crate) group: Text,
    pub(crate) version: Text,
    pub(crate) api_version: Text,
    pub(crate) group_priority: i32,
    pub(crate) version_priority: i32,
    service: ServicePort,
    trust: Trust,
    is_available: bool,
}

struct Routing(Option<Arc<Backend>>);

impl Summary for Routing {
    type Shape = shape::APIService;

    fn of(api: APIService<'_>) -> Self {
        let spec = api.spec();
        let backend = spec.service().filter(|_| !spec.group().is_empty()).map(|service| Backend {
            group: spec.group().get().into(),
            version: spec.version().get().into(),
            api_version: text!("{}/{}", spec.group(), spec.version()),
            group_priority: *spec.group_priority_minimum(),
            version_priority: *spec.version_priority(),
            service: ServicePort::new(&service.namespace(), &service.name(), *service.port()),
            trust: if *spec.insecure_skip_tls_verify() { Trust::Anyone } else { Trust::of_bundle(*spec.ca_bundle()) },
            is_available: api.status().conditions().iter().any(availability::says_that_it_answers),
        });
        Self(backend.map(Arc::new))
    }
}

fn backend_of(api: &Stored<shape::APIService>) -> Option<Arc<Backend>> {
    api.summary::<Routing>().0.clone()
}

impl Aggregator {
    /// Nothing becomes available unless [`monitor`] runs.
    pub fn new(registry: &Arc<Registry>, client: Arc<Client>) -> Arc<Self> {
        let (api_services, offers) = (registry.objects(), Mutex::default());
        Arc::new(Self { registry: registry.clone(), client, api_services, offers })
    }

    /// Who serves a path, if this server does not.
    pub(crate) fn backend_for(&self, path: &str) -> Option<Arc<Backend>> {
        self.named_for(path).filter(|backend| self.why_skipped(backend).is_none())
    }

    /// Whether a path is another server's, and that server answers.
    pub fn is_available(&self, path: &str) -> bool {
        self.named_for(path).is_some_and(|backend| backend.is_available)
    }

    /// It asks the store and not the condition, which would leave discovery broken until that is written.
    fn why_skipped(&self, backend: &Backend) -> Option<String> {
        self.registry.why_skipped(&backend.service).filter(|_| !backend.is_available)
    }

    fn named_for(&self, path: &str) -> Option<Arc<Backend>> {
        let rest = path.strip_prefix("/openapi/v3").unwrap_or(path).strip_prefix("/apis/")?;
        let (group, rest) = rest.split_once('/')?;
        let version = rest.split('/').next()?;
        backend_of(&self.api_services.get("", &text!("{version}.{group}"))?).filter(|backend| backend.group == group)
    }

    pub(crate) fn remotes(&self) -> Vec<Remote> {
        let remote = |api: &Stored<shape::APIService>| {
            let backend = backend_of(api).filter(|backend| self.why_skipped(backend).is_none())?;
            let offer = self.offers.lock().get(api.name()).filter(|_| backend.is_available).cloned();
            Some(Remote { backend, offer: offer.unwrap_or_default() })
        };
        self.api_services.all().iter().filter_map(remote).collect()
    }

    fn peer(&self, backend: &Backend) -> Result<Peer, CallError> {
        let address = Some(self.registry.resolve(&backend.service)?);
        Ok(Peer { authority: backend.service.authority(), address, trust: backend.trust.clone(), credential: None })
    }
}
