//! The variable `tcl_precision`.
//!
//! Few scripts use it, so it is created on first reference. It has an internal trace, because an
//! interpreter and all its children share one setting.

use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::namespace::NamespaceId;
use crate::interp::storage::Slot;
use crate::interp::variable_trace::{Operation, TraceStyle, VarTrace};
use crate::value::{Value, precision};

const VARIABLE: &str = "tcl_precision";

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::plain("tcl::TracePrecision", "name index operation", run_trace_precision)];

impl Interp {
    /// Creates `tcl_precision` if `name` in `namespace` refers to it and it does not exist.
    #[inline]
    pub(crate) fn ensure_precision_variable(&mut self, namespace: NamespaceId, name: &str) {
        if name == VARIABLE && self.namespaces[namespace].global == namespace {
            self.create_precision_variable(namespace);
        }
    }

    #[cold]
    fn create_precision_variable(&mut self, global: NamespaceId) {
        let variables = &mut self.namespaces[global].variables;
        let slot = variables.get_or_insert_with(VARIABLE, || (VARIABLE.into(), Slot::Unset));
        if slot.is_vacant() {
            *slot = Value::from(u32::from(self.precision)).into();
            slot.ensure_shared().get_mut().traces.push(VarTrace {
                operations: vec![Operation::Read, Operation::Write],
                script: "::tcl::TracePrecision".into(),
                style: TraceStyle::Hidden,
            });
        }
    }
}

fn run_trace_precision(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let variable = format!("::{VARIABLE}");
    if args[2] == "read" {
        interp.set_var(&*variable, u32::from(interp.precision))?;
        return Ok(Value::EMPTY);
    }
    if interp.current_interp().is_safe {
        bail!("can't modify precision from a safe interpreter");
    }
    let digits = interp.var(&*variable)?.as_int().ok().and_then(|int| u8::try_from(int).ok());
    let Some(digits @ ..=precision::MAX_DIGITS) = digits else {
        bail!("improper value for precision")
    };
    interp.precision = digits;
    precision::set_digits(digits);
    interp.invalidate_compiled_code();
    Ok(Value::EMPTY)
}
