//! Character sets.
//!
//! A class such as `\w` is stored as a bit mask of character categories and never expanded into its
//! hundreds of Unicode ranges. This is the main reason why compilation is cheap.

use std::ops::RangeInclusive;

use unicode_general_category::{GeneralCategory, get_general_category};
use wayfare_engine::meter::work;

/// A set of ASCII characters, a bit for each.
pub type Ascii = u128;

pub const fn build_range_mask(first: u8, last: u8) -> Ascii {
    (Ascii::MAX >> (127 - last)) & (Ascii::MAX << first)
}

const fn build_ascii_mask(mut text: &[u8]) -> Ascii {
    let mut set = 0;
    while let [byte, rest @ ..] = text {
        set |= 1 << *byte;
        text = rest;
    }
    set
}

/// No letter after this one has a case.
const LAST_CASED: u32 = 0x1E943;

/// The categories of non-ASCII characters that Tcl's classes distinguish.
mod kind {
    pub const UPPER: u16 = 1;
    pub const LOWER: u16 = 1 << 1;
    pub const OTHER_LETTER: u16 = 1 << 2;
    pub const DIGIT: u16 = 1 << 3;
    pub const CONNECTOR: u16 = 1 << 4;
    pub const PUNCTUATION: u16 = 1 << 5;
    pub const OTHER_VISIBLE: u16 = 1 << 6;
    pub const SPACE: u16 = 1 << 7;
    pub const CONTROL: u16 = 1 << 8;
}

fn classify_char(c: char) -> u16 {
    use GeneralCategory::*;
    if matches!(c, '\u{85}' | '\u{180E}' | '\u{200B}' | '\u{2060}' | '\u{FEFF}') {
        return kind::SPACE | kind::CONTROL;
    }
    match get_general_category(c) {
        UppercaseLetter => kind::UPPER,
        LowercaseLetter => kind::LOWER,
        TitlecaseLetter | ModifierLetter | OtherLetter => kind::OTHER_LETTER,
        DecimalNumber => kind::DIGIT,
        ConnectorPunctuation => kind::CONNECTOR,
        DashPunctuation | OpenPunctuation | ClosePunctuation | InitialPunctuation
        | FinalPunctuation | OtherPunctuation => kind::PUNCTUATION,
        SpaceSeparator | LineSeparator | ParagraphSeparator => kind::SPACE,
        Control | Format | PrivateUse => kind::CONTROL,
        Unassigned | Surrogate => 0,
        _ => kind::OTHER_VISIBLE,
    }
}

/// A named class, such as `[:alpha:]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class {
    pub ascii: Ascii,
    kinds: u16,
}

impl Class {
    const UPPER: Self = Self::new(build_range_mask(b'A', b'Z'), kind::UPPER);
    const LOWER: Self = Self::new(build_range_mask(b'a', b'z'), kind::LOWER);
    const ALPHA: Self = Self::UPPER.union(Self::LOWER).union(Self::new(0, kind::OTHER_LETTER));
    pub const DIGIT: Self = Self::new(build_range_mask(b'0', b'9'), kind::DIGIT);
    pub const ALNUM: Self = Self::ALPHA.union(Self::DIGIT);
    pub const WORD: Self = Self::ALNUM.union(Self::new(build_ascii_mask(b"_"), kind::CONNECTOR));
    pub const SPACE: Self = Self::new(build_ascii_mask(b" \t\n\x0B\x0C\r"), kind::SPACE);
    const PUNCT: Self = Self::new(
        build_ascii_mask(b"!\"#%&'()*,-./:;?@[\\]_{}"),
        kind::CONNECTOR | kind::PUNCTUATION,
    );
    const GRAPH: Self = Self::ALNUM
        .union(Self::PUNCT)
        .union(Self::new(build_range_mask(b'!', b'~'), kind::OTHER_VISIBLE));

    const fn new(ascii: Ascii, kinds: u16) -> Self {
        Self { ascii, kinds }
    }

    const fn union(self, other: Self) -> Self {
        Self::new(self.ascii | other.ascii, self.kinds | other.kinds)
    }

    pub fn from_name(name: &str, nocase: bool) -> Option<Self> {
        Some(match name {
            // Digits are included on purpose, as in tclsh.
            "upper" | "lower" if nocase => Self::ALNUM,
            "alnum" => Self::ALNUM,
            "alpha" => Self::ALPHA,
            "ascii" => Self::new(Ascii::MAX, 0),
            "blank" => Self::new(build_ascii_mask(b" \t"), 0),
            "cntrl" => {
                Self::new(build_range_mask(0, 0x1F) | build_ascii_mask(b"\x7F"), kind::CONTROL)
            }
            "digit" => Self::DIGIT,
            "graph" => Self::GRAPH,
            "lower" => Self::LOWER,
            "print" => Self::GRAPH.union(Self::new(build_ascii_mask(b" "), kind::SPACE)),
            "punct" => Self::PUNCT,
            "space" => Self::SPACE,
            "upper" => Self::UPPER,
            "xdigit" => Self::new(build_ascii_mask(b"0123456789abcdefABCDEF"), 0),
            _ => return None,
        })
    }

    pub fn contains(self, c: char) -> bool {
        if c.is_ascii() {
            self.ascii >> c as u32 & 1 != 0
        } else {
            self.kinds != 0 && self.kinds & classify_char(c) != 0
        }
    }
}

/// A bracket expression. Bounds are numbers, since an escape can name a surrogate and a `char` cannot.
#[derive(Clone, Debug, Default)]
pub struct CharSet {
    class: Class,
    /// The listed characters outside ASCII. After [`Self::finish`], sorted and disjoint.
    ranges: Vec<(u32, u32)>,
    negated: bool,
}

impl CharSet {
    pub fn add_class(&mut self, class: Class) {
        self.class = self.class.union(class);
    }

    pub fn add_range(&mut self, range: RangeInclusive<u32>, nocase: bool) {
        let (first, last) = (*range.start(), *range.end());
        if first < 0x80 {
            self.class.ascii |= build_range_mask(first as u8, last.min(0x7F) as u8);
        }
        if last >= 0x80 {
            self.ranges.push((first.max(0x80), last));
        }
        if nocase {
            for c in (first..=last.min(LAST_CASED)).filter_map(char::from_u32) {
                work(8);
                for other in
                    get_case_variants(c).map(u32::from).into_iter().filter(|c| !range.contains(c))
                {
                    self.add_range(other..=other, false);
                }
            }
        }
    }

    pub fn finish(mut self, negated: bool) -> Self {
        work(self.ranges.len() * 16);
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps {
                kept.1 = kept.1.max(next.1);
            }
            overlaps
        });
        Self { negated, ..self }
    }

    pub fn to_ascii_mask(&self) -> Ascii {
        if self.negated { !self.class.ascii } else { self.class.ascii }
    }

    /// The first character of each listed range outside ASCII.
    pub fn iter_range_starts(&self) -> impl Iterator<Item = char> {
        self.ranges.iter().map(|range| char::from_u32(range.0).unwrap_or('\u{FFFD}'))
    }

    pub fn contains(&self, c: char) -> bool {
        let code = u32::from(c);
        let range = self.ranges.get(self.ranges.partition_point(|range| range.1 < code));
        (range.is_some_and(|range| range.0 <= code) || self.class.contains(c)) != self.negated
    }
}

pub fn to_lowercase(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// Returns `c` in lower, upper and title case.
pub fn get_case_variants(c: char) -> [char; 3] {
    let mut upper = c.to_uppercase();
    let upper = if upper.len() == 1 { upper.next().unwrap_or(c) } else { c };
    let title = match upper {
        'Ǆ' => 'ǅ',
        'Ǉ' => 'ǈ',
        'Ǌ' => 'ǋ',
        'Ǳ' => 'ǲ',
        _ => upper,
    };
    [to_lowercase(c), upper, title]
}
