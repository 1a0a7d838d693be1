//! The glob patterns of `string match`: `*`, `?`, `[a-z]` and `\x`.
//!
//! Everything but `*` matches exactly one character. So after a mismatch it suffices to extend the
//! latest `*` by one character, and the worst case is the pattern length times the text length.

use std::str::Chars;

use wayfare_engine::meter;

use crate::unicode::to_lower;

/// Returns whether all of `text` matches `pattern`.
pub(crate) fn glob_matches(pattern: &str, text: &str, nocase: bool) -> bool {
    if nocase {
        match_pattern(pattern.chars(), text.chars(), to_lower, false)
    } else {
        match_pattern(pattern.chars(), text.chars(), |character| character, true)
    }
}

/// Returns whether `pattern` matches only itself.
pub(crate) fn is_literal(pattern: &str) -> bool {
    !pattern.bytes().any(is_special)
}

const fn is_special(byte: u8) -> bool {
    matches!(byte, b'*' | b'?' | b'[' | b'\\')
}

fn match_pattern(
    mut pattern: Chars<'_>,
    mut text: Chars<'_>,
    fold: impl Fn(char) -> char,
    can_skip: bool,
) -> bool {
    let mut after_star = None;
    loop {
        let (pattern_left, text_left) = (pattern.as_str().len(), text.as_str().len());
        let outcome = match_to_star(&mut pattern, &mut text, &fold);
        meter::work(1 + pattern_left - pattern.as_str().len() + text_left - text.as_str().len());
        match (outcome, &mut after_star) {
            (SegmentResult::End, _) => return true,
            (SegmentResult::Star, _) if pattern.as_str().is_empty() => return true,
            (SegmentResult::Star, _) => after_star = Some((pattern.clone(), text.clone())),
            (SegmentResult::Mismatch, None) => return false,
            (SegmentResult::Mismatch, Some((rest, start))) => {
                if start.next().is_none() || can_skip && !skip_to_candidate(rest.as_str(), start) {
                    return false;
                }
                (pattern, text) = (rest.clone(), start.clone());
            }
        }
    }
}

/// Moves `text` to where the pattern's first character next occurs, if that is an ordinary one.
fn skip_to_candidate(pattern: &str, text: &mut Chars<'_>) -> bool {
    let Some(first) = pattern.bytes().next().filter(|&byte| !is_special(byte)) else { return true };
    let rest = text.as_str();
    let found = memchr::memchr(first, rest.as_bytes());
    meter::work(found.unwrap_or(rest.len()) / 16);
    found.map(|offset| *text = rest[offset..].chars()).is_some()
}

enum SegmentResult {
    Star,
    End,
    Mismatch,
}

#[inline]
fn match_to_star(
    pattern: &mut Chars<'_>,
    text: &mut Chars<'_>,
    fold: &impl Fn(char) -> char,
) -> SegmentResult {
    loop {
        let expected = pattern.next();
        if expected == Some('*') {
            return SegmentResult::Star;
        }
        let is_match = match (expected, text.next().map(fold)) {
            (None, None) => return SegmentResult::End,
            (None, _) | (_, None) => false,
            (Some('?'), _) => true,
            (Some('['), Some(found)) => match_char_set(pattern, found, fold).is_some(),
            (Some('\\'), found) => pattern.next().map(fold) == found,
            (Some(expected), Some(found)) => fold(expected) == found,
        };
        if !is_match {
            return SegmentResult::Mismatch;
        }
    }
}

/// Matches `found` against the set that starts after a `[`. A range may be reversed, and the `]`
/// may be missing.
fn match_char_set(
    pattern: &mut Chars<'_>,
    found: char,
    fold: &impl Fn(char) -> char,
) -> Option<()> {
    loop {
        let first = fold(pattern.next().filter(|&character| character != ']')?);
        let last = if pattern.as_str().starts_with('-') { fold(pattern.nth(1)?) } else { first };
        if (first.min(last)..=first.max(last)).contains(&found) {
            pattern.find(|&character| character == ']');
            return Some(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_stars_do_not_multiply_the_work() {
        let (pattern, text) = ("*a".repeat(200), "a".repeat(2000));
        assert!(glob_matches(&pattern, &text, false));
        assert!(!glob_matches(&(pattern + "*b"), &text, true));
    }
}
