//! Mutating webhooks are asked one after another. If any changes the object there is one more round, for the built-in
//! plugins and for the webhooks that ask to see what was changed after them.

use async_trait::async_trait;
use coracle_api::admissionregistration::v1::shape::MutatingWebhookConfiguration as Kind;
use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_object::{Map, Reason, Status, Value, json, map};

use super::Configurations;
use super::subject::{Shown, Subject};
use super::webhook::{Configuration, Objection, Webhook};
use crate::admission::{Attempt, Operation, Plugin};
use crate::write::metadata;

#[derive(Default)]
pub(in crate::admission) struct MutatingWebhooks(Configurations<Kind>);

#[async_trait]
impl Plugin for MutatingWebhooks {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        self.0.bear_on(attempt)
    }

    fn sees_connections(&self) -> bool {
        true
    }

    async fn mutate(&self, attempt: &Attempt<'_>, mut object: Option<&mut Map>) -> Result<(), Status> {
        let (configurations, sent) = (attempt.registry.objects::<Kind>().all(), object.as_deref().cloned());
        let webhooks = configurations.iter().flat_map(|stored| &stored.summary::<Configuration<Kind>>().webhooks);
        let webhooks = webhooks.map(|webhook| (webhook, None)).collect();
        let mut rounds = Rounds { subject: Subject::new(attempt, sent.as_ref()), webhooks, changes: 0 };
        rounds.run(Round::First, object.as_deref_mut()).await?;
        let Some((object, sent)) = object.zip(sent).filter(|_| rounds.changes > 0) else { return Ok(()) };

        let before = object.clone();
        attempt.mutate_before(self, object).await?;
        rounds.changes += usize::from(!attempt.record().same(object, &before));
        rounds.run(Round::Second, Some(object)).await?;
        restore_order(attempt, object, &sent)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    First,
    Second,
}

struct Rounds<'a> {
    subject: Subject<'a>,
    /// Each with the number of changes that had been made when it last answered.
    webhooks: Vec<(&'a Webhook, Option<usize>)>,
    changes: usize,
}

impl Rounds<'_> {
    async fn run(&mut self, round: Round, mut object: Option<&mut Map>) -> Result<(), Status> {
        let (subject, request) = (&self.subject, self.subject.attempt.request);
        for (index, (webhook, seen)) in self.webhooks.iter_mut().enumerate() {
            let has_missed_change = seen.is_some_and(|seen| seen < self.changes);
            if round == Round::Second && !(webhook.may_be_reinvoked && has_missed_change) {
                continue;
            }
            let Some(shown) = webhook.concern(subject, object.as_deref()).await? else { continue };
            let key = format!("webhook.admission.k8s.io/round_{}_index_{index}", round as u8);
            let outcome = consult(webhook, subject, shown, object.as_deref_mut(), &key).await;
            let has_changed = matches!(outcome, Ok(true));
            request.annotate(format_args!("mutation.{key}"), annotation(webhook, map! { "mutated": has_changed }));
            if let Err(objection) = outcome {
                webhook.weigh(objection, subject, format_args!("mutation.{key}"))?;
            }
            self.changes += usize::from(has_changed);
            *seen = Some(self.changes);
        }
        Ok(())
    }
}

/// Whether the webhook changed the object.
async fn consult(
    webhook: &Webhook,
    subject: &Subject<'_>,
    shown: Shown<'_>,
    object: Option<&mut Map>,
    key: &str,
) -> Result<bool, Objection> {
    const UNDECODABLE: &str = "received undecodable patch in webhook response";
    let patch = match &webhook.ask(subject, &shown).await?[..] {
        [] => return Ok(false),
        text => json::parse(text).map_err(|why| Objection::failure(UNDECODABLE, why))?,
    };
    if patch.is_null() || patch.as_list().is_some_and(<[Value]>::is_empty) {
        return Ok(false);
    }
    // A patch that can be read but not applied is the webhook's answer, and no failure policy passes over it.
    let unusable = |why: &str| {
        Objection::Refusal(Status::internal(format_args!("the patch of admission webhook {:?} {why}", webhook.name)))
    };
    let (patched, object) = match (coracle_merge::json_patch(shown.object, &patch), object) {
        (Err(why), _) if why.reason == Reason::BadRequest => return Err(Objection::failure(UNDECODABLE, why)),
        (_, None) => return Err(unusable("has no object to change in a delete")),
        (Err(why), _) => return Err(unusable(&format!("cannot be applied: {why}"))),
        (Ok(patched), Some(object)) => (patched, object),
    };
    let patched = subject.take_back(shown.version, &patched).await;
    let patched = patched.map_err(|why| unusable(&format!("leaves an object that cannot be read: {why}")))?;
    let told = annotation(webhook, map! { "patch": patch, "patchType": "JSONPatch" });
    subject.attempt.request.annotate(format_args!("patch.{key}"), told);
    let has_changed = !subject.attempt.record().same(object, &patched);
    *object = patched;
    Ok(has_changed)
}

fn annotation(webhook: &Webhook, mut facts: Map) -> Value {
    facts.insert("configuration", webhook.configuration.clone());
    facts.insert("webhook", webhook.name.clone());
    facts.into()
}

/// Holds the object again to what was checked before admission.
fn restore_order(attempt: &Attempt<'_>, object: &mut Map, sent: &Map) -> Result<(), Status> {
    let request = attempt.request;
    match attempt.operation {
        Operation::Create => metadata::place(request, object)?,
        // Validation refuses a new name.
        Operation::Update => metadata::place_in_namespace(request, object)?,
        Operation::Delete | Operation::Connect => return Ok(()),
    }
    metadata::drop_repeated_owners(request, object);
    if !coracle_merge::has_readable_owners(object) {
        request.warn("a mutating webhook left metadata.managedFields unreadable, so its change to them was undone");
        AnyObjectDraft::over(object).metadata().managed_fields().set(AnyObject::of(sent).metadata().managed_fields());
    }
    Ok(())
}
