//! Bootstrap tokens sign the cluster's public description, so that a joining node can trust it, and go when they expire.

use coracle_api::core::v1::shape::{ConfigMap, Secret};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_identity::detached_signature;
use coracle_object::{Text, text};
use coracle_registry::{BootstrapToken, Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

const DESCRIPTION: (&str, &str) = ("kube-public", "cluster-info");
const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

pub fn token_cleaner(registry: &Registry) -> impl Controller + use<> {
    Cleaner(registry.objects())
}

pub fn bootstrap_signer(registry: &Registry) -> impl Controller + use<> {
    Signer { secrets: registry.objects(), maps: registry.objects() }
}

fn holds_token(secret: &Stored<Secret>) -> bool {
    BootstrapToken::held_by(secret).is_some()
}

fn changed_token(secrets: &Objects<Secret>, change: &Change) -> Option<Stored<Secret>> {
    secrets.sides(change)?.into_iter().flatten().find(holds_token)
}

struct Cleaner(Objects<Secret>);

impl Controller for Cleaner {
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::controller("token-cleaner")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.0.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(
            self.0.in_namespace(BootstrapToken::NAMESPACE).into_iter().filter(holds_token).map(|it| it.name().into()),
        );
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        queue.extend(changed_token(&self.0, change).map(|secret| secret.name().into()));
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let secret = self.0.get(BootstrapToken::NAMESPACE, name).filter(|secret| !secret.is_being_deleted());
        match secret.as_ref().and_then(|secret| Some((secret, BootstrapToken::held_by(secret)?))) {
            Some((secret, token)) if token.has_expired(now) => Plan::from_iter([Action::delete::<Secret>(secret)]),
            held => Plan { again_at: held.and_then(|(_, token)| token.expires_at), ..Plan::default() },
        }
    }
}

struct Signer {
    secrets: Objects<Secret>,
    maps: Objects<ConfigMap>,
}

impl Controller for Signer {
    type Key = ();

    fn identity(&self) -> Identity {
        Identity::controller("bootstrap-signer")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.secrets.collection(), self.maps.collection()]
    }

    fn start(&mut self, queue: &mut Queue<()>) {
        queue.add(());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<()>) {
        let is_description = change.sides().any(|object| (object.namespace(), object.name()) == DESCRIPTION);
        queue.extend((is_description || changed_token(&self.secrets, change).is_some()).then_some(()));
    }

    fn plan(&mut self, (): &(), now: Timestamp) -> Plan {
        let old = self.maps.get(DESCRIPTION.0, DESCRIPTION.1).map(|stored| stored.decode()).unwrap_or_default();
        let Some(kubeconfig) = old.view().data().text("kubeconfig") else { return Plan::default() };
        let secrets = self.secrets.in_namespace(BootstrapToken::NAMESPACE);
        let tokens = secrets.iter().filter_map(BootstrapToken::held_by).filter(|token| token.signs(now));
        let mut signed = old.clone();
        signed.data().retain(|key| !key.starts_with(SIGNATURE_PREFIX));
        signed.data().extend(tokens.clone().map(|BootstrapToken { id, secret, .. }| {
            (text!("{SIGNATURE_PREFIX}{id}"), detached_signature(id, secret.as_bytes(), kubeconfig.as_bytes()))
        }));
        let plan = Plan::from_iter((signed != old).then(|| Action::update(signed)));
        Plan { again_at: tokens.filter_map(|token| token.expires_at).min(), ..plan }
    }
}
