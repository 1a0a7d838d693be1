//! The grammar: a pattern is branches, a branch is constraints and quantified atoms.

use std::mem;

use super::cursor::{Cursor, Flavor};
use super::token::{Parenthesis, PreviousToken, Token};
use super::{Kind, NodeId, Tree};
use crate::about::PatternFlag;
use crate::charset::{CharSet, get_case_variants};
use crate::constraint::Constraint;
use crate::{Error, MAX_NESTING, MAX_PATTERN_BYTES, Options};

pub fn parse_pattern(pattern: &str, options: Options) -> Result<Tree, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::TooComplex);
    }
    let mut cursor = Cursor::new(pattern, options)?;
    let token = cursor.read_token(PreviousToken::Opening, 0)?;
    let mut parser = Parser { cursor, token, tree: Tree::default(), depth: 0, in_lookahead: false };
    let root = parser.parse_branches(true)?;
    let Cursor { flags, options, .. } = parser.cursor;
    Ok(Tree { root, flags, nocase: options.nocase, ..parser.tree })
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    /// The next token to act on.
    token: Token,
    tree: Tree,
    depth: usize,
    in_lookahead: bool,
}

impl Parser<'_> {
    /// Reads another token and returns the one that it replaces.
    fn advance(&mut self) -> Result<Token, Error> {
        let after = match self.token {
            Token::Open(_) => PreviousToken::Opening,
            Token::Constraint(Constraint::FirstLineStart | Constraint::LineStart) => {
                PreviousToken::Caret
            }
            _ => PreviousToken::Other,
        };
        let next = self.cursor.read_token(after, self.tree.groups.len())?;
        Ok(mem::replace(&mut self.token, next))
    }

    fn parse_branches(&mut self, capturing: bool) -> Result<NodeId, Error> {
        let first = self.parse_branch(capturing)?;
        if !matches!(self.token, Token::Bar) {
            return Ok(first);
        }
        let mut branches = vec![first];
        while matches!(self.token, Token::Bar) {
            self.advance()?;
            branches.push(self.parse_branch(capturing)?);
        }
        Ok(self.tree.add_node(Kind::Choice(branches)))
    }

    fn parse_branch(&mut self, capturing: bool) -> Result<NodeId, Error> {
        let mut items = Vec::new();
        loop {
            match self.token {
                Token::End | Token::Bar => break,
                Token::Close if self.depth > 0 => break,
                _ => items.push(self.parse_item(capturing)?),
            }
        }
        if items.is_empty() {
            self.cursor.record_flag(PatternFlag::Unspecified);
        }
        Ok(self.tree.add_node(Kind::Sequence(items)))
    }

    fn parse_item(&mut self, capturing: bool) -> Result<NodeId, Error> {
        self.resolve_token()?;
        let atom = match self.advance()? {
            Token::Constraint(constraint) => return Ok(self.add_constraint(constraint)),
            Token::Open(Parenthesis::Lookahead { is_positive }) => {
                return self.parse_lookahead(is_positive);
            }
            Token::Open(Parenthesis::Capturing) if capturing => self.parse_group()?,
            Token::Open(_) => self.parse_parenthesized(true)?,
            Token::BackReference(number) => self.add_back_reference(number)?,
            Token::Code(code) => self.add_character(code),
            Token::Set(set) => self.tree.add_set(set),
            _ => return Err(Error::Quantifier),
        };
        self.parse_quantifier(atom)
    }

    /// Resolves the token at the start of an item, so that its errors are reported before those of
    /// later tokens.
    fn resolve_token(&mut self) -> Result<(), Error> {
        match self.token {
            Token::Bracket => {
                self.token = Token::Set(self.cursor.parse_bracket(self.tree.groups.len())?)
            }
            Token::Close if self.cursor.flavor == Flavor::Extended => {
                self.cursor.record_flag(PatternFlag::LoneParenthesis);
                self.token = Token::Code(')'.into());
            }
            Token::Close => return Err(Error::Parentheses),
            Token::Quantifier(..) | Token::Brace => return Err(Error::Quantifier),
            Token::BackReference(number) => drop(self.find_referenced_group(number)?),
            _ => {}
        }
        Ok(())
    }

    fn add_constraint(&mut self, constraint: Constraint) -> NodeId {
        let caret = matches!(constraint, Constraint::FirstLineStart | Constraint::LineStart);
        if caret && self.cursor.flavor == Flavor::Basic && self.depth > 0 {
            self.cursor.record_flag(PatternFlag::Unspecified);
        }
        self.tree.add_node(Kind::Constraint(constraint))
    }

    fn add_character(&mut self, code: u32) -> NodeId {
        let nocase = self.cursor.options.nocase;
        match char::from_u32(code) {
            Some(c) if !nocase || get_case_variants(c) == [c; 3] => {
                self.tree.add_node(Kind::Char(c))
            }
            _ => {
                let mut set = CharSet::default();
                set.add_range(code..=code, nocase);
                self.tree.add_set(set.finish(false))
            }
        }
    }

    fn parse_parenthesized(&mut self, capturing: bool) -> Result<NodeId, Error> {
        if self.depth == MAX_NESTING {
            return Err(Error::TooComplex);
        }
        self.depth += 1;
        let inner = self.parse_branches(capturing)?;
        self.depth -= 1;
        if matches!(self.advance()?, Token::Close) { Ok(inner) } else { Err(Error::Parentheses) }
    }

    fn parse_group(&mut self) -> Result<NodeId, Error> {
        self.tree.groups.push(None);
        let number = self.tree.groups.len();
        let inner = self.parse_parenthesized(true)?;
        let group = self.tree.add_node(Kind::Group { number, inner });
        self.tree.groups[number - 1] = Some(group);
        Ok(group)
    }

    /// Parentheses right inside a lookahead don't count as groups. Those nested deeper do in tclsh,
    /// though they never capture, and scripts depend on the numbering.
    fn parse_lookahead(&mut self, is_positive: bool) -> Result<NodeId, Error> {
        self.cursor.record_flag(PatternFlag::Lookahead);
        let outer = mem::replace(&mut self.in_lookahead, true);
        let inner = self.parse_parenthesized(false)?;
        self.in_lookahead = outer;
        self.tree.lookaheads.push(inner);
        Ok(self
            .tree
            .add_node(Kind::Lookahead { index: self.tree.lookaheads.len() - 1, is_positive }))
    }

    fn find_referenced_group(&self, number: usize) -> Result<NodeId, Error> {
        let group = self.tree.groups.get(number - 1).copied().flatten();
        group.filter(|_| !self.in_lookahead).ok_or(Error::BackReference)
    }

    fn add_back_reference(&mut self, number: usize) -> Result<NodeId, Error> {
        self.cursor.record_flag(PatternFlag::BackReference);
        let group = self.find_referenced_group(number)?;
        Ok(self.tree.add_node(Kind::BackReference { number, group }))
    }

    fn parse_quantifier(&mut self, inner: NodeId) -> Result<NodeId, Error> {
        let (bound, preference) = match self.token {
            Token::Quantifier(bound, preference) => (bound, Some(preference)),
            Token::Brace => self.cursor.parse_bound()?,
            _ => return Ok(inner),
        };
        self.advance()?;
        if bound.max != Some(0) {
            return Ok(self.tree.add_node(Kind::Repeat { inner, bound, preference }));
        }
        if let Kind::Group { number, .. } = *self.tree.get_kind(inner) {
            self.tree.groups[number - 1] = None;
        }
        Ok(self.tree.add_node(Kind::Sequence(Vec::new())))
    }
}
