//! On a shared store, other servers charge a quota for writes that this one cannot see until they are stored. So what
//! has been charged and has not turned up counts as promised, until any such write would have timed out.

use std::collections::VecDeque;

use coracle_object::Quantity;
use jiff::Timestamp;

/// Quota is the last step of admission, and the write after it is given less than this.
const SECONDS: i64 = 10;

/// Of one resource in one quota.
#[derive(Default)]
pub(super) struct Promises {
    /// What the quota's status said was used, when last looked at or written.
    pub(super) shown: Quantity,
    stored: Quantity,
    /// The oldest first, each with the time at which it lapses.
    open: VecDeque<(Timestamp, Quantity)>,
}

impl Promises {
    /// How much may still be on its way. A delete can hide an arrival, which errs on the side of holding too much.
    pub(super) fn update(&mut self, shown: Quantity, stored: Quantity, now: Timestamp) -> Quantity {
        self.open.retain(|(lapses, _)| *lapses > now);
        self.open.extend((shown > self.shown).then(|| (coracle_clock::after(now, SECONDS), shown - self.shown)));
        let mut arrived = stored - self.stored;
        for (_, promised) in &mut self.open {
            let kept = arrived.clamp(Quantity::ZERO, *promised);
            (*promised, arrived) = (*promised - kept, arrived - kept);
        }
        self.open.retain(|(_, promised)| !promised.is_zero());
        (self.shown, self.stored) = (shown, stored);
        self.open.iter().map(|(_, promised)| *promised).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::ago;

    #[test]
    fn a_charge_is_held_until_its_object_arrives_or_it_lapses() {
        let (mut promises, count) = (Promises::default(), |count: i32| count.to_string().parse::<Quantity>().unwrap());
        for (second, shown, stored, held) in
            [(0, 5, 4, 1), (1, 5, 5, 0), (2, 5, 3, 0), (3, 8, 3, 3), (4, 9, 4, 3), (13, 9, 4, 1), (14, 9, 4, 0)]
        {
            assert_eq!(promises.update(count(shown), count(stored), ago(-second)), count(held), "at {second}");
        }
    }
}
