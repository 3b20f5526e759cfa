//! Decides whether what clients saw could have happened one call at a time, each between its start and its end.
//!
//! Revisions spare the usual search for an order: the log of all changes is taken as a claim of what the order was.
//! The log must be lawful, and every call must fit into it. So a false log can fail a good history, but not pass a bad one.

use std::collections::BTreeMap;

use coracle_store::Revision;

pub(super) type Key = char;
/// No two writes put the same value.
pub(super) type Value = u64;
pub(super) type Contents = BTreeMap<Key, (Revision, Value)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Event {
    pub(super) revision: Revision,
    pub(super) key: Key,
    /// `None` for a delete.
    pub(super) value: Option<Value>,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) deed: Deed,
}

#[derive(Clone, Debug)]
pub(super) enum Deed {
    Write {
        key: Key,
        expected: Option<Revision>,
        value: Option<Value>,
        outcome: Outcome,
    },
    Get(Key, Option<(Revision, Value)>),
    List(Revision, Contents),
    /// A watch that had got as far as `after` was given this next.
    Hear {
        after: Revision,
        event: Event,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Done(Revision),
    Conflict,
    /// It may take effect at any time after its start, even after its end, or never.
    Unknown,
}

/// A place in the order. Event `n` of the log is at `2n + 1`, and the contents after `n` events are read at `2n`.
type Place = usize;

/// `log` has every change to a store that began empty. An error names the first thing that cannot be.
pub(super) fn check(calls: &[Call], log: &[Event]) -> Result<(), String> {
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|call| call.start);
    let (states, mut effects) = (states_of(log)?, BTreeMap::new());
    for (n, event) in log.iter().enumerate() {
        let cause = cause_of(event, &states[n], &calls).ok_or_else(|| format!("no write explains {event:?}"))?;
        effects.insert(cause, 2 * n + 1);
    }

    // Each call takes the first place that it can, which leaves the most room for those that start after its end.
    let mut placed: Vec<(u64, Place)> = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        let first = placed.iter().filter(|(end, _)| *end < call.start).map(|(_, place)| *place).max().unwrap_or(0);
        let read_where =
            |fits: &dyn Fn(usize) -> bool| (first.div_ceil(2)..states.len()).find(|n| fits(*n)).map(|n| 2 * n);
        let effect = effects.get(&index).copied();
        let (end, place) = match &call.deed {
            Deed::Write { outcome: Outcome::Unknown, .. } if effect.is_none() => continue,
            Deed::Write { outcome: Outcome::Unknown, .. } => (u64::MAX, effect),
            Deed::Write { outcome: Outcome::Done(_), .. } => (call.end, effect),
            Deed::Write { key, expected, .. } => {
                (call.end, read_where(&|n| revision_of(&states[n], *key) != *expected))
            }
            Deed::Get(key, seen) => (call.end, read_where(&|n| states[n].get(key) == seen.as_ref())),
            Deed::List(revision, seen) => {
                let count = log.partition_point(|event| event.revision <= *revision);
                (call.end, read_where(&|n| n == count && states[n] == *seen))
            }
            // A watch may lag, but what it has shown has happened.
            Deed::Hear { after, event } => {
                let next = log.partition_point(|event| event.revision <= *after);
                (call.end, read_where(&|n| n > next && log[next] == *event))
            }
        };
        placed.push((end, place.filter(|place| *place >= first).ok_or_else(|| format!("{call:?} fits nowhere"))?));
    }
    Ok(())
}

fn states_of(log: &[Event]) -> Result<Vec<Contents>, String> {
    if !log.is_sorted_by(|earlier, later| earlier.revision < later.revision) {
        return Err("revisions do not grow".into());
    }
    let after_each = log.iter().scan(Contents::new(), |contents, event| {
        contents.remove(&event.key);
        contents.extend(event.value.map(|value| (event.key, (event.revision, value))));
        Some(contents.clone())
    });
    Ok([Contents::new()].into_iter().chain(after_each).collect())
}

/// The write that was told so, or else the earliest that was told nothing.
fn cause_of(event: &Event, before: &Contents, calls: &[&Call]) -> Option<usize> {
    let lawful = (event.key, revision_of(before, event.key), event.value);
    [Outcome::Done(event.revision), Outcome::Unknown].into_iter().find_map(|wanted| {
        calls.iter().position(|call| match call.deed {
            Deed::Write { key, expected, value, outcome } => outcome == wanted && (key, expected, value) == lawful,
            _ => false,
        })
    })
}

fn revision_of(contents: &Contents, key: Key) -> Option<Revision> {
    contents.get(&key).map(|(revision, _)| *revision)
}

mod tests {
    use super::Outcome::{Conflict, Done, Unknown};
    use super::*;

    const CREATED: Event = Event { revision: 2, key: 'x', value: Some(1) };
    const REPLACED: Event = Event { revision: 3, key: 'x', value: Some(2) };

    fn at(start: u64, end: u64, deed: Deed) -> Call {
        Call { start, end, deed }
    }

    fn write(expected: Option<Revision>, value: Value, outcome: Outcome) -> Deed {
        Deed::Write { key: 'x', expected, value: Some(value), outcome }
    }

    fn get(event: Event) -> Deed {
        Deed::Get('x', Some((event.revision, event.value.unwrap())))
    }

    /// `x` is created from time 10 to 20, and replaced from 30 to 40.
    fn holds(outcome: Outcome, others: &[Call]) -> bool {
        let writes = [at(10, 20, write(None, 1, Done(2))), at(30, 40, write(Some(2), 2, outcome))];
        check(&[&writes, others].concat(), &[CREATED, REPLACED]).is_ok()
    }

    #[test]
    fn calls_that_overlap_a_write_may_fall_on_either_side_of_it() {
        assert!(holds(Done(3), &[at(31, 35, get(REPLACED)), at(32, 50, get(CREATED))]));
        assert!(holds(Done(3), &[at(25, 35, write(Some(2), 3, Conflict))]));
        assert!(holds(Done(3), &[at(50, 60, Deed::Hear { after: 1, event: CREATED })]));
    }

    #[test]
    fn a_write_of_unknown_outcome_may_take_effect_late_or_never_but_not_early() {
        assert!(holds(Unknown, &[at(50, 51, get(CREATED)), at(60, 61, get(REPLACED))]));
        assert!(holds(Done(3), &[at(50, 51, write(Some(3), 3, Unknown)), at(60, 61, get(REPLACED))]));
        assert!(!holds(Unknown, &[at(21, 22, get(REPLACED))]));
        assert!(!holds(Unknown, &[at(50, 51, get(REPLACED)), at(60, 61, get(CREATED))]));
    }

    #[test]
    fn bad_histories_are_caught() {
        let heard = |after, event| Deed::Hear { after, event };
        for (fault, others) in [
            ("a stale read", vec![at(41, 42, get(CREATED))]),
            ("a read of the future", vec![at(21, 22, get(REPLACED))]),
            ("reads that go back", vec![at(31, 32, get(REPLACED)), at(33, 34, get(CREATED))]),
            ("a value that no one wrote", vec![at(0, 99, Deed::Get('x', Some((3, 9))))]),
            ("a list at the wrong revision", vec![at(0, 99, Deed::List(2, [('x', (3, 2))].into()))]),
            ("a stale list", vec![at(41, 42, Deed::List(2, [('x', (2, 1))].into()))]),
            ("a lost write", vec![at(41, 42, write(Some(3), 3, Done(4)))]),
            ("two winners of a race", vec![at(30, 40, write(Some(2), 3, Done(3)))]),
            ("a needless conflict", vec![at(21, 22, write(Some(2), 3, Conflict))]),
            ("a skipped event", vec![at(0, 99, heard(1, REPLACED))]),
            ("a repeated event", vec![at(0, 99, heard(2, CREATED))]),
            ("an event ahead of reads", vec![at(31, 32, heard(2, REPLACED)), at(33, 34, get(CREATED))]),
        ] {
            assert!(!holds(Done(3), &others), "{fault} passed");
        }
        assert!(!holds(Conflict, &[]), "a refused write took effect");
        let blind = [at(1, 2, write(None, 1, Done(2))), at(3, 4, write(None, 2, Done(3)))];
        assert!(check(&blind, &[CREATED, REPLACED]).is_err(), "a precondition went unchecked");
    }
}
