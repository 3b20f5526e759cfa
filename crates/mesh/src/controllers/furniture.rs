//! What a cluster with a mesh has without asking: the kinds, the root, and its certificate in every namespace.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::core::v1::shape::{ConfigMap, Namespace, Secret};
use coracle_api::core::v1::{ConfigMapDraft, NamespaceDraft};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::{Reason, Text};
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use futures_util::future::join_all;
use jiff::Timestamp;

use super::identity;
use crate::Mesh;
use crate::authority::{SECRET, secret_for};
use crate::kinds::{self, definitions};
use crate::names::ROOT_NAMESPACE;

const ROOT_MAP: &str = "istio-ca-root-cert";
const SYSTEM: &str = "kube-system";
const SIGN: &str = "coracle.mesh/enabled";
/// A definition whose names are taken is never served, and must not keep the cluster from starting.
const MOST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Piece {
    /// Made only at the start, so that a user can delete ours and install Istio's.
    Definitions,
    /// The label on `kube-system` by which nodes know that there is a mesh. They follow namespaces anyway.
    Sign,
    RootNamespace,
    Root,
    RootMap(Text),
}

pub(super) struct Furniture {
    mesh: Arc<Mesh>,
    registry: Arc<Registry>,
    namespaces: Objects<Namespace>,
    secrets: Objects<Secret>,
    maps: Objects<ConfigMap>,
}

/// Returns once the root is stored and the kinds are served, for which the controllers must be running somewhere.
pub(crate) async fn furnish(mesh: &Arc<Mesh>, registry: &Arc<Registry>) -> Result<(), String> {
    let (furniture, definitions) = (Furniture::new(mesh, registry), registry.objects::<CustomResourceDefinition>());
    let Identity { user, manager, .. } = furniture.identity();
    for piece in [Piece::Definitions, Piece::RootNamespace, Piece::Root] {
        let actions = furniture.lacking(&piece)?;
        let outcomes = join_all(actions.iter().map(|action| action.perform(registry, &user, manager))).await;
        let mut failures = outcomes.into_iter().filter_map(Result::err);
        if let Some(failure) = failures.find(|failure| failure.reason != Reason::AlreadyExists) {
            return Err(failure.to_string());
        }
    }
    mesh.keeper.root(registry)?;

    let mut changes = registry.store().follow(&[definitions.collection()], registry.clock());
    let is_served = |name: &&str| registry.catalog().defined_by(name).is_some();
    let served = async { while !kinds::OWN.iter().all(is_served) && changes.next().await.is_ok() {} };
    if tokio::time::timeout(MOST_WAIT, served).await.is_err() {
        tracing::warn!("not all of Istio's kinds are served: see the conditions of their definitions");
    }
    Ok(())
}

impl Furniture {
    pub(super) fn new(mesh: &Arc<Mesh>, registry: &Arc<Registry>) -> Self {
        let (namespaces, secrets, maps) = (registry.objects(), registry.objects(), registry.objects());
        Self { mesh: mesh.clone(), registry: registry.clone(), namespaces, secrets, maps }
    }

    fn is_active(&self, namespace: &str) -> bool {
        self.namespaces.get("", namespace).is_some_and(|namespace| !namespace.is_being_deleted())
    }

    fn lacking(&self, piece: &Piece) -> Result<Vec<Action>, String> {
        let root = || self.mesh.keeper.root(&self.registry);
        let action = match piece {
            Piece::Definitions => return self.lacking_definitions(),
            Piece::Sign => {
                self.namespaces.get("", SYSTEM).filter(|it| it.label(SIGN) != Some("true")).map(|unsigned| {
                    let mut namespace = unsigned.decode();
                    namespace.metadata().labels().insert(SIGN, "true");
                    Action::update(namespace)
                })
            }
            Piece::RootNamespace if self.namespaces.get("", ROOT_NAMESPACE).is_none() => {
                Some(Action::create(NamespaceDraft::build(|it| it.metadata().name().set(ROOT_NAMESPACE))))
            }
            Piece::Root if self.is_active(ROOT_NAMESPACE) && self.secrets.get(ROOT_NAMESPACE, SECRET).is_none() => {
                Some(Action::create(secret_for(&*root()?)))
            }
            Piece::RootMap(namespace)
                if self.is_active(namespace) && self.secrets.get(ROOT_NAMESPACE, SECRET).is_some() =>
            {
                self.root_map(namespace, &root()?.certificates)
            }
            _ => None,
        };
        Ok(action.into_iter().collect())
    }

    fn lacking_definitions(&self) -> Result<Vec<Action>, String> {
        let stored = self.registry.objects::<CustomResourceDefinition>();
        let is_lacking = |name: &str| stored.get("", name).is_none();
        let mut all = if kinds::OWN.into_iter().any(is_lacking) { definitions::all()? } else { Vec::new() };
        all.retain(|definition| is_lacking(&definition.view().metadata().name()));
        Ok(all.into_iter().map(Action::create).collect())
    }

    fn root_map(&self, namespace: &str, certificates: &str) -> Option<Action> {
        let old = self.maps.get(namespace, ROOT_MAP).map(|map| map.decode());
        let mut map: ConfigMapDraft = old.clone().unwrap_or_default();
        map.metadata().namespace().set(namespace);
        map.metadata().name().set(ROOT_MAP);
        map.data().insert("root-cert.pem", certificates);
        match old {
            Some(old) => (old != map).then(|| Action::update(map)),
            None => Some(Action::create(map)),
        }
    }

    fn queue_roots(&self, queue: &mut Queue<Piece>) {
        queue.add(Piece::Root);
        queue.extend(self.namespaces.all().iter().map(|namespace| Piece::RootMap(namespace.name().into())));
    }
}

impl Controller for Furniture {
    type Key = Piece;

    fn identity(&self) -> Identity {
        identity("mesh-root-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.namespaces.collection(), self.secrets.collection(), self.maps.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Piece>) {
        queue.extend([Piece::Definitions, Piece::Sign, Piece::RootNamespace]);
        self.queue_roots(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Piece>) {
        let Some(object) = change.sides().next() else { return };
        match (object.collection(), object.namespace(), object.name()) {
            (collection, _, name) if collection == self.namespaces.collection() => {
                queue.extend([Piece::Sign, Piece::RootNamespace, Piece::Root, Piece::RootMap(name.into())]);
            }
            (collection, ROOT_NAMESPACE, SECRET) if collection == self.secrets.collection() => self.queue_roots(queue),
            (_, namespace, ROOT_MAP) => queue.add(Piece::RootMap(namespace.into())),
            _ => {}
        }
    }

    fn plan(&mut self, piece: &Piece, _: Timestamp) -> Plan {
        // A root that cannot be used was logged when it was read.
        self.lacking(piece).unwrap_or_default().into_iter().collect()
    }
}
