//! Tcl's twelve rules of syntax.

use std::ops::Range;

use wayfare_engine::meter;

use super::{Command, Grammar, Script, Token, Word, backslash};
use crate::compiler::CodeCache;
use crate::exception::{Exception, Result};
use crate::value::{Value, Writer, list};

/// How deeply brackets, array indices and parentheses may nest in one text.
const MAX_NESTING: u32 = 250;
/// Offsets are 32 bits wide.
const MAX_SOURCE_BYTES: usize = 1 << 30;

/// The bytes that can end a word or an index, or begin a substitution.
const IS_SPECIAL: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] =
            list::is_space(byte) || matches!(byte, b';' | b'"' | b')' | b'$' | b'['..=b']');
        byte += 1;
    }
    table
};

pub(super) struct SyntaxError {
    pub message: &'static str,
    /// The byte offset of the offending character.
    pub offset: usize,
    /// Whether more input could complete the script.
    pub incomplete: bool,
}

pub(super) type Parsed<T = ()> = std::result::Result<T, SyntaxError>;

/// What ends a run of text with substitutions in it.
#[derive(Clone, Copy, PartialEq)]
enum Until {
    WordEnd { in_brackets: bool },
    Byte(u8),
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub cursor: usize,
    pub tokens: Vec<Token>,
    commands: Vec<Command>,
    /// The command whose words are being read.
    current: Option<u32>,
    depth: u32,
    /// An offset up to which lines have been counted, and its line.
    counted: (usize, u32),
    /// Whether the script ended inside an unclosed construct.
    incomplete: bool,
}

pub(super) fn parse_source(text: &str, grammar: Grammar) -> Result<Script> {
    if text.len() > MAX_SOURCE_BYTES {
        return Err(
            Exception::error("script is longer than 1 GiB").with_code(["TCL", "LIMIT", "SIZE"])
        );
    }
    let mut parser = Parser::new(text);
    match grammar {
        Grammar::Script => parser.parse_script(),
        Grammar::Expression => super::expression::parse_expression(&mut parser)?,
        Grammar::Variable if parser.is_at_variable() => parser.parse_variable()?,
        Grammar::Variable => parser.tokens.push(Token::Literal(text.into())),
    }
    let Parser { tokens, commands, .. } = parser;
    let (link_points, code) = (Box::default(), CodeCache::default());
    let script = Script { source: text.into(), grammar, tokens, commands, link_points, code };
    Ok(Script { link_points: script.find_link_points(), ..script })
}

/// Returns whether `text` has no unclosed braces, brackets or quotes, and does not end in a
/// continuation.
pub fn is_complete(text: &str) -> bool {
    let mut parser = Parser::new(text);
    parser.parse_script();
    !parser.incomplete
}

/// The kinds of substitution that `subst` is to make.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Substitutions {
    pub backslashes: bool,
    pub commands: bool,
    pub variables: bool,
}

/// A segment of the input of `subst`.
pub(crate) enum SubstSegment {
    Text(Value),
    /// A substitution's source, grammar and start offset.
    Source(Value, Grammar, usize),
    Malformed(Exception),
}

/// Splits the text given to `subst` where its substitutions start and end.
pub(crate) fn split_substitutions(text: &str, enabled: Substitutions) -> Vec<SubstSegment> {
    let mut parser = Parser::new(text);
    let mut segments = Vec::new();
    let mut plain = Writer::default();
    while let Some(character) = text[parser.cursor..].chars().next() {
        let start = parser.cursor;
        let parsed = match character {
            '$' if enabled.variables && parser.is_at_variable() => {
                parser.parse_variable().map(|()| {
                    SubstSegment::Source(
                        text[start..parser.cursor].into(),
                        Grammar::Variable,
                        start,
                    )
                })
            }
            '[' if enabled.commands => parser.parse_brackets().map(|()| {
                SubstSegment::Source(
                    text[start + 1..parser.cursor - 1].into(),
                    Grammar::Script,
                    start + 1,
                )
            }),
            _ => {
                let escaped = character == '\\' && enabled.backslashes;
                let (character, length) = if escaped {
                    backslash::decode_sequence(&text[start..])
                } else {
                    (character, character.len_utf8())
                };
                meter::work(length);
                plain.push(character);
                parser.cursor += length;
                continue;
            }
        };
        segments.push(SubstSegment::Text(plain.finish()));
        let failed = parsed.is_err();
        if failed && character == '[' {
            let script = &text[start + 1..parser.find_complete_commands_end(start + 1)];
            segments.push(SubstSegment::Source(script.into(), Grammar::Script, start + 1));
        }
        segments.push(parsed.unwrap_or_else(|error| SubstSegment::Malformed(error.into())));
        if failed {
            break;
        }
    }
    segments.push(SubstSegment::Text(plain.finish()));
    segments
}

impl From<SyntaxError> for Exception {
    fn from(error: SyntaxError) -> Self {
        Self::error(error.message)
    }
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        meter::reserve(text.len());
        let (tokens, commands) = (Vec::with_capacity((text.len() / 3).min(16)), Vec::new());
        Self {
            text,
            cursor: 0,
            tokens,
            commands,
            current: None,
            depth: 0,
            counted: (0, 1),
            incomplete: false,
        }
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.cursor).copied()
    }

    pub fn remaining_text(&self) -> &'a str {
        &self.text[self.cursor..]
    }

    pub fn token_count(&self) -> u32 {
        self.tokens.len() as u32
    }

    /// Runs `parse` one level deeper, unless that would be too deep.
    pub fn parse_nested<T, E: From<SyntaxError>>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.depth == MAX_NESTING {
            let message = "too many nested substitutions or parentheses (the limit is 250)";
            return Err(SyntaxError { message, offset: self.cursor, incomplete: false }.into());
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Returns the end offset of the last terminated top-level command after `from`. `subst` runs
    /// those commands before it reports an error in the same brackets.
    fn find_complete_commands_end(&self, from: usize) -> usize {
        let outer = self.commands.iter().filter(|command| command.parent.is_none());
        let whole = outer.filter(|command| !command.span.is_empty());
        let ends = whole.map(|command| command.span.end as usize);
        ends.filter(|&end| self.text[end..].starts_with([';', '\n'])).fold(from, usize::max)
    }

    fn parse_script(&mut self) {
        let Err(error) = self.parse_commands(false) else { return };
        self.incomplete = error.incomplete;
        // Replace the tokens of the invalid command with a token that raises the error.
        let outermost =
            self.commands.iter().rposition(|command| command.parent.is_none()).unwrap_or(0);
        self.commands.truncate(outermost + 1);
        let command = &mut self.commands[outermost];
        command.span.end = self.text.ceil_char_boundary(error.offset + 1) as u32;
        command.tokens.end = command.tokens.start + 2;
        command.words.clear();
        self.tokens.truncate(command.tokens.start as usize + 1);
        self.tokens.push(Token::Fail(error.into()));
    }

    /// Reads commands up to the end of the text or a closing bracket.
    fn parse_commands(&mut self, in_brackets: bool) -> Parsed {
        let first = self.token_count();
        loop {
            self.skip_to_command();
            if self.peek().is_none_or(|byte| in_brackets && byte == b']') {
                break;
            }
            if self.token_count() > first {
                self.tokens.push(Token::Discard);
            }
            let command = self.begin_command(self.cursor);
            while !self.is_at_command_end(in_brackets) {
                self.parse_word(command, in_brackets)?;
                self.skip_blanks();
            }
            self.end_command(command);
        }
        if self.token_count() == first {
            self.tokens.push(Token::Literal(Value::EMPTY));
        }
        Ok(())
    }

    pub fn begin_command(&mut self, start: usize) -> u32 {
        let (from, line) = self.counted;
        let line =
            line + memchr::memchr_iter(b'\n', &self.text.as_bytes()[from..start]).count() as u32;
        self.counted = (start, line);
        let index = self.commands.len() as u32;
        let (span, tokens) = (start as u32..start as u32, self.token_count()..self.token_count());
        let parent = self.current.replace(index);
        meter::reserve(size_of::<Command>());
        self.commands.push(Command { span, line, tokens, parent, ..Command::default() });
        self.tokens.push(Token::Begin(index));
        index
    }

    /// Records the tokens since `first` as the next word of a command.
    pub fn end_word(&mut self, command: u32, offset: usize, first: u32, expands: bool) {
        let word = Word { offset: offset as u32, tokens: first..self.token_count(), expands };
        meter::reserve(size_of::<Word>());
        let command = &mut self.commands[command as usize];
        command.expands |= expands;
        command.words.push(word);
    }

    pub fn end_command(&mut self, index: u32) -> &mut Command {
        self.tokens.push(Token::Invoke(index));
        let command = &mut self.commands[index as usize];
        command.span.end = self.cursor as u32;
        command.tokens.end = self.tokens.len() as u32;
        self.current = command.parent;
        command
    }

    /// Skips the white space between words.
    pub fn skip_blanks(&mut self) {
        loop {
            match &self.text.as_bytes()[self.cursor..] {
                [b'\\', b'\n', rest @ ..] => {
                    self.incomplete = rest.is_empty();
                    self.cursor += 2;
                }
                [byte, ..] if list::is_space(*byte) && *byte != b'\n' => self.cursor += 1,
                _ => return,
            }
        }
    }

    fn skip_to_command(&mut self) {
        loop {
            self.skip_blanks();
            match self.peek() {
                Some(b'\n' | b';') => self.cursor += 1,
                Some(b'#') => self.skip_comment(),
                _ => return,
            }
        }
    }

    fn skip_comment(&mut self) {
        while let Some(found) = memchr::memchr2(b'\\', b'\n', self.remaining_text().as_bytes()) {
            self.cursor += found;
            if self.peek() == Some(b'\n') {
                return;
            }
            self.incomplete = self.remaining_text() == "\\\n";
            self.cursor += backslash::decode_sequence(self.remaining_text()).1;
        }
        self.cursor = self.text.len();
    }

    fn is_at_command_end(&self, in_brackets: bool) -> bool {
        self.peek().is_none_or(|byte| matches!(byte, b'\n' | b';') || in_brackets && byte == b']')
    }

    fn is_at_word_end(&self, in_brackets: bool) -> bool {
        match self.text.as_bytes()[self.cursor..] {
            [] | [b';', ..] | [b'\\', b'\n', ..] => true,
            [b']', ..] => in_brackets,
            [byte, ..] => list::is_space(byte),
        }
    }

    fn parse_word(&mut self, command: u32, in_brackets: bool) -> Parsed {
        let mut expands = false;
        if self.remaining_text().starts_with("{*}") {
            self.cursor += 3;
            expands = !self.is_at_word_end(in_brackets);
            self.cursor -= if expands { 0 } else { 3 };
        }
        let (offset, first) = (self.cursor, self.token_count());
        let error_message = match self.peek() {
            Some(b'{') => self.parse_braces().map(|()| "extra characters after close-brace")?,
            Some(b'"') => self.parse_quotes().map(|()| "extra characters after close-quote")?,
            _ => self.parse_substitutions(Until::WordEnd { in_brackets }).map(|()| "")?,
        };
        if !self.is_at_word_end(in_brackets) {
            return Err(SyntaxError {
                message: error_message,
                offset: self.cursor,
                incomplete: false,
            });
        }
        if expands {
            self.tokens.push(Token::Expand);
        }
        self.end_word(command, offset, first, expands);
        Ok(())
    }

    pub fn parse_braces(&mut self) -> Parsed {
        let Some(Range { start, end }) = find_braced_range(self.text, self.cursor) else {
            let suspect = |line: &str| {
                let after_space =
                    |&(at, _): &(usize, _)| at == 0 || list::is_space(line.as_bytes()[at - 1]);
                line.match_indices('#')
                    .find(after_space)
                    .is_some_and(|(at, _)| line[at..].contains('{'))
            };
            let message = match self.remaining_text().split('\n').any(suspect) {
                true => "missing close-brace: possible unbalanced brace in comment",
                false => "missing close-brace",
            };
            return Err(SyntaxError { message, offset: self.cursor, incomplete: true });
        };
        let inside = &self.text[start..end];
        let has_joins = memchr::memchr(b'\\', inside.as_bytes()).is_some();
        let value = if has_joins {
            backslash::join_lines(inside, drop).into()
        } else {
            Value::new_cacheable(inside)
        };
        self.tokens.push(Token::Literal(value));
        self.cursor = end + 1;
        Ok(())
    }

    pub fn parse_quotes(&mut self) -> Parsed {
        self.parse_enclosed(b'"', "missing \"", |parser| {
            parser.parse_substitutions(Until::Byte(b'"'))
        })
    }

    pub fn parse_brackets(&mut self) -> Parsed {
        self.parse_enclosed(b']', "missing close-bracket", |parser| parser.parse_commands(true))
    }

    /// Reads an opening character, what is `inside`, and the `closer`.
    fn parse_enclosed(
        &mut self,
        closer: u8,
        message: &'static str,
        inside: impl FnOnce(&mut Self) -> Parsed,
    ) -> Parsed {
        let offset = self.cursor;
        self.cursor += 1;
        self.parse_nested(inside)?;
        if self.peek() != Some(closer) {
            return Err(SyntaxError { message, offset, incomplete: true });
        }
        self.cursor += 1;
        Ok(())
    }

    /// Parses text with substitutions up to `until`, emitting tokens that produce one value.
    fn parse_substitutions(&mut self, until: Until) -> Parsed {
        let mut parts = 0;
        let mut plain = Writer::default();
        loop {
            let rest = self.remaining_text();
            let length = rest.bytes().take_while(|&byte| !IS_SPECIAL[usize::from(byte)]).count();
            self.cursor += length;
            let has_ended = match until {
                Until::WordEnd { in_brackets } => self.is_at_word_end(in_brackets),
                Until::Byte(closer) => self.peek().is_none_or(|byte| byte == closer),
            };
            if has_ended && plain.is_empty() && (length > 0 || parts == 0) {
                self.tokens.push(Token::Literal(Value::from_literal(&rest[..length])));
                parts += 1;
                break;
            }
            plain.push_str(&rest[..length]);
            let next = self.peek();
            let is_substitution = next == Some(b'[') || next == Some(b'$') && self.is_at_variable();
            if !plain.is_empty() && (has_ended || is_substitution) {
                self.tokens.push(Token::Literal(plain.finish()));
                parts += 1;
            }
            match next.filter(|_| !has_ended) {
                None => break,
                Some(opener) if is_substitution => {
                    meter::reserve(size_of::<Token>());
                    if opener == b'[' { self.parse_brackets() } else { self.parse_variable() }?;
                    parts += 1;
                }
                Some(b'\\') => {
                    let (character, length) = backslash::decode_sequence(self.remaining_text());
                    plain.push(character);
                    self.cursor += length;
                }
                Some(ordinary) => {
                    plain.push(ordinary.into());
                    self.cursor += 1;
                }
            }
        }
        if parts > 1 {
            self.tokens.push(Token::Concat(parts));
        }
        Ok(())
    }

    /// Returns whether the `$` at the cursor starts a substitution rather than being literal.
    pub fn is_at_variable(&self) -> bool {
        matches!(self.remaining_text().as_bytes(), [b'$', b'{' | b'(', ..])
            || self.remaining_text().strip_prefix('$').is_some_and(|name| measure_name(name) > 0)
    }

    pub fn parse_variable(&mut self) -> Parsed {
        let offset = self.cursor as u32;
        self.cursor += 1;
        if let Some(rest) = self.remaining_text().strip_prefix('{') {
            let message = "missing close-brace for variable name";
            let (name, _) = rest.split_once('}').ok_or(SyntaxError {
                message,
                offset: self.cursor,
                incomplete: true,
            })?;
            self.cursor += name.len() + 2;
            self.tokens.push(Token::Variable { name: name.into(), offset });
            return Ok(());
        }
        let name = &self.remaining_text()[..measure_name(self.remaining_text())];
        self.cursor += name.len();
        if self.peek() == Some(b'(') {
            self.parse_enclosed(b')', "missing )", |parser| {
                parser.parse_substitutions(Until::Byte(b')'))
            })?;
            self.tokens.push(Token::Element { name: name.into(), offset });
        } else {
            self.tokens.push(Token::Variable { name: name.into(), offset });
        }
        Ok(())
    }
}

/// Returns the range between the brace at `open` and its matching brace.
pub(crate) fn find_braced_range(text: &str, open: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (open + 1, 1usize);
    loop {
        at += memchr::memchr3(b'{', b'}', b'\\', bytes.get(at..)?)?;
        match bytes[at] {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(open + 1..at),
            b'}' => depth -= 1,
            _ => at += 1,
        }
        at += 1;
    }
}

/// Returns the length of the variable name at the start of `text`.
fn measure_name(text: &str) -> usize {
    let mut rest = text.as_bytes();
    loop {
        rest = match rest {
            [byte, after @ ..] if byte.is_ascii_alphanumeric() || *byte == b'_' => after,
            [b':', b':', ..] => &rest[rest.iter().take_while(|&&byte| byte == b':').count()..],
            _ => return text.len() - rest.len(),
        };
    }
}
