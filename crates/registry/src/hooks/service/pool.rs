//! Finding a free number, in time that does not depend on how many are taken.

use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;

/// The numbers that are taken, as runs.
#[derive(Default)]
pub(super) struct Pool(RangeInclusiveSet<u128>);

/// The numbers that can be had. The first `reserved` are given out last, which keeps them for those who ask by name.
pub(super) struct Bands {
    pub(super) all: RangeInclusive<u128>,
    pub(super) reserved: u128,
}

impl Pool {
    pub(super) fn mark(&mut self, number: u128, is_taken: bool) {
        if is_taken { self.0.insert(number..=number) } else { self.0.remove(number..=number) }
    }

    pub(super) fn contains(&self, number: u128) -> bool {
        self.0.contains(&number)
    }

    /// A free number that `accept` agrees to. It is random, so that writers seldom want the same.
    pub(super) fn pick(&self, bands: &Bands, accept: impl Fn(u128) -> bool) -> Option<u128> {
        let (first, last) = (*bands.all.start(), *bands.all.end());
        let first_of = |range| self.0.gaps(&range).flatten().find(|number| accept(*number));
        let anywhere_in = |band: RangeInclusive<u128>| {
            let start = (!band.is_empty()).then(|| fastrand::u128(band.clone()))?;
            first_of(start..=*band.end()).or_else(|| first_of(*band.start()..=start))
        };
        let last_reserved = || Some(last.min(first + bands.reserved.checked_sub(1)?));
        anywhere_in(first + bands.reserved..=last).or_else(|| anywhere_in(first..=last_reserved()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_is_given_once_and_the_reserved_ones_last() {
        fastrand::seed(1);
        for (size, reserved) in [(0, 0), (1, 0), (14, 0), (16, 16), (30, 16), (254, 16)] {
            let (mut pool, bands) = (Pool::default(), Bands { all: 100..=99 + size, reserved });
            let next = || pool.pick(&bands, |number| number != 105).inspect(|number| pool.mark(*number, true));
            let mut given: Vec<u128> = std::iter::from_fn(next).collect();
            assert!(given.is_sorted_by_key(|number| *number < 100 + reserved));
            given.sort();
            assert_eq!(given, Vec::from_iter(bands.all.filter(|number| *number != 105)));
        }
    }
}
