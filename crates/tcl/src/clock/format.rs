//! Formats an instant according to a format string.

use std::fmt::{self, Write};

use super::calendar::{Calendar, DAY, Date, EPOCH_JULIAN_DAY, compute_weekday};
use super::locale::{FormatItem, Locale, MONTHS, WEEKDAYS};
use super::zone::Zone;
use super::{Int, TimeContext};

pub const DEFAULT: &str = "%a %b %d %H:%M:%S %Z %Y";

pub fn format_instant(instant: Int, format: &str, zone: &Zone, locale: Locale) -> String {
    let calendar = locale.get_calendar();
    let (date, seconds) = TimeContext { zone, calendar }.split_instant(instant);
    let local_time = LocalTime { instant, date, seconds, zone, calendar };
    let mut text = String::new();
    locale.parse_format(format, &mut |piece| {
        let written = match piece {
            FormatItem::Text(c) => text.write_char(c),
            FormatItem::Group(None, letter) => local_time.write_group(letter, &mut text),
            FormatItem::Group(Some('E'), 'E') => {
                text.write_str(if date.year > 0 { "C.E." } else { "B.C.E." })
            }
            FormatItem::Group(Some(modifier), letter) => write!(text, "%{modifier}{letter}"),
        };
        debug_assert!(written.is_ok(), "writing to a String cannot fail");
    });
    text
}

struct LocalTime<'a> {
    instant: Int,
    date: Date,
    /// Since midnight.
    seconds: Int,
    zone: &'a Zone,
    calendar: Calendar,
}

impl LocalTime<'_> {
    fn write_group(&self, letter: char, out: &mut String) -> fmt::Result {
        if let Some((number, width)) = self.get_numeric_field(letter) {
            let spaced = matches!(letter, 'e' | 'k' | 'l' | 'N');
            return if spaced {
                write!(out, "{number:width$}")
            } else {
                write!(out, "{number:0width$}")
            };
        }
        let day_name = WEEKDAYS[compute_weekday(self.date.number) as usize - 1];
        let month_name = MONTHS[self.date.month as usize - 1];
        let morning = self.seconds < DAY / 2;
        match letter {
            'a' => out.write_str(&day_name[..3]),
            'A' => out.write_str(day_name),
            'b' => out.write_str(&month_name[..3]),
            'B' => out.write_str(month_name),
            'p' => out.write_str(if morning { "AM" } else { "PM" }),
            'P' => out.write_str(if morning { "am" } else { "pm" }),
            'n' => out.write_char('\n'),
            't' => out.write_char('\t'),
            '%' => out.write_char('%'),
            'Q' => self.write_stardate(out),
            'z' => write_offset(self.zone.get_offset_at(self.instant), out),
            'Z' => out.write_str(&self.zone.get_name_at(self.instant)),
            _ => write!(out, "%{letter}"),
        }
    }

    /// Returns the value and minimum width of the numeric format group `letter`.
    fn get_numeric_field(&self, letter: char) -> Option<(Int, usize)> {
        let Self { date, seconds, calendar, .. } = *self;
        let weeks_since =
            |days_into_week: Int| (calendar.compute_day_of_year(date) + 6 - days_into_week) / 7;
        Some(match letter {
            'C' => (to_era_year(date.year) / 100, 2),
            'd' | 'e' => (date.day, 2),
            'g' => (to_era_year(calendar.compute_iso_week(date.number).0) % 100, 2),
            'G' => (to_era_year(calendar.compute_iso_week(date.number).0), 4),
            'H' | 'k' => (seconds / 3600, 2),
            'I' | 'l' => ((seconds / 3600 + 11) % 12 + 1, 2),
            'j' => (calendar.compute_day_of_year(date), 3),
            'J' => (date.number + EPOCH_JULIAN_DAY, 7),
            'm' | 'N' => (date.month, 2),
            'M' => (seconds / 60 % 60, 2),
            's' => (self.instant, 1),
            'S' => (seconds % 60, 2),
            'u' => (compute_weekday(date.number), 1),
            'U' => (weeks_since(compute_weekday(date.number) % 7), 2),
            'V' => (calendar.compute_iso_week(date.number).1, 2),
            'w' => (compute_weekday(date.number) % 7, 1),
            'W' => (weeks_since(compute_weekday(date.number) - 1), 2),
            'y' => (to_era_year(date.year) % 100, 2),
            'Y' => (to_era_year(date.year), 4),
            _ => return None,
        })
    }

    fn write_stardate(&self, out: &mut String) -> fmt::Result {
        let Self { date, calendar, .. } = *self;
        let february = calendar.compute_day_number(date.year, 3, 1)
            - calendar.compute_day_number(date.year, 2, 1);
        let fraction = 1000 * (calendar.compute_day_of_year(date) - 1) / (365 - 28 + february);
        write!(
            out,
            "Stardate {:02}{fraction:03}.{}",
            to_era_year(date.year) - 1946,
            10 * self.seconds / DAY
        )
    }
}

/// A year as it is written, counting backwards before the common era.
fn to_era_year(year: Int) -> Int {
    if year > 0 { year } else { 1 - year }
}

fn write_offset(offset: Int, out: &mut String) -> fmt::Result {
    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
    write!(out, "{sign}{:02}{:02}", size / 3600, size / 60 % 60)?;
    if size % 60 == 0 { Ok(()) } else { write!(out, "{:02}", size % 60) }
}
