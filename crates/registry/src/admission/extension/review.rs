//! An `AdmissionReview`: what is asked, and what an answer must be like.

use coracle_api::admission::v1::{AdmissionResponse, AdmissionResponseDraft, AdmissionReview, shape};
use coracle_api::meta::v1::shape::{CreateOptions, DeleteOptions, UpdateOptions};
use coracle_api::meta::v1::{CreateOptionsDraft, DeleteOptionsDraft};
use coracle_api::{AnyObject, Shape, meta};
use coracle_kinds::Type;
use coracle_merge::json_form;
use coracle_object::{Cause, Details, Map, Oddities, Status, Value, json, map};

use super::subject::Subject;
use crate::Served;
use crate::admission::{Attempt, Operation};
use crate::hooks::user_info;

pub(super) const V1: &str = "admission.k8s.io/v1";

/// The `request`, without its uid or objects, as an expression sees it.
pub(super) fn describe(subject: &Subject<'_>, version: &Served) -> Map {
    let (attempt, request) = (subject.attempt, subject.attempt.request);
    let kind = |version| {
        let meta = subject.type_in(version).meta();
        let (group, version) = meta.api_version.split_once('/').unwrap_or(("", meta.api_version));
        map! { "group": group, "version": version, "kind": meta.kind }
    };
    let resource =
        |served: &Served| map! { "group": served.group(), "version": served.version(), "resource": served.plural() };
    let described = map! {
        "kind": kind(version), "resource": resource(version), "subResource": request.subresource(),
        "requestKind": kind(request.served), "requestResource": resource(request.served),
        "requestSubResource": request.subresource(),
        "name": subject.name.clone(), "namespace": subject.namespace(),
        "operation": attempt.operation.name(), "userInfo": user_info(request.user).into_map(),
        "dryRun": request.is_dry_run || attempt.registry.settings.is_rehearsal, "options": options(attempt),
    };
    json_form(shape::AdmissionRequest::RECORD, &described)
}

fn options(attempt: &Attempt<'_>) -> Option<Map> {
    let (request, mut stated) = (attempt.request, CreateOptionsDraft::new());
    stated.dry_run().extend(request.is_dry_run.then_some("All"));
    stated.field_manager().set(request.stated.field_manager);
    stated.field_validation().set(request.stated.field_validation);
    let (type_, options) = match attempt.operation {
        Operation::Create => (Type::of::<CreateOptions>(), stated.into_map()),
        Operation::Update => (Type::of::<UpdateOptions>(), stated.into_map()),
        Operation::Delete => (Type::of::<DeleteOptions>(), delete_options(attempt)?.into_map()),
        Operation::Connect => return None,
    };
    let mut options = json_form(type_.record(), &options);
    options.insert("apiVersion", "meta.k8s.io/v1");
    options.insert("kind", type_.meta().kind);
    Some(options)
}

/// With the grace period that the object is really given.
fn delete_options(attempt: &Attempt<'_>) -> Option<DeleteOptionsDraft> {
    let (mut options, old) = (DeleteOptionsDraft::from_map(attempt.delete_options?.clone()), attempt.old?);
    if !AnyObject::of(old).metadata().is_being_deleted()
        && let Some(seconds) = attempt.request.served.rules.grace_period(old, *options.view().grace_period_seconds())
    {
        options.grace_period_seconds().set(seconds);
    }
    Some(options)
}

/// Only a review in `v1` is held to its form. What the older one was let off, it still is.
pub(super) fn read_answer(
    reply: &[u8],
    version: &str,
    uid: &str,
    may_patch: bool,
) -> Result<AdmissionResponseDraft, String> {
    let loose: Value = json::parse(reply).map_err(|error| format!("it is not JSON: {error}"))?;
    let review = Type::of::<shape::AdmissionReview>().conform(&loose, &mut Oddities::default());
    let review = review.map_err(|mismatch| mismatch.to_string())?;
    let review = AdmissionReview::of(&review);
    let response = review.response().ok_or("webhook response was absent")?;
    if version == V1 {
        if response.uid() != uid {
            return Err(format!("expected response.uid={uid:?}, got {:?}", *response.uid()));
        } else if (*review.api_version(), *review.kind()) != (V1, "AdmissionReview") {
            return Err(format!("it must have apiVersion {V1} and kind AdmissionReview"));
        }
        check_patch(response, may_patch)?;
    }
    Ok(response.to_draft())
}

fn check_patch(response: AdmissionResponse<'_>, may_patch: bool) -> Result<(), &'static str> {
    match (!response.patch().is_empty(), *response.patch_type()) {
        (false, None) => Ok(()),
        _ if !may_patch => Err("a validating webhook may return neither response.patch nor response.patchType"),
        (true, Some(patch_type)) if patch_type == "JSONPatch" || !response.allowed().get() => Ok(()),
        (true, Some(_)) => Err("response.patchType must be JSONPatch"),
        _ => Err("response.patch and response.patchType must come together"),
    }
}

/// The webhook's own `Status`, made to be a failure and to name the webhook.
pub(super) fn denial(webhook: &str, stated: meta::v1::Status<'_>) -> Status {
    let message = match [*stated.message(), *stated.reason()].into_iter().find(|text| !text.is_empty()) {
        Some(why) => format!("admission webhook {webhook:?} denied the request: {why}"),
        None => format!("admission webhook {webhook:?} denied the request without explanation"),
    };
    let details = stated.details().map(|details| {
        let causes = details.causes().iter().map(|cause| Cause {
            reason: cause.reason().get().into(),
            message: cause.message().get().into(),
            field: cause.field().get().into(),
        });
        let [name, group, kind, uid] =
            [details.name(), details.group(), details.kind(), details.uid()].map(|text| text.get().into());
        let (causes, retry_after_seconds) = (causes.collect(), *details.retry_after_seconds());
        Box::new(Details { name, group, kind, uid, causes, retry_after_seconds, ..Details::default() })
    });
    let code = match *stated.code() {
        ..400 => 400,
        code @ 400..1000 => code as u16,
        _ => 500,
    };
    Status { details, ..Status::relayed(code, &stated.reason(), message) }
}
