//! What is gathered of one request. Dropping it writes the last event, so no way of ending goes unrecorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::AnyObject;
use coracle_kinds::Type;
use coracle_object::{Map, Oddities, Status, Value, json, map, yaml};
use coracle_policy::User;
use coracle_registry::{Decision, Listing, Reply, Served};
use coracle_store::Object;
use parking_lot::Mutex;

use super::Audit;
use super::event::Event;
use super::policy::{Level, Rule, Stage};
use crate::handle::Arrival;
use crate::present::as_json;
use crate::response::Response;

/// The items of a list that is larger than this, as stored, are left out.
const MOST_LISTED_BYTES: usize = 8 << 20;

pub(crate) struct Trail {
    audit: Arc<Audit>,
    event: Mutex<Event>,
    level: Level,
    omitted_stages: Vec<Stage>,
    omits_managed_fields: bool,
    is_confidential: bool,
    is_long_running: bool,
}

impl Trail {
    pub(super) fn begin(
        audit: &Arc<Audit>,
        rule: &Rule,
        arrival: &Arrival<'_>,
        user: Option<&User>,
    ) -> Option<Box<Self>> {
        let (asked, is_confidential) =
            (rule.level.filter(|level| *level > Level::None)?, arrival.route.is_confidential());
        let level = if is_confidential { Level::Metadata } else { asked };
        let mut omitted_stages = rule.omit_stages.clone();
        // Bad credentials get one event, as upstream gives them.
        omitted_stages.extend([Stage::RequestReceived, Stage::ResponseComplete].iter().filter(|_| user.is_none()));
        let trail = Box::new(Self {
            audit: audit.clone(),
            event: Mutex::new(Event::of(arrival, user, level)),
            level,
            omitted_stages,
            omits_managed_fields: rule.omit_managed_fields == Some(true),
            is_confidential,
            is_long_running: user.is_none() || arrival.route.is_long_running(),
        });
        trail.write(Stage::RequestReceived);
        Some(trail)
    }

    fn write(&self, stage: Stage) {
        if !self.omitted_stages.contains(&stage) {
            self.audit.write(&mut self.event.lock(), stage);
        }
    }

    pub(crate) fn impersonates(&self, user: &User) {
        self.event.lock().impersonated_user = Some(user.into());
    }

    pub(crate) fn decided(&self, decision: &Decision) {
        let (verdict, reason) = match (decision.is_allowed(), &decision.error) {
            (true, _) => (Some("allow"), decision.reason()),
            (false, None) => (Some("forbid"), decision.reason()),
            (false, Some(_)) => (None, "internal error".into()),
        };
        let annotations = &mut self.event.lock().annotations;
        annotations.extend(verdict.map(|verdict| ("authorization.k8s.io/decision".into(), verdict.into())));
        annotations.insert("authorization.k8s.io/reason".into(), reason.into());
    }

    /// A webhook's patch is as good as a body.
    pub(crate) fn admitted(&self, mut annotations: BTreeMap<String, String>) {
        annotations
            .retain(|key, _| self.level >= Level::Request || !key.starts_with("patch.webhook.admission.k8s.io/"));
        // What is there already wins, or a webhook named for the authorizer could speak for it.
        let kept = &mut self.event.lock().annotations;
        annotations.append(kept);
        *kept = annotations;
    }

    pub(crate) fn received(&self, type_: &Type, object: &Map) {
        let (metadata, event) = (AnyObject::of(object).metadata(), &mut *self.event.lock());
        let parts = [
            ("namespace", metadata.namespace()),
            ("name", metadata.name()),
            ("uid", metadata.uid()),
            ("resourceVersion", metadata.resource_version()),
        ];
        for (key, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
            event.object_ref.get_or_insert_default().entry(key).or_insert_with(|| (*part).into());
        }
        if self.level >= Level::Request {
            event.request_object = self.trimmed(as_json(type_, object));
        }
    }

    pub(crate) fn received_patch(&self, text: &[u8]) {
        if self.level >= Level::Request {
            let patch = json::parse(text).ok().or_else(|| yaml::parse(text, &mut Oddities::default()).ok());
            self.event.lock().request_object = patch.unwrap_or_default();
        }
    }

    pub(crate) fn replied(&self, served: &Served, reply: &Reply) {
        match reply {
            Reply::Value(type_, status) if type_.meta() == Reply::STATUS.meta() => self.told(status),
            _ if self.level < Level::RequestResponse => {}
            Reply::Value(type_, value) => self.event.lock().response_object = self.trimmed(as_json(type_, value)),
            Reply::Object(object) => self.event.lock().response_object = self.stored(served, object, true),
        }
    }

    pub(crate) fn listed(&self, served: &Served, listing: &Listing) {
        if self.level < Level::RequestResponse {
            return;
        }
        let mut metadata = map! { "resourceVersion": listing.revision.to_string() };
        if !listing.continue_token.is_empty() {
            metadata.insert("continue", &*listing.continue_token);
        }
        let (kind, api_version) = (served.names.list_kind.clone(), served.type_.meta().api_version);
        let mut list = map! { "kind": kind, "apiVersion": api_version, "metadata": metadata };
        let event = &mut *self.event.lock();
        if listing.items.iter().map(|item| item.body().len()).sum::<usize>() > MOST_LISTED_BYTES {
            event.annotations.insert("audit.k8s.io/truncated".into(), "true".into());
        } else {
            list.insert("items", Value::from_iter(listing.items.iter().map(|item| self.stored(served, item, false))));
        }
        event.response_object = list.into();
    }

    pub(crate) fn responded(&self, response: &Response) {
        if let Some(refusal) = response.extensions().get::<Status>() {
            self.told(&refusal.to_map());
        }
        let mut event = self.event.lock();
        event.response_status.make_map().insert("code", response.status().as_u16());
        event.response_status.make_map().insert("metadata", Map::new());
        drop(event);
        if self.is_long_running {
            self.write(Stage::ResponseStarted);
        }
    }

    fn told(&self, status: &Map) {
        let (mut status, event) = (as_json(&Reply::STATUS, status), &mut *self.event.lock());
        if self.level == Level::RequestResponse {
            event.response_object = status.clone();
        }
        // A refusal may quote what was sent.
        let is_quoting = |key: &str| self.is_confidential && matches!(key, "message" | "details");
        status.make_map().retain(|key, _| !matches!(key, "kind" | "apiVersion") && !is_quoting(key));
        event.response_status = status;
    }

    /// Null if it cannot be read, which fails the request too.
    fn stored(&self, served: &Served, object: &Object, is_typed: bool) -> Value {
        let (mut message, mut text) = (Vec::new(), Vec::new());
        let written = served.message(object, object.revision()).and_then(|stored| {
            stored.write(&mut message);
            served.write_json(&message, is_typed, &mut text)
        });
        self.trimmed(written.ok().and_then(|()| json::parse(&text).ok()).unwrap_or_default())
    }

    fn trimmed(&self, mut object: Value) -> Value {
        if self.omits_managed_fields && object.get("metadata").is_some() {
            object.make_map().slot("metadata").make_map().remove("managedFields");
        }
        object
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        let (status, has_panicked) = (&mut self.event.get_mut().response_status, std::thread::panicking());
        if has_panicked {
            *status =
                map! { "metadata": Map::new(), "status": "Failure", "reason": "InternalError", "code": 500 }.into();
        } else if status.is_null() {
            *status =
                map! { "metadata": Map::new(), "message": "the client left before the reply", "code": 200 }.into();
        }
        self.write(if has_panicked { Stage::Panic } else { Stage::ResponseComplete });
    }
}
