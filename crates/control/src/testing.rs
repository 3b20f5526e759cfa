//! A cluster without a network, on a clock that moves only when told, for the tests of whatever runs on a runner.

#![expect(clippy::unwrap_used, reason = "a test should stop where its own set-up fails")]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use coracle_api::core::v1::shape::ServiceAccount;
use coracle_api::{Draft, Shape};
use coracle_clock::Clock;
use coracle_kinds::Type;
use coracle_policy::User;
use coracle_registry::{Registry, Settings, Stored};
use coracle_store::{Header, Memory, Object, Revision, Store};
use jiff::Timestamp;

use crate::{Action, Controller, Name, Outcome};

/// Each method that changes something returns once the controllers have settled.
pub struct World {
    pub registry: Arc<Registry>,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Settings::default()).await
    }

    pub async fn with(settings: Settings) -> Self {
        let clock = Clock::stopped_at(Timestamp::constant(1_700_000_000, 0));
        let registry = Registry::new(Store::open(Memory).unwrap(), clock, settings);
        registry.bootstrap().await.unwrap();
        let world = Self { registry };
        // No pod is admitted without it.
        world.create::<ServiceAccount>("metadata: {name: default}").await;
        world
    }

    pub async fn start(&self, controller: impl Controller) {
        tokio::spawn(crate::run(controller, &self.registry));
        self.registry.clock().settled().await;
    }

    /// As an administrator.
    pub async fn perform(&self, action: Action) -> Outcome {
        let outcome = action.perform(&self.registry, &User::authenticated("tester", [User::MASTERS]), "test").await;
        self.registry.clock().settled().await;
        outcome
    }

    /// In `default`, if the kind has namespaces and the text names none.
    pub async fn create<S: Shape>(&self, yaml: &str) {
        let mut object = Draft::<S>::from_yaml(yaml).unwrap();
        let metadata = coracle_api::AnyObjectDraft::over(object.as_map_mut()).metadata();
        metadata.namespace().or(self.namespace::<S>());
        self.perform(Action::create(object)).await.unwrap();
    }

    /// From `default`, if the kind has namespaces.
    pub fn get<S: Shape>(&self, name: &str) -> Option<Draft<S>> {
        self.registry.objects().get(self.namespace::<S>(), name).map(|stored| stored.decode())
    }

    pub fn all<S: Shape>(&self) -> Vec<Draft<S>> {
        self.registry.objects().all().iter().map(|stored| stored.decode()).collect()
    }

    pub async fn edit<S: Shape>(&self, name: &str, change: impl FnOnce(&mut Draft<S>)) {
        let mut object = self.get(name).unwrap();
        change(&mut object);
        self.perform(Action::update(object)).await.unwrap();
    }

    pub async fn edit_status<S: Shape>(&self, name: &str, change: impl FnOnce(&mut Draft<S>)) {
        let mut object = self.get(name).unwrap();
        change(&mut object);
        self.perform(Action::update_status(object)).await.unwrap();
    }

    /// `options` are DeleteOptions in YAML.
    pub async fn delete<S: Shape>(&self, name: &str, options: &str) {
        let (name, options) = (Name::new(self.namespace::<S>(), name), Draft::from_yaml(options).unwrap());
        self.perform(Action::Delete { kind: Type::of::<S>(), name, options }).await.unwrap();
    }

    pub async fn advance(&self, seconds: u64) {
        self.registry.clock().advance(Duration::from_secs(seconds)).await;
    }

    fn namespace<S: Shape>(&self) -> &'static str {
        if self.registry.catalog().of::<S>().resource.namespaced { "default" } else { "" }
    }
}

/// An object as a plan would be given it, for tables of decisions. It gains its defaults, and keeps its uid and status.
pub fn stored<S: Shape>(yaml: &str) -> Stored<S> {
    stored_at(Draft::from_yaml(yaml).unwrap(), 0)
}

/// The same, for code that tells objects apart by their revisions.
pub fn stored_at<S: Shape>(object: Draft<S>, revision: Revision) -> Stored<S> {
    static REGISTRY: LazyLock<Arc<Registry>> =
        LazyLock::new(|| Registry::new(Store::open(Memory).unwrap(), Clock::running(), Settings::default()));
    let (objects, unnumbered) = (REGISTRY.objects(), REGISTRY.objects().stand_in(object));
    let numbered = Object::new(unnumbered.collection(), Header::clone(&unnumbered), unnumbered.body());
    objects.cast(&Arc::new(numbered.with_revision(revision))).unwrap()
}

impl Drop for World {
    fn drop(&mut self) {
        self.registry.store().close();
    }
}
