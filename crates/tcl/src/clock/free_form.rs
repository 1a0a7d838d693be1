//! Parses a free-form date: `Oct 23, 1992 15:00 GMT`, `next monday`, `3 days ago`.
//!
//! The text is a sequence of phrases in any order. The date and time are applied first, then the
//! relative amounts, the weekday and `next` month.

mod words;

use words::{Token, Unit, tokenize_date};

use super::calendar::compute_weekday;
use super::zone::Zone;
use super::{Int, TimeContext};
use crate::exception::{Exception, Result};

/// The military zone `T`.
const TANGO: Int = -7 * 3600;

#[derive(Default)]
pub struct Phrases {
    /// The year if it is given, the month and the day.
    date: Option<(Option<Int>, Int, Int)>,
    time: Option<Int>,
    offset: Option<Int>,
    /// The occurrence, counted from the base date, and the weekday.
    weekday: Option<(Int, Int)>,
    next_month: Option<(Int, Int)>,
    /// An amount for each [`Unit`].
    relative: Option<[Int; 3]>,
    error_message: Option<String>,
}

impl Phrases {
    pub fn parse(text: &str) -> Result<Self> {
        let (tokens, ranges) = tokenize_date(text);
        let (mut phrases, mut rest) = (Self::default(), &tokens[..]);
        while !rest.is_empty() {
            let Some(after) = phrases.parse_phrase(rest) else {
                let range = &ranges[tokens.len() - rest.len()];
                let (first, last) = (range.start, range.end - 1);
                phrases.error_message = Some(format!("syntax error (characters {first}-{last})"));
                break;
            };
            rest = after;
        }
        match phrases.error_message {
            Some(reason) => Err(Exception::error(format!(
                "unable to convert date-time string \"{text}\": {reason}"
            ))),
            None => Ok(phrases),
        }
    }

    /// Parses the first phrase of `tokens` and returns the remaining tokens.
    fn parse_phrase<'a>(&mut self, tokens: &'a [Token]) -> Option<&'a [Token]> {
        (self.parse_relative_phrase(tokens))
            .or_else(|| self.parse_ordinal_phrase(tokens))
            .or_else(|| self.parse_date_phrase(tokens))
            .or_else(|| self.parse_time_phrase(tokens))
            .or_else(|| self.parse_zone_phrase(tokens))
    }

    fn parse_relative_phrase<'a>(&mut self, tokens: &'a [Token]) -> Option<&'a [Token]> {
        let (count, [Token::Unit(unit, size), rest @ ..]) = parse_count(tokens) else {
            return None;
        };
        let relative = self.relative.get_or_insert_default();
        relative[*unit as usize] += count * size;
        let [Token::Ago, rest @ ..] = rest else { return Some(rest) };
        *relative = relative.map(|amount| -amount);
        Some(rest)
    }

    fn parse_ordinal_phrase<'a>(&mut self, tokens: &'a [Token]) -> Option<&'a [Token]> {
        use Token::*;
        let (found, rest) = match (tokens, parse_count(tokens)) {
            ([Next, ..], (count, [Month(month), rest @ ..])) => {
                set_once(
                    &mut self.next_month,
                    (count, *month),
                    "ordinal month",
                    &mut self.error_message,
                );
                return Some(rest);
            }
            ([Next, Weekday(day), rest @ ..], _) => ((2, *day), rest),
            ([Weekday(day), Punctuation(','), rest @ ..], _) => ((1, *day), rest),
            (_, (count, [Weekday(day), rest @ ..])) => ((count, *day), rest),
            _ => return None,
        };
        set_once(&mut self.weekday, found, "weekday", &mut self.error_message);
        Some(rest)
    }

    fn parse_date_phrase<'a>(&mut self, tokens: &'a [Token]) -> Option<&'a [Token]> {
        use Token::{Epoch, Month, Number as N, Packed, Punctuation, Sign, T};
        let (date, rest) = match *tokens {
            [N(m, _), Punctuation('/'), N(d, _), Punctuation('/'), N(y, _), ref rest @ ..]
            | [N(d, _), Sign(-1), Month(m), Sign(-1), N(y, _), ref rest @ ..]
            | [N(y, _), Sign(-1), N(m, _), Sign(-1), N(d, _), ref rest @ ..]
            | [Month(m), N(d, _), Punctuation(','), N(y, _), ref rest @ ..]
            | [N(d, _), Month(m), N(y, _), ref rest @ ..] => ((Some(y), m, d), rest),
            [N(m, _), Punctuation('/'), N(d, _), ref rest @ ..]
            | [Month(m), N(d, _), ref rest @ ..]
            | [N(d, _), Month(m), ref rest @ ..] => ((None, m, d), rest),
            [Packed(n), ref rest @ ..] => ((Some(n / 10_000), n / 100 % 100, n % 100), rest),
            [Epoch, ref rest @ ..] => ((Some(1970), 1, 1), rest),
            _ => return None,
        };
        set_once(&mut self.date, date, "date", &mut self.error_message);
        match (tokens[0], rest) {
            (Packed(_), [T, Packed(n), rest @ ..] | [Packed(n), rest @ ..]) => {
                self.set_time([n / 10_000, n / 100 % 100, n % 100], None);
                Some(rest)
            }
            (_, [T, N(..), Punctuation(':'), N(..), Punctuation(':'), ..]) => Some(&rest[1..]),
            (_, [T, ..]) => None,
            _ => Some(rest),
        }
    }

    fn parse_time_phrase<'a>(&mut self, tokens: &'a [Token]) -> Option<&'a [Token]> {
        use Token::{HalfDay, Number as N, Punctuation};
        let (time, rest) = match *tokens {
            [N(h, _), Punctuation(':'), N(m, _), Punctuation(':'), N(s, _), ref rest @ ..] => {
                ([h, m, s], rest)
            }
            [N(h, _), Punctuation(':'), N(m, _), ref rest @ ..] => ([h, m, 0], rest),
            [N(h, _), HalfDay(_), ..] => ([h, 0, 0], &tokens[1..]),
            [N(number, digits), ref rest @ ..] => {
                match &mut self.date {
                    Some(date) if self.time.is_some() && self.relative.is_none() => {
                        date.0 = Some(number);
                    }
                    _ if digits <= 2 => self.set_time([number, 0, 0], None),
                    _ => self.set_time([number / 100, number % 100, 0], None),
                }
                return Some(rest);
            }
            _ => return None,
        };
        let (half_day, rest) = match rest {
            [HalfDay(hours), rest @ ..] => (Some(*hours), rest),
            _ => (None, rest),
        };
        self.set_time(time, half_day);
        Some(rest)
    }

    fn set_time(&mut self, [hour, minute, second]: [Int; 3], half_day: Option<Int>) {
        let hours = if half_day.is_some() { 1..13 } else { 0..24 };
        if !hours.contains(&hour) || !(0..60).contains(&minute) || !(0..60).contains(&second) {
            self.error_message = Some("no such time of day".to_owned());
        }
        let hour = half_day.map_or(hour, |extra| hour % 12 + extra);
        set_once(
            &mut self.time,
            3600 * hour + 60 * minute + second,
            "time of day",
            &mut self.error_message,
        );
    }

    fn parse_zone_phrase<'a>(&mut self, tokens: &'a [Token]) -> Option<&'a [Token]> {
        use Token::{Dst, Number, Sign, T, Zone};
        let (offset, rest) = match tokens {
            [Zone(offset), Dst, rest @ ..] => (offset + 3600, rest),
            [Zone(offset), rest @ ..] => (*offset, rest),
            [T, rest @ ..] => (TANGO, rest),
            [Sign(sign), Number(n, _), rest @ ..] => (sign * (n / 100 * 3600 + n % 100 * 60), rest),
            _ => return None,
        };
        set_once(&mut self.offset, offset, "time zone", &mut self.error_message);
        Some(rest)
    }

    pub fn needs_base(&self) -> bool {
        !matches!(self.date, Some((Some(_), ..)))
    }

    pub fn compute_instant(&self, context: TimeContext<'_>, base: Int) -> Int {
        let (today, now) = context.split_instant(base);
        let own_zone = self.offset.map(|offset| Zone::from_offset(offset, ""));
        let context = TimeContext { zone: own_zone.as_ref().unwrap_or(context.zone), ..context };
        let day = self.date.map_or(today.number, |(year, month, day)| {
            let year = year.map_or(today.year, |year| match year {
                0..39 => year + 2000,
                39..100 => year + 1900,
                _ => year,
            });
            context.calendar.compute_day_number(year, month, day)
        });
        let relative = self.relative.unwrap_or_default();
        let [months, days] = [Unit::Months, Unit::Days].map(|unit| relative[unit as usize]);
        let names_a_day =
            self.date.is_some() || self.weekday.is_some() || self.next_month.is_some();
        let start = match self.time {
            Some(time) => context.to_instant(day, time),
            None if names_a_day || months != 0 || days != 0 => context.to_instant(day, 0),
            // Converting through local time would lose which of two ambiguous instants this is.
            None if self.offset.is_none() => return base + relative[Unit::Seconds as usize],
            None => context.to_instant(day, now),
        };
        let moved = context.add_days(context.add_months(start, months), days);
        self.apply_ordinals(context, moved + relative[Unit::Seconds as usize])
    }

    /// Advances `instant` to the requested weekday or month.
    fn apply_ordinals(&self, context: TimeContext<'_>, mut instant: Int) -> Int {
        let whole_steps = |count: Int| if count > 0 { count - 1 } else { count };
        if let Some((count, day)) = self.weekday.filter(|_| self.date.is_none()) {
            let from = context.split_instant(instant).0.number;
            let ahead = (day - compute_weekday(from)).rem_euclid(7) + 7 * whole_steps(count);
            instant = context.to_instant(from + ahead, self.time.unwrap_or(0));
        }
        if let Some((count, month)) = self.next_month {
            let ahead = (month - context.split_instant(instant).0.month - 1).rem_euclid(12) + 1;
            instant = context.add_months(instant, ahead + 12 * whole_steps(count));
        }
        instant
    }
}

/// Returns the count at the start of `tokens`, which defaults to 1, and the remaining tokens.
fn parse_count(tokens: &[Token]) -> (Int, &[Token]) {
    use Token::{Next, Number, Packed, Sign};
    match tokens {
        [Sign(sign), Number(count, _) | Packed(count), rest @ ..] => (sign * count, rest),
        [Next, Number(count, _), rest @ ..] | [Number(count, _), rest @ ..] => (*count, rest),
        [Next, rest @ ..] => (1, rest),
        _ => (1, tokens),
    }
}

fn set_once<T>(
    slot: &mut Option<T>,
    value: T,
    field_name: &str,
    error_message: &mut Option<String>,
) {
    if slot.replace(value).is_some() {
        *error_message = Some(format!("more than one {field_name} in string"));
    }
}
