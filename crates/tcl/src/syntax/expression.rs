//! The grammar of `expr`, by precedence climbing.

use super::Token;
use super::parser::{Parser, SyntaxError};
use crate::exception::{Exception, Result, abbreviate_text};
use crate::math::{BinaryOp, UnaryOp};
use crate::value::convert::parse_boolean_word;
use crate::value::{Value, number};

/// The length of the excerpt that a message quotes on each side of the error.
const EXCERPT: usize = 25;

#[derive(Clone, Copy)]
enum Infix {
    Binary(BinaryOp),
    Logical { deciding: bool },
    Choice,
}

const POWER: u8 = 12;
const CHOICE: u8 = 1;

/// The operators with their precedences. An operator that is a prefix of another comes after it.
const INFIX: [(&str, u8, Infix); 24] = {
    use BinaryOp::*;
    use Infix::Binary;
    [
        ("**", POWER, Binary(Power)),
        ("*", 11, Binary(Multiply)),
        ("/", 11, Binary(Divide)),
        ("%", 11, Binary(Remainder)),
        ("+", 10, Binary(Add)),
        ("-", 10, Binary(Subtract)),
        ("<<", 9, Binary(ShiftLeft)),
        (">>", 9, Binary(ShiftRight)),
        ("<=", 8, Binary(LessOrEqual)),
        (">=", 8, Binary(GreaterOrEqual)),
        ("<", 8, Binary(Less)),
        (">", 8, Binary(Greater)),
        ("==", 7, Binary(Equal)),
        ("!=", 7, Binary(NotEqual)),
        ("eq", 7, Binary(StringEqual)),
        ("ne", 7, Binary(StringNotEqual)),
        ("in", 7, Binary(In)),
        ("ni", 7, Binary(NotIn)),
        ("&&", 3, Infix::Logical { deciding: false }),
        ("||", 2, Infix::Logical { deciding: true }),
        ("&", 6, Binary(BitAnd)),
        ("^", 5, Binary(BitXor)),
        ("|", 4, Binary(BitOr)),
        ("?", CHOICE, Infix::Choice),
    ]
};

/// A syntax error in an expression, before its message is formatted.
struct ExpressionError {
    message: String,
    /// The span of the offending text. If it is empty, the message marks the position with `_@_`.
    span: std::ops::Range<usize>,
    hint_text: String,
    code: &'static [&'static str],
}

impl From<SyntaxError> for Box<ExpressionError> {
    fn from(error: SyntaxError) -> Self {
        let code: &[&str] = if error.incomplete { &["UNBALANCED"] } else { &[] };
        build_syntax_error(
            error.message,
            error.offset..error.offset + usize::from(error.incomplete),
            code,
        )
    }
}

type Parsed<T = ()> = Result<T, Box<ExpressionError>>;

fn build_syntax_error(
    message: &str,
    span: std::ops::Range<usize>,
    code: &'static [&'static str],
) -> Box<ExpressionError> {
    Box::new(ExpressionError { message: message.to_owned(), span, hint_text: String::new(), code })
}

fn build_missing_error(expected: &str, offset: usize) -> Box<ExpressionError> {
    build_syntax_error(&format!("missing {expected} at _@_"), offset..offset, &["MISSING"])
}

pub(super) fn parse_expression(parser: &mut Parser<'_>) -> Result<()> {
    parse_to_end(parser).map_err(|error| format_error(parser.text, &error))
}

fn parse_to_end(parser: &mut Parser<'_>) -> Parsed {
    if peek_token_byte(parser).is_none() {
        return Err(build_syntax_error(
            "empty expression",
            parser.cursor..parser.cursor,
            &["EMPTY"],
        ));
    }
    parse_operation(parser, CHOICE)?;
    if peek_token_byte(parser).is_some() {
        return Err(build_unexpected_error(parser));
    }
    let is_computed =
        matches!(parser.tokens.last(), Some(Token::Unary(_) | Token::Binary(_) | Token::Truth));
    let end = parser.token_count();
    if !is_computed
        || parser.tokens.iter().any(|token| matches!(token, Token::Jump(to) if *to == end))
    {
        parser.tokens.push(Token::Canonical);
    }
    Ok(())
}

/// Skips whitespace and returns the next byte.
fn peek_token_byte(parser: &mut Parser<'_>) -> Option<u8> {
    parser.skip_blanks();
    while parser.peek() == Some(b'\n') {
        parser.cursor += 1;
        parser.skip_blanks();
    }
    parser.peek()
}

fn accept_byte(parser: &mut Parser<'_>, byte: u8) -> bool {
    let found = peek_token_byte(parser) == Some(byte);
    parser.cursor += usize::from(found);
    found
}

fn match_infix(text: &str) -> Option<(&'static str, u8, Infix)> {
    let first = text.as_bytes().first()?;
    let mut candidates = INFIX.iter().filter(|(symbol, ..)| symbol.as_bytes()[0] == *first);
    let found = candidates.find(|(symbol, ..)| {
        let continues_word = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic());
        text.strip_prefix(symbol)
            .is_some_and(|rest| !first.is_ascii_alphabetic() || !continues_word(rest))
    });
    found.copied()
}

/// Parses operands joined by operators of at least `min_precedence`.
fn parse_operation(parser: &mut Parser<'_>, min_precedence: u8) -> Parsed {
    parse_operand(parser)?;
    loop {
        peek_token_byte(parser);
        let Some((symbol, precedence, kind)) =
            match_infix(parser.remaining_text()).filter(|found| found.1 >= min_precedence)
        else {
            return Ok(());
        };
        parser.cursor += symbol.len();
        let branch = parser.tokens.len();
        match kind {
            Infix::Binary(op) => {
                parser.parse_nested(|parser| {
                    parse_operation(parser, precedence + u8::from(precedence != POWER))
                })?;
                parser.tokens.push(Token::Binary(op));
            }
            Infix::Logical { deciding } => {
                parser.tokens.push(Token::Truth);
                parser.parse_nested(|parser| parse_operation(parser, precedence + 1))?;
                parser.tokens.push(Token::Truth);
                parser.tokens[branch] = Token::ShortCircuit { deciding, end: parser.token_count() };
            }
            Infix::Choice => parser.parse_nested(parse_conditional)?,
        }
    }
}

/// Reads the two branches after a `?`.
fn parse_conditional(parser: &mut Parser<'_>) -> Parsed {
    let test = parser.tokens.len();
    parser.tokens.push(Token::JumpUnless(0));
    parse_operation(parser, CHOICE)?;
    if !accept_byte(parser, b':') {
        return Err(match peek_token_byte(parser) {
            None | Some(b')' | b',') => build_missing_error("operator \":\"", parser.cursor),
            _ => build_unexpected_error(parser),
        });
    }
    let skip = parser.tokens.len();
    parser.tokens.push(Token::Jump(0));
    parser.tokens[test] = Token::JumpUnless(parser.token_count());
    parse_operation(parser, CHOICE)?;
    parser.tokens[skip] = Token::Jump(parser.token_count());
    Ok(())
}

fn parse_operand(parser: &mut Parser<'_>) -> Parsed {
    wayfare_engine::meter::reserve(size_of::<Token>());
    let next = peek_token_byte(parser);
    let unary = match next {
        Some(b'-') => UnaryOp::Negate,
        Some(b'+') => UnaryOp::Plus,
        Some(b'~') => UnaryOp::Complement,
        Some(b'!') if !parser.remaining_text().starts_with("!=") => UnaryOp::Not,
        Some(b'(') => return parser.parse_nested(parse_parenthesized),
        Some(b'$') if parser.is_at_variable() => return Ok(parser.parse_variable()?),
        Some(b'[') => return Ok(parser.parse_brackets()?),
        Some(b'"') => return Ok(parser.parse_quotes()?),
        Some(b'{') => return Ok(parser.parse_braces()?),
        Some(b')') if parser.text[..parser.cursor].trim().is_empty() => {
            return Err(build_unexpected_error(parser));
        }
        None | Some(b')' | b',' | b':') => {
            return Err(build_missing_error("operand", parser.cursor));
        }
        _ => return parse_bare_operand(parser),
    };
    parser.cursor += 1;
    parser.parse_nested(parse_operand)?;
    parser.tokens.push(Token::Unary(unary));
    Ok(())
}

fn parse_parenthesized(parser: &mut Parser<'_>) -> Parsed {
    parser.cursor += 1;
    match peek_token_byte(parser) {
        Some(b')') => {
            return Err(build_syntax_error(
                "empty subexpression at _@_",
                parser.cursor..parser.cursor,
                &["EMPTY"],
            ));
        }
        Some(_) => parse_operation(parser, CHOICE)?,
        None => {}
    }
    parse_close_paren(parser)
}

fn parse_close_paren(parser: &mut Parser<'_>) -> Parsed {
    match peek_token_byte(parser) {
        None => Err(build_syntax_error(
            "unbalanced open paren",
            parser.cursor..parser.cursor,
            &["UNBALANCED"],
        )),
        _ if accept_byte(parser, b')') => Ok(()),
        _ => Err(build_unexpected_error(parser)),
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Reads a number, a truth value or a function call.
fn parse_bare_operand(parser: &mut Parser<'_>) -> Parsed {
    let start = parser.cursor;
    let Some(function) = parse_bare_word(parser)? else { return Ok(()) };
    parser.parse_nested(|parser| parse_function_call(parser, function, start))
}

/// Parses a number or a boolean, or returns the name of a function after consuming its `(`.
fn parse_bare_word<'a>(parser: &mut Parser<'a>) -> Parsed<Option<&'a str>> {
    let (start, rest) = (parser.cursor, parser.remaining_text());
    if let Some((number, length)) = number::parse_prefix(rest) {
        let (digits, after) = rest.split_at(length);
        let continues_word = after.bytes().next().is_some_and(is_word_byte);
        if !continues_word || !digits.bytes().all(is_word_byte) || match_infix(after).is_some() {
            let is_short_integer = number::parse_canonical_int(digits).is_some();
            let value = Some(Value::from(number)).filter(|it| is_short_integer || it == digits);
            parser.tokens.push(Token::Literal(value.unwrap_or_else(|| digits.into())));
            parser.cursor += length;
            return Ok(None);
        }
    }
    if match_infix(rest).is_some() {
        return Err(build_missing_error("operand", start));
    }
    let word = &rest[..rest.bytes().take_while(|&byte| is_word_byte(byte)).count()];
    if word.is_empty() || word.starts_with('_') {
        return Err(build_invalid_character_error(parser));
    }
    parser.cursor += word.len();
    if accept_byte(parser, b'(') {
        return Ok(Some(word));
    }
    parse_boolean_word(word).ok_or_else(|| build_bareword_error(word, start))?;
    parser.tokens.push(Token::Literal(word.into()));
    Ok(None)
}

fn parse_function_call(parser: &mut Parser<'_>, name: &str, start: usize) -> Parsed {
    let command = parser.begin_command(start);
    let first = parser.token_count();
    parser.tokens.push(Token::Literal(["tcl::mathfunc::", name].concat().into()));
    parser.end_word(command, start, first, false);
    let mut more = !matches!(peek_token_byte(parser), None | Some(b')'));
    while more {
        if matches!(peek_token_byte(parser), None | Some(b')' | b',')) {
            return Err(build_missing_error("function argument", parser.cursor));
        }
        let (offset, first) = (parser.cursor, parser.token_count());
        parse_operation(parser, CHOICE)?;
        parser.end_word(command, offset, first, false);
        more = accept_byte(parser, b',');
    }
    parse_close_paren(parser)?;
    parser.end_command(command).is_function = true;
    Ok(())
}

/// Returns the error for the current text, where an operator was expected.
fn build_unexpected_error(parser: &mut Parser<'_>) -> Box<ExpressionError> {
    let offset = parser.cursor;
    match parser.peek() {
        Some(b')') => {
            build_syntax_error("unbalanced close paren", offset..offset + 1, &["UNBALANCED"])
        }
        Some(b',') => build_syntax_error(
            "unexpected \",\" outside function argument list",
            offset..offset + 1,
            &["SURPRISE"],
        ),
        Some(b':') => build_stray_colon_error(parser),
        Some(b'(' | b'$' | b'[' | b'"' | b'{' | b'~' | b'!') => {
            build_missing_error("operator", offset)
        }
        _ => {
            parse_bare_word(parser).err().unwrap_or_else(|| build_missing_error("operator", offset))
        }
    }
}

/// As in tclsh, the error position is the end of the colon's right operand.
fn build_stray_colon_error(parser: &mut Parser<'_>) -> Box<ExpressionError> {
    parser.cursor += 1;
    if let Err(earlier) = parse_operation(parser, CHOICE) {
        return earlier;
    }
    let end = match peek_token_byte(parser) {
        None => parser.cursor,
        Some(b')' | b',' | b':') => parser.cursor + 1,
        Some(_) => return build_unexpected_error(parser),
    };
    build_syntax_error(
        "unexpected operator \":\" without preceding \"?\"",
        parser.cursor..end,
        &["SURPRISE"],
    )
}

fn build_invalid_character_error(parser: &Parser<'_>) -> Box<ExpressionError> {
    let span = parser.cursor..parser.text.ceil_char_boundary(parser.cursor + 1);
    match &parser.text[span.clone()] {
        "=" => build_syntax_error("incomplete operator \"=\"", span, &["PARTOP"]),
        other => build_syntax_error(&format!("invalid character \"{other}\""), span, &["BADCHAR"]),
    }
}

fn build_bareword_error(word: &str, start: usize) -> Box<ExpressionError> {
    let shown = truncate_excerpt(word);
    let valid = number::parse_prefix(word).map_or(0, |(_, length)| length);
    let has_invalid_digit = valid == 1 || word[valid..].starts_with(|c: char| c.is_ascii_digit());
    let (hint, code): (_, &[&str]) = match word.as_bytes() {
        [b'0', b'b', ..] if has_invalid_digit => {
            (" (invalid binary number?)", &["BADNUMBER", "BINARY"])
        }
        [b'0', b'o' | b'0'..=b'9', ..] if has_invalid_digit => {
            (" (invalid octal number?)", &["BADNUMBER", "OCTAL"])
        }
        _ => ("", &["BAREWORD"]),
    };
    let mut error = build_syntax_error(
        &format!("invalid bareword \"{shown}\""),
        start..start + word.len(),
        code,
    );
    error.hint_text =
        format!(";\nshould be \"${shown}\" or \"{{{shown}}}\" or \"{shown}(...)\" or ...{hint}");
    error
}

fn truncate_excerpt(text: &str) -> String {
    if text.len() < EXCERPT { text.to_owned() } else { abbreviate_text(text, EXCERPT - 3) }
}

fn format_error(text: &str, syntax_error: &ExpressionError) -> Exception {
    let ExpressionError { message, span, hint_text, code } = syntax_error;
    let (start, end) = (text.floor_char_boundary(span.start), text.ceil_char_boundary(span.end));
    let before = match start {
        ..EXCERPT => text[..start].to_owned(),
        _ => format!("...{}", &text[text.ceil_char_boundary(start + 3 - EXCERPT)..start]),
    };
    let mark = if message.ends_with("_@_") { "_@_" } else { "" };
    let (offending, after) = (truncate_excerpt(&text[start..end]), truncate_excerpt(&text[end..]));
    let mut error = Exception::error(format!(
        "{message}\nin expression \"{before}{offending}{mark}{after}\"{hint_text}"
    ));
    if !code.is_empty() {
        error = error.with_code(["TCL", "PARSE", "EXPR"].iter().chain(*code).copied());
    }
    error.with_context(format_args!("parsing expression \"{}\"", truncate_excerpt(text)))
}
