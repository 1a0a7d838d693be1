//! Tokenizes a free-form date into numbers, punctuation and keywords.

use std::ops::Range;

use wayfare_engine::meter;

use crate::clock::Int;
use crate::clock::abbreviations::find_zone_offset;
use crate::clock::locale::{MONTHS, WEEKDAYS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    /// A number and how many digits it has, which is fewer than six.
    Number(Int, usize),
    /// Six or more digits, which are a date or a time without separators.
    Packed(Int),
    Sign(Int),
    Punctuation(char),
    Month(Int),
    Weekday(Int),
    /// The hours that `am` or `pm` adds.
    HalfDay(Int),
    Zone(Int),
    /// A military zone, or the separator between a date and a time.
    T,
    Dst,
    Unit(Unit, Int),
    Next,
    Ago,
    Epoch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Months,
    Days,
    Seconds,
}

/// Returns the tokens of `text` and the byte range of each, including preceding whitespace.
pub fn tokenize_date(text: &str) -> (Vec<Token>, Vec<Range<usize>>) {
    let (mut tokens, mut ranges, mut end) = (Vec::new(), Vec::new(), 0);
    while let Some((token, rest)) = next_token(skip_ignored(&text[end..])) {
        meter::work(256);
        let start = std::mem::replace(&mut end, text.len() - rest.len());
        tokens.push(token);
        ranges.push(start..end);
    }
    (tokens, ranges)
}

/// Skips space, and comments in parentheses.
fn skip_ignored(text: &str) -> &str {
    let mut depth = 0;
    text.trim_start_matches(|c: char| {
        meter::work(1);
        let ignored = depth > 0 || c == '(' || c.is_whitespace();
        depth += i64::from(c == '(') - i64::from(c == ')');
        ignored
    })
}

fn next_token(text: &str) -> Option<(Token, &str)> {
    let first = text.chars().next()?;
    let run =
        |belongs: fn(char) -> bool| text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
    let (token, rest) = if first.is_ascii_digit() {
        let (digits, rest) = run(|c| c.is_ascii_digit());
        let token = |number| match digits.len() {
            length @ ..6 => Token::Number(number, length),
            _ => Token::Packed(number),
        };
        (digits.parse::<i64>().ok().map(Int::from).map(token), rest)
    } else if first.is_ascii_alphabetic() {
        let (letters, rest) = run(|c| c.is_ascii_alphabetic() || c == '.');
        (parse_word(&letters.to_ascii_lowercase().replace('.', "")), rest)
    } else {
        let sign = "- +".find(first).map(|index| Token::Sign(index as Int - 1));
        (sign, &text[first.len_utf8()..])
    };
    Some((token.unwrap_or(Token::Punctuation(first)), rest))
}

fn parse_word(word: &str) -> Option<Token> {
    let short = matches!(word, "sept" | "tues" | "wednes" | "thur" | "thurs") || word.len() == 3;
    let find_name = |names: &[&str]| {
        let is_match = |name: &&str| match name.get(..word.len()) {
            Some(start) => start.eq_ignore_ascii_case(word) && (short || start == *name),
            None => false,
        };
        names.iter().position(is_match).map(|index| index as Int + 1)
    };
    Some(match word {
        "am" => Token::HalfDay(0),
        "pm" => Token::HalfDay(12),
        "t" => Token::T,
        "dst" => Token::Dst,
        "tomorrow" => Token::Unit(Unit::Days, 1),
        "yesterday" => Token::Unit(Unit::Days, -1),
        "today" | "now" => Token::Unit(Unit::Seconds, 0),
        "last" => Token::Number(-1, 1),
        "next" => Token::Next,
        "ago" => Token::Ago,
        "epoch" => Token::Epoch,
        _ => (find_name(&MONTHS).map(Token::Month))
            .or_else(|| find_name(&WEEKDAYS).map(Token::Weekday))
            .or_else(|| find_zone_offset(word).map(Token::Zone))
            .or_else(|| parse_unit(word.strip_suffix('s').unwrap_or(word)))?,
    })
}

fn parse_unit(word: &str) -> Option<Token> {
    Some(match word {
        "year" => Token::Unit(Unit::Months, 12),
        "month" => Token::Unit(Unit::Months, 1),
        "fortnight" => Token::Unit(Unit::Days, 14),
        "week" => Token::Unit(Unit::Days, 7),
        "day" => Token::Unit(Unit::Days, 1),
        "hour" => Token::Unit(Unit::Seconds, 3600),
        "minute" | "min" => Token::Unit(Unit::Seconds, 60),
        "second" | "sec" => Token::Unit(Unit::Seconds, 1),
        _ => return None,
    })
}
