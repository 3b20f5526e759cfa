//! What is served: each kind, where it is stored, and what can be done at each of its URLs.

use std::ops::Deref;
use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::autoscaling::v1::shape::Scale;
use coracle_kinds::{Action, Kind, Nature, Type};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Qualified, Text};
use coracle_store::{CollectionId, Store};
use foldhash::HashMap;

use crate::Registry;
use crate::family::Family;
use crate::hooks::{self, Hook, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Delete,
    DeleteCollection,
    Get,
    List,
    Patch,
    Update,
    Watch,
}

impl Verb {
    /// As discovery and roles spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Get => "get",
            Self::List => "list",
            Self::Patch => "patch",
            Self::Update => "update",
            Self::Watch => "watch",
        }
    }
}

/// A resource or one of its subresources.
pub struct Endpoint {
    /// Empty for the resource itself.
    pub subresource: &'static str,
    /// The kind that is sent and received here, which for a subresource may not be the resource's.
    pub type_: Type,
    /// In alphabetical order.
    pub verbs: Vec<Verb>,
    pub(crate) handler: Handler,
}

pub(crate) enum Handler {
    /// The usual verbs, on what is stored.
    Pipeline,
    Operation(Box<dyn Operation>),
    /// Gives every object of a kind that is worked out on demand.
    Computed(fn(&Registry) -> Vec<Map>),
    Connection,
}

impl Endpoint {
    pub(crate) fn of<S: Shape>(subresource: &'static str, verbs: &[Verb], handler: Handler) -> Self {
        Self { subresource, type_: Type::of::<S>(), verbs: verbs.into(), handler }
    }

    /// Whether a body that says it is a `stated` may be sent here. It need not say.
    pub fn accepts(&self, stated: TypeMeta<'_>) -> bool {
        let older = if let Handler::Operation(operation) = &self.handler { operation.older_versions() } else { &[] };
        ["", self.type_.meta().kind].contains(&stated.kind)
            && (["", self.type_.meta().api_version].contains(&stated.api_version)
                || older.contains(&stated.api_version))
    }

    /// Whether it leads to a node, and takes no object.
    pub fn is_connection(&self) -> bool {
        matches!(self.handler, Handler::Connection)
    }
}

/// A kind as this cluster serves it. It dereferences to the kind.
pub struct Served {
    kind: Kind,
    pub collection: CollectionId,
    /// The resource itself comes first.
    pub endpoints: Vec<Endpoint>,
    pub(crate) fields_stamp: u32,
    /// Tells this version of the kind, as it is now defined, from every other over the same collection.
    pub edition: Text,
    /// Set if the kind is served in more than one version.
    pub(crate) family: Option<Family>,
    pub(crate) hook: Option<Box<dyn Hook>>,
}

impl Served {
    fn new(kind: Kind, family: Option<Family>, store: &Store) -> Self {
        use Verb::{Create, Delete, DeleteCollection, Get, List, Patch, Update, Watch};
        let endpoint =
            |verbs| Endpoint { subresource: "", type_: kind.type_.clone(), verbs, handler: Handler::Pipeline };
        let mut verbs = vec![Create, Delete, DeleteCollection, Get, List, Patch, Update, Watch];
        verbs.retain(|verb| *verb != DeleteCollection || kind.resource.deletes_collections);

        let mut endpoints = hooks::endpoints(&kind);
        endpoints.extend((kind.resource.nature == Nature::Stored).then(|| endpoint(verbs)));
        endpoints.extend(kind.subresources.iter().map(|part| match part.action {
            Action::Update(_) => Endpoint { subresource: part.name, ..endpoint(vec![Get, Patch, Update]) },
            Action::Replace(_) => Endpoint { subresource: part.name, ..endpoint(vec![Update]) },
            Action::Scale(_) => Endpoint::of::<Scale>(part.name, &[Get, Patch, Update], Handler::Pipeline),
        }));
        endpoints.sort_by_key(|endpoint| endpoint.subresource);

        // FNV-1a, since this is stored and must never change.
        let names = kind.selectable.iter().flat_map(|name| name.bytes().chain([0]));
        let fields_stamp = names.fold(0x811C_9DC5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let group = kind.hub().meta().api_version.split_once('/').map_or("", |(group, _)| group);
        let collection = store.collection(&Qualified { name: kind.plural(), group }.to_string());
        let edition = kind.type_.meta().api_version.into();
        Self { collection, endpoints, fields_stamp, edition, family, hook: hooks::hook(&kind), kind }
    }

    pub fn endpoint(&self, subresource: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.subresource == subresource)
    }

    /// Whether its objects are stored as `S`, which is how admission and hooks see them.
    pub fn is<S: Shape>(&self) -> bool {
        self.hub().is::<S>()
    }
}

impl Deref for Served {
    type Target = Kind;

    fn deref(&self) -> &Kind {
        &self.kind
    }
}

pub struct Catalog {
    all: Vec<Arc<Served>>,
    /// By plural and by kind. The two never clash, since only a kind has a capital.
    by_name: HashMap<Text, Vec<Arc<Served>>>,
}

impl Catalog {
    pub(crate) fn built_in(store: &Store) -> Self {
        let kinds = coracle_kinds::built_in();
        let families: Vec<_> = kinds.iter().map(|kind| Family::of(kind, &kinds)).collect();
        let all = kinds.into_iter().zip(families).map(|(kind, family)| Arc::new(Served::new(kind, family, store)));
        let all: Vec<_> = all.collect();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
        for served in &all {
            for name in [served.plural(), served.type_.meta().kind] {
                by_name.entry(Text::new(name)).or_default().push(served.clone());
            }
        }
        Self { all, by_name }
    }

    pub fn all(&self) -> &[Arc<Served>] {
        &self.all
    }

    /// Each kind that is stored, in the version that it is stored in.
    pub fn stored(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.all.iter().filter(|served| served.conversion.is_none() && served.resource.nature == Nature::Stored)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Arc<Served>> {
        self.by_name.get(name).into_iter().flatten()
    }

    pub fn by_resource(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Served>> {
        self.named(plural)
            .find(|served| (served.plural(), served.group(), served.version()) == (plural, group, version))
    }

    pub fn by_type(&self, type_meta: TypeMeta<'_>) -> Option<&Arc<Served>> {
        self.named(type_meta.kind).find(|served| served.type_.meta() == type_meta)
    }

    /// The other versions in which the same objects are served.
    pub(crate) fn other_versions<'a>(&'a self, served: &'a Served) -> impl Iterator<Item = &'a Arc<Served>> {
        self.named(served.plural()).filter(|other| other.collection == served.collection && other.type_ != served.type_)
    }

    pub fn by_collection(&self, collection: CollectionId) -> Option<&Arc<Served>> {
        self.stored().find(|served| served.collection == collection)
    }

    /// The built-in kind `S`.
    #[expect(clippy::panic, reason = "the argument is a type, so no input can cause this")]
    pub fn of<S: Shape>(&self) -> &Arc<Served> {
        self.by_type(S::TYPE).unwrap_or_else(|| panic!("{} is not a kind that is served", S::TYPE.kind))
    }
}
