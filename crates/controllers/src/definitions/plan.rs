use coracle_api::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionConditionDraft, CustomResourceDefinitionDraft as Draft, shape,
};
use coracle_api::finalizers::CUSTOM_RESOURCES;
use coracle_control::{Action, Name};
use coracle_kinds::{Approval, Type, has_usable_bundle};
use coracle_registry::Summary;
use coracle_store::Snapshot;
use jiff::Timestamp;

use super::names::{Conflict, Taken};
use crate::BURST;

const APPROVAL: &str = "KubernetesAPIApprovalPolicyConformant";

pub(super) struct Case<'a> {
    pub(super) definition: Draft,
    /// Set if it is being deleted, and has a kind.
    pub(super) remains: Option<Remains<'a>>,
}

pub(super) struct Remains<'a> {
    pub(super) type_: &'a Type,
    pub(super) objects: Snapshot,
}

/// Whether a definition that has its names needs nothing more. Definitions are large, and most do not.
pub(super) struct IsSettled(pub(super) bool);

impl Summary for IsSettled {
    type Shape = shape::CustomResourceDefinition;

    fn of(definition: CustomResourceDefinition<'_>) -> Self {
        let conditions = definition.status().conditions();
        let said = conditions.of_type(APPROVAL).map(|said| *said.reason());
        Self(
            conditions.is_true("Established")
                && conditions.is_true("NamesAccepted")
                && Approval::of(definition).is_none_or(|approval| said == Some(approval_condition(approval).1))
                && !definition.metadata().is_being_deleted(),
        )
    }
}

pub(super) fn plan(Case { definition: old, remains }: Case<'_>, taken: &mut Taken, now: Timestamp) -> Vec<Action> {
    let (mut new, view) = (old.clone(), old.view());
    let (granted, conflict) = taken.grant(view.spec().names(), view.status().accepted_names());
    *new.status().accepted_names() = granted;
    let mut report = |type_: &str, holds: bool, reason: &str, message: &str| {
        let condition = CustomResourceDefinitionConditionDraft::build(|condition| {
            condition.type_().set(type_);
            condition.status().set(if holds { "True" } else { "False" });
            condition.reason().set(reason);
            condition.message().set(message);
        });
        new.status().conditions().report(condition, now);
    };
    match &conflict {
        Some(Conflict { reason, name }) => {
            report("NamesAccepted", false, reason, &format!("{name:?} is already in use"))
        }
        None => report("NamesAccepted", true, "NoConflicts", "No other definition has its names."),
    }
    match conflict {
        _ if view.status().conditions().is_true("Established") => {}
        Some(_) => report("Established", false, "NotAccepted", "It still waits for a name."),
        None if has_usable_bundle(view.spec()) => {
            report("Established", true, "InitialNamesAccepted", "Its kind is served.");
        }
        None => {
            report("Established", false, "InvalidCABundle", "The conversion webhook's caBundle has no certificate.")
        }
    }
    if let Some((holds, reason, message)) = Approval::of(view).map(approval_condition) {
        report(APPROVAL, holds, reason, message);
    }

    let mut actions = Vec::new();
    if view.metadata().is_being_deleted() && view.metadata().finalizers().contains(CUSTOM_RESOURCES) {
        let is_empty = remains.as_ref().is_none_or(|remains| remains.objects.count(None) == 0);
        match remains {
            Some(Remains { type_, objects }) if !is_empty => {
                report("Terminating", true, "InstanceDeletionInProgress", "Its objects are being deleted.");
                let due = objects.iter(None).filter(|object| !object.is_being_deleted()).take(BURST);
                actions.extend(due.map(|object| Action::Purge { kind: type_.clone(), name: Name::of(object) }));
            }
            Some(_) => report("Terminating", false, "InstanceDeletionCompleted", "All its objects have gone."),
            None => report("Terminating", false, "NeverEstablished", "Its kind was never served."),
        }
        new.metadata().finalizers().retain(|name| !is_empty || name != CUSTOM_RESOURCES);
    }
    actions.extend((new != old).then(|| Action::update_status(new)));
    actions
}

fn approval_condition(approval: Approval) -> (bool, &'static str, &'static str) {
    match approval {
        Approval::Given => (true, "ApprovedAnnotation", "Its annotation says where it was approved."),
        Approval::Waived => (false, "UnapprovedAnnotation", "Its annotation says that it is not approved."),
        Approval::Missing => (false, "MissingAnnotation", "It has no approval annotation."),
        Approval::Malformed => (false, "InvalidAnnotation", "Its approval annotation is not a URL."),
    }
}
