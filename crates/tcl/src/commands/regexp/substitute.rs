//! `regsub`.

use wayfare_engine::meter;

use super::{Pattern, Switches, compute_next_search_offset};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::value::{Value, Writer};

pub const USAGE: &str = "?-option ...? exp string subSpec ?varName?";
const SWITCHES: &[&str] =
    &["-all", "-nocase", "-expanded", "-line", "-linestop", "-lineanchor", "-start", "--"];

/// A segment of a replacement template.
enum Segment<'a> {
    Text(&'a str),
    Group(usize),
}

pub fn run_regsub(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (switches, args) = Switches::parse(args, SWITCHES)?;
    let ([source, subject, template] | [source, subject, template, _]) = args else {
        return Err(Exception::usage(USAGE));
    };
    let pattern = interp.patterns.compile(source, switches.options)?;
    let (text, template, start) =
        (subject.text(), template.text(), switches.compute_start_offset(subject));
    // For this one form tclsh maps plain text, which inserts before each character but not at the end.
    let maps = switches.all && source.is_empty() && start == 0 && !template.contains(['&', '\\']);
    let starts = start..text.len() + usize::from(!maps);
    let max_count = if switches.all { usize::MAX } else { 1 };
    let (count, replaced) =
        replace_matches(&pattern, &text, &parse_template(&template), starts, max_count);
    let result = if count == 0 { subject.clone() } else { replaced };
    match args.get(3) {
        Some(name) => interp.assign_named_var(name, result).map(|()| count.into()),
        None => Ok(result),
    }
}

/// Replaces up to `max_count` matches, searching from offsets in `starts`. Returns the count and
/// the new text, which is empty if the count is 0.
fn replace_matches(
    pattern: &Pattern,
    text: &str,
    segments: &[Segment<'_>],
    mut starts: std::ops::Range<usize>,
    max_count: usize,
) -> (usize, Value) {
    let required_groups =
        |segment: &Segment<'_>| if let Segment::Group(number) = segment { number + 1 } else { 0 };
    let group_count = segments.iter().map(required_groups).max().unwrap_or(0);
    let (mut result, mut groups, mut count, mut copied) = (Writer::default(), Vec::new(), 0, 0);
    let mut push = |fragment: &str| {
        meter::work(1);
        result.push_str(fragment);
    };
    while count < max_count
        && !starts.is_empty()
        && let Some(whole) = pattern.find_next_match(text, starts.start, group_count, &mut groups)
    {
        push(&text[copied..whole.start]);
        for segment in segments {
            push(match *segment {
                Segment::Text(segment) => segment,
                Segment::Group(number) => {
                    &text[groups.get(number).cloned().flatten().unwrap_or(0..0)]
                }
            });
        }
        (count, copied, starts.start) =
            (count + 1, whole.end, compute_next_search_offset(text, &whole));
    }
    if count > 0 {
        push(&text[copied..]);
    }
    (count, result.finish())
}

/// Parses `&` and `\0` to `\9` in `template`. A backslash also escapes `&` and itself, and is
/// otherwise literal.
fn parse_template(mut template: &str) -> Vec<Segment<'_>> {
    let mut segments = Vec::new();
    while !template.is_empty() {
        let (segment, length) = match template.as_bytes() {
            [b'&', ..] => (Segment::Group(0), 1),
            [b'\\', digit @ b'0'..=b'9', ..] => (Segment::Group((digit - b'0').into()), 2),
            [b'\\', b'&' | b'\\', ..] => (Segment::Text(&template[1..2]), 2),
            bytes => {
                let length =
                    memchr::memchr2(b'&', b'\\', &bytes[1..]).map_or(bytes.len(), |at| at + 1);
                (Segment::Text(&template[..length]), length)
            }
        };
        meter::work(8 + length / 8);
        segments.push(segment);
        template = &template[length..];
    }
    segments
}
