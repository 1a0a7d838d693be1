//! Serialization of a running script, as its text and a position in that text.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::syntax::{Grammar, Script, Token};
use crate::value::Value;
use crate::vm::{Inlining, Origin, ScriptFrame};

#[derive(Serialize, Deserialize)]
struct ScriptRecord {
    source: Value,
    grammar: Grammar,
    position: Position,
    /// The stack index of the frame's first value. In text order, its values are the finished words
    /// of each enclosing command, the finished parts of each enclosing word, and the left operand
    /// of each enclosing operator.
    base: u32,
    origin: Origin,
    inlining: Inlining,
}

/// The points at which evaluation can suspend, each with its start offset in bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Position {
    Start,
    BeforeCommand(u32),
    /// Waiting for the result of a command or a function.
    InCommand(u32),
    /// Waiting for the read traces of a `$` substitution.
    InVariable(u32),
}

fn get_token_position(script: &Script, token: &Token) -> Option<Position> {
    let start = |command: &u32| script.commands[*command as usize].span.start;
    match token {
        Token::Begin(command) => Some(Position::BeforeCommand(start(command))),
        Token::Invoke(command) => Some(Position::InCommand(start(command))),
        Token::Variable { offset, .. } | Token::Element { offset, .. } => {
            Some(Position::InVariable(*offset))
        }
        _ => None,
    }
}

impl Serialize for ScriptFrame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { script, code, position, base, origin, inlining } = self;
        let stop = get_token_position(script, &script.tokens[*position as usize]);
        assert!(
            code.is_none() && (stop.is_some() || *position == 0),
            "a captured frame must be at a suspension point"
        );
        let (source, position) = (script.source.clone(), stop.unwrap_or(Position::Start));
        ScriptRecord {
            source,
            grammar: script.grammar,
            position,
            base: *base,
            origin: origin.clone(),
            inlining: *inlining,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ScriptFrame {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ScriptRecord { source, grammar, position, base, origin, inlining } =
            Deserialize::deserialize(deserializer)?;
        let script = Script::parse_cached(&source, grammar).map_err(de::Error::custom)?;
        wayfare_engine::meter::work(script.tokens.len());
        let is_match = |token| {
            position == Position::Start || get_token_position(&script, token) == Some(position)
        };
        let position = script
            .tokens
            .iter()
            .position(is_match)
            .ok_or_else(|| de::Error::custom("a script has no such position"))?;
        Ok(Self { script, code: None, position: position as u32, base, origin, inlining })
    }
}

/// Returns the number of values that `frame` has on the stack while suspended at its position.
pub(super) fn count_stack_values(frame: &ScriptFrame) -> usize {
    let script = &frame.script;
    let (before, rest) = script.tokens.split_at(frame.position as usize);
    let count_inputs = |token: &Token| match token {
        Token::Invoke(command) => script.commands[*command as usize].words.len(),
        Token::Concat(count) => *count as usize,
        Token::Binary(_) => 2,
        Token::Begin(_) | Token::Literal(_) | Token::Variable { .. } | Token::Fail(_) => 0,
        _ => 1,
    };
    let pushes_value = |token: &&Token| {
        use Token::{Begin, Discard, Fail, Jump, JumpUnless, ShortCircuit};
        !matches!(
            token,
            Begin(_) | Discard | Fail(_) | Jump(_) | JumpUnless(_) | ShortCircuit { .. }
        )
    };
    wayfare_engine::meter::work(before.len());
    before.iter().filter(pushes_value).count()
        - before.iter().chain(rest.first()).map(count_inputs).sum::<usize>()
}
