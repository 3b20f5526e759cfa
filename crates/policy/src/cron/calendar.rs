//! The moments that five fields pick out.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::ParseError;
use super::field::{DAY, Field, HOUR, MINUTE, MONTH, WEEKDAY};

/// How many years after the present one are searched.
const HORIZON_YEARS: i16 = 5;

#[derive(Clone, Debug)]
pub(super) struct Calendar {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

impl Calendar {
    pub(super) fn parse(text: &str) -> Result<Self, ParseError> {
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(ParseError::FieldCount(fields.len()));
        };
        Ok(Self {
            minutes: Field::parse(minutes, &MINUTE)?,
            hours: Field::parse(hours, &HOUR)?,
            days: Field::parse(days, &DAY)?,
            months: Field::parse(months, &MONTH)?,
            weekdays: Field::parse(weekdays, &WEEKDAY)?,
        })
    }

    /// Searches as if the clocks never changed, and starts again from any change that comes before what it finds.
    pub(super) fn first_from(&self, mut start: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let last_year = zone.to_datetime(start).year() + HORIZON_YEARS;
        loop {
            let offset = zone.to_offset(start);
            let found = offset.to_timestamp(self.first_reading(offset.to_datetime(start), last_year)?).ok()?;
            match zone.following(start).next().map(|change| change.timestamp()) {
                Some(change) if change <= found => start = change,
                _ => return Some(found),
            }
        }
    }

    /// The first matching reading of a wall clock that is not before `start`.
    fn first_reading(&self, start: DateTime, last_year: i16) -> Option<DateTime> {
        let dates = start.date().series(1.day()).take_while(|date| date.year() <= last_year);
        dates.filter(|date| self.runs_on(*date)).find_map(|date| {
            let earliest = if date == start.date() { start.time() } else { Time::midnight() };
            self.first_time_of_day(earliest).map(|time| date.to_datetime(time))
        })
    }

    fn first_time_of_day(&self, earliest: Time) -> Option<Time> {
        (earliest.hour()..24).filter(|hour| self.hours.has(*hour)).find_map(|hour| {
            let least = if hour == earliest.hour() { earliest.minute() + i8::from(earliest.second() > 0) } else { 0 };
            Time::new(hour, self.minutes.first_from(least)?, 0, 0).ok()
        })
    }

    /// If both sorts of day are restricted, either will do.
    fn runs_on(&self, date: Date) -> bool {
        let (day, weekday) = (self.days.has(date.day()), self.weekdays.has(date.weekday().to_sunday_zero_offset()));
        let needs_both = self.days.is_wildcard || self.weekdays.is_wildcard;
        self.months.has(date.month()) && if needs_both { day && weekday } else { day || weekday }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::cron::time_zone;

    #[test]
    fn it_finds_what_watching_the_clock_would() {
        let mut random = fastrand::Rng::with_seed(1);
        // Clocks that change by an hour, by half of one, at midnight, and by a whole day.
        for name in ["Europe/Berlin", "Australia/Lord_Howe", "America/Sao_Paulo", "Pacific/Apia"] {
            let zone = time_zone(name).unwrap();
            for change in zone.following("2011-01-01T00:00Z".parse().unwrap()).take(4) {
                for _ in 0..10 {
                    let text = format!(
                        "{}/{} {}/{} * * *",
                        random.u8(..60),
                        random.u8(1..60),
                        random.u8(..4),
                        random.u8(1..30)
                    );
                    let calendar = Calendar::parse(&text).unwrap();
                    let start = change.timestamp() - SignedDuration::from_mins(random.i64(-60..300));
                    let watched = start.series(1.minute()).find(|moment| {
                        let reading = zone.to_datetime(*moment);
                        calendar.hours.has(reading.hour()) && calendar.minutes.has(reading.minute())
                    });
                    assert_eq!(calendar.first_from(start, &zone), watched, "{text} from {start} in {name}");
                }
            }
        }
    }
}
