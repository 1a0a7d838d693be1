//! `oo::define`, `oo::objdefine`, and the commands of their scripts that are not slots.
//!
//! A definition script runs in `::oo::define` or `::oo::objdefine`, in a scope that remembers which
//! object is being defined.

use serde::{Deserialize, Serialize};

use super::destruction::Dismantle;
use super::{Implementation, Method, ObjectId, Owner, Side, build_lookup_error, build_oo_error};
use crate::exception::{Exception, Result, abbreviate_text};
use crate::interp::builtin::Builtin;
use crate::interp::namespace::NamespaceId;
use crate::interp::procedure::Proc;
use crate::interp::scope::ScopeKind;
use crate::interp::{Interp, name};
use crate::value::Value;
use crate::vm::dispatch::build_invalid_command_error;
use crate::vm::{Action, Body, Inlining, Invocation, Resume};

/// The maximum length of an object name in a stack trace.
const NAME_EXCERPT: usize = 30;

/// The commands that classes and objects have in common.
macro_rules! member_commands {
    ($namespace:literal, $side:expr) => {
        member_commands!($namespace, $side;
            "deletemethod", "name ?name ...?", run_deletemethod;
            "export", "name ?name ...?", set_exported::<true>;
            "forward", "name cmdName ?arg ...?", run_forward;
            "method", "name args body", run_method;
            "renamemethod", "oldName newName", run_renamemethod;
            "unexport", "name ?name ...?", set_exported::<false>)
    };
    ($namespace:literal, $side:expr; $($name:literal, $usage:literal, $handler:expr);*) => {
        &[$(Builtin::plain(concat!($namespace, $name), $usage, |interp, args| {
            let owner = interp.get_definition_target($side)?;
            $handler(interp, owner, args).map(|()| Value::EMPTY)
        })),*]
    };
}

pub(crate) const CLASS_COMMANDS: &[Builtin] = member_commands!("oo::define::", Side::Class);
pub(crate) const OBJECT_COMMANDS: &[Builtin] = member_commands!("oo::objdefine::", Side::Object);
pub(crate) const COMMANDS: &[Builtin] = &[
    Builtin::control("oo::UnknownDefinition", "?arg ...?", run_unknown_definition),
    Builtin::plain("oo::define::constructor", "arguments body", run_constructor),
    Builtin::plain("oo::define::destructor", "body", run_destructor),
    Builtin::plain("oo::objdefine::class", "className", run_class),
];

/// Waits for a definition script, and adds it to the stack trace if it fails.
#[derive(Serialize, Deserialize)]
pub(crate) struct Defining {
    object: ObjectId,
    noun: Value,
    /// The object's initial name, in case the script destroys it.
    name: Value,
}

impl Resume for Defining {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome.map(Action::Done).map_err(|exception| {
            let name = Some(interp.get_object_name(self.object)).filter(|name| !name.is_empty());
            let name = abbreviate_text(&name.unwrap_or(self.name).text(), NAME_EXCERPT);
            exception.with_script_context(format_args!(
                "in definition script for {} \"{name}\"",
                self.noun
            ))
        })
    }
}

impl Interp {
    /// Implements `oo::define` and `oo::objdefine`.
    pub(super) fn run_oo_define(&mut self, side: Side, words: Vec<Value>) -> Result<Action> {
        let [_, name, _, ..] = &words[..] else {
            let usage = [format!("{}Name", side.as_str()), "arg ?arg ...?".into()];
            return Err(self.build_wrong_args_error(&words[..1], &usage));
        };
        let id = self.find_object(name)?;
        if side == Side::Class && self.objects.get_class(id).is_none() {
            return Err(build_lookup_error(
                "CLASS",
                name,
                format!("{name} does not refer to a class"),
            ));
        }
        self.run_definition(side.to_owner(id), side.as_str(), words, 2)
    }

    /// Implements `self` in a class definition.
    pub(super) fn run_oo_define_self(&mut self, words: Vec<Value>) -> Result<Action> {
        if words.len() < 2 {
            return Err(self.build_wrong_args_error(&words, &["arg ?arg ...?".into()]));
        }
        let owner = self.get_definition_target(Side::Object)?;
        self.run_definition(owner, "class object", words, 1)
    }

    /// The constructor of `oo::class`.
    pub(super) fn define_new_class(&mut self, id: ObjectId, args: &[Value]) -> Result<Action> {
        let [script] = args else { return Ok(Action::EMPTY) };
        let words = vec!["::oo::define".into(), self.get_object_name(id), script.clone()];
        self.run_oo_define(Side::Class, words)
    }

    /// Runs what follows the first `skip` of the `words`: a script, or the words of one command.
    fn run_definition(
        &mut self,
        owner: Owner,
        noun: &str,
        words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let definition_namespace = self.get_oo_foundation()?.get_definition_namespace(owner.side);
        if !self.namespaces.contains_key(definition_namespace) {
            let message = "cannot process definitions; support namespace deleted";
            return Err(build_oo_error("MONKEY_BUSINESS", message));
        }
        self.enter_namespace(definition_namespace, words.clone());
        self.scope_mut().kind = ScopeKind::Definition(owner.id);
        if words.len() == skip + 1 {
            let name = self.get_object_name(owner.id);
            let task = Defining { object: owner.id, noun: noun.into(), name };
            return self.run_then_resume(task, Body::from_argument(&words, skip, Inlining::Never));
        }
        let command = match self.complete_definition_command(definition_namespace, &words[skip]) {
            Some(tail) => self.namespaces[definition_namespace].qualify_name(&tail.text()),
            None => words[skip].clone(),
        };
        self.rewrite_invocation(words, skip + 1, &[command]).map(Action::from)
    }

    /// Returns the command in `namespace` of which `word` is the name or a unique prefix.
    fn complete_definition_command(
        &mut self,
        namespace: NamespaceId,
        word: &Value,
    ) -> Option<Value> {
        let text = word.text();
        if text.is_empty() || name::is_qualified(&text) {
            return None;
        }
        if self.find_command_in(namespace, &text).is_some() {
            return Some(word.clone());
        }
        let names = self.list_command_names(namespace);
        let mut candidates = names.into_iter().filter(|name| name.text().starts_with(&*text));
        candidates.next().filter(|_| candidates.next().is_none())
    }

    /// Returns the class or object that the current definition script defines.
    pub(super) fn get_definition_target(&self, side: Side) -> Result<Owner> {
        let message = match self.scope().kind {
            ScopeKind::Definition(id) if !self.object_exists(id) => {
                "this command cannot be called when the object has been deleted"
            }
            ScopeKind::Definition(id)
                if side == Side::Object || self.objects.get_class(id).is_some() =>
            {
                return Ok(side.to_owner(id));
            }
            ScopeKind::Definition(_) => "attempt to misuse API",
            _ => {
                "this command may only be called from within the context of an ::oo::define or \
                 ::oo::objdefine command"
            }
        };
        Err(build_oo_error("MONKEY_BUSINESS", message))
    }

    /// Resolves the class `name` in the namespace of the definition's caller.
    pub(super) fn resolve_class_in_definition(
        &mut self,
        name: &Value,
        message: &str,
    ) -> Result<ObjectId> {
        let mut scope = self.scope();
        while matches!(scope.kind, ScopeKind::Definition(_)) && scope.level > 0 {
            scope = &self.fiber.scopes[scope.caller];
        }
        let id = self.find_object_from(scope.namespace, name)?;
        let missing = || build_lookup_error("CLASS", name, message.to_owned());
        self.objects.get_class(id).map(|_| id).ok_or_else(missing)
    }
}

/// Lets the commands of definition scripts be abbreviated.
fn run_unknown_definition(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let [word, rest @ ..] = args else {
        return Err(build_oo_error("BAD_UNKNOWN", "bad call of unknown handler"));
    };
    interp.get_definition_target(Side::Object)?;
    let name = interp
        .complete_definition_command(interp.namespace(), word)
        .ok_or_else(|| build_invalid_command_error(word))?;
    interp.invoke_quoted(Invocation::new([&[name], rest].concat()))
}

/// Parses a method with `parameters`, whose body is the last of `args`.
fn parse_method(interp: &Interp, parameters: &Value, args: &[Value]) -> Result<Implementation> {
    let last = args.len() - 1;
    let anchor = interp.find_argument_anchor(args, last);
    Proc::parse(parameters, args[last].clone(), anchor).map(Implementation::Proc)
}

fn add_method(interp: &mut Interp, owner: Owner, name: &Value, implementation: Implementation) {
    let exported = name.text().starts_with(|first: char| first.is_ascii_lowercase());
    let method = Method { exported, implementation: Some(implementation) };
    interp.objects.edit_members(owner).methods.insert(name.clone(), method);
}

fn run_method(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<()> {
    let implementation = parse_method(interp, &args[1], args)?;
    add_method(interp, owner, &args[0], implementation);
    Ok(())
}

fn run_forward(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<()> {
    add_method(interp, owner, &args[0], Implementation::Forward(args[1..].to_vec().into()));
    Ok(())
}

fn set_exported<const EXPORTED: bool>(
    interp: &mut Interp,
    owner: Owner,
    names: &[Value],
) -> Result<()> {
    let methods = &mut interp.objects.edit_members(owner).methods;
    for name in names {
        let inherited = || (name.clone(), Method { exported: EXPORTED, implementation: None });
        methods.get_or_insert_with(&name.text(), inherited).exported = EXPORTED;
    }
    Ok(())
}

fn build_missing_method_error(name: &Value) -> Exception {
    build_lookup_error("METHOD", name, format!("method {name} does not exist"))
}

fn run_deletemethod(interp: &mut Interp, owner: Owner, names: &[Value]) -> Result<()> {
    let methods = &mut interp.objects.edit_members(owner).methods;
    let delete = |name: &Value| {
        methods.remove(&name.text()).map(drop).ok_or_else(|| build_missing_method_error(name))
    };
    names.iter().try_for_each(delete)
}

fn run_renamemethod(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<()> {
    let (methods, old, new) = (&mut interp.objects.edit_members(owner).methods, &args[0], &args[1]);
    let method =
        methods.get(&old.text()).cloned().ok_or_else(|| build_missing_method_error(old))?;
    if old == new {
        return Err(build_oo_error("RENAME_TO_SELF", "cannot rename method to itself"));
    } else if methods.contains_key(&new.text()) {
        return Err(build_oo_error("RENAME_OVER", format!("method called {new} already exists")));
    }
    methods.insert(new.clone(), method);
    methods.remove(&old.text());
    Ok(())
}

/// Parses a constructor or destructor. Returns `None` for an empty body, which removes it.
fn parse_lifecycle_method(
    interp: &Interp,
    parameters: &Value,
    args: &[Value],
) -> Result<Option<Implementation>> {
    let body = args.last().filter(|body| !body.is_empty());
    body.map(|_| parse_method(interp, parameters, args)).transpose()
}

fn run_constructor(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let class = interp.get_definition_target(Side::Class)?.id;
    interp.objects.edit_class(class).constructor = parse_lifecycle_method(interp, &args[0], args)?;
    Ok(Value::EMPTY)
}

fn run_destructor(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let class = interp.get_definition_target(Side::Class)?.id;
    interp.objects.edit_class(class).destructor =
        parse_lifecycle_method(interp, &Value::EMPTY, args)?;
    Ok(Value::EMPTY)
}

fn run_class(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (object, foundation) =
        (interp.get_definition_target(Side::Object)?.id, interp.get_oo_foundation()?);
    let forbid = |message: &str| Err(build_oo_error("MONKEY_BUSINESS", message));
    if object == foundation.object {
        return forbid("may not modify the class of the root object class");
    } else if object == foundation.class {
        return forbid("may not modify the class of the class of classes");
    }
    let class =
        interp.resolve_class_in_definition(&args[0], "the class of an object must be a class")?;
    if class == object {
        return forbid("may not change classes into an instance of themselves");
    }
    let objects = &mut interp.objects;
    objects.set_class(object, class);
    match (objects.get_class(object).is_some(), objects.is_metaclass(class, foundation)) {
        (false, true) => objects.set_superclasses(object, vec![foundation.object]),
        (true, false) => interp.defer_task(Dismantle { object, survives: true }),
        _ => {}
    }
    Ok(Value::EMPTY)
}
