//! From what was measured to a number of replicas.

/// A ratio of use to target that is this near to 1 changes nothing.
const TOLERANCE: f64 = 0.1;

/// One pod's part in an average.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) standing: Standing,
    /// In thousandths. It matters only to a utilization.
    pub(super) request: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Measured(i64),
    Unmeasured,
    Starting,
}

#[derive(Clone, Copy)]
pub(super) enum Aim {
    /// In thousandths.
    Average(i64),
    /// In percent of what is requested.
    Utilization(i32),
}

#[derive(Debug, PartialEq)]
pub(super) struct Estimate {
    pub(super) replicas: i32,
    pub(super) average: i64,
    pub(super) utilization: Option<i32>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    pods: i128,
    used: i128,
    requested: i128,
}

impl Tally {
    fn with(self, used: i128, sample: &Sample) -> Self {
        Self { pods: self.pods + 1, used: self.used + used, requested: self.requested + i128::from(sample.request) }
    }

    /// Whole, as upstream's is before it is compared with the target.
    fn percent(self) -> Option<i128> {
        (self.used * 100).checked_div(self.requested)
    }

    fn ratio(self, aim: Aim) -> Option<f64> {
        Some(match aim {
            Aim::Average(target) => self.used.checked_div(self.pods)? as f64 / target as f64,
            Aim::Utilization(target) => self.percent()? as f64 / f64::from(target),
        })
    }
}

pub(super) fn is_tolerable(ratio: f64) -> bool {
    (1.0 - TOLERANCE..=1.0 + TOLERANCE).contains(&ratio)
}

pub(super) fn scaled(pods: usize, ratio: f64) -> i32 {
    (ratio * pods as f64).ceil() as i32
}

/// Pods without a usable reading are taken to use whatever argues against the change, so doubt only damps it.
pub(super) fn estimate(samples: &[Sample], aim: Aim, current: i32) -> Result<Estimate, &'static str> {
    let measured = samples.iter().fold(Tally::default(), |tally, sample| match sample.standing {
        Standing::Measured(used) => tally.with(used.into(), sample),
        _ => tally,
    });
    let average = measured.used.checked_div(measured.pods).ok_or("no pod that is ready has a reading")? as i64;
    let first = measured.ratio(aim).ok_or("the pods request none of it")?;

    let all = samples.iter().fold(measured, |tally, sample| match (sample.standing, aim) {
        (Standing::Unmeasured | Standing::Starting, _) if first > 1.0 => tally.with(0, sample),
        (Standing::Unmeasured, Aim::Average(target)) if first < 1.0 => tally.with(target.into(), sample),
        (Standing::Unmeasured, Aim::Utilization(target)) if first < 1.0 => {
            tally.with(i128::from(sample.request) * i128::from(target.max(100)) / 100, sample)
        }
        _ => tally,
    });
    let ratio = all.ratio(aim).unwrap_or(first);
    let replicas = scaled(all.pods as usize, ratio);
    let is_contrary =
        (ratio > 1.0) != (first > 1.0) || if ratio > 1.0 { replicas < current } else { replicas > current };
    let is_kept = is_tolerable(ratio) || all.pods > measured.pods && is_contrary;
    let percent = measured.percent().filter(|_| matches!(aim, Aim::Utilization(_)));
    let utilization = percent.map(|percent| percent.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
    Ok(Estimate { replicas: if is_kept { current } else { replicas }, average, utilization })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubt_damps_a_change_and_never_reverses_it() {
        let half = Aim::Utilization(50);
        // Each pod requests 100. One marked ? has no reading, and one marked - is starting.
        for (pods, aim, current, expected) in [
            ("100 100", half, 2, Ok(4)),
            ("55 55", half, 2, Ok(2)),
            ("56 56", half, 2, Ok(3)),
            ("45 45 45 45 45 45 45 45 45 45", half, 10, Ok(10)),
            ("10 10 10 10", half, 4, Ok(1)),
            ("10 10 10 -", half, 4, Ok(1)),
            ("10 10 10 ?", half, 4, Ok(3)),
            ("10 ?", half, 2, Ok(2)),
            ("100 - -", half, 3, Ok(3)),
            ("200 200 ?", half, 3, Ok(8)),
            ("200 ?", half, 9, Ok(9)),
            ("10 10 10 ?", Aim::Average(50), 4, Ok(2)),
            ("300", Aim::Average(50), 1, Ok(6)),
            ("- ?", half, 2, Err("no pod that is ready has a reading")),
        ] {
            let sample = |word: &str| {
                let unusable = if word == "?" { Standing::Unmeasured } else { Standing::Starting };
                Sample { standing: word.parse().map_or(unusable, Standing::Measured), request: 100 }
            };
            let samples = Vec::from_iter(pods.split(' ').map(sample));
            assert_eq!(estimate(&samples, aim, current).map(|estimate| estimate.replicas), expected, "{pods}");
        }
    }
}
