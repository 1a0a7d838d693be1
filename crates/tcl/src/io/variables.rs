//! `env`, `tcl_platform`, `auto_path` and other variables whose values come from the host.
//!
//! Each is created empty, with a hidden trace, when its name is first looked up. The first read
//! triggers the trace, which fetches the value from the host and stops tracing reads. After that it
//! is an ordinary variable, except that changes to `env` are propagated.

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{OsRequest, Platform};

use super::replay::{ReplayContext, ReplayJob, SuspendedReplay, reply};
use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::name::VarName;
use crate::interp::namespace::NamespaceId;
use crate::interp::storage::{Content, Slot, Var};
use crate::interp::variable_trace::{Operation, TraceStyle, VarTrace};
use crate::value::{Table, Value};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Standard {
    AutoPath,
    Environment,
    Library,
    PackagePath,
    Platform,
}

const STANDARD: [(&str, Standard); 5] = [
    ("auto_path", Standard::AutoPath),
    ("env", Standard::Environment),
    ("tcl_library", Standard::Library),
    ("tcl_pkgPath", Standard::PackagePath),
    ("tcl_platform", Standard::Platform),
];

impl Standard {
    #[inline]
    fn from_name(name: &str) -> Option<Self> {
        STANDARD.iter().find(|(known, _)| *known == name).map(|&(_, standard)| standard)
    }

    fn as_str(self) -> &'static str {
        STANDARD[self as usize].0
    }

    /// Returns the variable's hidden trace, which depends on whether the value `is_fetched`.
    fn build_trace(self, is_fetched: bool) -> Option<VarTrace> {
        use Operation::{Array, Read, Unset, Write};
        let operations = match (self, is_fetched) {
            (Self::Environment, false) => vec![Array, Read, Write, Unset],
            (Self::Environment, true) => vec![Write, Unset],
            (Self::Platform, false) => vec![Array, Read],
            (_, false) => vec![Read, Write],
            (_, true) => return None,
        };
        Some(VarTrace { operations, script: self.as_str().into(), style: TraceStyle::Hidden })
    }

    fn set_trace(self, var: &Var, is_fetched: bool) {
        let traces = &mut var.get_mut().traces;
        traces.retain(|trace| Self::from_trace(trace) != Some(self));
        // The newest trace runs first, and traces set by scripts must see the fetched value.
        traces.extend(self.build_trace(is_fetched));
    }

    fn from_trace(trace: &VarTrace) -> Option<Self> {
        Self::from_name(&trace.script.text()).filter(|_| trace.style == TraceStyle::Hidden)
    }

    fn reset_var(self, var: &Var) {
        var.get_mut().content = match self {
            Self::Environment | Self::Platform => Content::Array(Box::default()),
            _ => Content::Scalar(Value::EMPTY),
        };
        self.set_trace(var, false);
    }
}

/// Returns whether `var` is a standard variable whose value has not been fetched.
pub(crate) fn is_unfetched(var: &Var) -> bool {
    let fetches = |trace: &VarTrace| trace.operations.contains(&Operation::Read);
    var.get().traces.iter().any(|trace| Standard::from_trace(trace).is_some() && fetches(trace))
}

/// Returns the task that runs instead of a script, if `trace` is a standard variable's hidden
/// trace.
pub(crate) fn create_trace_task(
    trace: &VarTrace,
    index: Option<&Value>,
    operation: Operation,
) -> Option<SuspendedReplay> {
    let words = [Standard::from_trace(trace)?.as_str().into(), operation.as_str().into()];
    Some(ReplayJob::StandardVariable.into_task(words.into_iter().chain(index.cloned()).collect()))
}

impl Interp {
    /// Creates the variable `name` in `namespace`, if it is a standard variable that was never
    /// created.
    #[inline]
    pub(crate) fn init_standard_var_by_name(&mut self, namespace: NamespaceId, name: &str) {
        if let Some(standard) = Standard::from_name(name) {
            self.init_standard_var(namespace, standard);
        }
    }

    /// Creates all standard variables of `namespace`, so that they can be listed.
    pub(crate) fn init_standard_variables(&mut self, namespace: NamespaceId) {
        STANDARD.iter().for_each(|&(_, standard)| self.init_standard_var(namespace, standard));
    }

    fn init_standard_var(&mut self, interp_id: NamespaceId, standard: Standard) {
        if !self.is_interp_alive(interp_id)
            || self.is_safe_interp(interp_id) && standard != Standard::Platform
        {
            return;
        }
        let revealed = &mut self.get_interp_io_for(interp_id).revealed;
        if !revealed.contains(&standard) {
            revealed.push(standard);
            let var = Var::default();
            standard.reset_var(&var);
            self.namespaces[interp_id].variables.insert(standard.as_str().into(), Slot::Own(var));
        }
    }

    fn get_standard_var(&self, interp_id: NamespaceId, standard: Standard) -> Option<Var> {
        self.namespaces.get(interp_id)?.variables.get(standard.as_str())?.as_var().cloned()
    }

    /// Returns the variable `standard` of every interpreter that has created it.
    fn list_standard_vars(&mut self, standard: Standard) -> Vec<Var> {
        let locals = self.io_state.iter().flat_map(|outside| &outside.realms);
        let owners = locals.filter(|(_, local)| local.revealed.contains(&standard));
        let vars = owners.filter_map(|(&interp_id, _)| self.get_standard_var(interp_id, standard));
        // An `env` that was unset has lost its trace, and any variable of that name now belongs to
        // the script.
        let has_hidden_trace =
            |var: &Var| var.get().traces.iter().any(|trace| Standard::from_trace(trace).is_some());
        vars.filter(|var| standard != Standard::Environment || has_hidden_trace(var)).collect()
    }

    /// Clears `standard` in all interpreters, so that the next read fetches it again.
    pub(crate) fn reset_standard_var(&mut self, standard: Standard) {
        for var in self.list_standard_vars(standard) {
            standard.reset_var(&var);
            self.epochs.variables += 1;
        }
    }

    /// Fails like a traced read if `name` must be fetched before a command can change it.
    pub(crate) fn require_fetched_var(&mut self, name: VarName<'_>) -> Result<()> {
        let slot = self.resolve_var_slot(name.name, false).ok();
        if slot.and_then(|slot| slot.as_var()).is_some_and(is_unfetched) {
            self.get_var_if_set(name)?;
        }
        Ok(())
    }
}

/// Handles a hidden trace. `args` are the variable name, the operation and an optional index.
pub(super) fn handle_hidden_trace(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let [name, operation, index @ ..] = args else { return Ok(Value::EMPTY) };
    let Some(standard) = Standard::from_name(&name.text()) else { return Ok(Value::EMPTY) };
    let interp_id = replay.interp.global();
    let Some(var) = replay.interp.get_standard_var(interp_id, standard) else {
        return Ok(Value::EMPTY);
    };
    match (&*operation.text(), index) {
        ("read" | "array", _) => {
            let value = fetch_value(replay, standard)?;
            store_fetched_value(&var, value)?;
            standard.set_trace(&var, true);
        }
        (_, [index]) => export_env_var(replay, &var, index)?,
        ("write", _) => standard.set_trace(&var, true),
        _ => {}
    }
    Ok(Value::EMPTY)
}

/// Fetches the value of `standard`. For an array, returns its names and values as a list.
fn fetch_value(replay: &mut ReplayContext, standard: Standard) -> Result<Value> {
    Ok(match standard {
        Standard::Environment => {
            let pairs = fetch_environment(replay)?;
            Value::list(pairs.into_iter().flat_map(|(name, value)| [name, value]))
        }
        Standard::Platform => {
            let is_safe = replay.interp.is_safe_interp(replay.interp.global());
            build_platform_array(fetch_platform(replay)?, is_safe)
        }
        Standard::Library => {
            fetch_library_directories(replay, "tcl")?.into_iter().next().unwrap_or_default().into()
        }
        Standard::PackagePath => {
            Value::list(fetch_library_directories(replay, "tcl")?.into_iter().skip(1))
        }
        Standard::AutoPath => {
            let own = fetch_environment(replay)?.into_iter().find(|(name, _)| name == "TCLLIBPATH");
            let own = own.map(|(_, directories)| Value::from(directories)).unwrap_or_default();
            let system = fetch_library_directories(replay, "tcl")?.into_iter().map(Value::from);
            Value::list(own.as_list().unwrap_or_default().iter().cloned().chain(system))
        }
    })
}

/// Stores `value` in `var`. Elements that the script has already set keep their values.
fn store_fetched_value(var: &Var, value: Value) -> Result<()> {
    match &mut var.get_mut().content {
        Content::Array(elements) => {
            for [index, value] in value.as_list()?.as_chunks().0 {
                if !elements.get(&index.text()).is_some_and(Slot::is_set) {
                    set_element(elements, index, Some(value));
                }
            }
        }
        content => *content = Content::Scalar(value),
    }
    Ok(())
}

/// Sets or unsets an element, without traces.
fn set_element(elements: &mut Table<Slot>, index: &Value, value: Option<&Value>) {
    match (elements.get(&index.text()).and_then(Slot::as_var), value) {
        (Some(var), _) => {
            var.get_mut().content = value.cloned().map_or(Content::Unset, Content::Scalar)
        }
        (None, Some(value)) => drop(elements.insert(index.clone(), value.clone().into())),
        (None, None) => drop(elements.remove(&index.text())),
    }
}

/// Propagates a change of `env(name)` to the host and to the other interpreters.
fn export_env_var(replay: &mut ReplayContext, env: &Var, name: &Value) -> Result<()> {
    let value = match &env.get().content {
        Content::Array(elements) => elements.get(&name.text()).and_then(Slot::peek_value),
        _ => None,
    };
    let request = OsRequest::SetVariable {
        name: name.to_string(),
        value: value.as_ref().map(Value::to_string),
    };
    replay.require_os(request, "the environment can't hold it")?;
    for var in replay.interp.list_standard_vars(Standard::Environment) {
        if let Content::Array(elements) = &mut var.get_mut().content
            && var.get_address() != env.get_address()
        {
            set_element(elements, name, value.as_ref());
        }
    }
    Ok(())
}

pub(crate) fn fetch_environment(replay: &mut ReplayContext) -> Result<Vec<(String, String)>> {
    Ok(reply!(
        Variables,
        replay.require_os(OsRequest::Environment, "couldn't read the environment")?
    ))
}

pub(crate) fn fetch_platform(replay: &mut ReplayContext) -> Result<Platform> {
    Ok(*reply!(Platform, replay.require_os(OsRequest::Platform, "couldn't identify the machine")?))
}

pub(crate) fn fetch_library_directories(
    replay: &mut ReplayContext,
    language: &str,
) -> Result<Vec<String>> {
    let request = OsRequest::LibraryDirectories { language: language.into() };
    Ok(reply!(Texts, replay.require_os(request, "couldn't find the libraries")?))
}

fn build_platform_array(platform: Platform, is_safe: bool) -> Value {
    let size = Value::from(u32::from(platform.pointer_bytes));
    let public = [
        ("byteOrder", if platform.little_endian { "littleEndian" } else { "bigEndian" }.into()),
        ("engine", "Tcl".into()),
        ("pathSeparator", ":".into()),
        ("platform", "unix".into()),
        ("pointerSize", size.clone()),
        ("threaded", true.into()),
        ("wordSize", size),
    ];
    let private = [
        ("machine", platform.machine.into()),
        ("os", platform.system.into()),
        ("osVersion", platform.release.into()),
        ("user", platform.user.into()),
    ];
    let entries = public.into_iter().chain(private.into_iter().filter(|_| !is_safe));
    Value::list(entries.flat_map(|(name, value)| [Value::from(name), value]))
}
