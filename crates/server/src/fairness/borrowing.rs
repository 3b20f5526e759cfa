//! How the server's seats are split between levels, by their shares and by what each has lately wanted.

/// What a level's configuration entitles it to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Allowance {
    /// What it keeps even when idle.
    pub(super) lower: usize,
    pub(super) nominal: usize,
    pub(super) upper: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) allowance: Allowance,
    pub(super) wanted: usize,
}

impl Allowance {
    /// `fraction` is the level's part of all shares.
    pub(super) fn of(total: usize, fraction: f64, lendable_percent: i32, borrowing_percent: Option<i32>) -> Self {
        // Less a hair, so that an exact part is not rounded up for an error in its last bit.
        let nominal = (total as f64 * fraction - 1e-9).ceil() as usize;
        let part = |percent: i32| (nominal as f64 * f64::from(percent) / 100.).round() as usize;
        let lower = nominal.saturating_sub(part(lendable_percent));
        Self { lower, nominal, upper: nominal + borrowing_percent.map_or(total, part) }
    }
}

/// The limit of each claim. A level first gets back what it has lent and now wants. The rest goes out in proportion.
pub(super) fn allot(seats: usize, claims: &[Claim]) -> Vec<usize> {
    let lower = |claim: &Claim| claim.allowance.lower as f64;
    let due = |claim: &Claim| (claim.wanted.min(claim.allowance.nominal) as f64).max(lower(claim));
    if claims.iter().map(due).sum::<f64>() >= seats as f64 {
        return fill(seats, claims, 1., |claim, part| lower(claim) + part * (due(claim) - lower(claim)));
    }
    fill(seats, claims, seats as f64, |claim, factor| {
        (factor * due(claim).max(claim.wanted as f64)).min(claim.allowance.upper as f64).max(due(claim))
    })
}

/// `share` grows with a factor. This takes the greatest, up to `high`, at which the shares fit in `seats`.
fn fill(seats: usize, claims: &[Claim], mut high: f64, share: impl Fn(&Claim, f64) -> f64) -> Vec<usize> {
    let mut low = 0.;
    for _ in 0..64 {
        let middle = f64::midpoint(low, high);
        let fits = claims.iter().map(|claim| share(claim, middle)).sum::<f64>() <= seats as f64;
        *if fits { &mut low } else { &mut high } = middle;
    }
    claims.iter().map(|claim| share(claim, low).round() as usize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_rounded_as_upstream_rounds_them() {
        let allowance = |shares: f64, lendable, borrowing| Allowance::of(600, shares / 245., lendable, borrowing);
        assert_eq!(allowance(20., 50, None), Allowance { lower: 24, nominal: 49, upper: 649 });
        assert_eq!(allowance(5., 0, Some(10)), Allowance { lower: 13, nominal: 13, upper: 14 });
        assert_eq!(allowance(0., 0, Some(0)), Allowance { lower: 0, nominal: 0, upper: 0 });
    }

    #[test]
    fn idle_seats_are_lent_and_taken_back() {
        let allowances = [(10, 50, 200), (20, 30, 200), (20, 20, 20)];
        for (seats, wanted, want) in [
            (100, [0, 0, 0], [27, 53, 20]),
            (100, [0, 900, 0], [10, 70, 20]),
            (100, [45, 900, 900], [45, 35, 20]),
            (100, [900, 900, 900], [50, 30, 20]),
            (75, [900, 900, 900], [30, 25, 20]),
            (0, [900, 900, 900], [10, 20, 20]),
        ] {
            let claims = allowances.iter().zip(wanted);
            let claims = claims.map(|(&(lower, nominal, upper), wanted)| Claim {
                allowance: Allowance { lower, nominal, upper },
                wanted,
            });
            assert_eq!(allot(seats, &Vec::from_iter(claims)), want, "{wanted:?}");
        }
    }
}
