//! One call to a conversion webhook. It is trusted with an object's content, labels and annotations, and no more.

use std::time::Duration;

use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_api::{AnyObject, AnyObjectDraft, Trail};
use coracle_kinds::custom::{CustomType, REVIEW_VERSIONS};
use coracle_kinds::{Problems, Type, validate_any_metadata};
use coracle_merge::json_form;
use coracle_object::{Map, Oddities, Reason, Status, Value, json, map, text};

use super::Custom;
use super::conversion::relabeled;
use crate::{Registry, Served, Target};

const TIMEOUT: Duration = Duration::from_secs(30);

impl Registry {
    /// `objects` in the version `to`, in order. None of them is in it yet.
    pub(super) async fn review(&self, custom: &Custom, objects: &[Map], to: &CustomType) -> Result<Vec<Map>, Status> {
        if self.why_unconverted(to).is_some() {
            return objects.iter().map(|object| relabeled(object.clone(), to)).collect();
        }
        self.try_review(custom, objects, to).await.map_err(|why| {
            let from = AnyObject::of(objects.first().unwrap_or(Map::empty()));
            let message = format!("conversion webhook for {}, Kind={} failed: {why}", from.api_version(), to.kind());
            Status::new(Reason::Unknown, message)
        })
    }

    /// For a request in a version that is not the stored one, while the webhook between them is skipped.
    pub fn conversion_warning(&self, served: &Served) -> Option<String> {
        let custom = served.custom.as_ref().filter(|custom| custom.storage.is_some())?;
        let why = self.why_unconverted(&custom.type_)?;
        Some(format!("the conversion webhook was skipped, so only the fields that versions share are kept: {why}"))
    }

    fn why_unconverted(&self, type_: &CustomType) -> Option<String> {
        Target::of(type_.definition.webhook.as_ref()?.view().client_config().or_blank().cast()).why_skipped(self)
    }

    async fn try_review(&self, custom: &Custom, objects: &[Map], to: &CustomType) -> Result<Vec<Map>, String> {
        let webhook = to.definition.webhook.clone().unwrap_or_default();
        let version = webhook.view().conversion_review_versions().texts().find(|known| REVIEW_VERSIONS.contains(known));
        let (api_version, uid) =
            (text!("apiextensions.k8s.io/{}", version.unwrap_or_default()), uuid::Uuid::new_v4().to_string());
        let spelled = |object: &Map| {
            let from = custom.version(&AnyObject::of(object).api_version());
            from.map_or_else(|| object.clone(), |from| json_form(from.record(), object))
        };
        let request = map! {
            "uid": uid.as_str(), "desiredAPIVersion": to.api_version().clone(),
            "objects": Value::from_iter(objects.iter().map(spelled)),
        };
        let review = map! { "kind": "ConversionReview", "apiVersion": api_version.clone(), "request": request };
        let target = Target::of(webhook.view().client_config().or_blank().cast());
        let reply =
            self.post(&target, TIMEOUT, json::to_vec(&review.into())).await.map_err(|cause| cause.to_string())?;

        let reply = json::parse(&reply).map_err(|flaw| format!("its reply is not JSON: {flaw}"))?;
        let response = reply.get("response").filter(|response| !response.is_null()).ok_or("no response provided")?;
        let result = |key| response.get("result").and_then(|result| result.get(key)?.as_str()).unwrap_or_default();
        // The older version asked for none of these.
        let echoes =
            [(&reply, "kind", "ConversionReview"), (&reply, "apiVersion", &api_version), (response, "uid", &uid)];
        for (holder, key, wanted) in echoes.into_iter().filter(|_| version == Some("v1")) {
            if holder.get(key).and_then(Value::as_str) != Some(wanted) {
                return Err(format!("its reply must have the {key} {wanted:?}"));
            }
        }
        match (result("status"), result("message")) {
            ("Success", _) => {}
            (status, "") => return Err(format!("response.result.status was {status:?}, not \"Success\"")),
            (_, message) => return Err(message.to_owned()),
        }
        let converted = response.get("convertedObjects").and_then(Value::as_list).unwrap_or_default();
        if converted.len() != objects.len() {
            return Err(format!("it returned {} objects, expected {}", converted.len(), objects.len()));
        }
        let accept = |(index, (sent, got))| {
            accept(sent, got, to).map_err(|why| format!("invalid object at index {index}: {why}"))
        };
        objects.iter().zip(converted).enumerate().map(accept).collect()
    }
}

fn accept(sent: &Map, got: &Value, to: &CustomType) -> Result<Map, String> {
    let mut object =
        Type::Custom(to.clone()).conform(got, &mut Oddities::default()).map_err(|flaw| flaw.to_string())?;
    let (old, new) = (AnyObject::of(sent).metadata(), AnyObject::of(&object));
    for (what, wanted, found) in [
        ("apiVersion", to.api_version().as_str(), new.api_version()),
        ("kind", to.kind(), new.kind()),
        ("name", *old.name(), new.metadata().name()),
        ("namespace", *old.namespace(), new.metadata().namespace()),
        ("uid", *old.uid(), new.metadata().uid()),
    ] {
        if found != wanted {
            return Err(format!("it must have the {what} {wanted:?}, not {found:?}"));
        }
    }
    let mut metadata: ObjectMetaDraft = old.to_draft();
    metadata.labels().set(new.metadata().labels());
    metadata.annotations().set(new.metadata().annotations());
    let is_changed = metadata.view() != old;
    *AnyObjectDraft::over(&mut object).metadata() = metadata;

    let mut problems = Problems::default();
    if is_changed {
        validate_any_metadata(AnyObject::on_trail(&object, &Trail::default()).metadata(), true, &mut problems);
    }
    let is_its_doing = |field: &str| field.starts_with("metadata.labels") || field.starts_with("metadata.annotations");
    match problems.as_slice().iter().find(|problem| is_its_doing(&problem.field)) {
        Some(problem) => Err(problem.to_string()),
        None => Ok(object),
    }
}
