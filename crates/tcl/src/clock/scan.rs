//! Parses a time according to a format string. The format is translated to a regular expression
//! with one group per field, and the best complete set of fields determines the date.

use wayfare_regex::Regex;

use super::abbreviations::find_zone_offset;
use super::calendar::{Calendar, Date, EPOCH_JULIAN_DAY, find_monday};
use super::locale::{FormatItem, Locale, MONTHS, WEEKDAYS};
use super::zone::{Zone, parse_numeric_offset};
use super::{Int, TimeContext};
use crate::exception::{Result, bail};

/// 31 December 9999.
const LAST_DAY: Int = 5_373_484 - EPOCH_JULIAN_DAY;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Instant,
    JulianDay,
    Era,
    Century,
    Year,
    Month,
    Day,
    DayOfYear,
    WeekCentury,
    WeekYear,
    Week,
    Weekday,
    Hour,
    HalfDayHour,
    HalfDay,
    Minute,
    Second,
    Offset,
}

use Field::*;

/// The sets of fields that give a date, best first. Within a row, the one furthest right is best.
const DATES: [&[&[Field]]; 7] = [
    &[&[JulianDay]],
    &[
        &[Century, Year, Month, Day],
        &[Century, Year, DayOfYear],
        &[WeekCentury, WeekYear, Week, Weekday],
    ],
    &[&[Year, Month, Day], &[Year, DayOfYear], &[WeekYear, Week, Weekday]],
    &[&[Month, Day], &[DayOfYear], &[Week, Weekday]],
    &[&[Day]],
    &[&[Weekday]],
    &[&[]],
];
/// How many rows of [`DATES`] need no base time.
const ABSOLUTE_ROWS: usize = 3;

/// A format string, translated for scanning.
#[derive(Default)]
pub struct ScanFormat {
    pub pattern: String,
    fields: Vec<Field>,
}

impl ScanFormat {
    pub fn new(format: &str, locale: Locale) -> Self {
        let mut layout = Self { pattern: r"(?i)^\s*".to_owned(), fields: Vec::new() };
        locale.parse_format(format.trim_matches(' '), &mut |piece| match piece {
            FormatItem::Text(c) => layout.add_literal(c),
            FormatItem::Group(None, letter) => layout.add_group(letter),
            FormatItem::Group(Some('E'), 'E') => {
                layout.add_pattern(r"(b\.c\.e\.|c\.e\.|b\.c\.|a\.d\.)", &[Era])
            }
            FormatItem::Group(Some(modifier), letter) => {
                ['%', modifier, letter].into_iter().for_each(|c| layout.add_literal(c));
            }
        });
        layout.pattern += r"\s*$";
        layout
    }

    fn add_literal(&mut self, c: char) {
        if !c.is_whitespace() {
            self.pattern.extend(c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]));
        } else if !self.pattern.ends_with(r"\s+") {
            self.pattern += r"\s+";
        }
    }

    fn add_pattern(&mut self, pattern: &str, fields: &[Field]) {
        self.pattern += pattern;
        self.fields.extend(fields);
    }

    fn add_group(&mut self, letter: char) {
        const SHORT: &str = r"\s*([0-9][0-9]?)";
        const FOUR_DIGITS: &str = r"\s*([0-9][0-9])([0-9][0-9])";
        match letter {
            'a' | 'A' => self.add_pattern(&build_prefix_pattern(&WEEKDAYS), &[Weekday]),
            'b' | 'B' => self.add_pattern(&build_prefix_pattern(&MONTHS), &[Month]),
            'C' => self.add_pattern(SHORT, &[Century]),
            'd' | 'e' => self.add_pattern(SHORT, &[Day]),
            'g' => self.add_pattern(r"\s*([0-9][0-9])", &[WeekYear]),
            'G' => self.add_pattern(FOUR_DIGITS, &[WeekCentury, WeekYear]),
            'H' | 'k' => self.add_pattern(SHORT, &[Hour]),
            'I' | 'l' => self.add_pattern(SHORT, &[HalfDayHour]),
            'j' => self.add_pattern(r"\s*([0-9]{1,3})", &[DayOfYear]),
            'J' => self.add_pattern(r"\s*([0-9]+)", &[JulianDay]),
            'm' | 'N' => self.add_pattern(SHORT, &[Month]),
            'M' => self.add_pattern(SHORT, &[Minute]),
            'p' | 'P' => self.add_pattern("([ap]m?)", &[HalfDay]),
            's' => self.add_pattern(r"\s*([-+]?[0-9]+)", &[Instant]),
            'S' => self.add_pattern(SHORT, &[Second]),
            'u' | 'w' => self.add_pattern(r"\s*([0-9])", &[Weekday]),
            'U' | 'W' => self.add_pattern(r"\s*[0-9][0-9]?", &[]),
            'V' => self.add_pattern(SHORT, &[Week]),
            'y' => self.add_pattern(SHORT, &[Year]),
            'Y' => self.add_pattern(FOUR_DIGITS, &[Century, Year]),
            'z' | 'Z' => {
                self.add_pattern("([-+][0-9]{2}(?::?[0-9]{2}){0,2}|[[:alnum:]]{1,4})", &[Offset])
            }
            'n' => self.add_pattern(r"\n", &[]),
            't' => self.add_pattern(r"\t", &[]),
            '%' => self.add_literal('%'),
            _ => ['%', letter].into_iter().for_each(|c| self.add_literal(c)),
        }
    }

    /// Parses `text` with `regex`, which must be compiled from this format's `pattern`.
    pub fn parse_fields(&self, regex: &Regex, text: &str) -> Result<Fields> {
        let mut groups = Vec::new();
        if !regex.captures_at(text, 0, &mut groups) {
            bail!(["CLOCK", "badInputString"], "input string does not match supplied format");
        }
        let mut fields = Fields::default();
        for (&field, range) in self.fields.iter().zip(groups.into_iter().flatten().skip(1)) {
            fields.0.retain(|known| known.0 != field);
            fields.0.push((field, parse_field_value(field, &text[range])?));
        }
        Ok(fields)
    }
}

/// Returns the 1-based index of the only entry of `names` that starts with `prefix`.
fn find_by_prefix(names: &[&str], prefix: &str) -> Option<Int> {
    let begins =
        |name: &str| name.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix));
    let mut found = (1..).zip(names).filter(|(_, name)| begins(name));
    found.next().filter(|_| found.next().is_none()).map(|(number, _)| number)
}

/// Returns a regex group that matches every prefix that [`find_by_prefix`] accepts.
fn build_prefix_pattern(names: &[&str]) -> String {
    let prefixes = names.iter().flat_map(|name| {
        let unique = |&length: &usize| find_by_prefix(names, &name[..length]).is_some();
        (1..=name.len()).skip_while(move |length| !unique(length)).map(|length| &name[..length])
    });
    format!("({})", prefixes.collect::<Vec<_>>().join("|"))
}

fn parse_field_value(field: Field, text: &str) -> Result<Int> {
    let number = text.parse::<i64>().ok().map(Int::from);
    let value = match field {
        Era => Some(text.starts_with(['b', 'B']).into()),
        HalfDay => Some(if text.starts_with(['p', 'P']) { 12 } else { 0 }),
        Month => number.or_else(|| find_by_prefix(&MONTHS, text)),
        Weekday => match number {
            Some(0) => Some(7),
            Some(8..) => bail!(["CLOCK", "badDayOfWeek"], "day of week is greater than 7"),
            _ => number.or_else(|| find_by_prefix(&WEEKDAYS, text)),
        },
        Offset => {
            match parse_numeric_offset(text).or_else(|| find_zone_offset(&text.to_lowercase())) {
                None => bail!(["CLOCK", "badTZName", text], "time zone \"{text}\" not found"),
                offset => offset,
            }
        }
        _ => number,
    };
    let Some(value) = value else {
        bail!(["CLOCK", "integervalueTooLarge"], "integer value too large to represent");
    };
    Ok(value)
}

/// The parsed fields, from left to right.
#[derive(Default)]
pub struct Fields(Vec<(Field, Int)>);

impl Fields {
    fn get(&self, field: Field) -> Option<Int> {
        self.0.iter().find(|known| known.0 == field).map(|known| known.1)
    }

    /// Of the sets whose fields were all read, the one that reaches furthest right.
    fn find_rightmost_set<'a>(&self, sets: &[&'a [Field]]) -> Option<&'a [Field]> {
        let position_bit =
            |&field: &Field| Some(1 << self.0.iter().position(|known| known.0 == field)?);
        let position_mask = |set: &&[Field]| set.iter().map(position_bit).sum::<Option<u32>>();
        sets.iter().copied().filter(|set| position_mask(set).is_some()).max_by_key(position_mask)
    }

    /// The best set of fields for the date, and its row in [`DATES`].
    fn select_date_fields(&self) -> (usize, &'static [Field]) {
        let mut rows = DATES.iter().enumerate();
        rows.find_map(|(row, sets)| Some((row, self.find_rightmost_set(sets)?))).unwrap_or_default()
    }

    pub fn needs_base(&self) -> bool {
        self.get(Instant).is_none() && self.select_date_fields().0 >= ABSOLUTE_ROWS
    }

    /// The zone that the text itself names.
    pub fn get_zone(&self) -> Option<Zone> {
        self.get(Offset)
            .or(self.get(Instant).map(|_| 0))
            .map(|offset| Zone::from_offset(offset, ""))
    }

    pub fn compute_instant(&self, context: TimeContext<'_>, base: Int) -> Result<Int> {
        if let Some(instant) = self.get(Instant) {
            return Ok(instant);
        }
        let day = self.compute_day_number(context.calendar, context.split_instant(base).0);
        if day > LAST_DAY {
            bail!(["CLOCK", "dateTooLarge"], "requested date too large to represent");
        }
        Ok(context.to_instant(day, self.compute_seconds().unwrap_or(0)))
    }

    fn compute_day_number(&self, calendar: Calendar, base: Date) -> Int {
        let set = self.select_date_fields().1;
        let get = |field| self.get(field).filter(|_| set.contains(&field));
        let year = |century, year| match (get(century), get(year)?) {
            (Some(century), year) if self.get(Era) == Some(1) => Some(1 - (100 * century + year)),
            (Some(century), year) => Some(100 * century + year),
            (None, year) => Some(year + if year < 38 { 2000 } else { 1900 }),
        };
        let plain_year = year(Century, Year).unwrap_or(base.year);
        match (get(JulianDay), get(Day), get(DayOfYear), get(Week), get(Weekday)) {
            (Some(julian), ..) => julian - EPOCH_JULIAN_DAY,
            (_, Some(day), ..) => {
                calendar.compute_day_number(plain_year, get(Month).unwrap_or(base.month), day)
            }
            (_, _, Some(day), ..) => calendar.compute_day_number(plain_year, 1, day),
            (.., Some(week), Some(weekday)) => {
                let year =
                    year(WeekCentury, WeekYear).unwrap_or(calendar.compute_iso_week(base.number).0);
                calendar.compute_iso_day_number(year, week, weekday)
            }
            (.., Some(weekday)) => find_monday(base.number) + weekday - 1,
            _ => base.number,
        }
    }

    fn compute_seconds(&self) -> Option<Int> {
        let hour = match self.find_rightmost_set(&[&[Hour], &[HalfDayHour, HalfDay]])? {
            [Hour] => self.get(Hour)?,
            _ => {
                self.get(HalfDayHour).filter(|&hour| hour != 12).unwrap_or(0) + self.get(HalfDay)?
            }
        };
        let rest = self.get(Minute).map(|minute| 60 * minute + self.get(Second).unwrap_or(0));
        Some(3600 * hour + rest.unwrap_or(0))
    }
}
