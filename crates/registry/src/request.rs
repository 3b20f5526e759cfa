use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use coracle_api::Shape;
use coracle_api::meta::v1::shape::Status as StatusShape;
use coracle_kinds::{Type, Warnings};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Details, Map, Oddities, Status, map};
use coracle_policy::{User, rbac};
use coracle_store::Object;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Endpoint, Receipt, Registry, Served};

/// Who asks, of what, and how.
pub struct Request<'a> {
    pub served: &'a Served,
    pub endpoint: &'a Endpoint,
    /// Empty for a kind that has none, and for all namespaces at once.
    pub namespace: &'a str,
    /// Empty when the request is to a collection.
    pub name: &'a str,
    pub user: &'a User,
    /// Who comes to own the fields that are written.
    pub manager: &'a str,
    pub is_dry_run: bool,
    pub field_validation: FieldValidation,
    pub stated: Stated<'a>,
    /// Set on a write that other writes queue behind. No webhook or policy is asked about it, or a slow one would hold
    /// up requests that it does not match.
    pub is_bookkeeping: bool,
    pub warnings: Mutex<Warnings>,
    pub is_audited: bool,
    /// What admission has to tell an audit log. It stays empty unless the request is audited.
    pub annotations: Mutex<BTreeMap<String, String>>,
    /// When an admission webhook was first asked about it.
    pub first_asked: OnceLock<Instant>,
    /// Set once the write has been charged to a quota.
    pub quota_receipt: Mutex<Option<Receipt>>,
}

/// Options as the client wrote them, which is how webhooks are told of them. One that was left out is empty.
#[derive(Clone, Copy, Default)]
pub struct Stated<'a> {
    pub field_manager: &'a str,
    pub field_validation: &'a str,
}

/// What unknown and repeated fields lead to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

impl<'a> Request<'a> {
    /// A request to the resource itself.
    pub fn new(served: &'a Served, namespace: &'a str, name: &'a str, user: &'a User, manager: &'a str) -> Self {
        Self {
            served,
            endpoint: &served.endpoints[0],
            namespace,
            name,
            user,
            manager,
            is_dry_run: false,
            field_validation: FieldValidation::default(),
            stated: Stated::default(),
            is_bookkeeping: false,
            warnings: Mutex::default(),
            is_audited: false,
            annotations: Mutex::default(),
            first_asked: OnceLock::new(),
            quota_receipt: Mutex::default(),
        }
    }

    pub fn to_subresource(self, subresource: &str) -> Result<Self, Status> {
        let missing = || Status::not_found(self.served.qualified_resource(), &format!("{}/{subresource}", self.name));
        Ok(Self { endpoint: self.served.endpoint(subresource).ok_or_else(missing)?, ..self })
    }

    pub fn subresource(&self) -> &'static str {
        self.endpoint.subresource
    }

    /// What it is to, as authorizers are told.
    pub(crate) fn resource(&self) -> rbac::Resource<'a> {
        let Self { served, namespace, name, .. } = *self;
        let (group, version, resource) = (served.group(), served.version(), served.plural());
        rbac::Resource {
            group,
            version,
            resource,
            subresource: self.subresource(),
            namespace,
            name,
            ..Default::default()
        }
    }

    pub fn warn(&self, warning: impl Display) {
        self.warnings.lock().say(warning);
    }

    /// A key keeps its first value, and one that is no qualified name is dropped.
    pub(crate) fn annotate(&self, key: impl Display, value: impl Display) {
        if !self.is_audited {
            return;
        }
        let key = key.to_string();
        if coracle_object::names::qualified_name(&key).is_ok() {
            self.annotations.lock().entry(key).or_insert_with(|| value.to_string());
        }
    }

    /// Warns of `oddities`, or gives the reason to refuse them.
    pub fn tolerate(&self, oddities: &Oddities) -> Result<(), String> {
        match (self.field_validation, oddities.notes()) {
            (FieldValidation::Strict, notes @ [_, ..]) => {
                return Err(format!("strict decoding error: {}", notes.join(", ")));
            }
            (FieldValidation::Warn, notes) => notes.iter().for_each(|note| self.warn(note)),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn not_found(&self) -> Status {
        Status::not_found(self.served.qualified_resource(), self.name)
    }

    pub(crate) fn conflict(&self, why: impl Display) -> Status {
        Status::conflict(self.served.qualified_resource(), self.name, why)
    }
}

impl Registry {
    /// A request that the server makes for itself.
    pub(crate) fn own_request<'a, S: Shape>(&'a self, namespace: &'a str, name: &'a str) -> Request<'a> {
        self.own_request_to(self.built_in.of::<S>(), namespace, name)
    }

    pub(crate) fn own_request_to<'a>(&'a self, served: &'a Served, namespace: &'a str, name: &'a str) -> Request<'a> {
        Request::new(served, namespace, name, &self.own_user, "kube-apiserver")
    }
}

/// What a verb gives back.
pub enum Reply {
    /// An object of the request's kind.
    Object(Arc<Object>),
    /// Something that is not stored, such as a `Scale` or a `Status`.
    Value(Type, Map),
}

impl Reply {
    /// Every group serves a `Status` as `v1`.
    pub const STATUS: Type = Type::BuiltIn(TypeMeta { api_version: "v1", kind: "Status" }, StatusShape::RECORD);

    pub fn of<S: Shape>(value: Map) -> Self {
        Self::Value(Type::of::<S>(), value)
    }

    pub(crate) fn success(code: Option<u16>, details: Option<Details>) -> Self {
        let value = map! { "status": "Success", "code": code, "details": details.map(|details| details.to_map()) };
        Self::Value(Self::STATUS, value)
    }

    pub fn object(&self) -> Option<&Arc<Object>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }
}
