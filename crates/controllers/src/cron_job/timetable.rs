//! Which run of a CronJob is due, and when the next will be.

use coracle_api::batch::v1::CronJob;
use coracle_policy::cron::{Schedule, time_zone};
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// More runs than this that were missed are worth a warning.
pub(super) const MANY_RUNS: usize = 100;

pub(super) struct Timetable {
    /// The latest run that has not been started, unless it is too late for that. Any before it are given up.
    pub(super) due: Option<Timestamp>,
    pub(super) has_missed_many: bool,
    pub(super) next: Option<Timestamp>,
    zone: TimeZone,
}

impl Timetable {
    /// A refusal is an Event's reason and its message.
    pub(super) fn of(cron: CronJob<'_>, now: Timestamp) -> Result<Self, (&'static str, String)> {
        let spec = cron.spec();
        let zone = spec.time_zone().map_or(Ok(TimeZone::UTC), time_zone);
        let zone = zone.map_err(|error| ("UnknownTimeZone", error.to_string()))?;
        let schedule = Schedule::parse(&spec.schedule()).map_err(|error| ("UnparsableSchedule", error.to_string()))?;
        let since = cron.status().last_schedule_time().or(*cron.metadata().creation_timestamp()).unwrap_or(now);
        if schedule.next_after(since, &zone).is_none() {
            return Err(("InvalidSchedule", format!("The schedule {:?} has no run in five years.", spec.schedule())));
        }

        let last = schedule.last_between(since, now, &zone);
        let deadline = spec.starting_deadline_seconds().map(|seconds| coracle_clock::after(now, -seconds));
        let earliest = since.max(deadline.unwrap_or(since));
        let mut runs = std::iter::successors(Some(earliest), |time| schedule.next_after(*time, &zone)).skip(1);
        let due = last.filter(|last| *last >= earliest);
        let has_missed_many = due.is_some() && runs.nth(MANY_RUNS).is_some_and(|run| run <= now);
        let next = schedule.next_after(last.unwrap_or(since), &zone);
        Ok(Self { due, has_missed_many, next, zone })
    }

    /// As RFC 3339, by the clocks of the CronJob's zone.
    pub(super) fn spell(&self, time: Timestamp) -> String {
        let offset = self.zone.to_offset(time);
        if offset.is_zero() { time.to_string() } else { time.display_with_offset(offset).to_string() }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::batch::v1::CronJobDraft;

    use super::*;
    use crate::testing::{NOW, ago};

    /// It is 22:13:20 in UTC.
    fn timetable(spec: &str, age: i64) -> Result<Timetable, (&'static str, String)> {
        let cron = format!("{{metadata: {{creationTimestamp: {}}}, spec: {{{spec}}}}}", ago(age));
        Timetable::of(CronJobDraft::from_yaml(&cron).unwrap().view(), NOW)
    }

    #[test]
    fn only_the_last_missed_run_is_due_and_only_until_its_deadline() {
        for (spec, age, due, has_missed_many, next) in [
            ("schedule: '* * * * *'", 19, None, false, 40),
            ("schedule: '* * * * *'", 21, Some(20), false, 40),
            ("schedule: '* * * * *'", 6020, Some(20), false, 40),
            ("schedule: '* * * * *'", 1_000_000_000, Some(20), true, 40),
            ("schedule: '* * * * *', startingDeadlineSeconds: 20", 99_999, Some(20), false, 40),
            ("schedule: '* * * * *', startingDeadlineSeconds: 19", 99_999, None, false, 40),
            ("schedule: '@every 100s'", 250, Some(50), false, 50),
            ("schedule: '13 7 * * *', timeZone: Asia/Tokyo", 60, Some(20), false, 86_380),
        ] {
            let got = timetable(spec, age).unwrap();
            let want = (due.map(ago), has_missed_many, Some(ago(-next)));
            assert_eq!((got.due, got.has_missed_many, got.next), want, "{spec} {age}");
        }
    }

    #[test]
    fn a_time_is_spelled_in_its_zone_and_a_schedule_with_no_runs_is_refused() {
        let spelled = |zone| timetable(&format!("schedule: '@daily', timeZone: {zone}"), 0).unwrap().spell(NOW);
        assert_eq!(["null", "Asia/Tokyo"].map(spelled), ["2023-11-14T22:13:20Z", "2023-11-15T07:13:20+09:00"]);
        assert_eq!(timetable("schedule: '0 0 30 2 *'", 0).err().unwrap().0, "InvalidSchedule");
    }
}
