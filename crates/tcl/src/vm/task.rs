//! Built-in commands that are waiting for an action of their own.

use serde::{Deserialize, Serialize};

use super::{Action, deferred};
use crate::exception::Result;
use crate::interp::{Interp, variable_trace};
use crate::value::Value;
use crate::{commands, coroutine, objects};

/// The continuation of a command, as plain data that an image can store.
pub(crate) trait Resume {
    /// Continues with the `outcome` of the action that the task was waiting for.
    ///
    /// The task has been popped from the stack. To be resumed again, it passes itself to
    /// [`Interp::run_then_resume`].
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action>;

    /// Called instead of `resume` when the task's coroutine is deleted while suspended. It restores
    /// any state that the task changed temporarily. Remaining work can be deferred.
    fn abandon(self: Box<Self>, _: &mut Interp) {}
}

macro_rules! tasks {
    ($($name:ident($state:ty),)*) => {
        /// Every kind of task. Images store the names of these variants and of their fields.
        #[derive(Serialize, Deserialize)]
        pub(crate) enum Task {
            $($name(Box<$state>),)*
        }

        impl Task {
            pub(super) fn resume(self, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
                match self {
                    $(Self::$name(state) => state.resume(interp, outcome),)*
                }
            }

            pub(crate) fn abandon(self, interp: &mut Interp) {
                match self {
                    $(Self::$name(state) => state.abandon(interp),)*
                }
            }
        }

        $(
            impl From<Box<$state>> for Task {
                fn from(state: Box<$state>) -> Self {
                    Self::$name(state)
                }
            }

            impl From<$state> for Task {
                fn from(state: $state) -> Self {
                    Self::$name(Box::new(state))
                }
            }
        )*
    };
}

tasks! {
    // Traces
    AppendRest(commands::variables::AppendRest),
    CallAgain(deferred::CallAgain),
    Postponed(deferred::Postponed),
    ReadAgain(deferred::ReadAgain),
    RunVarTraces(variable_trace::RunVarTraces),

    // Control flow
    Annotate(commands::eval::Annotate),
    Arm(commands::switch::Arm),
    Foreach(commands::foreach::Foreach),
    If(commands::branch::If),
    Loop(commands::loops::Loop),
    Quote(commands::eval::Quote),
    Subst(commands::eval::Subst),
    Time(commands::time::Time),

    // Limits
    Restrict(commands::restrict::Restrict),

    // Commands of the embedding program
    Extension(crate::extension::Suspended),

    // Errors
    Catch(commands::errors::Catch),
    Try(commands::handlers::Try),

    // Lists, dictionaries, arrays and numbers
    ArrayGet(commands::array::ArrayGet),
    CallbackSort(commands::lists::CallbackSort),
    DictBinding(commands::dict::DictBinding),
    DictLoop(commands::dict::DictLoop),

    // Arithmetic
    SeedRandom(commands::mathfunc::random::SeedRandom),

    // Text
    ClockCall(commands::clock::Call),
    ReadClock(commands::clock::ReadClock),

    // Namespaces and interpreters
    AutoImported(commands::namespace::import::AutoImported),
    CheckLimits(crate::interp::limit::CheckLimits),
    Crossing(crate::interp::child_interp::InterpSwitch),
    DeleteCommand(crate::interp::deletion::DeleteCommand),
    DeleteNamespaces(crate::interp::deletion::DeleteNamespaces),
    EnsembleUnknown(crate::interp::ensemble::EnsembleUnknown),
    InNamespace(commands::namespace::InNamespace),
    RunCommandTraces(crate::interp::command_trace::RunCommandTraces),
    TracedCall(crate::interp::execution_trace::TracedCall),

    // Objects and coroutines
    AppendToSlot(objects::slots::AppendToSlot),
    Construct(objects::creation::Construct),
    Defining(objects::define::Defining),
    Destroy(objects::destruction::Destroy),
    DiscardCoroutine(coroutine::DiscardCoroutine),
    Dismantle(objects::destruction::Dismantle),
    EndCoroutine(coroutine::EndCoroutine),
    Injected(coroutine::Injected),
    RestoreFiltering(objects::call::RestoreFiltering),

    // Channels, files and events
    Errand(crate::io::replay::SuspendedReplay),
    Sourcing(commands::source::Sourcing),

    // Agents
    AgentAsked(commands::agent::AwaitReply),
    AgentFork(commands::agent::Fork),
    AgentJump(commands::agent::Jump),
    AgentLaunch(commands::agent::Launch),
    AgentReceive(commands::agent::Receive),
    AgentSetOut(commands::agent::AwaitLocation),
}
