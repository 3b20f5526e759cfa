//! When a CronJob runs.

mod calendar;
mod field;

use coracle_object::duration;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use self::calendar::Calendar;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("expected exactly 5 fields, found {0}")]
    FieldCount(usize),
    #[error("{term:?} in the {field} field: {why}")]
    Term { field: &'static str, term: String, why: String },
    #[error("expected @yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly or @every")]
    Descriptor,
    #[error("@every takes a duration such as 1h30m")]
    Interval,
    #[error("unknown time zone {0}")]
    Zone(String),
}

#[derive(Clone, Debug)]
pub struct Schedule {
    times: Times,
    /// From a `TZ=` in front.
    zone: Option<TimeZone>,
}

#[derive(Clone, Debug)]
enum Times {
    Calendar(Calendar),
    Every(SignedDuration),
}

impl Schedule {
    /// Five fields, a name such as `@daily`, or `@every 1h30m`. `TZ=` or `CRON_TZ=` and a zone may come first.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let Some(zoned) = text.strip_prefix("TZ=").or_else(|| text.strip_prefix("CRON_TZ=")) else {
            return Ok(Self { times: Times::parse(text)?, zone: None });
        };
        let (name, text) = zoned.split_once(' ').ok_or(ParseError::FieldCount(0))?;
        let zone = match name {
            "Local" => None,
            "" => Some(TimeZone::UTC),
            _ => Some(time_zone(name)?),
        };
        Ok(Self { times: Times::parse(text.trim())?, zone })
    }

    /// The first run later than `time`, by the clocks of `zone` unless the schedule names its own.
    ///
    /// A time of day that the clocks skip has no run, and one that they repeat has two. `None` if there is no run by
    /// the end of the fifth year from now, as for 30 February.
    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let time = Timestamp::from_second(time.as_second() - i64::from(time.subsec_nanosecond() < 0)).ok()?;
        match &self.times {
            Times::Every(interval) => time.checked_add(*interval).ok(),
            Times::Calendar(calendar) => {
                calendar.first_from(time.checked_add(SECOND).ok()?, self.zone.as_ref().unwrap_or(zone))
            }
        }
    }

    /// The last of the runs that follow `after` and are no later than `until`. Their number does not add to its cost.
    pub fn last_between(&self, after: Timestamp, until: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let due_after = |time| self.next_after(time, zone).filter(|run| *run <= until);
        let mut last = due_after(after)?;
        if let Times::Every(interval) = self.times {
            let more = until.duration_since(last).as_secs() / interval.as_secs();
            return last.checked_add(SignedDuration::from_secs(more * interval.as_secs())).ok();
        }
        // No run that is due comes after `bound`.
        let mut bound = until;
        while bound.duration_since(last) >= SECOND {
            let middle = last.checked_add(bound.duration_since(last) / 2).ok()?;
            match due_after(middle) {
                Some(later) => last = later,
                None => bound = middle,
            }
        }
        Some(last)
    }
}

impl Times {
    fn parse(text: &str) -> Result<Self, ParseError> {
        if let Some(interval) = text.strip_prefix("@every ") {
            let interval = duration::parse(interval).ok_or(ParseError::Interval)?;
            return Ok(Self::Every(SignedDuration::from_secs(interval.as_secs()).max(SECOND)));
        }
        let fields = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => return Err(ParseError::Descriptor),
            _ => text,
        };
        Calendar::parse(fields).map(Self::Calendar)
    }
}

/// A zone from the IANA database that is built in, so that every host agrees. Each is decoded when first asked for.
pub fn time_zone(name: &str) -> Result<TimeZone, ParseError> {
    // jiff overlooks case, and upstream does not.
    let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| zone.iana_name() == Some(name));
    zone.ok_or_else(|| ParseError::Zone(name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next three runs. All times are in UTC, without their seconds where those are zero.
    fn runs(schedule: &str, zone: &str, after: &str) -> String {
        let (schedule, zone) = (Schedule::parse(schedule).unwrap(), time_zone(zone).unwrap());
        let times = std::iter::successors(format!("{after}Z").parse().ok(), |time| schedule.next_after(*time, &zone));
        times.skip(1).take(3).map(|time| time.to_string().replace(":00Z", "")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_grammar_is_upstreams() {
        let good = "? ? ? ? ?|0-59/5 1,2 31 JAN-dec sun-6| *\t* * * * |5/15 * * * *|+05 * * * *|, ,1,, * * *|*-a-b * * * *|\
                    * * * * frİ|*/9223372036854775807 * * * *|@annually|@every 1h30m|@every -1s|TZ=Asia/Tokyo  @daily |\
                    CRON_TZ= * * * * *|TZ=Local @hourly";
        let bad = "|* * * *|* * * * * *|60 * * * *|* 24 * * *|* * 0 * *|* * * 13 *|* * * * 7|* * * * sat-sun|* * * * 1#2|\
                   * * L * *|jan * * * *|*/0 * * * *|*/ * * * *|*/1/1 * * * *|1-2-3 * * * *|-1 * * * *|1-* * * * *|\
                   60/1 * * * *|* * * */jan *|*/9223372036854775808 * * * *|@Daily|@daily | @daily|@reboot|@every|\
                   @every 1d|@every  1h|TZ=UTC|TZ=Mars @daily|tz=UTC @daily";
        good.split('|').for_each(|text| assert_eq!(Schedule::parse(text).err(), None, "{text}"));
        bad.split('|').for_each(|text| assert!(Schedule::parse(text).is_err(), "{text}"));
    }

    #[test]
    fn a_zone_is_named_exactly() {
        for name in ["UTC", "Europe/Paris", "US/Eastern", "Etc/GMT+5", "America/Argentina/ComodRivadavia"] {
            assert!(time_zone(name).is_ok(), "{name}");
        }
        for name in ["", "utc", "europe/paris", "Local", "Etc/Unknown", "../UTC", "+01:00"] {
            assert_eq!(time_zone(name).err(), Some(ParseError::Zone(name.into())));
        }
    }

    #[test]
    fn runs_follow_the_calendar() {
        // 1 January 2024 was a Monday.
        for (schedule, want) in [
            ("20/20 * * * *", "2024-01-01T00:20 2024-01-01T00:40 2024-01-01T01:20"),
            ("@weekly", "2024-01-07T00:00 2024-01-14T00:00 2024-01-21T00:00"),
            ("0 0 29 feb ?", "2024-02-29T00:00 2028-02-29T00:00 2032-02-29T00:00"),
            ("0 0 13 * fri", "2024-01-05T00:00 2024-01-12T00:00 2024-01-13T00:00"),
            ("0 0 */1 * fri", "2024-01-05T00:00 2024-01-12T00:00 2024-01-19T00:00"),
            ("0 0 */10 * fri", "2024-01-05T00:00 2024-01-11T00:00 2024-01-12T00:00"),
            ("TZ=Asia/Kolkata @daily", "2024-01-01T18:30 2024-01-02T18:30 2024-01-03T18:30"),
            ("@every 1m0.9s", "2024-01-01T00:01 2024-01-01T00:02 2024-01-01T00:03"),
            ("@every 0", "2024-01-01T00:00:01Z 2024-01-01T00:00:02Z 2024-01-01T00:00:03Z"),
            ("0 0 30 2 *", ""),
            (", * * * *", ""),
        ] {
            assert_eq!(runs(schedule, "UTC", "2024-01-01T00:00:00.5"), want, "for {schedule}");
        }
        assert_eq!(runs("@yearly", "UTC", "9999-06-01T00:00"), "");
    }

    #[test]
    fn the_last_run_is_the_one_that_counting_them_all_would_find() {
        let (mut random, zone) = (fastrand::Rng::with_seed(1), time_zone("Europe/Berlin").unwrap());
        for text in ["* * * * *", "1,2,40 9-11 * * mon", "30 2 * * *", "0 0 1 * *", "@every 7m1s", "0 0 30 2 *"] {
            let schedule = Schedule::parse(text).unwrap();
            for _ in 0..20 {
                let after = Timestamp::from_second(1_711_700_000 + random.i64(0..99_999)).unwrap();
                let until = after + SignedDuration::from_millis(random.i64(0..400_000_000));
                let runs = std::iter::successors(Some(after), |time| schedule.next_after(*time, &zone)).skip(1);
                let last = runs.take_while(|run| *run <= until).last();
                assert_eq!(schedule.last_between(after, until, &zone), last, "{text} from {after} to {until}");
                assert_eq!(last.and_then(|last| schedule.last_between(after, last, &zone)), last);
            }
        }
    }

    #[test]
    fn a_skipped_time_has_no_run_and_a_repeated_one_has_two() {
        let spring = runs("30 2 * * *", "America/New_York", "2024-03-09T00:00");
        assert_eq!(spring, "2024-03-09T07:30 2024-03-11T06:30 2024-03-12T06:30");
        let autumn = runs("30 1 * * *", "America/New_York", "2024-11-03T00:00");
        assert_eq!(autumn, "2024-11-03T05:30 2024-11-03T06:30 2024-11-04T06:30");
    }
}
