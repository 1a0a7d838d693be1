//! The table of built-in commands.
//!
//! There is one table per process. An interpreter creates its own entry for a built-in command or
//! namespace on first lookup, so creating an agent is cheap.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Interp, name};
use crate::exception::Result;
use crate::io::replay::ReplayFn;
use crate::value::Value;
use crate::vm::Action;

/// The `max_args` of a variadic command.
pub(crate) const UNBOUNDED: usize = usize::MAX;

/// One row of the table.
pub(crate) struct Builtin {
    /// Qualified, without the leading `::`.
    pub name: &'static str,
    /// The arguments as "wrong # args" shows them.
    pub usage: &'static str,
    pub min_args: usize,
    pub max_args: usize,
    pub handler: Handler,
}

pub(crate) type PureFn = fn(&[Value]) -> Result<Value>;
pub(crate) type ConsumingFn = fn(&mut [Value]) -> Result<Value>;
pub(crate) type PlainFn = fn(&mut Interp, &[Value]) -> Result<Value>;
pub(crate) type ControlFn = fn(&mut Interp, &[Value]) -> Result<Action>;

/// A handler receives the arguments without the command name, after the arity check.
#[derive(Clone, Copy)]
pub(crate) enum Handler {
    /// Depends on its arguments alone.
    Pure(PureFn),
    /// Also depends only on its arguments, and may reuse the first if it is unshared. On error the
    /// arguments are unchanged.
    Consuming(ConsumingFn),
    /// Uses the interpreter, and is finished when it returns.
    Plain(PlainFn),
    /// May evaluate scripts or make requests.
    Control(ControlFn),
    /// May suspend repeatedly for the host or for scripts.
    Replaying(ReplayFn),
    /// Its subcommands are the built-ins of this namespace.
    Ensemble(&'static str),
    /// Written in Tcl, as one of the `proc` commands in this text.
    Library(&'static str),
}

impl Builtin {
    pub const fn pure(name: &'static str, usage: &'static str, handler: PureFn) -> Self {
        Self::new(name, usage, Handler::Pure(handler))
    }

    pub const fn consuming(name: &'static str, usage: &'static str, handler: ConsumingFn) -> Self {
        Self::new(name, usage, Handler::Consuming(handler))
    }

    pub const fn plain(name: &'static str, usage: &'static str, handler: PlainFn) -> Self {
        Self::new(name, usage, Handler::Plain(handler))
    }

    pub const fn control(name: &'static str, usage: &'static str, handler: ControlFn) -> Self {
        Self::new(name, usage, Handler::Control(handler))
    }

    pub const fn replaying(name: &'static str, usage: &'static str, handler: ReplayFn) -> Self {
        Self::new(name, usage, Handler::Replaying(handler))
    }

    pub const fn ensemble(name: &'static str, namespace: &'static str) -> Self {
        Self::new(name, "subcommand ?arg ...?", Handler::Ensemble(namespace))
    }

    pub const fn library(name: &'static str, source: &'static str) -> Self {
        Self::new(name, "?arg ...?", Handler::Library(source))
    }

    /// Overrides the arity, for a command whose usage text does not determine it.
    pub const fn with_arity(self, min_args: usize, max_args: usize) -> Self {
        Self { min_args, max_args, ..self }
    }

    /// Derives the arity from `usage`: words between `?` marks are optional, and `...` means any
    /// number.
    const fn new(name: &'static str, usage: &'static str, handler: Handler) -> Self {
        let bytes = usage.as_bytes();
        let (mut min_args, mut max_args, mut optional, mut at) = (0, 0usize, false, 0);
        while at < bytes.len() {
            let starts_word = at == 0 || bytes[at - 1] == b' ';
            optional ^= bytes[at] == b'?';
            if bytes[at] == b'.' {
                max_args = UNBOUNDED;
            } else if starts_word {
                max_args = max_args.saturating_add(1);
                min_args += !optional as usize;
            }
            at += 1;
        }
        Self { name, usage, min_args, max_args, handler }
    }

    pub fn get_tail(&self) -> &'static str {
        name::split_tail(self.name).1
    }

    /// Returns the command that its ensemble maps it to. `info object` is the ensemble
    /// `oo::InfoObject`.
    pub fn resolve_target(&'static self) -> &'static Self {
        match self.handler {
            Handler::Ensemble(namespace) => Self::from_name(namespace).unwrap_or(self),
            _ => self,
        }
    }

    #[inline]
    pub fn accepts_arg_count(&self, count: usize) -> bool {
        (self.min_args..=self.max_args).contains(&count)
    }

    pub fn from_name(qualified: &str) -> Option<&'static Self> {
        let (path, tail) = name::split_tail(qualified);
        BuiltinNamespace::from_name(path.trim_end_matches(':'))?.find_command(tail)
    }
}

/// The built-in commands and child namespaces of one namespace.
#[derive(Default)]
pub(crate) struct BuiltinNamespace {
    name: &'static str,
    /// Sorted by name.
    pub commands: Vec<&'static Builtin>,
    by_tail: HashMap<&'static str, &'static Builtin>,
    /// Qualified names, sorted.
    pub children: Vec<&'static str>,
}

static BUILTIN_NAMESPACES: LazyLock<HashMap<&'static str, BuiltinNamespace>> =
    LazyLock::new(|| {
        let parent = |name| name::split_tail(name).0.trim_end_matches(':');
        let mut builtins: Vec<_> = crate::commands::TABLES.iter().copied().flatten().collect();
        builtins.sort_unstable_by_key(|builtin| builtin.name);
        let mut namespaces = HashMap::<_, BuiltinNamespace>::default();
        for builtin in builtins {
            let mut name = parent(builtin.name);
            let namespace = namespaces.entry(name).or_default();
            namespace.commands.push(builtin);
            let duplicate = namespace.by_tail.insert(builtin.get_tail(), builtin);
            assert!(duplicate.is_none(), "two built-ins are called {}", builtin.name);
            while !name.is_empty() {
                namespaces.entry(name).or_default().name = name;
                let siblings = &mut namespaces.entry(parent(name)).or_default().children;
                let Err(position) = siblings.binary_search(&name) else { break };
                siblings.insert(position, name);
                name = parent(name);
            }
        }
        namespaces
    });

impl BuiltinNamespace {
    /// `name` is qualified, without the leading `::`. The global namespace's is empty.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        BUILTIN_NAMESPACES.get(name)
    }

    pub fn find_command(&self, tail: &str) -> Option<&'static Builtin> {
        self.by_tail.get(tail).copied()
    }

    /// Returns whether these commands may not be abbreviated as subcommands.
    pub fn needs_full_names(&self) -> bool {
        matches!(self.name, "tcl::binary::decode" | "tcl::binary::encode")
    }

    pub fn find_child(&self, tail: &str) -> Option<&'static Self> {
        Self::from_name(self.children.iter().find(|child| name::split_tail(child).1 == tail)?)
    }
}

/// Serializes built-in commands and namespaces by name.
macro_rules! stored_by_name {
    ($($kind:ty),*) => {$(
        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name)
            }
        }

        impl<'de> Deserialize<'de> for &'static $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = <&str>::deserialize(deserializer)?;
                <$kind>::from_name(name).ok_or_else(|| de::Error::custom(format!("no built-in is called {name:?}")))
            }
        }
    )*};
}
stored_by_name!(Builtin, BuiltinNamespace);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usage_determines_the_arity() {
        let arity = |usage| {
            let builtin = Builtin::new("x", usage, Handler::Ensemble(""));
            (builtin.min_args, builtin.max_args)
        };
        assert_eq!(arity(""), (0, 0));
        assert_eq!(arity("varName ?newValue?"), (1, 2));
        assert_eq!(arity("?-length int? a b"), (2, 4));
        assert_eq!(arity("?level? command ?arg ...?"), (1, UNBOUNDED));
    }
}
