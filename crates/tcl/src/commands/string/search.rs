//! String search: `first`, `last`, `map`, `wordstart` and `wordend`.

use memchr::memmem;
use wayfare_engine::meter;

use crate::exception::{Result, bail};
use crate::unicode::{is_word, to_lower};
use crate::value::{Form, Index, Value, Writer};

pub(super) fn run_first(args: &[Value]) -> Result<Value> {
    let from = args.get(2).map_or(Ok(Index::FromStart(0)), Value::as_index)?;
    Ok(find_needle(args, from, Index::FromEnd(0), |haystack, needle| {
        let found = match needle {
            [byte] => memchr::memchr(*byte, haystack),
            _ => memmem::find(haystack, needle),
        };
        meter::work((found.unwrap_or(haystack.len()) + needle.len()) / 8);
        found
    }))
}

pub(super) fn run_last(args: &[Value]) -> Result<Value> {
    let to = args.get(2).map_or(Ok(Index::FromEnd(0)), Value::as_index)?;
    Ok(find_needle(args, Index::FromStart(0), to, |haystack, needle| {
        let found = memmem::rfind(haystack, needle);
        meter::work((haystack.len() - found.unwrap_or(0) + needle.len()) / 8);
        found
    }))
}

/// Returns the index at which `find` locates the needle between `from` and `to` in the haystack, or
/// -1.
fn find_needle(
    args: &[Value],
    from: Index,
    to: Index,
    find: impl FnOnce(&[u8], &[u8]) -> Option<usize>,
) -> Value {
    let (needle, haystack) = (&args[0], &args[1]);
    let range = from.resolve_range(to, haystack.char_count());
    let is_bytes = || needle.form() == Form::Bytes || needle.text().chars().all(|c| c <= '\u{ff}');
    let found = if needle.is_empty() {
        None
    } else if haystack.form() == Form::Bytes && is_bytes() {
        let start = range.start;
        find(&haystack.as_bytes()[range], &needle.as_bytes()).map(|offset| start + offset)
    } else {
        let (start, end) =
            (haystack.to_byte_offset(range.start), haystack.to_byte_offset(range.end));
        find(&haystack.text().as_bytes()[start..end], needle.text().as_bytes())
            .map(|offset| haystack.to_char_index(start + offset))
    };
    found.map_or(Value::from(-1), Value::from)
}

pub(super) fn run_map(args: &[Value]) -> Result<Value> {
    let (nocase, mapping, subject) = super::parse_nocase_arguments(args)?;
    let (pairs, []) = mapping.as_list()?.as_chunks::<2>() else {
        bail!(["TCL", "OPERATION", "MAP", "UNBALANCED"], "char map list unbalanced")
    };
    let keys = Keys::new(pairs, nocase);
    let text = subject.text();
    let (mut out, mut copied, mut at) = (Writer::default(), 0, 0);
    while let Some(skipped) = keys.find_next_candidate(&text.as_bytes()[at..]) {
        at += skipped;
        let Some((length, replacement)) = text.get(at..).and_then(|rest| keys.match_prefix(rest))
        else {
            at += 1;
            continue;
        };
        if copied == 0 {
            out.reserve(text.len());
        }
        super::append_within_limit(&mut out, &text[copied..at])?;
        super::append_within_limit(&mut out, &replacement.text())?;
        at += length;
        copied = at;
    }
    if copied == 0 {
        return Ok(subject.clone());
    }
    super::append_within_limit(&mut out, &text[copied..])?;
    Ok(out.finish())
}

/// The keys of a mapping, with a table of their first bytes for skipping other text quickly.
struct Keys<'a> {
    pairs: &'a [[Value; 2]],
    nocase: bool,
    /// For each byte: 0 if no key starts with it, and otherwise 1 plus the number of pairs to skip.
    first_byte_table: [u8; 256],
}

impl<'a> Keys<'a> {
    fn new(pairs: &'a [[Value; 2]], nocase: bool) -> Self {
        meter::work(pairs.len());
        let mut first_byte_table = [u8::from(nocase); 256];
        for (position, [key, _]) in pairs.iter().enumerate().rev().filter(|_| !nocase) {
            if let Some(first) = key.text().bytes().next() {
                first_byte_table[usize::from(first)] =
                    u8::try_from(position + 1).unwrap_or(u8::MAX);
            }
        }
        Self { pairs, nocase, first_byte_table }
    }

    fn find_next_candidate(&self, text: &[u8]) -> Option<usize> {
        let found = text.iter().position(|&byte| self.first_byte_table[usize::from(byte)] != 0);
        meter::work(found.unwrap_or(text.len()) / 4);
        found
    }

    /// Returns the matched length and the replacement of the first key that is a prefix of `text`.
    fn match_prefix(&self, text: &str) -> Option<(usize, &'a Value)> {
        meter::work(self.pairs.len());
        let skipped =
            self.first_byte_table[usize::from(*text.as_bytes().first()?)].checked_sub(1)?;
        for [key, replacement] in &self.pairs[skipped.into()..] {
            let key = key.text();
            let length = match (key.as_bytes(), text.as_bytes()) {
                _ if self.nocase => match_prefix_nocase(text, &key).filter(|&length| length > 0),
                ([key_byte], [text_byte, ..]) => (key_byte == text_byte).then_some(1),
                ([first, second, ..], [one, two, ..]) if (first, second) == (one, two) => {
                    meter::work(key.len() / 16);
                    (key.len() == 2 || text.starts_with(&*key)).then_some(key.len())
                }
                _ => None,
            };
            if let Some(length) = length {
                return Some((length, replacement));
            }
        }
        None
    }
}

/// Returns the byte length of the start of `text` that equals `prefix`, ignoring case.
fn match_prefix_nocase(text: &str, prefix: &str) -> Option<usize> {
    let mut rest = text.chars();
    let mut expected = prefix.chars().inspect(|_| meter::work(1)).map(to_lower);
    expected.all(|c| rest.next().map(to_lower) == Some(c)).then(|| text.len() - rest.as_str().len())
}

pub(super) fn run_wordstart(args: &[Value]) -> Result<Value> {
    let (text, length) = (args[0].text(), args[0].char_count());
    let end = Index::FromStart(0).resolve_range(args[1].as_index()?, length).end;
    let word = measure_word(text[..args[0].to_byte_offset(end)].chars().rev());
    Ok(end.saturating_sub(word).into())
}

pub(super) fn run_wordend(args: &[Value]) -> Result<Value> {
    let (text, length) = (args[0].text(), args[0].char_count());
    let start = args[1].as_index()?.resolve_range(Index::FromEnd(0), length).start;
    let word = measure_word(text[args[0].to_byte_offset(start)..].chars());
    Ok((start + word).min(length).into())
}

/// Returns the length of the leading word of `characters`. A non-word character counts as a word of
/// length 1.
fn measure_word(characters: impl Iterator<Item = char>) -> usize {
    characters.inspect(|_| meter::work(1)).take_while(|&c| is_word(c)).count().max(1)
}
