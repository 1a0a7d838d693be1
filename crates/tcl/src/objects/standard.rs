//! The methods that `oo::object` and `oo::class` start with.

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::slots::SlotMethod;
use super::{ObjectId, Side, build_lookup_error};
use crate::commands::eval::Annotate;
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::name::{self, VarName};
use crate::interp::namespace::NamespaceId;
use crate::interp::storage::{Slot, Var, VarStatus};
use crate::interp::variable::locate_element;
use crate::value::Value;
use crate::vm::{Action, Body};

/// A method that is written in Rust.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Standard {
    Destroy,
    Eval,
    Unknown,
    Variable,
    VarName,
    Cloned,
    Create,
    CreateWithNamespace,
    New,
    ClassConstructor,
    Slot(SlotMethod),
}

impl Standard {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Destroy => "destroy",
            Self::Eval => "eval",
            Self::Unknown => "unknown",
            Self::Variable => "variable",
            Self::VarName => "varname",
            Self::Cloned => "<cloned>",
            Self::Create => "create",
            Self::CreateWithNamespace => "createWithNamespace",
            Self::New => "new",
            Self::ClassConstructor => "oo::class constructor",
            Self::Slot(method) => method.as_str(),
        }
    }

    /// Returns the method type. Methods that tclsh implements as scripts are reported as scripts.
    pub fn get_type_name(self) -> Value {
        match self {
            Self::Cloned | Self::Slot(_) => "method".into(),
            _ => format!("core method: \"{}\"", self.as_str()).into(),
        }
    }

    /// Returns the usage string and the minimum and maximum argument counts.
    fn get_usage(self) -> (&'static str, usize, usize) {
        const UNLIMITED: usize = usize::MAX;
        match self {
            Self::Destroy | Self::Slot(SlotMethod::Clear | SlotMethod::Get(_)) => ("", 0, 0),
            Self::Eval => ("arg ?arg ...?", 1, UNLIMITED),
            Self::Unknown => ("method ?arg ...?", 1, UNLIMITED),
            Self::VarName => ("varName", 1, 1),
            Self::Cloned => ("originObject", 1, 1),
            Self::Create => ("objectName ?arg ...?", 1, UNLIMITED),
            Self::CreateWithNamespace => ("objectName namespaceName ?arg ...?", 2, UNLIMITED),
            Self::ClassConstructor => ("?definitionScript?", 0, 1),
            Self::Slot(SlotMethod::Set(_)) => ("list", 1, 1),
            Self::Variable | Self::New | Self::Slot(_) => ("?arg ...?", 0, UNLIMITED),
        }
    }

    /// Runs the method for an object that exists.
    pub fn run(
        self,
        interp: &mut Interp,
        call: &Call,
        words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let (id, (name, args)) = (call.object, words.split_at(skip));
        let (usage, min_args, max_args) = self.get_usage();
        if !(min_args..=max_args).contains(&args.len()) {
            let mut error = Exception::usage(usage);
            interp.complete_usage(&mut error, name);
            return Err(error);
        }
        let namespace = interp.objects.all[id].namespace;
        let result = match self {
            Self::Create => return interp.instantiate_class(id, words, skip, 1),
            Self::CreateWithNamespace => return interp.instantiate_class(id, words, skip, 2),
            Self::New => return interp.instantiate_class(id, words, skip, 0),
            Self::Eval => return run_eval(interp, call, words, skip),
            Self::Slot(method) => return method.run(interp, call, words, skip),
            Self::ClassConstructor => interp.define_new_class(id, args),
            Self::Destroy => interp.destroy_object(id),
            Self::Unknown => {
                Err(build_unknown_method_error(interp, id, call.chain.public, &args[0]))
            }
            Self::Variable => link_variables(interp, namespace, args).map(|()| Action::EMPTY),
            Self::VarName => get_full_variable_name(interp, namespace, &args[0]).map(Action::Done),
            Self::Cloned => interp.copy_namespace(&args[0], namespace).map(|()| Action::EMPTY),
        };
        interp.machine.recycle_words(words);
        result
    }
}

fn run_eval(interp: &mut Interp, call: &Call, words: Vec<Value>, skip: usize) -> Result<Action> {
    let script = match call.chain.public {
        true => format!("in \"{} eval\" script", interp.get_object_name(call.object)).into(),
        false => "in \"my eval\" script".into(),
    };
    let body = Body::from_concatenation(&words[skip..]);
    interp.enter_namespace(interp.objects.all[call.object].namespace, words);
    interp.run_then_resume(Annotate { script }, body)
}

fn build_unknown_method_error(
    interp: &mut Interp,
    id: ObjectId,
    public: bool,
    name: &Value,
) -> Exception {
    let names = interp.objects.list_method_names(Side::Object.to_owner(id), public);
    let names: Vec<_> = names.iter().map(Value::to_string).collect();
    let message = match &names[..] {
        [] => {
            let kind = if public { "visible methods" } else { "methods" };
            format!("object \"{}\" has no {kind}", interp.get_object_name(id))
        }
        [only] => format!("unknown method \"{name}\": must be {only}"),
        [leading @ .., last] => {
            format!("unknown method \"{name}\": must be {} or {last}", leading.join(", "))
        }
    };
    build_lookup_error("METHOD", name, message)
}

fn link_variables(interp: &mut Interp, namespace: NamespaceId, names: &[Value]) -> Result<()> {
    for name in names {
        if interp.relink_declared_local(namespace, name).is_some() {
            continue;
        }
        let name = name.text();
        let parsed = VarName::from(&name);
        if name::is_qualified(&name) {
            bail!(
                ["TCL", "UPVAR", "INVERTED"],
                "variable name \"{name}\" illegal: must not contain namespace separator"
            );
        } else if parsed.index.is_some() {
            bail!(
                ["TCL", "UPVAR", "LOCAL_ELEMENT"],
                "can't define \"{name}\": name refers to an element in an array"
            );
        }
        let var = interp.ensure_var_in_namespace(namespace, parsed, "define")?;
        if let standing @ VarStatus::Ordinary = &mut var.get_mut().status {
            *standing = VarStatus::Declared;
        }
        interp.link_var(&name, var)?;
    }
    Ok(())
}

/// Returns the fully qualified name of the object variable `word`.
fn get_full_variable_name(
    interp: &mut Interp,
    namespace: NamespaceId,
    word: &Value,
) -> Result<Value> {
    let full = match word.text().starts_with("::") {
        true => word.clone(),
        false => interp.namespaces[namespace].qualify_name(&word.text()),
    };
    let text = full.text();
    let name = VarName::from(&text);
    let found = interp.resolve_namespace_slot(namespace, name.name, true).and_then(|slot| {
        let (is_link, var) = (matches!(slot, Slot::Link(_)), slot.ensure_shared());
        locate_element(var.clone(), name.index, true).map(|_| is_link.then_some(var))
    });
    let linked = found.map_err(|var_error| {
        var_error.to_exception("refer to", name).with_code([
            "TCL",
            "LOOKUP",
            "VARIABLE",
            &word.text(),
        ])
    })?;
    Ok(match linked.and_then(|target| find_variable_name(interp, &target)) {
        Some(target) => VarName { name: &target.text(), ..name }.to_string().into(),
        None => full.clone(),
    })
}

/// Searches all namespaces for the name of `target`, since variables do not store their names.
fn find_variable_name(interp: &Interp, target: &Var) -> Option<Value> {
    let is_target =
        |slot: &Slot| matches!(slot, Slot::Own(var) if var.get_address() == target.get_address());
    interp.namespaces.values().find_map(|namespace| {
        wayfare_engine::meter::work(1 + namespace.variables.len());
        let (name, _) = namespace.variables.iter().find(|(_, slot)| is_target(slot))?;
        Some(namespace.qualify_name(&name.text()))
    })
}
