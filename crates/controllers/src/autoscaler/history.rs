//! What an autoscaler has lately advised and done, which steadies and paces it. As upstream's, it ends with the process.

use coracle_api::autoscaling::v2::{HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerSpec as Spec};
use coracle_clock::after;
use jiff::Timestamp;

const USUAL_DOWN_WINDOW: i32 = 300;
/// The longest window or period that is valid.
const MEMORY_SECONDS: i32 = 3600;

#[derive(Default)]
pub(super) struct History {
    advice: Vec<(Timestamp, i32)>,
    /// How many replicas were added, or else taken away.
    changes: Vec<(Timestamp, i32)>,
}

fn within(entries: &[(Timestamp, i32)], seconds: i32, now: Timestamp) -> impl Iterator<Item = i32> {
    let start = after(now, -i64::from(seconds));
    entries.iter().rev().take_while(move |(time, _)| *time > start).map(|(_, count)| *count)
}

fn remember(entries: &mut Vec<(Timestamp, i32)>, count: i32, now: Timestamp) {
    entries.drain(..entries.len() - within(entries, MEMORY_SECONDS, now).count());
    entries.push((now, count));
}

impl History {
    /// The size that a target is found with counts as advice, so that nothing shrinks on one reading.
    pub(super) fn begin(&mut self, current: i32, now: Timestamp) {
        if self.advice.is_empty() {
            self.advice.push((now, current));
        }
    }

    pub(super) fn changed(&mut self, by: i32, now: Timestamp) {
        remember(&mut self.changes, by, now);
    }

    /// Takes in new advice, and gives the size that all the advice within the windows agrees to move to.
    pub(super) fn steady(&mut self, spec: Spec<'_>, current: i32, advised: i32, now: Timestamp) -> i32 {
        let behavior = spec.behavior().or_blank();
        let window = |rules: HPAScalingRules<'_>, usual| rules.stabilization_window_seconds().unwrap_or(usual);
        let least = within(&self.advice, window(behavior.scale_up().or_blank(), 0), now).fold(advised, i32::min);
        let down_window = window(behavior.scale_down().or_blank(), USUAL_DOWN_WINDOW);
        let most = within(&self.advice, down_window, now).fold(advised, i32::max);
        remember(&mut self.advice, advised, now);
        if spec.behavior().is_some() { current.clamp(least, most) } else { most }
    }

    /// Brings a size within the bounds and the policies, and gives the reason if it was not.
    pub(super) fn limit(
        &self,
        spec: Spec<'_>,
        current: i32,
        wanted: i32,
        now: Timestamp,
    ) -> (i32, Option<&'static str>) {
        let (min, max) = (spec.min_replicas().unwrap_or(1), *spec.max_replicas());
        let (floor, ceiling) = match *spec.behavior() {
            None => (0, current.saturating_mul(2).max(4)),
            Some(behavior) => (
                self.reach(behavior.scale_down().or_blank(), current, -1, now),
                self.reach(behavior.scale_up().or_blank(), current, 1, now),
            ),
        };
        match wanted {
            _ if wanted > ceiling && ceiling < max => (ceiling, Some("ScaleUpLimit")),
            _ if wanted > max => (max, Some("TooManyReplicas")),
            _ if wanted < floor && floor > min => (floor, Some("ScaleDownLimit")),
            _ if wanted < min => (min, Some("TooFewReplicas")),
            _ => (wanted, None),
        }
    }

    /// The farthest size that the policies allow in a direction, which is 1 or -1.
    fn reach(&self, rules: HPAScalingRules<'_>, current: i32, direction: i64, now: Timestamp) -> i32 {
        let current = i64::from(current);
        let allowance = |policy: HPAScalingPolicy<'_>| {
            let lately: i64 = within(&self.changes, *policy.period_seconds(), now).map(i64::from).sum();
            let (at_start, value) = (current - lately, i64::from(*policy.value()));
            let step = if policy.type_() == "Percent" {
                at_start.saturating_mul(value).saturating_add(99).div_euclid(100)
            } else {
                value
            };
            step - lately * direction
        };
        let allowances = rules.policies().iter().map(allowance);
        let chosen = match *rules.select_policy() {
            Some("Disabled") => None,
            Some("Min") => allowances.min(),
            _ => allowances.max(),
        };
        (current + direction * chosen.unwrap_or(0).max(0)).clamp(0, i32::MAX.into()) as i32
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler;
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;
    use crate::testing::NOW;

    #[test]
    fn windows_and_policies_shape_the_way_to_what_is_advised() {
        let policies =
            "policies: [{type: Pods, value: 4, periodSeconds: 120}, {type: Percent, value: 10, periodSeconds: 60}]";
        let down =
            |choice| format!("{{scaleDown: {{stabilizationWindowSeconds: 0, selectPolicy: {choice}, {policies}}}}}");
        // One turn a minute.
        for (behavior, start, advice, expected) in [
            ("null", 1, &[200; 7][..], "4 8 16 32 64 100 100"),
            ("null", 9, &[3, 5, 0, 0, 0, 0, 0], "9 9 9 9 9 5 2"),
            ("{}", 2, &[50; 4], "6 12 24 48"),
            ("{scaleUp: {stabilizationWindowSeconds: 100}}", 2, &[5, 6, 4, 6, 6], "2 2 4 4 6"),
            (&down("Max"), 80, &[2; 3], "72 64 57"),
            (&down("Min"), 80, &[2; 3], "76 76 72"),
            (&down("Disabled"), 80, &[2; 2], "80 80"),
        ] {
            let autoscaler = stored::<HorizontalPodAutoscaler>(&format!(
                "spec: {{minReplicas: 2, maxReplicas: 100, behavior: {behavior}}}"
            ));
            let (spec, mut history, mut current) = (autoscaler.view().spec(), History::default(), start);
            let mut sizes = advice.iter().zip(0..).map(|(advised, minute)| {
                let now = after(NOW, minute * 60);
                history.begin(current, now);
                let steady = history.steady(spec, current, *advised, now);
                let (size, _) = history.limit(spec, current, steady, now);
                history.changed(size - std::mem::replace(&mut current, size), now);
                size
            });
            assert_eq!(sizes.join(" "), expected, "{behavior}");
        }
    }
}
