//! Sets of a Job's completion indexes, as text: `1,3-5,7`.

use std::ops::RangeInclusive;

use coracle_object::names::{self, Flaw};

/// How many indexes there are. They must ascend, and be below `completions`.
pub(super) fn count(text: &str, completions: i32) -> Result<i32, Flaw> {
    if text.is_empty() {
        return Ok(0);
    }
    let (mut count, mut last) = (0, -1);
    for term in text.split(',') {
        let range = range(term, completions)?;
        names::ensure(*range.start() > last, "indexes must be in increasing order")?;
        count += range.end() - range.start() + 1;
        last = *range.end();
    }
    Ok(count)
}

/// The first index that is in both sets. Terms that are malformed are passed over.
pub(super) fn first_shared(sets: [&str; 2], completions: i32) -> Option<i32> {
    let [mut ones, mut others] = sets.map(|set| set.split(',').filter_map(|term| range(term, completions).ok()));
    let (mut one, mut other) = (ones.next()?, others.next()?);
    loop {
        if one.end() < other.start() {
            one = ones.next()?;
        } else if other.end() < one.start() {
            other = others.next()?;
        } else {
            return Some(*one.start().max(other.start()));
        }
    }
}

fn range(term: &str, completions: i32) -> Result<RangeInclusive<i32>, Flaw> {
    let index = |text: &str| {
        let index = text.parse().ok().filter(|index| (0..completions).contains(index));
        index.ok_or_else(|| format!("each index must be a number below the {completions} completions"))
    };
    let Some((first, last)) = term.split_once('-') else { return Ok(index(term).map(|only| only..=only)?) };
    let (first, last) = (index(first)?, index(last)?);
    names::ensure(first < last, "a range must end above its beginning").map(|()| first..=last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_ascend_below_the_completions() {
        assert_eq!(["", "0", "1,3-5,+06,9"].map(|text| count(text, 10).ok()), [Some(0), Some(1), Some(6)]);
        assert_eq!(count("0-2147483646", i32::MAX), Ok(i32::MAX));
        for text in ["10", "1-10", "2,1", "1-3,3", "1-1", "1-2-3", "-1", "1,", " 1", "a"] {
            assert!(count(text, 10).is_err(), "{text}");
        }
    }

    #[test]
    fn overlap_is_found_past_malformed_terms() {
        let sets = [["1,4-6", "2-3,7"], ["1,4-6", "a,2,5-9"], ["", "0"]];
        assert_eq!(sets.map(|sets| first_shared(sets, 10)), [None, Some(5), None]);
    }
}
