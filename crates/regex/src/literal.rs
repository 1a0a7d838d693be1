//! Plain text in a pattern, which `memchr` finds many bytes at a time.

use std::ops::Range;

use memchr::memmem::Finder;
use wayfare_engine::meter::work;

use crate::syntax::{Kind, NodeId, Tree};

/// How much text is searched between two reports to the meter.
const WINDOW_BYTES: usize = 1 << 18;
/// A search covers about this many bytes in the time that an automaton takes for one.
const BYTES_PER_STEP: usize = 8;

pub struct Literal(Finder<'static>);

impl Literal {
    /// Returns the literal that equals the whole pattern, if the pattern is plain text.
    pub fn from_whole_pattern(tree: &Tree) -> Option<Self> {
        let plain = |kind: &Kind| matches!(kind, Kind::Char(_) | Kind::Sequence(_));
        tree.nodes.iter().all(|node| plain(&node.kind)).then(|| Self::from_prefix(tree))?
    }

    /// The text that every match starts with, if there is any.
    pub fn from_prefix(tree: &Tree) -> Option<Self> {
        let mut text = String::new();
        push_prefix(tree, tree.root, &mut text);
        (!text.is_empty()).then(|| Self(Finder::new(&text).into_owned()))
    }

    pub fn find(&self, text: &str, mut from: usize) -> Option<Range<usize>> {
        let length = self.0.needle().len();
        while from + length <= text.len() {
            let window = &text.as_bytes()[from..text.len().min(from + WINDOW_BYTES + length)];
            let found = self.0.find(window);
            work(found.map_or(window.len(), |at| at + length) / BYTES_PER_STEP);
            if let Some(at) = found {
                return Some(from + at..from + at + length);
            }
            from += WINDOW_BYTES;
        }
        None
    }
}

/// Appends the prefix of every match of `node` to `text`. Returns whether the prefix is the entire
/// match.
fn push_prefix(tree: &Tree, node: NodeId, text: &mut String) -> bool {
    match tree.get_kind(node) {
        Kind::Char(c) => {
            text.push(*c);
            true
        }
        Kind::Constraint(_) | Kind::Lookahead { .. } => true,
        Kind::Group { inner, .. } => push_prefix(tree, *inner, text),
        Kind::Sequence(items) => items.iter().all(|item| push_prefix(tree, *item, text)),
        Kind::Repeat { inner, bound, .. } if bound.min > 0 => {
            push_prefix(tree, *inner, text);
            false
        }
        _ => false,
    }
}
