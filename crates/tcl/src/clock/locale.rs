//! Locale settings and format string parsing. Names are English in every locale.

use wayfare_engine::meter;

use super::calendar::Calendar;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Locale {
    #[default]
    Root,
    English,
    British,
}

/// A piece of a format string.
#[derive(Clone, Copy)]
pub enum FormatItem {
    Text(char),
    /// A letter after `%`, and any `E` or `O` between them.
    Group(Option<char>, char),
}

impl Locale {
    pub fn from_name(name: &str) -> Self {
        let mut parts = name.split('_').map(str::to_ascii_lowercase);
        match (parts.next().as_deref(), parts.next().as_deref()) {
            (Some("en"), Some("gb")) => Self::British,
            (Some("en"), _) => Self::English,
            _ => Self::Root,
        }
    }

    pub fn get_calendar(self) -> Calendar {
        if self == Self::Root { Calendar::ROMAN } else { Calendar::BRITISH }
    }

    /// Calls `visit` with each item of `format`, expanding composite groups.
    pub fn parse_format(self, format: &str, visit: &mut dyn FnMut(FormatItem)) {
        let mut chars = format.chars();
        while let Some(c) = chars.next() {
            meter::work(16);
            let letter = if c == '%' { chars.next() } else { None };
            let (modifier, letter) = match letter {
                None => {
                    visit(FormatItem::Text(c));
                    continue;
                }
                Some('E' | 'O') => (letter, chars.next()),
                Some(_) => (None, letter),
            };
            let Some(letter) = letter else { return };
            match self.get_expansion(modifier, letter) {
                Some(expansion) => self.parse_format(expansion, visit),
                None => visit(FormatItem::Group(modifier, letter)),
            }
        }
    }

    fn get_expansion(self, modifier: Option<char>, letter: char) -> Option<&'static str> {
        Some(match (modifier, letter) {
            (None, 'c') if self == Self::British => "%a %d %b %Y %T %z",
            (None, 'x') if self == Self::British => "%d/%m/%y",
            (None, 'r') if self == Self::British => "%T",
            (None | Some('E'), 'c') => "%a %b %e %T %Y",
            (None, 'D') | (None | Some('E'), 'x') => "%m/%d/%Y",
            (None, 'T') | (None | Some('E'), 'X') => "%H:%M:%S",
            (None, 'r') => "%I:%M:%S %P",
            (None, 'R') => "%H:%M",
            (None, '+') => "%a %b %e %T %Z %Y",
            (None, 'h') => "%b",
            (Some('E'), 'C') => "%C",
            (Some('E'), 'y') | (Some('O'), 'y') => "%y",
            (Some('E'), 'Y') => "%Y",
            (Some('O'), 'd' | 'e') => "%d",
            (Some('O'), 'H' | 'k') => "%H",
            (Some('O'), 'I' | 'l') => "%I",
            (Some('O'), 'm') => "%m",
            (Some('O'), 'M') => "%M",
            (Some('O'), 'S') => "%S",
            (Some('O'), 'u') => "0%u",
            (Some('O'), 'w') => "0%w",
            _ => return None,
        })
    }
}
