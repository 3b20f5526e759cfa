//! Whether a node takes a pod that named it, and so was never judged by a scheduler.

use coracle_api::Shape;
use coracle_api::core::v1::{Node, Pod, PodDraft, shape};
use coracle_control::{Action, Notice, Plan};
use coracle_object::quantity::Notation;
use coracle_object::{Quantity, Text};
use coracle_policy::placement::{Effect, Placement, Site};
use coracle_policy::resources::{effective_requests, is_extended};
use coracle_registry::{Stored, Summary};
use jiff::Timestamp;

/// A controller replaces a refused pod at once. Without this wait the two would never rest.
const WAIT_SECONDS: i64 = 1;

pub(super) struct Refusal {
    reason: &'static str,
    why: String,
}

/// What a pod takes up of its node.
pub(super) struct Share {
    pub(super) is_admitted: bool,
    amounts: Vec<(Text, Quantity)>,
}

impl Summary for Share {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let place = ("pods", Quantity::from_units(1, Notation::Decimal));
        let amounts = [place].into_iter().chain(effective_requests(pod)).map(|(name, amount)| (name.into(), amount));
        Self { is_admitted: is_admitted(pod), amounts: amounts.filter(|(_, amount)| !amount.is_zero()).collect() }
    }
}

pub(super) fn is_admitted(pod: Pod<'_>) -> bool {
    pod.status().start_time().is_some() || pod.status().conditions().of_type("PodScheduled").is_some()
}

/// `others` are the shares of the pods that the node already has.
pub(super) fn refusal(pod: Pod<'_>, node: Node<'_>, others: &[&Share]) -> Option<Refusal> {
    let shortage = Share::of(pod).amounts.into_iter().find_map(|(name, wanted)| {
        // A kubelet passes over an extended resource that it has never heard of.
        let unlisted = (!is_extended(&name)).then_some(Quantity::ZERO);
        let all = node.status().allocatable().get(&name).map(|all| *all).or(unlisted)?;
        let amounts = others.iter().flat_map(|other| &other.amounts).filter(|(other, _)| *other == name);
        let used = amounts.fold(Quantity::ZERO, |sum, (_, amount)| sum + *amount);
        (used + wanted > all).then(|| Refusal {
            reason: shortage_reason(&name),
            why: format!("it asks for {wanted} of {name}, and {used} of the node's {all} is in use"),
        })
    });
    let (placement, site) = (Placement::of(pod.spec()), Site::of(node));
    let misfits = [
        (!placement.selects(&site), "NodeAffinity", "the node does not match its selector or affinity"),
        (placement.tolerations.unmet(&site, Effect::NoExecute) > 0, "TaintToleration", "a NoExecute taint bars it"),
    ];
    let misfit = misfits.into_iter().find(|(applies, ..)| *applies);
    shortage.or(misfit.map(|(_, reason, why)| Refusal { reason, why: why.into() }))
}

fn shortage_reason(resource: &str) -> &'static str {
    let known = ["OutOfcpu", "OutOfmemory", "OutOfpods", "OutOfephemeral-storage"];
    let reason = known.into_iter().find(|reason| reason.strip_prefix("OutOf") == Some(resource));
    reason.unwrap_or("UnexpectedAdmissionError")
}

pub(super) fn refuse(stored: &Stored<shape::Pod>, mut pod: PodDraft, refusal: &Refusal, now: Timestamp) -> Plan {
    let due = coracle_clock::after(pod.view().metadata().creation_timestamp().unwrap_or_default(), WAIT_SECONDS);
    if now < due {
        return Plan { again_at: Some(due), ..Plan::default() };
    }
    let (message, generation) = (format!("Pod was rejected: {}", refusal.why), *pod.view().metadata().generation());
    let status = pod.status();
    status.phase().set("Failed");
    status.reason().set(refusal.reason);
    status.message().set(message.as_str());
    status.start_time().set(now);
    status.observed_generation().set(generation);
    let notice = Notice::warning(shape::Pod::TYPE, stored, refusal.reason, message);
    Plan { notices: vec![notice], ..Plan::from_iter([Action::update_status(pod)]) }
}
