//! One webhook: whether a write is for it, and what it says.

use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

use coracle_api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use coracle_api::{Shape, View};
use coracle_object::{Map, Reason, Status, Text, json, map, text};
use coracle_policy::admission::Compiler;
use tokio::time::Instant;

use super::expressions::{Conditions, Scene};
use super::matching::Matching;
use super::review;
use super::subject::{Shown, Subject};
use crate::{Summary, Target, WITHHELD, is_confidential};

/// A write that loses a race is asked about again. Behind a slow webhook it may lose every one, and must stop some time.
const TIME_FOR_ONE_REQUEST: Duration = Duration::from_secs(60);

/// A configuration of either kind. The validating one only lacks a field.
pub(super) struct Configuration<S> {
    pub(super) webhooks: Vec<Webhook>,
    shape: PhantomData<fn() -> S>,
}

pub(super) struct Webhook {
    pub(super) name: Text,
    pub(super) configuration: Text,
    pub(super) may_be_reinvoked: bool,
    may_patch: bool,
    fails_open: bool,
    matching: Matching,
    conditions: Conditions,
    target: Target,
    timeout: Duration,
    review_version: Text,
}

pub(super) enum Objection {
    /// It could not be asked, or did not answer properly. Its failure policy decides what comes of that.
    Failure(String),
    Refusal(Status),
}

impl<S: Shape> Summary for Configuration<S> {
    type Shape = S;

    fn of(configuration: View<'_, S>) -> Self {
        let configuration: MutatingWebhookConfiguration<'_> = configuration.cast();
        let (name, compiler) = (configuration.metadata().name(), Compiler::for_webhook());
        let webhooks = configuration.webhooks().iter().map(|webhook| Webhook::of(webhook, &name, &compiler));
        Self { webhooks: webhooks.collect(), shape: PhantomData }
    }
}

impl Webhook {
    fn of(webhook: MutatingWebhook<'_>, configuration: &str, compiler: &Compiler) -> Self {
        let version = webhook.admission_review_versions().texts().find(|version| matches!(*version, "v1" | "v1beta1"));
        Self {
            name: webhook.name().get().into(),
            configuration: configuration.into(),
            may_be_reinvoked: webhook.reinvocation_policy() == Some("IfNeeded"),
            may_patch: webhook.reinvocation_policy().is_some(),
            fails_open: webhook.failure_policy() == Some("Ignore"),
            matching: Matching::of_webhook(webhook.cast()),
            conditions: Conditions::of(webhook.match_conditions(), compiler),
            target: Target::of(webhook.client_config()),
            timeout: Duration::from_secs(webhook.timeout_seconds().unwrap_or(10).unsigned_abs().into()),
            review_version: text!("admission.k8s.io/{}", version.unwrap_or("v1")),
        }
    }

    /// What the webhook is to be shown, if the write is for it.
    pub(super) async fn concern<'s>(
        &self,
        subject: &'s Subject<'_>,
        object: Option<&Map>,
    ) -> Result<Option<Shown<'s>>, Status> {
        let Some(version) = self.matching.version(subject, object)? else { return Ok(None) };
        let shown = subject.show(version, object).await?;
        let holds = || {
            let scene = Scene::new(subject, &shown);
            self.conditions.hold(&scene.with_authorizer(scene.bindings()))
        };
        match if self.conditions.is_empty() {
            Ok(true)
        } else {
            subject.inquiry.settle(subject.attempt.registry, holds).await
        } {
            Ok(true) => Ok((!self.is_skipped(subject)).then(|| subject.spell_out(shown))),
            Err(why) if !self.fails_open => Err(subject.attempt.forbid(object, why)),
            _ => Ok(None),
        }
    }

    fn is_skipped(&self, subject: &Subject<'_>) -> bool {
        let why = self.target.why_skipped(subject.attempt.registry);
        why.map(|why| subject.attempt.request.warn(format!("the webhook {:?} was skipped: {why}", self.name))).is_some()
    }

    /// If it allows the write, gives its patch, which may be empty.
    pub(super) async fn ask(&self, subject: &Subject<'_>, shown: &Shown<'_>) -> Result<Vec<u8>, Objection> {
        let (attempt, uid) = (subject.attempt, uuid::Uuid::new_v4().to_string());
        if attempt.request.first_asked.get_or_init(Instant::now).elapsed() >= TIME_FOR_ONE_REQUEST {
            let why =
                format!("Timeout: admission webhooks have taken more than {TIME_FOR_ONE_REQUEST:?} over the request");
            return Err(Objection::Refusal(Status::new(Reason::Timeout, why)));
        }
        let mut request = review::describe(subject, shown.version);
        request.insert("uid", &*uid);
        request.insert("object", shown.object.clone());
        request.insert("oldObject", shown.old.clone());
        request.slot("options");
        let review = map! { "apiVersion": self.review_version.clone(), "kind": "AdmissionReview", "request": request };

        let reply = attempt.registry.post(&self.target, self.timeout, json::to_vec(&review.into())).await;
        let reply = reply.map_err(|why| Objection::failure("failed to call webhook", why))?;
        let answer = review::read_answer(&reply, &self.review_version, &uid, self.may_patch)
            .map_err(|why| Objection::failure("received invalid webhook response", why))?;
        let answer = answer.view();
        answer
            .warnings()
            .texts()
            .filter(|warning| !warning.is_empty())
            .for_each(|warning| attempt.request.warn(warning));
        for (key, value) in answer.audit_annotations().iter() {
            attempt.request.annotate(format_args!("{}/{key}", self.name), value);
        }
        match *answer.allowed() {
            true => Ok(answer.patch().to_vec()),
            false => Err(Objection::Refusal(review::denial(&self.name, answer.status().or_blank()))),
        }
    }

    /// Passes over a failure if the webhook's policy is to, and then leaves an annotation under `key`.
    pub(super) fn weigh(&self, objection: Objection, subject: &Subject<'_>, key: impl Display) -> Result<(), Status> {
        match objection {
            Objection::Refusal(status) => Err(status),
            Objection::Failure(why) if self.fails_open => {
                let request = subject.attempt.request;
                let may_quote = is_confidential(request.served.group(), request.served.plural(), request.subresource());
                let error = if may_quote { WITHHELD } else { &why };
                tracing::warn!(webhook = ?self.name, ?error, "a webhook failed, and its policy is to ignore that");
                request.annotate(format_args!("failed-open.{key}"), &self.name);
                Ok(())
            }
            Objection::Failure(why) => {
                Err(Status::internal(format_args!("failed calling webhook {:?}: {why}", self.name)))
            }
        }
    }
}

impl Objection {
    pub(super) fn failure(step: &str, why: impl Display) -> Self {
        Self::Failure(format!("{step}: {why}"))
    }
}
