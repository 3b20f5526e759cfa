//! A sync is a large part of a write's CPU, and a quick disk ends one before many writes have lined up for
//! the next. So when writes come during a sync, the next waits for as long as more keep coming. A lone writer never waits.

use std::time::Duration;

/// A backend that is quicker than this has no sync to share.
const QUICKEST_SYNC: Duration = Duration::from_micros(50);
const PAUSE: Duration = Duration::from_micros(300);
const MOST_PAUSES: usize = 12;
/// Shared among so many writes, a sync costs little.
const ENOUGH: usize = 32;

/// Whether to gather after a sync that took this long, and left so many writes waiting.
pub(crate) fn is_worthwhile(sync_time: Duration, waiting: usize) -> bool {
    sync_time >= QUICKEST_SYNC && waiting > 0
}

/// Returns once a pause has brought no new write.
pub(crate) fn gather(mut waiting: impl FnMut() -> usize, mut pause: impl FnMut(Duration)) {
    let mut before = 0;
    for _ in 0..MOST_PAUSES {
        match waiting() {
            now if now == before || now >= ENOUGH => return,
            now => before = now,
        }
        pause(PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(counts: impl IntoIterator<Item = usize>) -> usize {
        let (mut counts, mut pauses) = (counts.into_iter(), 0);
        gather(|| counts.next().unwrap(), |_| pauses += 1);
        pauses
    }

    #[test]
    fn it_ends_at_a_quiet_pause_at_enough_writes_or_at_its_limit() {
        assert_eq!([pauses([2, 5, 5]), pauses([2, ENOUGH]), pauses([ENOUGH]), pauses(1..)], [2, 1, 0, MOST_PAUSES]);
    }

    #[test]
    fn neither_a_lone_writer_nor_a_store_in_memory_waits() {
        let cases = [(PAUSE, 1), (PAUSE, 0), (Duration::from_micros(1), 1)];
        assert_eq!(cases.map(|(sync_time, waiting)| is_worthwhile(sync_time, waiting)), [true, false, false]);
    }
}
