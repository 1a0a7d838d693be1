//! Compiles hot scripts to code for a register machine.
//!
//! Compiled code is an optimisation of the token walker, and covers only the common cases. Each
//! instruction has a [`Point`](code::Point): the frames and values that the walker would have
//! there. When an instruction encounters an uncommon case (an error, a trace, a redefined built-in)
//! or the agent is captured, the frame is *deoptimised* to that point and the walker continues. So
//! errors, traces and images are implemented once, in the walker, and no stored data depends on
//! this module.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`code`] | The instruction set |
//! | [`builder`] | Emits instructions while simulating the walker's stack |
//! | [`tokens`], [`calls`], [`control`] | Compile words, expressions, commands and control flow |
//! | [`guards`], [`iteration`], [`links`] | Compile and run `catch`, `foreach`, `upvar` etc. |
//! | [`registers`], [`operands`] | Run the instructions that need no interpreter |
//! | [`arithmetic`], [`updates`] | The same, for expressions and variable updates |
//! | [`execute`], [`invoke`] | Run returns and calls |
//! | [`frameless`] | Runs calls that need no interpreter |
//! | [`deopt`] | Converts a compiled frame back to walker frames |

mod arithmetic;
mod builder;
mod calls;
mod code;
mod control;
mod deopt;
mod execute;
mod frameless;
mod guards;
mod invoke;
mod iteration;
mod links;
mod operands;
mod registers;
mod tokens;
mod updates;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub(crate) use code::Code;
pub(crate) use frameless::SuspendedCall;

use crate::commands::loops::Phase;
use crate::interp::Interp;
use crate::interp::namespace::NamespaceId;
use crate::interp::procedure::Proc;
use crate::interp::scope::{Scope, ScopeKind};
use crate::syntax::Script;
use crate::value::{Form, Value};
use crate::vm::{Inlining, Origin};
use builder::Builder;

/// When scripts are compiled. The setting affects only speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compilation {
    /// Scripts are always interpreted.
    Never,
    /// On the second run, or on the first if the script loops over a collection in a procedure.
    #[default]
    WhenHot,
    /// On the first run.
    Always,
}

/// The conditions that code was compiled for. The code is valid wherever all fields are equal.
#[derive(Clone, Copy, Default, PartialEq)]
struct Target {
    inlining_epoch: u64,
    /// The stamp of the procedure's layout, or 0 outside procedures.
    layout: u64,
    /// `None` for methods, which run in the namespace of each object in turn.
    namespace: Option<NamespaceId>,
}

impl Target {
    #[inline(always)]
    fn from_scope(scope: &Scope, inlining_epoch: u64) -> Self {
        Self::new(scope.proc.as_deref(), &scope.kind, scope.namespace, inlining_epoch)
    }

    #[inline(always)]
    fn new(
        proc: Option<&Proc>,
        kind: &ScopeKind,
        namespace: NamespaceId,
        inlining_epoch: u64,
    ) -> Self {
        Self {
            inlining_epoch,
            layout: proc.map_or(0, |proc| proc.layout.stamp),
            namespace: (!matches!(kind, ScopeKind::Method(_))).then_some(namespace),
        }
    }
}

/// Returns the script and cached code of the procedure in `scope`, if that code is valid for
/// `scope`.
#[inline(always)]
pub(crate) fn get_compiled_body(
    scope: &Scope,
    inlining_epoch: u64,
) -> Option<(Rc<Script>, Rc<Code>)> {
    let proc = scope.proc.as_ref()?;
    match (proc.script.get(), &*proc.code.borrow()) {
        (Some(script), Some(code))
            if code.is_valid_for(Target::from_scope(scope, inlining_epoch)) =>
        {
            Some((script.clone(), code.clone()))
        }
        _ => None,
    }
}

/// The code that has been compiled for one script.
#[derive(Default)]
pub(crate) struct CodeCache {
    entries: RefCell<Vec<Rc<Code>>>,
    /// The target of the last cache miss.
    last_missed_target: Cell<Option<Target>>,
    /// Whether inlining `catch` and `try` has proved unprofitable.
    raises_often: Cell<bool>,
}

impl CodeCache {
    /// A script rarely alternates between more procedures than this.
    const MAX_ENTRIES: usize = 4;

    #[inline(always)]
    fn find(&self, target: Target, loop_args: &[Value]) -> Option<Rc<Code>> {
        for code in self.entries.borrow().iter() {
            if code.is_valid_for(target) && code.loop_head == loop_args {
                return Some(code.clone());
            }
        }
        None
    }

    fn insert(&self, code: Code) -> Rc<Code> {
        let mut entries = self.entries.borrow_mut();
        entries.retain(|old| {
            old.target.inlining_epoch == code.target.inlining_epoch && !old.is_invalidated.get()
        });
        entries.truncate(Self::MAX_ENTRIES - 1);
        entries.insert(0, Rc::new(code));
        entries[0].clone()
    }
}

impl Code {
    #[inline(always)]
    fn is_valid_for(&self, target: Target) -> bool {
        self.target == target && !self.is_invalidated.get()
    }
}

impl Interp {
    /// Sets when scripts are compiled.
    pub fn set_compilation(&mut self, compilation: Compilation) {
        self.machine.compilation = compilation;
    }

    fn get_compilation_target(&self) -> Target {
        Target::from_scope(self.scope(), self.epochs.inlining)
    }

    /// Records a cache miss, and returns whether `script` should be compiled for `target`.
    fn should_compile(&self, script: &Script, target: Target) -> bool {
        if self.is_watched() {
            return false;
        }
        let is_repeat = script.code.last_missed_target.replace(Some(target)) == Some(target);
        match self.machine.compilation {
            Compilation::Never => false,
            Compilation::WhenHot => is_repeat || target.layout != 0 && has_collection_loop(script),
            // A list creates a new script on each evaluation.
            Compilation::Always => script.source.form() != Form::List,
        }
    }

    fn create_builder(&mut self, script: &Script, target: Target) -> Builder<'_> {
        Builder::new(self, target, !script.code.raises_often.get())
    }

    /// Returns the code for `script` in the current scope, compiling it if it is hot.
    #[inline]
    pub(crate) fn get_or_compile_code(&mut self, script: &Rc<Script>) -> Option<Rc<Code>> {
        script.code.find(self.get_compilation_target(), &[]).or_else(|| self.compile_if_hot(script))
    }

    #[inline(never)]
    fn compile_if_hot(&mut self, script: &Script) -> Option<Rc<Code>> {
        let target = self.get_compilation_target();
        self.should_compile(script, target).then_some(())?;
        Some(script.code.insert(self.create_builder(script, target).compile_script_unit(script)))
    }

    /// Pushes a compiled frame that continues a `while` or `for` from its test, if the loop is hot.
    /// Returns whether it did.
    pub(crate) fn enter_compiled_loop(&mut self, args: &[Value]) -> bool {
        let body = Phase::Body.select_body(args);
        let Ok(script) = Script::parse_cached(&body.source, body.grammar) else { return false };
        let (target, head) = (self.get_compilation_target(), &args[..args.len() - 1]);
        let code = script.code.find(target, head).or_else(|| {
            self.should_compile(&script, target).then_some(())?;
            // The code is cached in the body's value, so it must not reference that value.
            let body = Value::from(&*body.source.text());
            Some(
                script
                    .code
                    .insert(self.create_builder(&script, target).compile_loop_unit(head, body)?),
            )
        });
        code.map(|code| self.fiber.push_compiled(script, code, Origin::Unknown, Inlining::Always))
            .is_some()
    }
}

/// Returns whether `script` has a `foreach`, `lmap` or `dict for`. Unlike `for` and `while`, these
/// cannot switch to compiled code once started.
fn has_collection_loop(script: &Script) -> bool {
    script.commands.iter().any(|command| {
        let word = |at: usize| script.get_literal(command.words.get(at)?).map(Value::text);
        matches!(word(0).as_deref(), Some("foreach" | "lmap"))
            || word(0).as_deref() == Some("dict") && word(1).as_deref() == Some("for")
    })
}
