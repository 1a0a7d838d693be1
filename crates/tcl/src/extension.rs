//! Commands that a Rust program adds, with state that is saved in images.
//!
//! An image holds data and no code. So an extension stores its state in a [`Value`], the image
//! records the extension's name, and the restoring program registers the code under that name
//! again.

use serde::{Deserialize, Serialize};

use crate::exception::{Result, bail};
use crate::interp::command::{CommandId, CommandKind};
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::{Action, Resume};

/// The implementation of a kind of command. See `examples/embed.rs`.
pub trait Extension: Sync {
    /// Returns the name that identifies this extension in images.
    fn name(&self) -> &'static str;

    /// Runs the command. `args` are its words after the first.
    fn call(&self, context: &mut Context<'_>, args: &[Value]) -> Result<Action>;

    /// Continues after the action that was passed to [`Context::then`] with this `note`.
    fn resume(
        &self,
        _context: &mut Context<'_>,
        _note: Value,
        outcome: Result<Value>,
    ) -> Result<Action> {
        outcome.map(Action::Done)
    }
}

/// The state accessible to a running extension.
pub struct Context<'a> {
    /// The interpreter, for variable access. Read traces do not run here. To evaluate a script,
    /// return an [`Action`].
    pub interp: &'a mut Interp,
    /// The command's mutable state.
    pub state: Value,
    command: CommandId,
}

impl Context<'_> {
    /// Performs `action`, then calls [`Extension::resume`] with its outcome and `note`. The
    /// interpreter may be captured and restored in between.
    pub fn then(&mut self, note: Value, action: impl Into<Action>) -> Result<Action> {
        self.interp.run_then_resume(Suspended { command: self.command, note }, action)
    }
}

/// One command of an extension.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Instance {
    extension: Value,
    state: Value,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Suspended {
    command: CommandId,
    note: Value,
}

impl Resume for Suspended {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        interp.run_extension(self.command, |extension, context| {
            extension.resume(context, self.note, outcome)
        })
    }
}

impl Interp {
    /// Supplies the code for an extension's commands. Call it after each restore.
    pub fn register(&mut self, extension: &'static dyn Extension) {
        self.machine.extensions.retain(|known| known.name() != extension.name());
        self.machine.extensions.push(extension);
    }

    /// Registers `extension`, and creates `command` from it with the initial `state`.
    pub fn add_command(&mut self, command: &str, extension: &'static dyn Extension, state: Value) {
        self.register(extension);
        let (path, tail) = name::split_tail(command);
        let namespace = self.ensure_namespace(self.namespace(), path);
        let instance = Instance { extension: extension.name().into(), state };
        self.define_command(namespace, tail, CommandKind::Extension(Box::new(instance)));
    }

    pub(crate) fn call_extension(&mut self, command: CommandId, words: &[Value]) -> Result<Action> {
        let call = |extension: &dyn Extension, context: &mut Context<'_>| {
            extension.call(context, &words[1..])
        };
        self.run_without_read_traces(|interp| interp.run_extension(command, call)).map_err(
            |mut error| {
                self.complete_usage(&mut error, &words[..1]);
                error
            },
        )
    }

    fn get_extension_instance(&mut self, command: CommandId) -> Option<&mut Instance> {
        match &mut self.commands.get_mut(command)?.kind {
            CommandKind::Extension(instance) => Some(instance),
            _ => None,
        }
    }

    fn run_extension(
        &mut self,
        command: CommandId,
        run: impl FnOnce(&dyn Extension, &mut Context<'_>) -> Result<Action>,
    ) -> Result<Action> {
        let Some(name) =
            self.get_extension_instance(command).map(|instance| instance.extension.clone())
        else {
            bail!(["TCL", "LOOKUP", "COMMAND"], "the command was deleted while it was running");
        };
        let Some(&extension) = self.machine.extensions.iter().find(|known| name == known.name())
        else {
            bail!(
                ["TCL", "LOOKUP", "EXTENSION", &name],
                "this program has no extension \"{name}\""
            );
        };
        // Taking the state out leaves it unshared, so that it can be changed in place.
        let state = self
            .get_extension_instance(command)
            .map(|instance| std::mem::take(&mut instance.state))
            .unwrap_or_default();
        let mut context = Context { interp: self, state, command };
        let action = run(extension, &mut context);
        let state = context.state;
        if let Some(instance) = self.get_extension_instance(command) {
            instance.state = state;
        }
        action
    }
}
