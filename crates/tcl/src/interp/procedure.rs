//! Procedures, and calling them. Lambdas and methods are procedures too.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::namespace::NamespaceId;
use super::scope::{Layout, ScopeKind};
use super::storage::Slot;
use super::{Interp, name};
use crate::compiler::{Code as Compiled, get_compiled_body};
use crate::exception::{Exception, Result, bail};
use crate::syntax::{Grammar, Script};
use crate::value::moves::overwrite_placeholder;
use crate::value::{Value, Writer, list};
use crate::vm::{Action, Anchor, Inlining, Origin};

pub(crate) struct Proc {
    pub parameters: Vec<Parameter>,
    /// Whether the last parameter is `args`.
    pub variadic: bool,
    pub body: Value,
    /// The source location of the body.
    pub anchor: Option<Anchor>,
    pub layout: Layout,
    /// The parsed body and the code with which it last ran, cached to avoid lookups on each call.
    pub script: OnceCell<Rc<Script>>,
    pub code: RefCell<Option<Rc<Compiled>>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: Value,
    pub default: Option<Value>,
}

impl Proc {
    /// Creates a procedure from the arguments of `proc`.
    pub fn parse(parameters: &Value, body: Value, anchor: Option<Anchor>) -> Result<Rc<Self>> {
        let parameters =
            parameters.as_list()?.iter().map(Parameter::parse).collect::<Result<_>>()?;
        Ok(Self::new(parameters, body, anchor))
    }

    pub fn new(parameters: Vec<Parameter>, body: Value, anchor: Option<Anchor>) -> Rc<Self> {
        let variadic = parameters.last().is_some_and(|last| last.name == "args");
        let layout = Layout::new(parameters.iter().map(|parameter| parameter.name.clone()));
        let (script, code) = Default::default();
        Rc::new(Self { parameters, variadic, body, anchor, layout, script, code })
    }

    /// Extracts the definition of procedure `name` from the library script `source` without running
    /// it.
    pub(super) fn from_library(source: &str, name: &str) -> Rc<Self> {
        let script =
            Script::parse_cached(&source.into(), Grammar::Script).expect("libraries parse");
        let definition = script.commands.iter().find_map(|command| {
            let words: Option<Vec<_>> =
                command.words.iter().map(|word| script.get_literal(word)).collect();
            let [keyword, defined, parameters, body] = words?[..] else { return None };
            let matches = keyword == "proc" && defined.text().trim_start_matches(':') == name;
            matches.then(|| Self::parse(parameters, body.clone(), None).ok())?
        });
        definition.expect("a library defines the procedures that its rows name")
    }

    /// Stores the parameter values from `args` in the first of the unset `slots`. Returns `None` if
    /// the argument count is wrong.
    #[inline(always)]
    pub fn bind_arguments(&self, args: &[Value], slots: &mut [Slot]) -> Option<()> {
        if args.len() != self.parameters.len() || self.variadic {
            return self.bind_optional_arguments(args, slots);
        }
        for (slot, arg) in slots.iter_mut().zip(args) {
            slot.initialize_value(arg.clone());
        }
        Some(())
    }

    #[inline(never)]
    fn bind_optional_arguments(&self, args: &[Value], slots: &mut [Slot]) -> Option<()> {
        let fixed = &self.parameters[..self.parameters.len() - usize::from(self.variadic)];
        for ((position, parameter), slot) in fixed.iter().enumerate().zip(&mut *slots) {
            slot.initialize_value(args.get(position).or(parameter.default.as_ref())?.clone());
        }
        match args.get(fixed.len()..).unwrap_or_default() {
            [] if self.variadic => slots[fixed.len()].initialize_value(Value::EMPTY),
            rest if self.variadic => slots[fixed.len()].initialize_value(rest.to_vec().into()),
            rest => rest.is_empty().then_some(())?,
        }
        Some(())
    }

    /// Returns whether the procedure accepts `count` arguments.
    #[inline]
    pub fn accepts_argument_count(&self, count: usize) -> bool {
        let fixed = &self.parameters[..self.parameters.len() - usize::from(self.variadic)];
        fixed.get(count..).map_or(self.variadic, |rest| rest.iter().all(|it| it.default.is_some()))
    }

    /// Returns the parameters formatted for a "wrong # args" message.
    pub fn format_usage(&self) -> Vec<String> {
        let format_parameter = |(position, parameter): (usize, &Parameter)| {
            let word = match parameter.default {
                Some(_) => format!("?{}?", parameter.name),
                None if self.variadic && position + 1 == self.parameters.len() => {
                    return "?arg ...?".to_owned();
                }
                None => parameter.name.to_string(),
            };
            let mut quoted = Writer::default();
            list::push_quoted(&mut quoted, &word, false);
            String::from(&*quoted)
        };
        self.parameters.iter().enumerate().map(format_parameter).collect()
    }
}

impl Parameter {
    fn parse(specifier: &Value) -> Result<Self> {
        let message = match specifier.as_list()? {
            [_, _, _, ..] => format!("too many fields in argument specifier \"{specifier}\""),
            [name, default @ ..] if !name.is_empty() => {
                if name::VarName::from(&name.text()).index.is_some() {
                    format!("formal parameter \"{name}\" is an array element")
                } else if name::is_qualified(&name.text()) {
                    format!("formal parameter \"{name}\" is not a simple name")
                } else {
                    return Ok(Self { name: name.clone(), default: default.first().cloned() });
                }
            }
            _ => "argument with no name".to_owned(),
        };
        bail!(["TCL", "OPERATION", "PROC", "FORMALARGUMENTFORMAT"], "{message}")
    }
}

impl Interp {
    /// Starts a call of `proc`. The first `skip` of the `words` name it, and the rest are arguments.
    ///
    /// Nothing has run yet when this returns, so the caller can still add to the new scope.
    #[inline]
    pub(crate) fn call_proc(
        &mut self,
        proc: Rc<Proc>,
        namespace: NamespaceId,
        kind: ScopeKind,
        words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        self.machine.set_scratch(words);
        self.enter_proc(proc, namespace, || kind, skip).map(|()| Action::Run)
    }

    /// Like [`Interp::call_proc`], for words that are in the machine's `scratch`.
    #[inline(always)]
    pub(crate) fn enter_proc(
        &mut self,
        proc: Rc<Proc>,
        namespace: NamespaceId,
        kind: impl FnOnce() -> ScopeKind,
        skip: usize,
    ) -> Result<()> {
        if let Err(error) = self.check_depth() {
            self.machine.scratch.clear();
            return Err(error);
        }
        overwrite_placeholder(&mut self.open_scope(namespace, kind).proc, Some(proc));
        self.start_proc(skip)
    }

    /// Binds the arguments in the scope that has just been opened, and pushes the body.
    #[inline(never)]
    fn start_proc(&mut self, skip: usize) -> Result<()> {
        let scope = &mut *self.fiber.scopes[self.fiber.scope];
        std::mem::swap(&mut scope.words, &mut self.machine.scratch);
        let prepared = get_compiled_body(scope, self.epochs.inlining);
        let proc = scope.proc.as_deref().expect("the scope is a procedure's");
        let locals = prepared.as_ref().map_or(0, |(_, code)| code.locals);
        scope.slots.extend((0..locals.max(proc.parameters.len())).map(|_| Slot::Unset));
        if proc.bind_arguments(&scope.words[skip..], &mut scope.slots).is_none() {
            return Err(self.build_proc_arity_error(skip));
        }
        match prepared {
            Some((script, code)) => {
                let origin = Origin::Proc(self.fiber.scope);
                self.fiber.push_code(script, code, origin, Inlining::Never);
                Ok(())
            }
            None => self.prepare_body(),
        }
    }

    #[cold]
    fn build_proc_arity_error(&mut self, skip: usize) -> Exception {
        let scope = self.scope();
        let (name, usage) =
            (&scope.words[..skip], scope.proc.as_ref().map(|proc| proc.format_usage()));
        let usage = usage.unwrap_or_default();
        let error = match scope.kind {
            ScopeKind::Lambda => {
                self.build_wrong_args_error(&[name[0].clone(), "lambdaExpr".into()], &usage)
            }
            _ => self.build_wrong_args_error(name, &usage),
        };
        self.close_scope();
        error
    }
}
