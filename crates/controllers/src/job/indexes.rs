//! Sets of completion indexes, and their text: `1,3-5,7`.

use std::fmt;

use itertools::Itertools;
use rangemap::RangeSet;

#[derive(Clone, Debug, Default)]
pub(super) struct Indexes(RangeSet<i32>);

impl Indexes {
    /// Leaves out what is not below `completions`, which may have shrunk.
    pub(super) fn parse(text: &str, completions: i32) -> Self {
        let ranges = text.split(',').filter_map(|term| {
            let (first, last) = term.split_once('-').unwrap_or((term, term));
            Some(first.parse().ok()?..completions.min(last.parse::<i32>().ok()?.saturating_add(1)))
        });
        Self(ranges.filter(|range| !range.is_empty()).collect())
    }

    pub(super) fn insert(&mut self, index: i32) {
        self.0.insert(index..index + 1);
    }

    pub(super) fn contains(&self, index: i32) -> bool {
        self.0.contains(&index)
    }

    pub(super) fn count(&self) -> i32 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// Those below `completions` that it lacks, in order.
    pub(super) fn missing(&self, completions: i32) -> impl Iterator<Item = i32> + use<> {
        self.0.gaps(&(0..completions)).collect_vec().into_iter().flatten()
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().format_with(",", |range, write| match (range.start, range.end - 1) {
            (first, last) if first == last => write(&first),
            (first, last) if first + 1 == last => write(&format_args!("{first},{last}")),
            (first, last) => write(&format_args!("{first}-{last}")),
        });
        write!(f, "{terms}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_three_in_a_row_make_a_range() {
        for (text, completions, want, count, missing) in [
            ("", 3, "", 0, vec![0, 1, 2]),
            ("0-1,3,4,5,8", 9, "0,1,3-5,8", 6, vec![2, 6, 7]),
            ("1-7,9", 4, "1-3", 3, vec![0]),
            ("x,2-1,2", 3, "2", 1, vec![0, 1]),
            ("1-2147483647", i32::MAX, "1-2147483646", i32::MAX - 1, vec![0]),
            ("0", 0, "", 0, vec![]),
        ] {
            let indexes = Indexes::parse(text, completions);
            assert_eq!((&*indexes.to_string(), indexes.count()), (want, count));
            assert_eq!(indexes.missing(completions).collect_vec(), missing);
        }
    }
}
