//! Parsed scripts and expressions.
//!
//! Parsing gives a flat list of [`Token`]s in the order of evaluation. Running them needs only a
//! position and a stack of the values computed so far:
//!
//! ```text
//! puts "a$b[c]"      Begin  "puts"  "a"  $b  Begin  "c"  Invoke  Concat(3)  Invoke
//! ```
//!
//! Both follow from Tcl's syntax alone, which is why an image can store them and stay valid
//! whatever becomes of the compiler.

pub(crate) mod backslash;
mod expression;
mod link_points;
mod parser;

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub(crate) use link_points::LinkPoint;
pub use parser::is_complete;
pub(crate) use parser::{SubstSegment, Substitutions, find_braced_range, split_substitutions};

use crate::compiler::CodeCache;
use crate::exception::{Exception, Result};
use crate::math::{BinaryOp, UnaryOp};
use crate::value::{Form, Value};

/// The grammar with which a source text is parsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grammar {
    #[default]
    Script,
    Expression,
    /// One `$` substitution.
    Variable,
}

/// A parsed source text.
pub(crate) struct Script {
    pub source: Value,
    pub grammar: Grammar,
    pub tokens: Vec<Token>,
    /// Every command, nested ones too, in the order in which they begin.
    pub commands: Vec<Command>,
    /// In order of position. Nearly every script has none.
    link_points: Box<[LinkPoint]>,
    pub code: CodeCache,
}

pub(crate) enum Token {
    /// The command with this index starts here.
    Begin(u32),
    Literal(Value),
    /// Pushes a variable. `offset` is that of the `$`.
    Variable {
        name: Value,
        offset: u32,
    },
    /// Replaces an index with that element of an array.
    Element {
        name: Value,
        offset: u32,
    },
    /// Joins this many values.
    Concat(u32),
    /// Checks that the word on top is a list. It is spliced in when its command is invoked.
    Expand,
    /// Replaces the words of the command with this index by its result.
    Invoke(u32),
    /// Drops the result of a command that another follows.
    Discard,
    /// A syntax error. The commands before it run, as in tclsh.
    Fail(Exception),
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `&&` or `||`: if the top value's truth equals `deciding`, it is the result. Otherwise it is
    /// popped.
    ShortCircuit {
        deciding: bool,
        end: u32,
    },
    /// Replaces the top with 0 or 1.
    Truth,
    JumpUnless(u32),
    Jump(u32),
    /// Converts the top value to its canonical form if it is a number.
    Canonical,
}

/// One command in a script, or one function call in an expression.
#[derive(Default)]
pub(crate) struct Command {
    pub span: Range<u32>,
    /// Counted from 1.
    pub line: u32,
    /// From its `Begin` to just past its `Invoke`.
    pub tokens: Range<u32>,
    /// The command in whose words this one is nested.
    pub parent: Option<u32>,
    pub words: Vec<Word>,
    pub expands: bool,
    pub is_function: bool,
}

pub(crate) struct Word {
    /// The word's byte offset in the source, including any opening brace or quote.
    pub offset: u32,
    pub tokens: Range<u32>,
    pub expands: bool,
}

impl Script {
    /// Parses `source`, or returns the parse cached in it.
    #[inline]
    pub fn parse_cached(source: &Value, grammar: Grammar) -> Result<Rc<Self>> {
        if grammar == Grammar::Script && source.form() == Form::List && !source.is_empty() {
            return Ok(Rc::new(Self::from_words(source.clone(), source.as_list()?)));
        }
        source.get_or_cache(
            |cached: &Self| cached.grammar == grammar,
            || parser::parse_source(&source.text(), grammar).map(Rc::new),
        )
    }

    /// Returns a new value for which [`Script::parse_cached`] returns `script` itself.
    pub fn create_source_value(script: &Rc<Self>) -> Value {
        let source = Value::new_cacheable(&script.source.text());
        source.get_or_cache(|_| false, || Ok(script.clone())).ok();
        source
    }

    /// Builds a single command from the list `items`, without formatting and reparsing them.
    fn from_words(source: Value, items: &[Value]) -> Self {
        let count = items.len() as u32;
        let mut tokens = Vec::with_capacity(items.len() + 2);
        tokens.push(Token::Begin(0));
        tokens.extend(items.iter().map(|item| Token::Literal(item.clone())));
        tokens.push(Token::Invoke(0));
        let words = (1..count + 1)
            .map(|index| Word { offset: 0, tokens: index..index + 1, expands: false })
            .collect();
        let command = Command {
            span: 0..u32::MAX,
            line: 1,
            tokens: 0..count + 2,
            words,
            ..Command::default()
        };
        Self {
            source,
            grammar: Grammar::Script,
            tokens,
            commands: vec![command],
            link_points: Box::default(),
            code: CodeCache::default(),
        }
    }

    /// Returns the innermost command that includes the token at `position`, ignoring function
    /// calls.
    pub fn find_command_at(&self, position: u32) -> Option<&Command> {
        let begun = self.commands.partition_point(|command| command.tokens.start <= position);
        let last = self.commands.get(begun.checked_sub(1)?)?;
        self.iter_enclosing_commands(last)
            .find(|command| command.tokens.contains(&position) && !command.is_function)
    }

    /// Iterates over `command` and the commands that enclose it, innermost first.
    pub fn iter_enclosing_commands<'a>(
        &'a self,
        command: &'a Command,
    ) -> impl Iterator<Item = &'a Command> {
        std::iter::successors(Some(command), |inner| self.commands.get(inner.parent? as usize))
    }

    /// Returns the value of `word` if it has no substitutions.
    pub fn get_literal(&self, word: &Word) -> Option<&Value> {
        match &self.tokens[word.tokens.start as usize..word.tokens.end as usize] {
            [Token::Literal(value)] => Some(value),
            _ => None,
        }
    }

    /// Returns the source of `command`, truncated to `limit` bytes.
    pub fn quote_command(&self, command: &Command, limit: usize) -> String {
        let source = self.source.text();
        let end = source.len().min(command.span.end as usize);
        crate::exception::abbreviate_text(&source[command.span.start as usize..end], limit)
    }
}
