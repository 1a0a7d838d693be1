//! Version numbers, and the requirements that they may satisfy.

use std::cmp::Ordering;

use wayfare_engine::meter;

use crate::exception::{Result, bail};
use crate::value::Value;

/// `1.2b3` is 1, 2, beta, 3. Trailing zeros make no difference.
#[derive(Clone, Debug)]
pub(super) struct Version(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Alpha,
    Beta,
    /// The count of digits and the digits, without leading zeros. That orders numbers of any size.
    Number(usize, String),
}

const ZERO: &Part = &Part::Number(0, String::new());

impl Version {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut is_valid = text.matches(['a', 'b']).count() < 2
            && text.ends_with(|last: char| last.is_ascii_digit());
        for segment in text.split_inclusive(['.', 'a', 'b']) {
            meter::reserve(size_of::<Part>() + segment.len());
            let digits = segment.strip_suffix(['.', 'a', 'b']).unwrap_or(segment);
            is_valid &= !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
            let significant = digits.trim_start_matches('0');
            parts.push(Part::Number(significant.len(), significant.into()));
            match &segment[digits.len()..] {
                "a" => parts.push(Part::Alpha),
                "b" => parts.push(Part::Beta),
                _ => {}
            }
        }
        if !is_valid {
            bail!(["TCL", "VALUE", "VERSION"], "expected version number but got \"{text}\"");
        }
        Ok(Self(parts))
    }

    pub fn from_value(value: &Value) -> Result<Self> {
        Self::parse(&value.text())
    }

    pub fn is_stable(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Number(..)))
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let order = |at| self.0.get(at).unwrap_or(ZERO).cmp(other.0.get(at).unwrap_or(ZERO));
        (0..self.0.len().max(other.0.len()))
            .map(order)
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }

    /// Returns whether `self` is `other` or later. Alphas and betas of `other` count as equal to
    /// it.
    fn is_at_least(&self, other: &Self) -> bool {
        self.compare(&Self([&other.0[..], &[Part::Alpha]].concat())).is_ge()
    }

    /// Returns whether `requirements` is empty or the version satisfies one of them.
    pub fn satisfies(&self, requirements: &[Requirement]) -> bool {
        let meets = |requirement: &Requirement| match requirement {
            Requirement::SameMajor(minimum) => {
                self.is_at_least(minimum) && self.0.first() == minimum.0.first()
            }
            Requirement::AtLeast(minimum) => self.is_at_least(minimum),
            Requirement::Between(minimum, limit) if minimum.compare(limit).is_eq() => {
                self.compare(minimum).is_eq()
            }
            Requirement::Between(minimum, limit) => {
                self.is_at_least(minimum) && !self.is_at_least(limit)
            }
        };
        requirements.is_empty() || requirements.iter().any(meets)
    }
}

pub(super) enum Requirement {
    SameMajor(Version),
    AtLeast(Version),
    Between(Version, Version),
}

impl Requirement {
    pub fn parse_all(words: &[Value]) -> Result<Vec<Self>> {
        words.iter().map(|word| Self::parse(&word.text())).collect()
    }

    fn parse(text: &str) -> Result<Self> {
        Ok(match text.split_once('-') {
            None => Self::SameMajor(Version::parse(text)?),
            Some((_, limit)) if limit.contains('-') => {
                bail!(
                    ["TCL", "VALUE", "VERSIONRANGE"],
                    "expected versionMin-versionMax but got \"{text}\""
                )
            }
            Some((minimum, "")) => Self::AtLeast(Version::parse(minimum)?),
            Some((minimum, limit)) => {
                Self::Between(Version::parse(minimum)?, Version::parse(limit)?)
            }
        })
    }
}
