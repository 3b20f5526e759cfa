//! The parts of timestamps and durations.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZoneDatabase};

use super::table::*;
use crate::value::Moment;

const OF_DATE: &[Signature] = &[(&[TIMESTAMP], INT), (&[TIMESTAMP, TEXT], INT)];
const OF_EITHER: &[Signature] = &[OF_DATE[0], OF_DATE[1], (&[DURATION], INT)];

const MILLISECOND: i64 = 1_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    method("getFullYear", OF_DATE, Cost::Unit, |call| part(call, |time| time.year())),
    method("getMonth", OF_DATE, Cost::Unit, |call| part(call, |time| (time.month() - 1).into())),
    method("getDayOfYear", OF_DATE, Cost::Unit, |call| part(call, |time| time.day_of_year() - 1)),
    method("getDayOfMonth", OF_DATE, Cost::Unit, |call| part(call, |time| (time.day() - 1).into())),
    method("getDate", OF_DATE, Cost::Unit, |call| part(call, |time| time.day().into())),
    method("getDayOfWeek", OF_DATE, Cost::Unit, |call| {
        part(call, |time| time.weekday().to_sunday_zero_offset().into())
    }),
    method("getHours", OF_EITHER, Cost::Unit, |call| count(call, 3_600_000 * MILLISECOND, |time| time.hour().into())),
    method("getMinutes", OF_EITHER, Cost::Unit, |call| count(call, 60_000 * MILLISECOND, |time| time.minute().into())),
    method("getSeconds", OF_EITHER, Cost::Unit, |call| count(call, 1000 * MILLISECOND, |time| time.second().into())),
    method("getMilliseconds", OF_EITHER, Cost::Unit, |call| count(call, MILLISECOND, DateTime::millisecond)),
];

/// How many whole units a duration has, or that part of a timestamp.
fn count(call: &Call<'_>, unit: i64, pick: fn(DateTime) -> i16) -> Outcome {
    if let [Val::Duration(nanoseconds)] = call.args { Ok((nanoseconds / unit).into()) } else { part(call, pick) }
}

fn part(call: &Call<'_>, pick: fn(DateTime) -> i16) -> Outcome {
    let moment = *argument!(call, 0, Timestamp);
    let offset = if call.args.len() > 1 { offset_in(call, call.text(1)?, moment)? } else { Offset::UTC };
    Ok(Val::Int(pick(moment.at(offset)).into()))
}

fn offset_in(call: &Call<'_>, zone: &str, moment: Moment) -> Outcome<Offset> {
    call.meter.exert(1024)?;
    let named = || {
        let name = if matches!(zone, "" | "Local") { "UTC" } else { zone };
        let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| zone.iana_name() == Some(name))?;
        let seconds = moment.nanoseconds().div_euclid(1_000_000_000) as i64;
        Some(zone.to_offset(Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX)))
    };
    Moment::parse_offset(zone).or_else(named).ok_or_else(|| failed!("unknown time zone {zone:.200}"))
}
