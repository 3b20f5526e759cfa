use std::fmt;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// A time in the years 1 to 9999. It remembers the offset that it was written with, and prints with that.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    utc: DateTime,
    offset: Offset,
}

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl Moment {
    pub(crate) const EPOCH: Self = Self { utc: EPOCH, offset: Offset::UTC };

    /// Reads RFC 3339.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let since_epoch = coracle_object::time::read(text)?;
        let offset = if text.ends_with('Z') { Offset::UTC } else { Self::parse_offset(text.get(text.len() - 6..)?)? };
        Self { utc: EPOCH, offset }.plus(since_epoch)
    }

    /// Reads `-08:00` or `2:30`.
    pub(crate) fn parse_offset(text: &str) -> Option<Offset> {
        let (hours, minutes) = text.split_once(':')?;
        let seconds = i32::from(hours.parse::<i8>().ok()?).abs() * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
        Offset::from_seconds(if text.starts_with('-') { -seconds } else { seconds }).ok()
    }

    pub(crate) fn plus(self, duration: SignedDuration) -> Option<Self> {
        Some(Self { utc: self.utc.checked_add(duration).ok().filter(|time| time.year() >= 1)?, ..self })
    }

    pub(crate) fn is_earliest(self) -> bool {
        self.utc == DateTime::constant(1, 1, 1, 0, 0, 0, 0)
    }

    /// Since 1970.
    pub(crate) fn nanoseconds(self) -> i128 {
        self.utc.duration_since(EPOCH).as_nanos()
    }

    pub(crate) fn at(self, offset: Offset) -> DateTime {
        self.utc.saturating_add(offset.duration_since(Offset::UTC))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minutes = self.offset.seconds() / 60;
        let (local, sign) = (self.at(self.offset), if minutes < 0 { '-' } else { '+' });
        match minutes.abs() {
            0 => write!(f, "{local}Z"),
            minutes => write!(f, "{local}{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}
