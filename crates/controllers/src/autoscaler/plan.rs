//! One turn of an autoscaler: the size that it chooses, and what it says of that.

use std::collections::BTreeSet;

use coracle_api::Shape;
use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler as Autoscaler;
use coracle_api::autoscaling::v2::{
    HorizontalPodAutoscalerConditionDraft as ConditionDraft, HorizontalPodAutoscalerStatusDraft as StatusDraft,
    MetricStatusDraft,
};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Notice, Plan};
use coracle_object::Text;
use coracle_registry::Stored;
use itertools::Itertools;
use jiff::Timestamp;

use super::history::History;
use super::metric::{Fleet, describe};
use super::readings::Readings;
use super::survey::Target;

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const LIMITED: &str = "ScalingLimited";

/// The pods of a target, and the other autoscalers that have any of them.
pub(super) struct Selection {
    pub(super) pods: Vec<Stored<Pod>>,
    pub(super) rivals: BTreeSet<Text>,
}

pub(super) struct Verdict {
    autoscaler: Stored<Autoscaler>,
    now: Timestamp,
    status: StatusDraft,
    /// By type. Only the last word on each is compared with what the status had, so a passing one moves no time.
    conditions: Vec<ConditionDraft>,
    notices: Vec<Notice>,
    choice: Choice,
    rescale: Option<Action>,
}

#[derive(Default)]
struct Choice {
    replicas: i32,
    why: String,
    metrics: Vec<MetricStatusDraft>,
}

/// `readings` has an entry for each metric, if the target has a selector.
pub(super) fn judge(
    autoscaler: &Stored<Autoscaler>,
    target: &Result<Target, String>,
    selection: &Selection,
    readings: &[Readings],
    history: &mut History,
    now: Timestamp,
) -> Verdict {
    let (spec, status) = (autoscaler.view().spec(), autoscaler.view().status().to_draft());
    let (conditions, notices, choice, rescale) = Default::default();
    let mut verdict = Verdict { autoscaler: autoscaler.clone(), now, status, conditions, notices, choice, rescale };
    let target = match target {
        Ok(target) => target,
        Err(why) => {
            verdict.warn("FailedGetScale", why);
            verdict.state(ABLE, false, "FailedGetScale", format!("the target's scale cannot be read: {why}"));
            return verdict;
        }
    };
    verdict.state(ABLE, true, "SucceededGetScale", "the target's scale was read");
    let (current, min, max) =
        (*target.scale.view().spec().replicas(), spec.min_replicas().unwrap_or(1), *spec.max_replicas());
    verdict.status.current_replicas().set(current);
    history.begin(current, now);

    let bound = |replicas, why: &str| Some(Choice { replicas, why: why.into(), metrics: Vec::new() });
    let choice = match current {
        0 => {
            verdict.state(ACTIVE, false, "ScalingDisabled", "a target with no replicas is left alone");
            bound(0, "")
        }
        _ if current > max => bound(max, "there were more replicas than maxReplicas"),
        _ if current < min => bound(min, "there were fewer replicas than minReplicas"),
        _ => verdict.advise(target, selection, readings).map(|advice| verdict.temper(advice, current, history)),
    };
    let Some(choice) = choice else { return verdict };
    verdict.choice = choice;
    if verdict.choice.replicas == current {
        verdict.adopt_choice();
    } else {
        // With no resourceVersion, since a target's status may change many times while metrics are fetched.
        let mut scale = target.scale.clone();
        scale.metadata().resource_version().clear();
        scale.spec().replicas().set(verdict.choice.replicas);
        verdict.rescale =
            Some(Action::Update { kind: target.kind.clone(), subresource: "scale", object: scale.into_map() });
    }
    verdict
}

impl Verdict {
    /// If there is one, [`Verdict::rescaled`] must be told how it went.
    pub(super) fn take_rescale(&mut self) -> Option<Action> {
        self.rescale.take()
    }

    pub(super) fn rescaled(&mut self, outcome: Result<(), String>, history: &mut History, now: Timestamp) {
        let (size, told) =
            (self.choice.replicas, format!("New size: {}; reason: {}", self.choice.replicas, self.choice.why));
        if let Err(why) = outcome {
            self.status.current_metrics().set(std::mem::take(&mut self.choice.metrics));
            self.warn("FailedRescale", &format!("{told}; error: {why}"));
            return self.state(
                ABLE,
                false,
                "FailedUpdateScale",
                format!("the target's scale cannot be changed: {why}"),
            );
        }
        history.changed(size - *self.status.view().current_replicas(), now);
        self.state(ABLE, true, "SucceededRescale", format!("the target was scaled to {size}"));
        self.notices.push(Notice::normal(Autoscaler::TYPE, &self.autoscaler, "SuccessfulRescale", told));
        self.status.last_scale_time().set(now);
        self.adopt_choice();
    }

    /// `latest` is the autoscaler as it now stands.
    pub(super) fn report(mut self, latest: &Stored<Autoscaler>) -> Plan {
        self.conditions.into_iter().for_each(|condition| self.status.conditions().report(condition, self.now));
        let is_news = latest.uid() == self.autoscaler.uid() && self.status.view() != latest.view().status();
        let write = is_news.then(|| {
            let mut autoscaler = latest.view().to_draft();
            *autoscaler.status() = self.status;
            Action::update_status(autoscaler)
        });
        Plan { notices: self.notices, ..write.into_iter().collect() }
    }

    fn adopt_choice(&mut self) {
        self.status.desired_replicas().set(self.choice.replicas);
        self.status.current_metrics().set(std::mem::take(&mut self.choice.metrics));
    }

    /// The most that any metric asks for. One that cannot be read may have asked for more, so it prevents shrinking.
    fn advise(&mut self, target: &Target, selection: &Selection, readings: &[Readings]) -> Option<Choice> {
        let refusal = match target.selector() {
            Err((event, why)) => Some((event, "InvalidSelector", why)),
            Ok(_) if selection.rivals.is_empty() => None,
            Ok(_) => {
                let why = format!("the same pods are also scaled by {}", selection.rivals.iter().take(5).join(", "));
                Some(("AmbiguousSelector", "AmbiguousSelector", why))
            }
        };
        if let Some((event, reason, why)) = refusal {
            self.warn(event, &why);
            return self.give_up(reason, why, Vec::new());
        }

        let (autoscaler, fleet) =
            (self.autoscaler.clone(), Fleet { scale: target.scale.view(), pods: &selection.pods, now: self.now });
        let (mut most, mut first_failure, mut metrics) = (None::<(i32, String)>, None, Vec::new());
        for (metric, readings) in autoscaler.view().spec().metrics().iter().zip(readings) {
            let ((reason, name), status) = (describe(metric), metrics.push_mut(MetricStatusDraft::new()));
            match readings.as_ref().map_err(String::clone).and_then(|readings| fleet.propose(metric, readings)) {
                Ok((replicas, measured)) => {
                    *status = measured;
                    most = most.filter(|(most, _)| *most >= replicas).or(Some((replicas, name)));
                }
                Err(why) => {
                    let why = format!("failed to get {name}: {why}");
                    self.warn(reason, &why);
                    first_failure.get_or_insert((reason, why));
                }
            }
        }
        let current = *fleet.scale.spec().replicas();
        let Some((replicas, name)) = most.filter(|(most, _)| first_failure.is_none() || *most >= current) else {
            return first_failure.and_then(|(reason, why)| self.give_up(reason, why, metrics));
        };
        self.state(ACTIVE, true, "ValidMetricFound", format!("the size follows from {name}"));
        let why = if replicas > current { format!("{name} above target") } else { "All metrics below target".into() };
        Some(Choice { replicas: replicas.max(0), why, metrics })
    }

    fn give_up(&mut self, reason: &'static str, why: String, metrics: Vec<MetricStatusDraft>) -> Option<Choice> {
        self.status.current_metrics().set(metrics);
        self.warn("FailedComputeMetricsReplicas", &why);
        self.state(ACTIVE, false, reason, why);
        None
    }

    fn temper(&mut self, advice: Choice, current: i32, history: &mut History) -> Choice {
        let spec = self.autoscaler.view().spec();
        let steady = history.steady(spec, current, advice.replicas, self.now);
        let (replicas, limit) = history.limit(spec, current, steady, self.now);
        let (reason, message) = match steady.cmp(&advice.replicas) {
            std::cmp::Ordering::Equal => ("ReadyForNewScale", "no recent advice holds the size back"),
            std::cmp::Ordering::Less => ("ScaleUpStabilized", "recent advice was for fewer replicas"),
            std::cmp::Ordering::Greater => ("ScaleDownStabilized", "recent advice was for more replicas"),
        };
        self.state(ABLE, true, reason, message);
        match limit {
            Some(reason) => {
                self.state(LIMITED, true, reason, format!("the size is held to {replicas}, and would be {steady}"))
            }
            None => self.state(LIMITED, false, "DesiredWithinRange", "the size is within its bounds and policies"),
        }
        Choice { replicas, ..advice }
    }

    fn state(&mut self, type_: &str, holds: bool, reason: &str, message: impl Into<String>) {
        let condition = ConditionDraft::build(|condition| {
            condition.type_().set(type_);
            condition.status().set(if holds { "True" } else { "False" });
            condition.reason().set(reason);
            condition.message().set(message.into());
        });
        match self.conditions.iter_mut().find(|known| known.view().type_() == type_) {
            Some(known) => *known = condition,
            None => self.conditions.push(condition),
        }
    }

    fn warn(&mut self, reason: &'static str, message: &str) {
        self.notices.push(Notice::warning(Autoscaler::TYPE, &self.autoscaler, reason, message));
    }
}
