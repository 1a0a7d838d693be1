//! Divides a match among the groups, from the outside in and from left to right.
//!
//! Every function here receives text that the automaton has accepted for its part. So a piece with
//! one possible end must end there, and most pieces need at most one short scan. Only a
//! back-reference can reject such text, in which case the next best division is tried.

use foldhash::{HashSet, HashSetExt};
use wayfare_engine::meter::work;

use crate::Group;
use crate::charset::to_lowercase;
use crate::dfa::ScanMode;
use crate::plan::{Part, Piece, Shape};
use crate::scan::{Scanner, break_if};
use crate::syntax::Bound;

pub struct Dissector<'a> {
    pub scanner: Scanner<'a>,
    pub groups: &'a mut [Group],
    pub nocase: bool,
}

impl Dissector<'_> {
    /// Records the groups inside `part`. If a back-reference fails, it leaves them unset.
    pub fn dissect_part(&mut self, part: &Part, start: usize, end: usize) -> bool {
        work(8);
        let is_match = match &part.shape {
            Shape::Opaque => true,
            Shape::Group { number, inner } => {
                self.groups[*number] = Some(start..end);
                self.dissect_part(inner, start, end)
            }
            Shape::BackReference { number, bound } => {
                self.matches_back_reference(*number, *bound, start, end)
            }
            Shape::Sequence(pieces) if part.fallible => self.backtrack_sequence(pieces, start, end),
            Shape::Sequence(pieces) => self.dissect_sequence(pieces, start, end),
            Shape::Choice(branches) => branches.iter().any(|branch| {
                self.scanner.find_best_end(branch.span, true, start, (end, end)).is_some()
                    && self.dissect_part(branch, start, end)
            }),
            Shape::Loop { body, bound } => self.dissect_loop(body, *bound, start, end),
        };
        if !is_match {
            self.clear_groups(part);
        }
        is_match
    }

    fn clear_groups(&mut self, part: &Part) {
        work(part.groups.len());
        self.groups[part.groups.clone()].fill(None);
    }

    fn dissect_sequence(&mut self, pieces: &[Piece], mut start: usize, end: usize) -> bool {
        pieces.iter().all(|piece| {
            let mut best = start;
            self.visit_splits(piece, start, end, |split| {
                best = split;
                !piece.part.shortest
            });
            self.dissect_part(&piece.part, std::mem::replace(&mut start, best), best)
        })
    }

    /// Like [`Self::dissect_sequence`], but backtracks to another split when a back-reference
    /// fails.
    fn backtrack_sequence(&mut self, pieces: &[Piece], start: usize, end: usize) -> bool {
        // For each piece so far: where it starts, and its untried ends with the best one last.
        let mut choices = vec![(start, self.list_splits(&pieces[0], start, end))];
        while let Some(index) = choices.len().checked_sub(1) {
            let (from, untried) = &mut choices[index];
            let part = &pieces[index].part;
            self.clear_groups(part);
            match untried.pop() {
                None => drop(choices.pop()),
                Some(split) if self.dissect_part(part, *from, split) => match pieces.get(index + 1)
                {
                    Some(next) => choices.push((split, self.list_splits(next, split, end))),
                    None => return true,
                },
                Some(_) => {}
            }
        }
        false
    }

    fn list_splits(&self, piece: &Piece, start: usize, end: usize) -> Vec<usize> {
        let mut splits = Vec::new();
        self.visit_splits(piece, start, end, |split| {
            splits.push(split);
            false
        });
        if !piece.part.shortest {
            splits.reverse();
        }
        splits
    }

    /// Calls `accept` with each offset where `piece` can end and the rest begin, in descending
    /// order, until it returns true.
    fn visit_splits(
        &self,
        piece: &Piece,
        start: usize,
        end: usize,
        mut accept: impl FnMut(usize) -> bool,
    ) {
        let text = self.scanner.subject.text;
        if let Some(width) = piece.part.width {
            accept(start + text[start..].chars().take(width).map(measure_char).sum::<usize>());
            return;
        }
        if let Some(width) = piece.rest_properties.width {
            accept(self.find_offset_before(end, width));
            return;
        }
        let mut ends = Positions::default();
        self.scanner.visit_match_ends(piece.part.span, ScanMode::Anchored, start, end, |at| {
            let next = text.as_bytes()[at..end].first().filter(|byte| byte.is_ascii());
            if next.is_none_or(|byte| piece.rest_properties.first >> byte & 1 != 0) {
                ends.push(at);
            }
            break_if(false)
        });
        match ends.first {
            Some(only) if ends.later.is_empty() => drop(accept(only)),
            Some(first) => {
                self.scanner.visit_match_starts(piece.rest, end, first, |at| {
                    break_if(ends.contains(at) && accept(at))
                });
            }
            None => {}
        }
    }

    /// The position `width` characters before `end`.
    fn find_offset_before(&self, end: usize, width: usize) -> usize {
        let before = self.scanner.subject.text[..end].chars().rev();
        end - before.take(width).map(measure_char).sum::<usize>()
    }

    /// Splits `start..end` into iterations of `body`, each as long or short as `body` prefers.
    fn dissect_loop(&mut self, body: &Part, bound: Bound, start: usize, end: usize) -> bool {
        if start == end && bound.min == 0 {
            return true;
        }
        match body.width {
            _ if bound.max == Some(1) => self.dissect_part(body, start, end),
            Some(width) if !body.fallible => {
                self.dissect_part(body, self.find_offset_before(end, width), end)
            }
            _ => self.search_iterations(body, bound, start, end),
        }
    }

    fn search_iterations(&mut self, body: &Part, bound: Bound, start: usize, end: usize) -> bool {
        // Offsets from which `end` is unreachable, with the iteration count where `bound` makes it
        // relevant.
        let mut failed_states = HashSet::new();
        let state_key = |at, done: usize| (at, done.min(bound.max.unwrap_or(bound.min)));
        let mut starts = Vec::new();
        let (mut from, mut rejected) = (start, None);
        loop {
            let count = starts.len() + 1;
            // An iteration may be empty only if too little text remains for the required
            // iterations.
            let required = bound.min.saturating_sub(count);
            let remaining = self.scanner.subject.text[from..end].chars().take(required + 1).count();
            let low = if bound.max == Some(count) {
                end
            } else {
                from + usize::from(remaining > required)
            };
            let allowed =
                rejected.map_or((low, end), |at| narrow_range((low, end), at, body.shortest));
            let Some(to) = self.scanner.find_best_end(body.span, body.shortest, from, allowed)
            else {
                failed_states.insert(state_key(from, count - 1));
                let Some(earlier) = starts.pop() else { return false };
                (from, rejected) = (earlier, Some(from));
                continue;
            };
            let is_infeasible = if to == end {
                required > 0
            } else {
                failed_states.contains(&state_key(to, count))
            };
            self.clear_groups(body);
            if is_infeasible || ((body.fallible || to == end) && !self.dissect_part(body, from, to))
            {
                rejected = Some(to);
            } else if to == end {
                return true;
            } else {
                starts.push(from);
                (from, rejected) = (to, None);
            }
        }
    }

    /// Whether the text is what group `number` matched, repeated within `bound`.
    fn matches_back_reference(
        &self,
        number: usize,
        bound: Bound,
        start: usize,
        end: usize,
    ) -> bool {
        let Some(group) = self.groups[number].clone() else { return false };
        let text = self.scanner.subject.text;
        let (captured, mut rest) = (&text[group], &text[start..end]);
        if captured.is_empty() {
            return rest.is_empty();
        }
        let mut count = 0;
        while !rest.is_empty() {
            let Some(after) = self.strip_prefix(rest, captured) else { return false };
            (rest, count) = (after, count + 1);
        }
        bound.contains(count)
    }

    fn strip_prefix<'t>(&self, text: &'t str, prefix: &str) -> Option<&'t str> {
        if !self.nocase {
            work(1 + prefix.len().min(text.len()) / 8);
            return text.strip_prefix(prefix);
        }
        let mut chars = text.chars();
        let same = prefix.chars().all(|expected| {
            work(4);
            chars.next().is_some_and(|c| to_lowercase(c) == to_lowercase(expected))
        });
        same.then_some(chars.as_str())
    }
}

fn measure_char(c: char) -> usize {
    work(1);
    c.len_utf8()
}

/// The ends in `low..=high` that are left to try once `rejected` and all better ones have failed.
pub fn narrow_range(
    (low, high): (usize, usize),
    rejected: usize,
    shortest: bool,
) -> (usize, usize) {
    match rejected.checked_sub(1) {
        _ if shortest => (rejected + 1, high),
        Some(before) => (low, before),
        None => (1, 0),
    }
}

/// A set of positions that are added in ascending order. A single position needs no allocation.
#[derive(Default)]
struct Positions {
    first: Option<usize>,
    /// A bit for each position from `first` on.
    later: Vec<u64>,
}

impl Positions {
    fn push(&mut self, at: usize) {
        let offset = at - *self.first.get_or_insert(at);
        if offset > 0 {
            self.later.resize(offset / 64 + 1, 0);
            self.later[offset / 64] |= 1 << (offset % 64);
        }
    }

    fn contains(&self, at: usize) -> bool {
        let Some(offset) = self.first.and_then(|first| at.checked_sub(first)) else { return false };
        offset == 0
            || self.later.get(offset / 64).is_some_and(|word| word >> (offset % 64) & 1 != 0)
    }
}
