//! The API without the network: every verb, for every kind, over one store.
//!
//! The server and the controllers both call a [`Registry`], so defaults, admission, validation and ownership are the
//! same for both. No verb names a kind. What is particular to one is in its strategy or, if it needs I/O, in `hooks`.

mod admission;
mod authorize;
mod bootstrap;
mod catalog;
mod codec;
mod confidential;
mod custom;
mod family;
mod hooks;
mod lead;
mod mesh;
mod metrics;
mod outward;
mod pod_ranges;
mod read;
mod recent;
mod request;
mod settings;
mod shared;
mod simulator;
mod tokens;
mod transfer;
mod typed;
mod write;

use std::sync::Arc;

pub use admission::{AdmissionPlugins, Capacity, Charge, ROOT_CERTIFICATES, Receipt};
pub use authorize::{AuthorizationWebhook, Authorizer, Decision, Inquiry, KUBELET_CLIENT, ReviewVersion, Verdict};
pub use bootstrap::{Authorities, FRONT_PROXY_NAME};
pub use catalog::{Catalog, Endpoint, Served, Verb};
pub use codec::Message;
pub use confidential::{WITHHELD, is_confidential};
use coracle_clock::Clock;
use coracle_policy::User;
use coracle_store::Store;
pub use custom::Standing;
pub use hooks::connection::LogSource;
pub use lead::LONGEST_LEAD;
pub use mesh::{MeshPort, Review};
pub use outward::{
    CallError, Credential, Destination, Kubelet, Outward, Peer, Progress, ServiceAddresses, ServicePort, Sort, Target,
    Trust, is_remote, until_detour,
};
pub use pod_ranges::{FreeRanges, PodPools, PodRanges};
pub use read::{Event, EventType, Filter, Freshness, ListOptions, Listing, WatchStart, Watching};
pub use request::{FieldValidation, Reply, Request, Stated};
pub use settings::{ServiceRanges, Settings};
pub use shared::{MASTER_LEASES, RANGES, encode_custom, note, write_custom_json};
pub use simulator::{Log, Simulator, Usage};
pub use tokens::{
    AccountIssuer, Bearer, BootstrapToken, OutsideIssuer, StaticTokens, TokenError, TokenFileError, Tokens,
};
pub use transfer::Staged;
pub use typed::{Objects, Stored, Summary};
pub use write::{MAX_OBJECT_BYTES, Patch, Written, generate_name};

pub struct Registry {
    store: Arc<Store>,
    clock: Clock,
    settings: Settings,
    built_in: Arc<Catalog>,
    current: custom::Current,
    admission: Vec<Box<dyn admission::Plugin>>,
    unsettled: admission::Unsettled,
    verified_tokens: tokens::VerifiedTokens,
    metrics: metrics::Metrics,
    /// Who the server is when it writes for itself.
    own_user: User,
}

impl Registry {
    /// Call [`Registry::bootstrap`] before serving it.
    pub fn new(store: Store, clock: Clock, settings: Settings) -> Arc<Self> {
        let built_in = Arc::new(Catalog::built_in(&store));
        let current = custom::Current::new(&built_in);
        let mut admission = settings.admission_plugins.make();
        // First, so that what it refuses is shown to no validating webhook and charged to no quota.
        admission.insert(0, Box::new(settings.capacity));
        if settings.mesh.is_some() {
            admission.insert(1, Box::new(mesh::MeshReview));
        }
        if store.is_shared() {
            admission.insert(0, Box::new(admission::ReadableRules));
        }
        admission.push(Box::new(admission::SimulationWarnings));
        let own_user = User::authenticated("system:apiserver", [User::MASTERS]);
        let (store, unsettled) = (Arc::new(store), Default::default());
        let registry = Arc::new(Self {
            store,
            clock,
            settings,
            built_in,
            current,
            admission,
            unsettled,
            verified_tokens: Default::default(),
            metrics: Default::default(),
            own_user,
        });
        registry.resume_clock();
        registry
    }

    /// For reading. Writes go through the verbs.
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }
}
