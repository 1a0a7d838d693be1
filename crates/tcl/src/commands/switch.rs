//! `switch`, and its predecessor `case`.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::matching::{Matcher, Mode};
use super::regexp;
use crate::exception::{Exception, Result, abbreviate_text, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::value::{Value, list};
use crate::vm::{Action, Body, Inlining, Origin, Resume};

const USAGE: &str = "?-option ...? string ?pattern body ...? ?default body?";
const OPTIONS: &[&str] = &["-exact", "-glob", "-indexvar", "-matchvar", "-nocase", "-regexp", "--"];
/// The maximum length of a pattern in a stack trace.
const MAX_TRACE_PATTERN_LENGTH: usize = 50;

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::control("case", "string ?in? ?pattern body ...? ?default body?", run_case)
        .with_arity(2, UNBOUNDED),
    Builtin::control("switch", USAGE, run_switch).with_arity(2, UNBOUNDED),
];

#[derive(Default)]
struct Options<'a> {
    mode: Mode,
    nocase: bool,
    index_var: Option<&'a Value>,
    match_var: Option<&'a Value>,
    /// Whether the options end in `--`.
    is_closed: bool,
}

/// Alternating patterns and bodies: the command's last words, or the elements of its last word.
struct Arms<'a> {
    words: &'a [Value],
    is_one_word: bool,
}

/// A well-formed `switch`.
struct Switch<'a> {
    options: Options<'a>,
    subject: &'a Value,
    arms: Arms<'a>,
    inlining: Inlining,
}

/// The body of an arm is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct Arm {
    pattern: Value,
}

impl Resume for Arm {
    fn resume(self: Box<Self>, _: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome.map(Action::Done).map_err(|exception| match exception.is_error() {
            true => {
                let pattern = abbreviate_text(&self.pattern.text(), MAX_TRACE_PATTERN_LENGTH);
                exception.with_script_context(format_args!("\"{pattern}\" arm"))
            }
            false => exception,
        })
    }
}

fn run_switch(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let switch = Switch::parse(args)?;
    let Switch { options, subject, arms, .. } = &switch;
    for (arm, pattern) in arms.iter_patterns().enumerate() {
        let matcher = match arms.is_default(arm) {
            true => None,
            false if options.mode == Mode::Regexp => {
                let options =
                    wayfare_regex::Options { nocase: options.nocase, ..Default::default() };
                Some(Matcher::Regexp(interp.patterns.compile(pattern, options)?))
            }
            false => Some(Matcher::new(pattern, options.mode, options.nocase)?),
        };
        if matcher.as_ref().is_none_or(|matcher| matcher.matches(subject)) {
            options.assign_group_variables(interp, matcher, subject)?;
            let body = (arm..).find_map(|arm| switch.get_own_body(arm)).unwrap_or_default();
            return interp.run_then_resume(Arm { pattern: pattern.clone() }, body);
        }
    }
    Ok(Action::EMPTY)
}

/// The mode and arms of a `switch`, independent of its subject.
pub(crate) struct Plan {
    pub is_glob: bool,
    pub nocase: bool,
    /// The default has no pattern.
    pub arms: Vec<(Option<Value>, Body)>,
}

/// Returns the plan of an exact or glob `switch` that tclsh would compile.
pub(crate) fn build_switch_plan(args: &[Value]) -> Option<Plan> {
    let switch = Switch::parse(args).ok()?;
    if switch.options.mode == Mode::Regexp || switch.inlining == Inlining::Never {
        return None;
    }
    let (mut arms, mut body) = (Vec::new(), Body::default());
    for (arm, pattern) in switch.arms.iter_patterns().enumerate().rev() {
        body = switch.get_own_body(arm).unwrap_or(body);
        arms.push(((!switch.arms.is_default(arm)).then(|| pattern.clone()), body.clone()));
    }
    arms.reverse();
    Some(Plan { is_glob: switch.options.mode == Mode::Glob, nocase: switch.options.nocase, arms })
}

impl<'a> Switch<'a> {
    fn parse(args: &'a [Value]) -> Result<Self> {
        let (options, rest) = Options::parse(args)?;
        let [subject, _, ..] = rest else { return Err(Exception::usage(USAGE)) };
        options.validate()?;
        let arms = Arms::new(&rest[1..])?;
        arms.validate()?;
        let is_plain = options.index_var.or(options.match_var).is_none()
            && !(options.nocase && options.mode == Mode::Exact);
        let is_inlined = is_plain && (options.is_closed || args.len() == 2);
        let inlining = if is_inlined { Inlining::Always } else { Inlining::Never };
        Ok(Self { options, subject, arms, inlining })
    }

    /// Returns the body of `arm`, or `None` if it falls through to the next.
    fn get_own_body(&self, arm: usize) -> Option<Body> {
        (self.arms.words[2 * arm + 1] != "-").then(|| self.arms.get_body(arm, self.inlining))
    }
}

impl<'a> Options<'a> {
    /// Parses the options in `words`, and also returns the remaining words.
    fn parse(mut words: &'a [Value]) -> Result<(Self, &'a [Value])> {
        let (mut options, mut mode) = (Self::default(), None);
        while !options.is_closed && words.len() > 2 && words[0].text().starts_with('-') {
            let word = &words[0];
            words = &words[1..];
            match (word.match_keyword("option", OPTIONS)?, mode) {
                ("--", _) => options.is_closed = true,
                ("-nocase", _) => options.nocase = true,
                (option @ ("-indexvar" | "-matchvar"), _) if words.len() <= 2 => bail!(
                    ["TCL", "OPERATION", "SWITCH", "NOVAR"],
                    "missing variable name argument to {option} option"
                ),
                ("-indexvar", _) => options.index_var = words.split_off_first(),
                ("-matchvar", _) => options.match_var = words.split_off_first(),
                (_, Some(earlier)) => bail!(
                    ["TCL", "OPERATION", "SWITCH", "DOUBLEOPT"],
                    "bad option \"{word}\": {earlier} option already found"
                ),
                (option, None) => (mode, options.mode) = (Some(option), Mode::from_option(option)),
            }
        }
        Ok((options, words))
    }

    fn validate(&self) -> Result<()> {
        if self.mode == Mode::Regexp || self.index_var.or(self.match_var).is_none() {
            return Ok(());
        }
        let option = if self.index_var.is_some() { "-indexvar" } else { "-matchvar" };
        bail!(
            ["TCL", "OPERATION", "SWITCH", "MODERESTRICTION"],
            "{option} option requires -regexp option"
        )
    }

    /// Sets the variables of `-indexvar` and `-matchvar`. The default arm has no groups.
    fn assign_group_variables(
        &self,
        interp: &mut Interp,
        matcher: Option<Matcher>,
        subject: &Value,
    ) -> Result<()> {
        for (name, as_indices) in [(self.index_var, true), (self.match_var, false)] {
            let Some(name) = name else { continue };
            let mut groups = Vec::new();
            if let Some(Matcher::Regexp(pattern)) = &matcher {
                pattern.captures_at(&subject.text(), 0, &mut groups);
            }
            let reports =
                groups.iter().map(|group| regexp::format_group(subject, group, as_indices));
            interp.assign_named_var(name, Value::list(reports))?;
        }
        Ok(())
    }
}

impl<'a> Arms<'a> {
    fn new(words: &'a [Value]) -> Result<Self> {
        match words {
            [only] => Ok(Self { words: only.as_list()?, is_one_word: true }),
            _ => Ok(Self { words, is_one_word: false }),
        }
    }

    /// Checks the arms of a `switch`.
    fn validate(&self) -> Result<()> {
        const NO_BODY: &str = "extra switch pattern with no body";
        let has_comment = || self.iter_patterns().any(|pattern| pattern.text().starts_with('#'));
        match self.words.as_chunks() {
            ([], []) => {
                Err(Exception::usage("?-option ...? string {?pattern body ...? ?default body?}"))
            }
            (_, [_]) if self.is_one_word && has_comment() => bail!(
                ["TCL", "OPERATION", "SWITCH", "BADARM", "COMMENT?"],
                "{NO_BODY}, this may be due to a comment incorrectly placed outside of a switch \
                 body - see the \"switch\" documentation"
            ),
            (_, [_]) => bail!(["TCL", "OPERATION", "SWITCH", "BADARM"], "{NO_BODY}"),
            ([.., [pattern, body]], _) if body == "-" => bail!(
                ["TCL", "OPERATION", "SWITCH", "BADARM", "FALLTHROUGH"],
                "no body specified for pattern \"{pattern}\""
            ),
            _ => Ok(()),
        }
    }

    fn iter_patterns(&self) -> impl DoubleEndedIterator<Item = &'a Value> + ExactSizeIterator {
        self.words.iter().step_by(2).inspect(|_| meter::work(1))
    }

    fn is_default(&self, arm: usize) -> bool {
        2 * arm + 2 == self.words.len() && self.words[2 * arm] == "default"
    }

    fn get_body(&self, arm: usize, inlining: Inlining) -> Body {
        let mut body = Body::from_argument(self.words, 2 * arm + 1, inlining);
        if self.is_one_word {
            body.origin = Origin::Word { from_end: 0, element: Some(2 * arm as u32 + 1) };
        }
        body
    }
}

fn run_case(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let arms = Arms::new(&args[if args[1] == "in" { 2 } else { 1 }..])?;
    let mut selected = None;
    for (arm, word) in arms.iter_patterns().enumerate() {
        if 2 * arm + 1 == arms.words.len() {
            bail!("extra case pattern with no body");
        }
        let is_list = word.text().bytes().any(|byte| byte == b'\\' || list::is_space(byte));
        let patterns = if is_list { word.as_list()? } else { std::slice::from_ref(word) };
        let matches = patterns.iter().any(|pattern| Matcher::from_glob(pattern).matches(&args[0]));
        if matches || word == "default" {
            selected = Some((arm, word));
        }
        if matches {
            break;
        }
    }
    let Some((arm, pattern)) = selected else { return Ok(Action::EMPTY) };
    interp.run_then_resume(Arm { pattern: pattern.clone() }, arms.get_body(arm, Inlining::Never))
}
