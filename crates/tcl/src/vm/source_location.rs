//! Finding the source file and line of running code.
//!
//! Values carry no source location. A frame records only which word of the command below it holds
//! its script, so a location is computed on demand by following those words outward to a procedure
//! or a file. The result does not depend on compilation or migration.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Fiber, Frame, Origin};
use crate::exception::SourceLocation;
use crate::interp::Interp;
use crate::syntax::{self, Command, Script, Token, Word, backslash};
use crate::value::Value;
use crate::value::list::Elements;

/// The maximum number of commands through which a script can be passed and still be traced to its
/// source. The bound avoids searching a deep stack at every level.
const MAX_PASS_DEPTH: usize = 32;

/// Where a script starts in a file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Anchor {
    pub file: Value,
    pub line: u32,
    /// The offsets in the script of spaces that are continued lines in the file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    joins: Vec<u32>,
}

impl Anchor {
    /// Returns the file line of `offset`, which is on `line` of the script.
    pub fn to_file_line(&self, offset: u32, line: u32) -> u32 {
        self.line
            .saturating_add(line - 1 + self.joins.partition_point(|&join| join < offset) as u32)
    }
}

/// A command that is running, as the token walker would see it.
#[derive(Clone)]
pub(crate) struct Site {
    pub script: Rc<Script>,
    /// The command's index in the script.
    pub index: usize,
    pub origin: Origin,
    pub is_program: bool,
}

impl Site {
    pub fn new(script: &Rc<Script>, position: u32, origin: &Origin) -> Option<Self> {
        let start = script.find_command_at(position)?.tokens.start;
        let index = script.commands.partition_point(|command| command.tokens.start < start);
        Some(Self {
            script: script.clone(),
            index,
            origin: origin.clone(),
            is_program: matches!(origin, Origin::Program(_)),
        })
    }

    pub fn get_command(&self) -> &Command {
        &self.script.commands[self.index]
    }

    /// Returns the script line of `offset`, which lies within this command.
    pub fn compute_line_at(&self, offset: usize) -> u32 {
        let (command, source) = (self.get_command(), self.script.source.text());
        let before = source.as_bytes().get(command.span.start as usize..offset).unwrap_or_default();
        command.line + memchr::memchr_iter(b'\n', before).count() as u32
    }

    /// Returns the offset of `body` in the script, if it is the literal word that `origin`
    /// identifies.
    pub fn find_body_offset(&self, origin: &Origin, body: &Value) -> Option<usize> {
        self.find_body(origin, body).map(|(offset, _)| offset)
    }

    /// Iterates over this command's words in reverse, each with its literal and its range in that
    /// literal. A literal after `{*}` yields a word for each element.
    fn iter_literal_words(&self) -> impl Iterator<Item = Option<(&Word, &Value, Range<usize>)>> {
        self.get_command().words.iter().rev().flat_map(|word| {
            wayfare_engine::meter::work(1);
            let tokens = &self.script.tokens[word.tokens.start as usize..word.tokens.end as usize];
            let (whole, parts) = match tokens {
                [Token::Literal(list), Token::Expand] => {
                    let text = list.text();
                    let mut elements = Elements::new(&text, "list");
                    let next = || Some(Some((word, list, elements.next_element().ok()??.range)));
                    (None, std::iter::from_fn(next).collect())
                }
                [Token::Literal(value)] => (Some(Some((word, value, 0..usize::MAX))), Vec::new()),
                _ => (Some(None), Vec::new()),
            };
            whole.into_iter().chain(parts.into_iter().rev())
        })
    }

    /// Returns the literal word of this command that has the same text as `body`.
    fn find_matching_word(&self, body: &Value) -> Option<Origin> {
        let Command { words, expands, .. } = self.get_command();
        wayfare_engine::meter::work(words.len());
        let from_end = match expands {
            false => {
                words.iter().rev().position(|word| self.script.get_literal(word) == Some(body))
            }
            true => self.iter_literal_words().position(|word| {
                word.is_some_and(|(word, literal, range)| match word.expands {
                    true => *body == literal.text()[range],
                    false => body == literal,
                })
            }),
        }?;
        Some(Origin::Word { from_end: from_end as u32, element: None })
    }

    /// Returns the offset of `body` in the script, and the offsets in `body` at which continuation
    /// lines were joined.
    fn find_body(&self, origin: &Origin, body: &Value) -> Option<(usize, Vec<u32>)> {
        let from_end = if let Origin::Word { from_end, .. } = origin { *from_end } else { 0 };
        let (word, literal, whole) = match self.get_command() {
            Command { expands: true, .. } => self.iter_literal_words().nth(from_end as usize)??,
            Command { words, .. } => {
                let word = words.iter().nth_back(from_end as usize)?;
                (word, self.script.get_literal(word)?, 0..usize::MAX)
            }
        };
        let (literal, source) = (literal.text(), self.script.source.text());
        let argument = &literal[whole.start..whole.end.min(literal.len())];
        let inner = match *origin {
            Origin::Word { element: None, .. } => 0..argument.len(),
            Origin::Word { element: Some(element), .. } => {
                let mut elements = Elements::new(argument, "list");
                std::iter::from_fn(|| elements.next_element().ok()?).nth(element as usize)?.range
            }
            Origin::Part { start } => start as usize..start as usize + body.text().len(),
            _ => return None,
        };
        let range = whole.start + inner.start..whole.start + inner.end;
        if *body != *literal.get(range.clone())? {
            return None;
        }
        let open = word.offset as usize;
        let is_braced = source.as_bytes().get(open) == Some(&b'{');
        let start = open + usize::from(is_braced || source.as_bytes().get(open) == Some(&b'"'));
        let is_verbatim = source.get(start..).is_some_and(|rest| rest.starts_with(&*literal));
        let has_joins = is_braced && !is_verbatim;
        let Some(raw) = has_joins.then(|| syntax::find_braced_range(&source, open)).flatten()
        else {
            let offset = if is_verbatim { start + range.start } else { open };
            return (is_verbatim || !word.expands).then_some((offset, Vec::new()));
        };
        let mut joins = Vec::new();
        backslash::join_lines(&source[raw.clone()], |join| joins.push(join));
        // Each line that was joined before the element is longer in the script than in the word.
        let mut start = raw.start;
        let mut copied = 0;
        for &join in joins.iter().take_while(|&&join| join < range.start) {
            start += join - copied;
            start += backslash::decode_sequence(&source[start..]).1;
            copied = join + 1;
        }
        let inside = joins
            .into_iter()
            .filter(|join| range.contains(join))
            .map(|join| (join - range.start) as u32);
        Some((start + range.start - copied, inside.collect()))
    }

    /// Returns the anchor of `body`, given this script's anchor `outer`.
    fn compute_body_anchor(&self, outer: &Anchor, origin: &Origin, body: &Value) -> Option<Anchor> {
        let (offset, mut joins) = self.find_body(origin, body)?;
        let (start, length) = (offset as u32, body.text().len() as u32);
        joins.extend(
            outer
                .joins
                .iter()
                .filter_map(|join| join.checked_sub(start))
                .filter(|&join| join < length),
        );
        joins.sort_unstable();
        Some(Anchor {
            file: outer.file.clone(),
            line: outer.to_file_line(start, self.compute_line_at(offset)),
            joins,
        })
    }
}

impl Fiber {
    /// Iterates over the commands that the first `count` frames are running, innermost first.
    pub fn iter_sites(&self, count: usize) -> impl Iterator<Item = Site> {
        let scripts = self.frames[..count].iter().rev().filter_map(|frame| match frame {
            Frame::Script(frame) => Some(frame),
            _ => None,
        });
        scripts.flat_map(|frame| {
            let walked = || Site::new(&frame.script, frame.position, &frame.origin);
            let compiled = frame.code.iter().flat_map(|code| code.iter_sites(frame));
            frame.code.is_none().then(walked).flatten().into_iter().chain(compiled)
        })
    }

    /// Returns the anchor of `body`, which has `origin` and runs on top of `sites`.
    pub fn resolve_anchor(
        &self,
        mut sites: impl Iterator<Item = Site>,
        origin: &Origin,
        body: &Value,
    ) -> Option<Anchor> {
        let (mut path, mut lookahead) = (Vec::new(), VecDeque::new());
        let mut inner = (origin.clone(), body.clone());
        let outermost = loop {
            match &inner.0 {
                Origin::Unknown => return None,
                Origin::At(anchor) => break (**anchor).clone(),
                Origin::Proc(scope) => {
                    break self.scopes.get(*scope)?.proc.as_ref()?.anchor.clone()?;
                }
                Origin::File(file) | Origin::Program(file) => {
                    break Anchor { file: file.clone(), line: 1, joins: Vec::new() };
                }
                Origin::Passed => {
                    lookahead.extend(sites.next());
                    // A script passed as an argument may also be a word of the list commands that
                    // passed it.
                    if lookahead.front()?.find_matching_word(&inner.1).is_none() {
                        lookahead.extend(sites.by_ref().take(MAX_PASS_DEPTH));
                        let has_word = |site: &Site| site.find_matching_word(&inner.1).is_some();
                        lookahead.drain(..lookahead.iter().rposition(has_word)?);
                    }
                    inner.0 = lookahead.front()?.find_matching_word(&inner.1)?;
                }
                Origin::Word { .. } | Origin::Part { .. } => {
                    let site = lookahead.pop_front().or_else(|| sites.next())?;
                    let outer = (site.origin.clone(), site.script.source.clone());
                    path.push((site, std::mem::replace(&mut inner, outer)));
                }
            }
        };
        path.iter().rev().try_fold(outermost, |outer, (site, (origin, body))| {
            site.compute_body_anchor(&outer, origin, body)
        })
    }
}

impl Interp {
    /// Returns the command that is running.
    pub(crate) fn get_innermost_site(&self) -> Option<Site> {
        self.fiber.iter_sites(self.fiber.frames.len()).next()
    }

    /// Returns the source location of `args[index]`, where `args` are the last words of the current
    /// command.
    pub(crate) fn find_argument_anchor(&self, args: &[Value], index: usize) -> Option<Anchor> {
        let body = super::Body::from_argument(args, index, super::Inlining::Never);
        self.fiber.resolve_anchor(
            self.fiber.iter_sites(self.fiber.frames.len()),
            &body.origin,
            &body.source,
        )
    }

    /// Returns the source location of `command` in the script of the frame at `index`.
    pub(super) fn find_command_location(
        &self,
        index: usize,
        command: &Command,
    ) -> Option<SourceLocation> {
        let Frame::Script(frame) = &self.fiber.frames[index] else { return None };
        let anchor = self.fiber.resolve_anchor(
            self.fiber.iter_sites(index),
            &frame.origin,
            &frame.script.source,
        )?;
        Some(SourceLocation {
            line: anchor.to_file_line(command.span.start, command.line),
            file: anchor.file,
        })
    }
}
