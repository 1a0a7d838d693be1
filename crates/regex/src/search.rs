//! Finds the bounds of the match: a scan forwards for its end, then one backwards for its start.

use std::ops::Range;

use crate::constraint::Constraint;
use crate::dfa::ScanMode;
use crate::dissect::{Dissector, narrow_range};
use crate::literal::Literal;
use crate::nfa::Builder;
use crate::plan::Part;
use crate::scan::{Automata, Scanner, Subject, break_if};
use crate::syntax::{Kind, NodeId, Tree};
use crate::{Error, Group};

pub struct Program {
    pub automata: Automata,
    pub root: Part,
    /// Matches can start only where the text does.
    anchored: bool,
    groups: usize,
    nocase: bool,
}

impl Program {
    pub fn new(tree: Tree) -> Result<Self, Error> {
        let mut builder = Builder::new(&tree);
        let root = builder.plan_detached(tree.root)?;
        let mut nfa = builder.finish()?;
        let anchored = is_anchored(&tree, tree.root);
        let prefix = if anchored { None } else { Literal::from_prefix(&tree) };
        nfa.sets = tree.sets;
        let automata = Automata::new(nfa, prefix);
        Ok(Self { automata, root, anchored, groups: tree.groups.len(), nocase: tree.nocase })
    }

    pub fn is_match(&self, subject: Subject) -> bool {
        if self.root.fallible {
            return self.find(subject).is_some();
        }
        self.find_end(self.create_scanner(subject), 0, true).is_some()
    }

    pub fn find(&self, subject: Subject) -> Option<Range<usize>> {
        if self.root.fallible {
            return self.find_captures(subject, &mut vec![None; self.groups + 1]);
        }
        self.find_candidate(self.create_scanner(subject), 0)
    }

    /// Returns the match, and fills in `groups` from index 1 on.
    pub fn find_captures(&self, subject: Subject, groups: &mut [Group]) -> Option<Range<usize>> {
        let scanner = self.create_scanner(subject);
        let mut dissector = Dissector { scanner, groups, nocase: self.nocase };
        let mut from = 0;
        // Without back-references, the first candidate is always the match.
        loop {
            let Range { start, end } = self.find_candidate(scanner, from)?;
            let (mut next, mut allowed) = (Some(end), (start, subject.text.len()));
            while let Some(end) = next {
                if dissector.dissect_part(&self.root, start, end) {
                    return Some(start..end);
                }
                allowed = narrow_range(allowed, end, self.root.shortest);
                next = scanner.find_best_end(self.root.span, self.root.shortest, start, allowed);
            }
            from =
                start + subject.text[start..].chars().next().filter(|_| !self.anchored)?.len_utf8();
        }
    }

    fn create_scanner<'a>(&'a self, subject: Subject<'a>) -> Scanner<'a> {
        Scanner { automata: &self.automata, subject }
    }

    /// Returns the best match at or after `from`, without checking back-references.
    fn find_candidate(&self, scanner: Scanner, from: usize) -> Option<Range<usize>> {
        let end = self.find_end(scanner, from, self.anchored && self.root.shortest)?;
        let mut start = from;
        if !self.anchored {
            scanner.visit_match_starts(self.root.span, end, from, |earlier| {
                start = earlier;
                break_if(false)
            });
        }
        Some(start..end)
    }

    fn find_end(&self, scanner: Scanner, from: usize, stop_at_first: bool) -> Option<usize> {
        let mode = match self.root.shortest {
            _ if self.anchored => ScanMode::Anchored,
            true => ScanMode::Shortest,
            false => ScanMode::Longest,
        };
        let mut last = None;
        scanner.visit_match_ends(self.root.span, mode, from, scanner.subject.text.len(), |end| {
            last = Some(end);
            break_if(stop_at_first)
        });
        last
    }
}

fn is_anchored(tree: &Tree, node: NodeId) -> bool {
    match tree.get_kind(node) {
        Kind::Constraint(Constraint::TextStart | Constraint::FirstLineStart) => true,
        Kind::Group { inner, .. } => is_anchored(tree, *inner),
        Kind::Sequence(items) => items.first().is_some_and(|first| is_anchored(tree, *first)),
        Kind::Choice(branches) => branches.iter().all(|branch| is_anchored(tree, *branch)),
        _ => false,
    }
}
