//! What is served: each kind, where it is stored, and what can be done at each of its URLs.

use std::ops::Deref;
use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::autoscaling::v1::shape::Scale;
use coracle_kinds::{Action, Kind, Nature, Type};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Qualified, Text, text};
use coracle_store::{CollectionId, Store};
use foldhash::HashMap;

use crate::Registry;
use crate::custom::{Creation, Custom};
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

    /// Whether a body that says it is a `stated` may be sent here. It need not say. A custom object's
    /// word is taken here, and judged by the pipeline.
    pub fn accepts(&self, stated: TypeMeta<'_>) -> bool {
        if self.type_.message().is_none() {
            return true;
        }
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
    /// Marks the objects that were stored with this one's selectable fields and, if it is custom, under its schema.
    pub(crate) fields_stamp: u32,
    /// Tells this version of the kind, as it is now defined, from every other over the same collection.
    pub edition: Text,
    /// Set if a built-in kind is served in more than one version.
    pub(crate) family: Option<Family>,
    pub(crate) custom: Option<Custom>,
    pub(crate) hook: Option<Box<dyn Hook>>,
}

impl Served {
    pub(crate) fn new(kind: Kind, family: Option<Family>, custom: Option<Custom>, store: &Store) -> Self {
        use Verb::{Create, Delete, DeleteCollection, Get, List, Patch, Update, Watch};
        let endpoint =
            |verbs| Endpoint { subresource: "", type_: kind.type_.clone(), verbs, handler: Handler::Pipeline };
        let mut verbs = vec![Create, Delete, DeleteCollection, Get, List, Patch, Update, Watch];
        verbs.retain(|verb| *verb != DeleteCollection || kind.resource.deletes_collections);

        let (mut endpoints, hook) = match custom {
            Some(_) => (Vec::new(), Some(Box::new(Creation) as _)),
            None => (hooks::endpoints(&kind), hooks::hook(&kind)),
        };
        endpoints.extend((kind.resource.nature == Nature::Stored).then(|| endpoint(verbs)));
        endpoints.extend(kind.subresources.iter().map(|part| match part.action {
            Action::Update(_) => Endpoint { subresource: part.name, ..endpoint(vec![Get, Patch, Update]) },
            Action::Replace(_) => Endpoint { subresource: part.name, ..endpoint(vec![Update]) },
            Action::Scale(_) => Endpoint::of::<Scale>(part.name, &[Get, Patch, Update], Handler::Pipeline),
        }));
        if custom.is_none() {
            endpoints.sort_by_key(|endpoint| endpoint.subresource);
        }

        let (edition, stamped) = match &custom {
            Some(Custom { standing, type_, .. }) => {
                let edition = text!("{} {} {}", standing.uid, standing.generation, type_.api_version());
                (edition.clone(), vec![edition])
            }
            None => (kind.type_.meta().api_version.into(), kind.selectable.clone()),
        };
        // FNV-1a, since this is stored and must never change.
        let bytes = stamped.iter().flat_map(|name| name.bytes().chain([0]));
        let fields_stamp = bytes.fold(0x811C_9DC5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let group = kind.hub().meta().api_version.split_once('/').map_or("", |(group, _)| group);
        let collection = store.collection(&Qualified { name: kind.plural(), group }.to_string());
        Self { collection, endpoints, fields_stamp, edition, family, custom, hook, kind }
    }

    pub fn endpoint(&self, subresource: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.subresource == subresource)
    }

    pub fn is_custom(&self) -> bool {
        self.custom.is_some()
    }

    /// Whether its definition is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.custom.as_ref().is_some_and(|custom| custom.standing.is_terminating)
    }

    /// A definition may keep a version that clients are not offered.
    fn is_offered(&self) -> bool {
        self.custom.as_ref().is_none_or(|custom| custom.type_.is_served())
    }

    fn is_storage(&self) -> bool {
        let is_stored_as_it_is = self.conversion.is_none() && self.resource.nature == Nature::Stored;
        self.custom.as_ref().map_or(is_stored_as_it_is, |custom| custom.type_.is_storage())
    }

    /// The version that objects are written to the store in.
    pub fn storage_type(&self) -> TypeMeta<'_> {
        let hub = self.hub().meta();
        self.custom.as_ref().map_or(hub, |custom| TypeMeta { api_version: custom.type_.storage_api_version(), ..hub })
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
    versions: Vec<Arc<Served>>,
    /// By plural and by kind.
    by_name: HashMap<Text, Vec<Arc<Served>>>,
    by_collection: HashMap<CollectionId, Arc<Served>>,
}

impl Catalog {
    pub(crate) fn built_in(store: &Store) -> Self {
        let kinds = coracle_kinds::built_in();
        let families: Vec<_> = kinds.iter().map(|kind| Family::of(kind, &kinds)).collect();
        let all = kinds.into_iter().zip(families).map(|(kind, family)| Served::new(kind, family, None, store));
        Self::of_all(all.map(Arc::new).collect())
    }

    pub(crate) fn of_all(versions: Vec<Arc<Served>>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
        for served in &versions {
            for name in [served.plural(), served.type_.meta().kind] {
                by_name.entry(Text::new(name)).or_default().push(served.clone());
            }
        }
        let stored = versions.iter().filter(|served| served.is_storage());
        let by_collection = stored.map(|served| (served.collection, served.clone())).collect();
        Self { versions, by_name, by_collection }
    }

    /// Every version of every kind, offered to clients or not.
    pub(crate) fn versions(&self) -> &[Arc<Served>] {
        &self.versions
    }

    /// What clients are offered.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.versions.iter().filter(|served| served.is_offered())
    }

    /// Each kind that is stored, in the version that it is stored in.
    pub fn stored(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.versions.iter().filter(|served| served.is_storage())
    }

    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Arc<Served>> {
        self.by_name.get(name).into_iter().flatten()
    }

    pub fn by_resource(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Served>> {
        let mut offered = self.named(plural).filter(|served| served.is_offered());
        offered.find(|served| (served.plural(), served.group(), served.version()) == (plural, group, version))
    }

    pub fn by_type(&self, type_meta: TypeMeta<'_>) -> Option<&Arc<Served>> {
        self.by_any_type(type_meta).filter(|served| served.is_offered())
    }

    /// Even in a version that clients are not offered.
    pub fn by_any_type(&self, type_meta: TypeMeta<'_>) -> Option<&Arc<Served>> {
        self.named(type_meta.kind).find(|served| served.type_.meta() == type_meta)
    }

    /// The other versions of the same objects. A webhook may ask for one that clients are not offered.
    pub(crate) fn other_versions<'a>(&'a self, served: &'a Served) -> impl Iterator<Item = &'a Arc<Served>> {
        self.named(served.plural()).filter(|other| other.collection == served.collection && other.type_ != served.type_)
    }

    /// In the version that it is stored in.
    pub fn by_collection(&self, collection: CollectionId) -> Option<&Arc<Served>> {
        self.by_collection.get(&collection)
    }

    /// The kind of the CustomResourceDefinition with this name, in the version that it is stored in.
    pub fn defined_by(&self, name: &str) -> Option<&Arc<Served>> {
        let (plural, group) = name.split_once('.')?;
        let mut stored = self.named(plural).filter(|served| served.is_custom() && served.is_storage());
        stored.find(|served| (served.plural(), served.group()) == (plural, group))
    }

    /// The built-in kind `S`.
    #[expect(clippy::panic, reason = "the argument is a type, so no input can cause this")]
    pub fn of<S: Shape>(&self) -> &Arc<Served> {
        self.by_type(S::TYPE).unwrap_or_else(|| panic!("{} is not a kind that is served", S::TYPE.kind))
    }
}
