//! One request of a plan, and the state of its target that it rests on.

use std::path::PathBuf;

use coracle_object::{Map, Value, json};
use serde::{Deserialize, Serialize};

use crate::access::Grant;
use crate::access::profile::Profile;
use crate::error::Result;
use crate::link::Kind;
use crate::loose::{self, Loose, Stored};
use crate::read::rollout::REVISION;
use crate::redact::Redactor;
use crate::session::Session;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub(crate) enum PatchType {
    #[default]
    Strategic,
    Merge,
    Json,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Action {
    Create(Stored),
    Replace(Stored),
    Apply {
        body: Stored,
        is_forced: bool,
    },
    Patch {
        body: Stored,
        sort: PatchType,
    },
    Delete {
        propagation: String,
        grace_seconds: Option<u32>,
    },
    /// A patient one is tried again while a budget refuses it.
    Evict {
        grace_seconds: Option<u32>,
        is_patient: bool,
    },
    /// With a profile, the file is a kubeconfig, and the profile is added.
    Token {
        request: Stored,
        file: PathBuf,
        profile: Option<(String, Profile)>,
    },
    Session(Session),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) verb: String,
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) subresource: String,
    /// `None` if it must not exist, or if an earlier step makes it.
    pub(crate) frozen: Option<Frozen>,
    /// The seal of what the dry run gave.
    pub(crate) expected: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Frozen {
    pub(crate) uid: String,
    pub(crate) version: String,
    pub(crate) seal: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) target: Target,
    pub(crate) action: Action,
    pub(crate) before: Option<Stored>,
    /// As the dry run gave it.
    pub(crate) after: Option<Stored>,
}

impl Target {
    pub(crate) fn title(&self) -> String {
        format!("{}/{}", self.kind.kind.to_lowercase(), self.name)
    }

    pub(crate) fn url(&self) -> String {
        self.kind.url(&self.namespace, &self.name)
    }

    pub(crate) fn subresource_url(&self) -> String {
        format!("{}/{}", self.url(), self.subresource).trim_end_matches('/').to_owned()
    }

    pub(crate) fn is_removal(&self) -> bool {
        matches!(self.verb.as_str(), "delete" | "evict")
    }

    /// What a write to it can change.
    pub(crate) fn substance(&self, object: &Map) -> Map {
        let mut substance = essence(object);
        if matches!(self.subresource.as_str(), "status" | "approval") {
            substance.insert("status", object.find("status").clone());
        }
        substance
    }
}

/// An object without its status, and without what the server and controllers keep their books in.
pub(crate) fn essence(object: &Map) -> Map {
    let mut essence = object.clone();
    essence.remove("status");
    for key in ["resourceVersion", "managedFields", "generation", "uid", "creationTimestamp"] {
        loose::remove(&mut essence, &["metadata", key]);
    }
    for key in [REVISION, crate::redact::LAST_APPLIED] {
        loose::remove(&mut essence, &["metadata", "annotations", key]);
    }
    essence
}

/// It is keyed, since it is kept longer than the secrets that it covers.
pub(crate) fn seal(redactor: &Redactor, content: Map) -> String {
    redactor.sign(&json::to_vec(&content.into()))
}

impl Step {
    /// On an object that exists.
    pub(crate) fn on(kind: &Kind, object: &Map, action: Action) -> Self {
        Self { before: Some(object.clone().into()), ..Self::anew(kind, object, action) }
    }

    /// On one that does not, and is to have the name that `object` has.
    pub(crate) fn anew(kind: &Kind, object: &Map, action: Action) -> Self {
        let (verb, subresource) = match &action {
            Action::Create(_) => ("create", ""),
            Action::Replace(_) => ("replace", ""),
            Action::Apply { .. } => ("apply", ""),
            Action::Patch { .. } => ("patch", ""),
            Action::Delete { .. } => ("delete", ""),
            Action::Evict { .. } => ("evict", "eviction"),
            Action::Token { .. } => ("mint token", "token"),
            Action::Session(session) => (session.verb(), ""),
        };
        let kind = Kind { short_names: Vec::new(), categories: Vec::new(), verbs: Vec::new(), ..kind.clone() };
        let [verb, namespace, name, subresource] =
            [verb, object.namespace(), object.name(), subresource].map(String::from);
        let target = Target { verb, kind, namespace, name, subresource, frozen: None, expected: None };
        Self { target, action, before: None, after: None }
    }

    pub(crate) fn create(kind: &Kind, object: Map) -> Self {
        Self::anew(kind, &object.clone(), Action::Create(object.into()))
    }

    /// A merge patch replaces whole lists, which is safe since it is sent only if the object is still as it was.
    pub(crate) fn edit(kind: &Kind, object: &Map, change: impl FnOnce(&mut Map) -> Result<()>) -> Result<Self> {
        let mut edited = object.clone();
        change(&mut edited).map_err(|error| error.about(object.title()))?;
        Ok(Self::merge(kind, object, merge_patch_between(object, &edited)))
    }

    pub(crate) fn merge(kind: &Kind, object: &Map, patch: Map) -> Self {
        Self::on(kind, object, Action::Patch { body: patch.into(), sort: PatchType::Merge })
    }

    pub(crate) fn through(mut self, subresource: &str) -> Self {
        self.target.subresource = subresource.to_owned();
        self
    }

    pub(crate) fn grants(&self) -> Vec<Grant> {
        match &self.action {
            Action::Delete { .. } | Action::Evict { .. } => vec![Grant::Delete],
            Action::Token { .. } => vec![Grant::MintToken],
            Action::Session(session) => session.grants(),
            _ if self.target.subresource == "ephemeralcontainers" => vec![Grant::Exec],
            // The cluster fills such a Secret with a token that never ends.
            _ if self.body().is_some_and(|body| body.text("type") == "kubernetes.io/service-account-token") => {
                vec![Grant::Write, Grant::MintToken]
            }
            _ => vec![Grant::Write],
        }
    }

    /// The whole object that it sends, if it sends one.
    pub(crate) fn body(&self) -> Option<&Map> {
        match &self.action {
            Action::Create(body) | Action::Replace(body) | Action::Apply { body, .. } => Some(body.root()),
            _ => None,
        }
    }

    pub(crate) fn images(&self) -> [Option<&Map>; 2] {
        [&self.before, &self.after].map(|image| image.as_ref().map(Loose::root))
    }
}

pub(crate) fn merge_patch_between(before: &Map, after: &Map) -> Map {
    let removed = before.keys().filter(|key| !after.contains_key(key)).map(|key| (key.clone(), Value::Null));
    let changed = after.iter().filter(|(key, value)| before.get(key) != Some(value)).map(|(key, value)| {
        match (before.get(key), value) {
            (Some(Value::Map(old)), Value::Map(new)) => (key.clone(), merge_patch_between(old, new).into()),
            _ => (key.clone(), value.clone()),
        }
    });
    removed.chain(changed).collect()
}
