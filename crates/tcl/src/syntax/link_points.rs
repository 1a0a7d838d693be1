//! Finds where an `upvar` uses a variable that it has itself linked, as in `upvar 1 $name a $a b`.
//!
//! In a procedure, tclsh makes each link before it substitutes the next pair of words. That is only
//! observable at these points, so all other `upvar` commands run as ordinary commands.

use std::collections::BTreeSet;

use super::{Command, Script, Token};

/// A token before which the completed pairs of an `upvar` must be linked.
pub(crate) struct LinkPoint {
    pub position: u32,
    /// The number of the command's words on the stack.
    pub word_count: usize,
    /// The number of values of the next word above them.
    pub partial_count: usize,
}

impl Script {
    #[inline]
    pub fn get_link_point(&self, position: u32) -> Option<&LinkPoint> {
        let index = self.link_points.binary_search_by_key(&position, |point| point.position);
        self.link_points.get(index.ok()?)
    }

    pub(super) fn find_link_points(&self) -> Box<[LinkPoint]> {
        let is_candidate = |command: &&Command| {
            command.words.len() >= 5
                && command.parent.is_none()
                && !command.expands
                && self.get_literal(&command.words[0]).is_some_and(|name| name == "upvar")
        };
        let candidates = self.commands.iter().filter(is_candidate);
        candidates.filter_map(|command| self.find_link_points_in(command)).flatten().collect()
    }

    /// Returns `None` if tclsh does not compile `command`: its first argument and local names must be literal.
    fn find_link_points_in(&self, command: &Command) -> Option<Vec<LinkPoint>> {
        let first_pair_index = 2 - command.words.len() % 2;
        self.get_literal(&command.words[1])?;
        let (mut linked_names, mut points) = (BTreeSet::new(), Vec::new());
        for index in (first_pair_index..command.words.len()).step_by(2) {
            let range = &command.words[index].tokens;
            let tokens = &self.tokens[range.start as usize..range.end as usize];
            let names_link = |token: &Token| match token {
                Token::Variable { name, .. }
                | Token::Element { name, .. }
                | Token::Literal(name) => {
                    linked_names.contains(name.text().split('(').next().unwrap_or_default())
                }
                _ => false,
            };
            let first_substitution = tokens.iter().position(|it| !matches!(it, Token::Literal(_)));
            if let Some(partial_count) = first_substitution
                && tokens.iter().any(names_link)
            {
                let position = range.start + partial_count as u32;
                points.push(LinkPoint { position, word_count: index, partial_count });
            }
            linked_names.insert(self.get_literal(&command.words[index + 1])?.to_string());
        }
        Some(points)
    }
}
