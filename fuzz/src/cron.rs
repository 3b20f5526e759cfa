//! The input is `SCHEDULE|SECONDS`. The runs after that time are the same from wherever they are looked for.

use coracle_policy::cron::Schedule;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const UTC: &TimeZone = &TimeZone::UTC;
const INSTANT: SignedDuration = SignedDuration::from_nanos(1);

pub fn fuzz(input: &str) {
    let (text, seconds) = input.split_once('|').unwrap_or((input, "0"));
    let Ok(schedule) = Schedule::parse(text) else { return };
    let Some(start) = seconds.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok()) else { return };

    let mut previous = None;
    for _ in 0..3 {
        let after = previous.unwrap_or(start);
        let Some(run) = schedule.next_after(after, UTC) else { return };
        assert!(run > after);
        assert_eq!(schedule.last_between(start, run, UTC), Some(run));
        assert_eq!(schedule.last_between(start, run - INSTANT, UTC), previous);
        if !text.contains("@every") {
            assert_eq!(schedule.next_after(after + run.duration_since(after) / 2, UTC), Some(run));
            assert_eq!(schedule.next_after(run - INSTANT, UTC), Some(run));
        }
        if !text.contains("TZ=") {
            assert_plain_fields_match(text, run);
        }
        previous = Some(run);
    }
}

/// A minute, hour or month that is given as one number is that of every run.
fn assert_plain_fields_match(text: &str, run: Timestamp) {
    let [minute, hour, _, month, _] = text.split_whitespace().collect::<Vec<_>>()[..] else { return };
    let reading = UTC.to_datetime(run);
    for (field, actual) in [(minute, reading.minute()), (hour, reading.hour()), (month, reading.month())] {
        assert_eq!(field.parse().unwrap_or(actual), actual, "at {run}");
    }
}
