//! Patterns, by which an agent says which messages it wants.
//!
//! | In a pattern | Matches |
//! |---|---|
//! | `*` or `?name` | Any one value |
//! | `. *` | The rest of a list |
//! | `&key :k P ...` | A rest that has each of these keys with a matching value, in any order and among others |
//! | A word | The same word in any letter case |
//! | Anything else | A value of the same shape |

use std::collections::BTreeMap;

use crate::{Message, Value};

impl Value {
    /// Returns whether this value matches `pattern`.
    pub fn matches(&self, pattern: &Value) -> bool {
        match (self, pattern) {
            _ if is_any(pattern) => true,
            (Self::Word(own), Self::Word(word)) => own.as_str().eq_ignore_ascii_case(word.as_str()),
            (Self::Text(own), Self::Text(text)) => own == text,
            (Self::Quoted(own, value), Self::Quoted(mark, inner)) => {
                own == mark && value.matches(inner)
            }
            (Self::List(items), Self::List(patterns)) => matches_list(items, patterns),
            _ => false,
        }
    }
}

impl Message {
    /// Returns whether this message matches `pattern`. Keys are unordered, so `&key` after the verb
    /// is optional.
    pub fn matches(&self, pattern: &Value) -> bool {
        let verb = Value::word(self.verb());
        let Some([first, rest @ ..]) = pattern.as_list() else { return is_any(pattern) };
        let rest = match rest {
            [marker, rest @ ..] if marker.is_word("&key") => rest,
            _ => rest,
        };
        verb.matches(first) && matches_keys(self.fields(), rest)
    }
}

fn matches_list(mut items: &[Value], mut patterns: &[Value]) -> bool {
    loop {
        match (items, patterns) {
            _ if is_any_rest(patterns) => return true,
            (_, [marker, keys @ ..]) if marker.is_word("&key") => {
                let pairs = items.chunks_exact(2);
                return matches_keys(pairs.filter_map(|p| Some((p[0].as_key()?, &p[1]))), keys);
            }
            ([item, other_items @ ..], [pattern, other_patterns @ ..]) if item.matches(pattern) => {
                (items, patterns) = (other_items, other_patterns);
            }
            _ => return items.is_empty() && patterns.is_empty(),
        }
    }
}

fn matches_keys<'a>(
    fields: impl Iterator<Item = (&'a str, &'a Value)>,
    patterns: &[Value],
) -> bool {
    // Each field is taken out as it is matched, so that no value is walked twice.
    let mut fields: BTreeMap<_, _> =
        fields.map(|(key, value)| (key.to_ascii_lowercase(), value)).collect();
    patterns.chunks(2).all(|pair| match pair {
        _ if is_any_rest(pair) => true,
        [key, pattern] => key
            .as_key()
            .and_then(|key| fields.remove(&key.to_ascii_lowercase()))
            .is_some_and(|value| value.matches(pattern)),
        _ => false,
    })
}

fn is_any(pattern: &Value) -> bool {
    let Value::Word(word) = pattern else { return false };
    !word.is_barred() && (word.as_str() == "*" || word.as_str().starts_with('?'))
}

fn is_any_rest(patterns: &[Value]) -> bool {
    matches!(patterns, [dot, star] if dot.is_word(".") && star.is_word("*"))
}
