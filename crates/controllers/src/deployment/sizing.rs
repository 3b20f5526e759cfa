//! How large each of a Deployment's sets should be next. This is arithmetic alone.

use std::cmp::Reverse;

use coracle_api::apps::v1::DeploymentSpec;

/// What a Deployment asks for, in pods. Sums of counts can pass 32 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bounds {
    pub(super) replicas: i64,
    /// The most that there may be during a rollout.
    pub(super) ceiling: i64,
    /// The fewest that must be available.
    pub(super) floor: i64,
    pub(super) is_rolling: bool,
}

impl Bounds {
    pub(super) fn of(spec: DeploymentSpec<'_>) -> Self {
        let (replicas, is_rolling) = (spec.replicas().unwrap_or(1), spec.strategy().type_() != "Recreate");
        let rolling = spec.strategy().rolling_update().or_blank();
        let surge = rolling.max_surge().and_then(|surge| surge.of_total_rounded_up(replicas));
        let unavailable = rolling.max_unavailable().and_then(|gap| gap.of_total_rounded_down(replicas));
        let (surge, unavailable) = match (surge.unwrap_or(0), unavailable.unwrap_or(0)) {
            // Rounding must not leave a rollout with no way to move.
            (0, 0) => (0, is_rolling.into()),
            room => room,
        };
        let (replicas, surge, unavailable) = (i64::from(replicas), i64::from(surge), i64::from(unavailable));
        Self { replicas, ceiling: replicas + surge, floor: (replicas - unavailable).max(0), is_rolling }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) replicas: i64,
    /// No more than `replicas`, even while the set's status lags behind a cut.
    pub(super) available: i64,
    /// What the Deployment's replicas and ceiling were when it last sized this set.
    pub(super) former_replicas: Option<i64>,
    pub(super) former_ceiling: Option<i64>,
}

/// Sets by their position, each with the size that it should have.
pub(super) type Resizes = Vec<(usize, i64)>;

pub(super) struct Sizes {
    pub(super) bounds: Bounds,
    /// Oldest first.
    pub(super) sets: Vec<Size>,
    /// The one that has the Deployment's template.
    pub(super) current: Option<usize>,
}

impl Sizes {
    fn total(&self) -> i64 {
        self.sets.iter().map(|set| set.replicas).sum()
    }

    fn active(&self) -> impl Iterator<Item = (usize, Size)> {
        self.sets.iter().copied().enumerate().filter(|(_, set)| set.replicas > 0)
    }

    fn active_old(&self) -> impl Iterator<Item = (usize, Size)> {
        self.active().filter(|(at, _)| Some(*at) != self.current)
    }

    pub(super) fn empty_old_sets(&self) -> Resizes {
        self.active_old().map(|(at, _)| (at, 0)).collect()
    }

    /// The size that the current set may have now, whether or not it exists yet.
    pub(super) fn room_for_current(&self) -> i64 {
        let present = self.current.map_or(0, |at| self.sets[at].replicas);
        let room = if self.bounds.is_rolling { self.bounds.ceiling - self.total() } else { self.bounds.replicas };
        self.bounds.replicas.min(present + room.max(0))
    }

    /// One step of a rolling update: the current set grows if it can, and otherwise old ones shrink.
    pub(super) fn roll(&self, current: usize) -> Resizes {
        let (new, room) = (self.sets[current], self.room_for_current());
        if room != new.replicas {
            return vec![(current, room)];
        }
        // Old pods that are not available cost nothing to lose, but each must leave its place to a new one that is.
        let mut spare_places = self.total() - (new.replicas - new.available) - self.bounds.floor;
        let mut spare_pods = self.sets.iter().map(|set| set.available).sum::<i64>() - self.bounds.floor;
        let take = |spare: &mut i64, most: i64| {
            let taken = most.min(*spare).max(0);
            *spare -= taken;
            taken
        };
        let cuts = self.active_old().filter_map(|(at, old)| {
            let cut = take(&mut spare_places, old.replicas - old.available) + take(&mut spare_pods, old.available);
            (cut > 0).then_some((at, old.replicas - cut))
        });
        cuts.collect()
    }

    /// Whether the Deployment's replicas have changed since it sized its sets.
    pub(super) fn is_rescaled(&self) -> bool {
        self.active().any(|(_, set)| set.former_replicas.is_some_and(|former| former != self.bounds.replicas))
    }

    /// Follows the Deployment's replicas without taking its rollout any further. `running` is how many pods it has.
    pub(super) fn rescale(&self, running: i64) -> Resizes {
        let replicas = self.bounds.replicas;
        if self.active().count() <= 1 {
            let only = self.active().next().map(|(at, _)| at).or(self.current).or(self.sets.len().checked_sub(1));
            let is_due = |at: &usize| self.sets[*at].replicas != replicas || self.is_rescaled();
            return only.filter(is_due).map(|at| (at, replicas)).into_iter().collect();
        }
        let is_full =
            |set: Size| (set.replicas, set.available, set.former_replicas) == (replicas, replicas, Some(replicas));
        if self.current.is_some_and(|at| is_full(self.sets[at])) {
            self.empty_old_sets()
        } else if self.bounds.is_rolling {
            self.in_proportion(running)
        } else {
            Vec::new()
        }
    }

    fn in_proportion(&self, running: i64) -> Resizes {
        let ceiling = if self.bounds.replicas > 0 { self.bounds.ceiling } else { 0 };
        let change = ceiling - self.total();
        // Larger sets are served first. Between equals, growth favours the newer and cuts fall on the older.
        let mut sets: Vec<_> = self.active().collect();
        if change > 0 {
            sets.reverse();
        }
        sets.sort_by_key(|(_, set)| Reverse(set.replicas));

        let mut left = change;
        let resizes = sets.into_iter().map(|(at, set)| {
            let fair = match set.former_ceiling.filter(|former| *former > 0).unwrap_or(running) {
                _ if ceiling == 0 => 0,
                0 => set.replicas,
                former => (set.replicas as f64 * ceiling as f64 / former as f64).round() as i64,
            };
            let step = match fair - set.replicas {
                _ if left == 0 => 0,
                step if change > 0 => step.min(left),
                step => step.max(left),
            };
            left = left.saturating_sub(step);
            (at, set.replicas + step)
        });
        let mut resizes: Resizes = resizes.collect();
        if let Some((_, largest)) = resizes.first_mut() {
            *largest = largest.saturating_add(left).max(0);
        }
        resizes
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::apps::v1::DeploymentSpecDraft;

    use super::*;

    /// Each set is its replicas and how many are available. The last is current.
    type Sets<'a> = &'a [(i64, i64)];

    fn sizes([replicas, ceiling, floor]: [i64; 3], sets: Sets<'_>, former: [i64; 2]) -> Sizes {
        let [former_replicas, former_ceiling] = former.map(Some);
        let size = |&(replicas, available)| Size { replicas, available, former_replicas, former_ceiling };
        let bounds = Bounds { replicas, ceiling, floor, is_rolling: true };
        Sizes { bounds, sets: sets.iter().map(size).collect(), current: Some(sets.len() - 1) }
    }

    fn after(sizes: &Sizes, resizes: Resizes) -> Vec<i64> {
        let mut all: Vec<_> = sizes.sets.iter().map(|set| set.replicas).collect();
        resizes.into_iter().for_each(|(at, replicas)| all[at] = replicas);
        all
    }

    #[test]
    fn surge_rounds_up_and_unavailability_down() {
        for (replicas, strategy, want) in [
            (10, "rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}", (13, 8)),
            (2, "rollingUpdate: {maxSurge: 0, maxUnavailable: 1%}", (2, 1)),
            (2, "rollingUpdate: {maxSurge: 1, maxUnavailable: 5}", (3, 0)),
            (0, "rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}", (0, 0)),
            (i32::MAX, "rollingUpdate: {maxSurge: 900%, maxUnavailable: 0}", (4_294_967_294, 2_147_483_647)),
            (3, "type: Recreate", (3, 3)),
        ] {
            let spec = DeploymentSpecDraft::from_yaml(&format!("{{replicas: {replicas}, strategy: {{{strategy}}}}}"));
            let bounds = Bounds::of(spec.unwrap().view());
            assert_eq!((bounds.ceiling, bounds.floor), want, "{strategy}");
        }
    }

    #[test]
    fn a_rolling_update_keeps_within_its_bounds() {
        let cases: &[(Sets<'_>, &[i64])] = &[
            (&[(10, 10), (0, 0)], &[10, 3]),
            (&[(10, 10), (3, 0)], &[8, 3]),
            (&[(8, 8), (3, 0)], &[8, 5]),
            (&[(8, 8), (5, 0)], &[8, 5]),
            (&[(8, 8), (5, 2)], &[6, 5]),
            (&[(2, 2), (10, 10)], &[0, 10]),
            (&[(0, 0), (12, 12)], &[0, 10]),
            // Broken old pods make way, but never for new ones that are broken too.
            (&[(10, 0), (3, 0)], &[8, 3]),
            (&[(8, 0), (5, 0)], &[8, 5]),
            (&[(8, 8), (5, 0), (0, 0)], &[8, 0, 0]),
            (&[(2, 2), (6, 6), (5, 3)], &[0, 5, 5]),
        ];
        for (sets, want) in cases {
            let sizes = sizes([10, 13, 8], sets, [10, 13]);
            assert_eq!(after(&sizes, sizes.roll(sets.len() - 1)), *want, "{sets:?}");
        }
    }

    #[test]
    fn a_change_of_replicas_is_shared_in_proportion() {
        let cases: &[(_, _, Sets<'_>, &[i64])] = &[
            ([10, 13], [15, 18], &[(8, 8), (5, 0)], &[11, 7]),
            ([10, 13], [5, 8], &[(8, 8), (5, 0)], &[5, 3]),
            ([10, 13], [0, 3], &[(8, 8), (5, 0)], &[0, 0]),
            ([2, 2], [3, 3], &[(1, 1), (1, 0)], &[1, 2]),
            ([4, 4], [3, 3], &[(2, 2), (2, 0)], &[1, 2]),
            ([3, 3], [4, 4], &[(1, 1), (1, 0), (1, 0)], &[1, 1, 2]),
            ([10, 13], [4, 7], &[(10, 10), (0, 0)], &[4, 0]),
            ([0, 0], [4, 7], &[(0, 0), (0, 0)], &[0, 4]),
            ([4, 5], [4, 5], &[(1, 1), (4, 4)], &[0, 4]),
            // With no record of the former ceiling, the pods that are running stand in for it.
            ([10, 0], [20, 26], &[(8, 8), (5, 0)], &[16, 10]),
        ];
        for (former, [replicas, ceiling], sets, want) in cases {
            let sizes = sizes([*replicas, *ceiling, 0], sets, *former);
            assert_eq!(after(&sizes, sizes.rescale(sizes.total())), *want, "{former:?} {replicas} {sets:?}");
        }
    }
}
