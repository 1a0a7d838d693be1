//! `string is`.

use wayfare_engine::meter;

use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::unicode;
use crate::value::convert::parse_boolean_word;
use crate::value::list::{self, Elements};
use crate::value::{Number, Value, number};

/// Returns the index of the first character at which a non-empty text fails the class test.
type Test = fn(&Value) -> Option<i64>;

macro_rules! classes {
    ($($name:literal => $test:expr,)*) => {
        const CLASSES: &[&str] = &[$($name),*];
        const TESTS: &[Test] = &[$($test),*];
    };
}

classes! {
    "alnum" => |it| find_first_mismatch(unicode::is_alnum, it),
    "alpha" => |it| find_first_mismatch(unicode::is_alpha, it),
    "ascii" => |it| find_first_mismatch(|character| character.is_ascii(), it),
    "control" => |it| find_first_mismatch(unicode::is_control, it),
    "boolean" => |it| parse_boolean(it).is_none().then_some(0),
    "digit" => |it| find_first_mismatch(unicode::is_digit, it),
    "double" => |it| it.to_number().is_none().then(|| find_number_end(&it.text(), number::parse_prefix)),
    "entier" => |it| find_integer_fail_index(it, |_| true),
    "false" => |it| (parse_boolean(it) != Some(false)).then_some(0),
    "graph" => |it| find_first_mismatch(unicode::is_graph, it),
    "integer" => |it| find_integer_fail_index(it, |it| it.as_i32().is_ok()),
    "list" => |it| it.as_list().is_err().then(|| find_list_fail_index(it)),
    "lower" => |it| find_first_mismatch(unicode::is_lower, it),
    "print" => |it| find_first_mismatch(unicode::is_print, it),
    "punct" => |it| find_first_mismatch(unicode::is_punct, it),
    "space" => |it| find_first_mismatch(unicode::is_space, it),
    "true" => |it| (parse_boolean(it) != Some(true)).then_some(0),
    "upper" => |it| find_first_mismatch(unicode::is_upper, it),
    "wideinteger" => |it| find_integer_fail_index(it, |it| it.as_int().is_ok()),
    "wordchar" => |it| find_first_mismatch(unicode::is_word, it),
    "xdigit" => |it| find_first_mismatch(|character| character.is_ascii_hexdigit(), it),
}

/// The fail index of an integer that is well formed but too large.
const OVERFLOW: i64 = -1;

pub(super) fn run_is(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let class = args[0].match_keyword("class", CLASSES)?;
    let subject = &args[args.len() - 1];
    let (mut strict, mut variable) = (false, None);
    let mut options = args[1..args.len() - 1].iter();
    while let Some(option) = options.next() {
        if option.match_keyword("option", &["-strict", "-failindex"])? == "-strict" {
            strict = true;
        } else {
            let usage = || Exception::usage(&format!("{class} ?-strict? ?-failindex var? str"));
            variable = Some(options.next().ok_or_else(usage)?);
        }
    }
    let fail_index =
        Class::from_name(class, strict).and_then(|class| class.find_fail_index(subject));
    if let (Some(index), Some(variable)) = (fail_index, variable) {
        interp.assign_named_var(variable, index)?;
    }
    Ok(fail_index.is_none().into())
}

/// The class and `-strict` flag of a `string is` without `-failindex`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Class {
    position: u8,
    strict: bool,
}

impl Class {
    pub fn from_words(words: &[&Value]) -> Option<Self> {
        let (class, options) = words.split_first()?;
        options.iter().all(|option| *option == "-strict").then_some(())?;
        Self::from_name(&class.text(), !options.is_empty())
    }

    fn from_name(name: &str, strict: bool) -> Option<Self> {
        let position = CLASSES.iter().position(|&class| class == name)? as u8;
        // The empty string is a valid list, even with `-strict`.
        Some(Self { position, strict: strict && name != "list" })
    }

    #[inline]
    pub fn find_fail_index(self, subject: &Value) -> Option<i64> {
        match subject.is_empty() {
            true => self.strict.then_some(0),
            false => TESTS[usize::from(self.position)](subject),
        }
    }
}

#[inline]
fn find_first_mismatch(predicate: impl Fn(char) -> bool, subject: &Value) -> Option<i64> {
    let text = subject.text();
    text.chars().inspect(|_| meter::work(1)).position(|c| !predicate(c)).map(|index| index as i64)
}

/// Parses `subject` as a boolean. Unlike in `if`, the only accepted numbers are 0 and 1.
fn parse_boolean(subject: &Value) -> Option<bool> {
    match &*subject.text() {
        "0" => Some(false),
        "1" => Some(true),
        word => parse_boolean_word(word),
    }
}

fn find_integer_fail_index(subject: &Value, fits: impl Fn(&Value) -> bool) -> Option<i64> {
    match subject.to_number() {
        None | Some(Number::Double(_)) => {
            Some(find_number_end(&subject.text(), number::parse_integer_prefix))
        }
        Some(_) => (!fits(subject)).then_some(OVERFLOW),
    }
}

/// Returns the end offset of the number at the start of `text`, including surrounding whitespace.
fn find_number_end(text: &str, parse: fn(&str) -> Option<(Number, usize)>) -> i64 {
    let skip_space =
        |from: usize| from + text[from..].bytes().take_while(|&byte| list::is_space(byte)).count();
    let start = skip_space(0);
    parse(&text[start..]).map_or(0, |(_, length)| skip_space(start + length) as i64)
}

fn find_list_fail_index(subject: &Value) -> i64 {
    let text = subject.text();
    let mut elements = Elements::new(&text, "list");
    while let Ok(Some(_)) = elements.next_element() {}
    subject.to_char_index(elements.offset) as i64
}
