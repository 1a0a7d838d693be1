//! Time zones: a fixed offset, a POSIX rule, or TZif data.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Int;
use super::calendar::DAY;

/// The Gregorian calendar repeats, weekdays and all, after 400 years.
const CYCLE: Int = 146_097 * DAY;

#[derive(Clone)]
pub enum Zone {
    Fixed { offset: Int, name: String },
    Rules(TimeZone),
}

impl Zone {
    pub fn from_offset(offset: Int, name: &str) -> Self {
        Self::Fixed { offset, name: name.to_owned() }
    }

    pub fn from_tzif(bytes: &[u8]) -> Option<Self> {
        TimeZone::tzif("", bytes).ok().map(Self::Rules)
    }

    /// The zone that `name` describes by itself, without the host's files.
    pub fn from_description(name: &str) -> Option<Self> {
        if let bare @ ("UTC" | "GMT") = name.strip_prefix(':').unwrap_or(name) {
            return Some(Self::from_offset(0, bare));
        }
        parse_numeric_offset(name)
            .map(|offset| Self::from_offset(offset, name))
            .or_else(|| parse_posix_rule(name))
    }

    /// How many seconds the zone is ahead of UTC at an instant.
    pub fn get_offset_at(&self, instant: Int) -> Int {
        match self {
            Self::Fixed { offset, .. } => *offset,
            Self::Rules(rules) => {
                rules.to_offset(to_equivalent_timestamp(instant)).seconds().into()
            }
        }
    }

    pub fn get_name_at(&self, instant: Int) -> String {
        match self {
            Self::Fixed { name, .. } => name.clone(),
            Self::Rules(rules) => {
                rules.to_offset_info(to_equivalent_timestamp(instant)).abbreviation().to_owned()
            }
        }
    }

    /// Converts `local` seconds to an instant. An ambiguous or skipped time uses the offset from
    /// before the transition.
    pub fn resolve_local_time(&self, local: Int) -> Int {
        let Self::Rules(rules) = self else { return local - self.get_offset_at(local) };
        let equivalent = to_equivalent_timestamp(local);
        let found = rules.to_timestamp(TimeZone::UTC.to_datetime(equivalent));
        local + found.map_or(0, |found| Int::from(found.as_second() - equivalent.as_second()))
    }
}

/// A time that `jiff` can hold, and at which every zone behaves as it does at `seconds`.
fn to_equivalent_timestamp(seconds: Int) -> Timestamp {
    let near = if seconds > 2 * CYCLE { CYCLE + seconds % CYCLE } else { seconds.max(-CYCLE) };
    Timestamp::from_second(near as i64).unwrap_or_default()
}

/// Reads `+hh`, `+hhmm` or `+hhmmss`, with or without colons.
pub fn parse_numeric_offset(text: &str) -> Option<Int> {
    let mut rest = text.strip_prefix(['+', '-'])?;
    let mut offset = 0;
    for unit in [3600, 60, 1] {
        let (digits, after) = rest.split_at_checked(2)?;
        offset += unit * Int::from(digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'))?);
        if after.is_empty() {
            return Some(if text.starts_with('-') { -offset } else { offset });
        }
        rest = after.strip_prefix(':').unwrap_or(after);
    }
    None
}

/// Parses a POSIX `TZ` rule. Without transition dates, daylight saving follows the European,
/// Russian or US rules.
fn parse_posix_rule(rule: &str) -> Option<Zone> {
    let with_dates = |dates: &str| TimeZone::posix(&format!("{rule},{dates}")).ok();
    let rules = TimeZone::posix(rule).ok().or_else(|| {
        let american = with_dates("M3.2.0/2,M11.1.0/2")?;
        match american.to_offset(Timestamp::UNIX_EPOCH).seconds() / 3600 {
            hours @ 0..=2 => with_dates(&format!("M3.5.0/{},M10.5.0/{}", hours + 1, hours + 2)),
            3..=12 => with_dates("M3.5.0/2,M10.5.0/3"),
            _ => Some(american),
        }
    });
    rules.map(Zone::Rules)
}
