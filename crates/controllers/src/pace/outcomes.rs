//! What an owner is told of the things that it makes and deletes.

use coracle_api::Shape;
use coracle_control::{Action, Name, Notice, Outcome};
use coracle_object::{Reason, Status};
use coracle_registry::{Objects, Stored};

/// Something that could not be made or deleted.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Failure {
    /// It is no failure that it had already gone, or that its namespace is going.
    pub(super) fn of(action: &Action, outcome: &Outcome) -> Option<Self> {
        let status: &Status = outcome.as_ref().err()?;
        let reason = match action {
            Action::Create { .. } if !status.has_cause("NamespaceTerminating") => "FailedCreate",
            Action::Delete { .. } if !matches!(status.reason, Reason::NotFound | Reason::Conflict) => "FailedDelete",
            _ => return None,
        };
        Some(Self { reason, message: status.message.clone() })
    }
}

pub(crate) fn notices<O: Shape>(key: &Name, owners: &Objects<O>, outcomes: &[(Action, Outcome)]) -> Vec<Notice> {
    let Some(owner) = owners.get(&key.namespace, &key.name) else { return Vec::new() };
    outcomes.iter().filter_map(|(action, outcome)| notice(&owner, action, outcome)).collect()
}

fn notice<O: Shape>(owner: &Stored<O>, action: &Action, outcome: &Outcome) -> Option<Notice> {
    if let Some(Failure { reason, message }) = Failure::of(action, outcome) {
        let doing = if matches!(action, Action::Create { .. }) { "creating" } else { "deleting" };
        return Some(Notice::warning(O::TYPE, owner, reason, format!("Error {doing}: {message}")));
    }
    let (reason, done, kind, name) = match (action, outcome.as_ref().ok()?) {
        (Action::Create { kind, .. }, Some(made)) => ("SuccessfulCreate", "Created", kind, made.name()),
        (Action::Delete { kind, name, .. }, _) => ("SuccessfulDelete", "Deleted", kind, &*name.name),
        _ => return None,
    };
    let noun = match kind.meta().kind {
        "Pod" => "pod",
        "PersistentVolumeClaim" => "claim",
        "Job" => "job",
        _ => return None,
    };
    Some(Notice::normal(O::TYPE, owner, reason, format!("{done} {noun}: {name}")))
}
