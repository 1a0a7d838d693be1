//! Dates and times: the calendar, time zones, formatting and parsing.
//!
//! An *instant* is a count of seconds since the epoch. A [`zone::Zone`] converts it to *local*
//! seconds, the same count in wall-clock time, and a [`calendar::Calendar`] converts those to a
//! date. This module makes no host requests: the `clock` command fetches the time and the zone.

pub mod abbreviations;
pub mod calendar;
pub mod format;
pub mod free_form;
pub mod locale;
pub mod scan;
pub mod zone;

use calendar::{Calendar, DAY, Date};
use zone::Zone;

/// Wide enough that no arithmetic on 64-bit inputs overflows. Only results are checked.
pub type Int = i128;

/// The time zone and calendar for conversions.
#[derive(Clone, Copy)]
pub struct TimeContext<'a> {
    pub zone: &'a Zone,
    pub calendar: Calendar,
}

impl TimeContext<'_> {
    /// The local date at an instant, and the seconds since its midnight.
    pub fn split_instant(self, instant: Int) -> (Date, Int) {
        let local = instant + self.zone.get_offset_at(instant);
        (self.calendar.compute_date(local.div_euclid(DAY)), local.rem_euclid(DAY))
    }

    pub fn to_instant(self, day: Int, seconds: Int) -> Int {
        self.zone.resolve_local_time(day * DAY + seconds)
    }

    /// Returns `instant` plus `days` calendar days, at the same local time.
    pub fn add_days(self, instant: Int, days: Int) -> Int {
        let (date, seconds) = self.split_instant(instant);
        self.to_instant(date.number + days, seconds)
    }

    /// Returns `instant` plus `months` months, at the same local time. The day is clamped to the
    /// end of the month.
    pub fn add_months(self, instant: Int, months: Int) -> Int {
        let (date, seconds) = self.split_instant(instant);
        let day_in = |month, day| self.calendar.compute_day_number(date.year, month, day);
        let month = date.month + months;
        self.to_instant(day_in(month, date.day).min(day_in(month + 1, 1) - 1), seconds)
    }
}
