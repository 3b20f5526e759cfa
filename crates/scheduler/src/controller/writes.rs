//! What a waiting pod is told.

use coracle_api::Shape;
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Name, Notice, Plan};
use coracle_object::Text;
use coracle_registry::Stored;
use coracle_store::Object;
use jiff::Timestamp;

use crate::refusal::Verdict;

pub(super) fn bind(pod: &Stored<Pod>, node: &Text, plan: &mut Plan) {
    let message = format!("Successfully assigned {}/{} to {node}", pod.namespace(), pod.name());
    let notice = Notice { action: Some("Binding"), ..Notice::normal(Pod::TYPE, pod, "Scheduled", message) };
    plan.announce(Action::Bind { pod: Name::of(pod), uid: pod.uid().into(), node: node.clone() }, notice);
}

pub(super) fn turn_down(
    pod: &Stored<Pod>,
    verdict: &Verdict,
    nominated: Option<&Text>,
    now: Timestamp,
    plan: &mut Plan,
) {
    let mut told = pod.decode();
    told.set_condition("PodScheduled", false, verdict.reason.unwrap_or_default(), &verdict.message, now);
    told.status().nominated_node_name().set(nominated);
    plan.announce(Action::update_status(told), failure(pod, verdict.message.as_str()));
}

pub(super) fn failure(pod: &Object, why: impl Into<String>) -> Notice {
    Notice { action: Some("Scheduling"), ..Notice::warning(Pod::TYPE, pod, "FailedScheduling", why) }
}
