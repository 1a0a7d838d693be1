//! `info object` and `info class`.

use super::chain::Access;
use super::slots::Property;
use super::{Class, Implementation, Owner, Side, build_lookup_error, build_oo_error};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::interp::procedure::{Parameter, Proc};
use crate::pattern::glob_matches;
use crate::value::Value;

/// Rows whose first argument is an object or a class. The handlers get that, and the other arguments.
macro_rules! subcommands {
    ($namespace:literal, $subject:literal, $side:expr; $($name:literal, $usage:literal, $handler:expr;)*) => {
        subcommands!(@rows $namespace, $subject, $side;
            "call", " methodName", run_call;
            "definition", " methodName", run_definition;
            "filters", "", |interp, owner, _| Ok(Interp::get_oo_property(interp, owner, Property::Filters));
            "forward", " methodName", run_forward;
            "methods", " ?-option value ...?", run_methods;
            "methodtype", " methodName", run_methodtype;
            "mixins", "", |interp, owner, _| Ok(Interp::get_oo_property(interp, owner, Property::Mixins));
            "variables", "", |interp, owner, _| Ok(Interp::get_oo_property(interp, owner, Property::Variables));
            $($name, $usage, $handler;)*)
    };
    (@rows $namespace:literal, $subject:literal, $side:expr; $($name:literal, $usage:literal, $handler:expr;)*) => {
        &[$(Builtin::plain(concat!($namespace, $name), concat!($subject, $usage), |interp, args| {
            let owner = resolve_owner(interp, $side, &args[0])?;
            $handler(interp, owner, &args[1..])
        })),*]
    };
}

pub(crate) const CLASS_COMMANDS: &[Builtin] = subcommands!("oo::InfoClass::", "className", Side::Class;
    "constructor", "", run_constructor;
    "destructor", "", run_destructor;
    "instances", " ?pattern?", run_instances;
    "subclasses", " ?pattern?", run_subclasses;
    "superclasses", "", |interp, owner, _| Ok(Interp::get_oo_property(interp, owner, Property::Superclasses));
);

pub(crate) const OBJECT_COMMANDS: &[Builtin] = subcommands!("oo::InfoObject::", "objName", Side::Object;
    "class", " ?className?", run_class;
    "namespace", "", run_namespace;
    "vars", " ?pattern?", run_vars;
);

pub(crate) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("oo::InfoClass", "oo::InfoClass"),
    Builtin::ensemble("oo::InfoObject", "oo::InfoObject"),
    Builtin::plain("oo::InfoObject::isa", "category objName ?arg ...?", run_isa)
        .with_arity(2, UNBOUNDED),
    Builtin::ensemble("tcl::info::class", "oo::InfoClass"),
    Builtin::ensemble("tcl::info::object", "oo::InfoObject"),
];

fn resolve_owner(interp: &mut Interp, side: Side, name: &Value) -> Result<Owner> {
    let id = match side {
        Side::Class => interp.find_class(name)?,
        Side::Object => interp.find_object(name)?,
    };
    Ok(side.to_owner(id))
}

fn filter_by_pattern(mut names: Vec<Value>, pattern: &[Value]) -> Value {
    if let [pattern] = pattern {
        names.retain(|name| glob_matches(&pattern.text(), &name.text(), false));
    }
    names.into()
}

fn run_call(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<Value> {
    let chain = interp.objects.build_chain(owner, args.first(), Access::PUBLIC);
    if chain.steps.is_empty() {
        return Err(Exception::error("cannot construct any call chain"));
    }
    Ok(interp.describe_chain(&chain))
}

fn build_unknown_method_error(name: &Value) -> Exception {
    build_lookup_error("METHOD", name, format!("unknown method \"{name}\""))
}

fn format_unavailable_message(description: &str) -> String {
    format!("{description} not available for this kind of method")
}

/// Returns the implementation of `owner`'s own method `name`, or `None` if it only exports an
/// inherited one.
fn find_implementation<'a>(
    interp: &'a Interp,
    owner: Owner,
    name: &Value,
) -> Result<Option<&'a Implementation>> {
    let method =
        interp.objects.get_method(owner, name).ok_or_else(|| build_unknown_method_error(name))?;
    Ok(method.implementation.as_ref())
}

fn format_definition(proc: &Proc) -> Value {
    let formatter = |parameter: &Parameter| {
        Value::list([&parameter.name].into_iter().chain(&parameter.default))
    };
    Value::list([Value::list(proc.parameters.iter().map(formatter)), proc.body.clone()])
}

fn run_definition(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<Value> {
    match find_implementation(interp, owner, &args[0])? {
        Some(Implementation::Proc(proc)) => Ok(format_definition(proc)),
        _ => Err(build_lookup_error("METHOD", &args[0], format_unavailable_message("definition"))),
    }
}

fn run_forward(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<Value> {
    match find_implementation(interp, owner, &args[0])? {
        Some(Implementation::Forward(prefix)) => Ok(prefix.clone()),
        _ => Err(build_lookup_error(
            "METHOD",
            &args[0],
            format_unavailable_message("prefix argument list"),
        )),
    }
}

fn run_methodtype(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<Value> {
    let found = find_implementation(interp, owner, &args[0])?;
    found.map(Implementation::get_type_name).ok_or_else(|| build_unknown_method_error(&args[0]))
}

fn run_methods(interp: &mut Interp, owner: Owner, options: &[Value]) -> Result<Value> {
    let (mut inherited, mut visibility) = (false, None);
    for option in options {
        match option.match_keyword("option", &["-all", "-localprivate", "-private"])? {
            "-all" => inherited = true,
            other => visibility = Some(other),
        }
    }
    if inherited {
        return Ok(interp.objects.list_method_names(owner, visibility.is_none()).into());
    }
    // Only extensions in C can make a method that is local and private.
    let members = interp.objects.get_members(owner).filter(|_| visibility != Some("-localprivate"));
    let methods = members.map(|members| members.methods.list_in_tclsh_order()).unwrap_or_default();
    let listed = methods.into_iter().filter(|(_, method)| {
        method.implementation.is_some() && (method.exported || visibility.is_some())
    });
    Ok(Value::list(listed.map(|(name, _)| name)))
}

/// Returns the constructor or destructor `found` formatted by `formatter`, or an empty value if
/// there is none.
fn describe_lifecycle_method(
    found: Option<&Implementation>,
    formatter: fn(&Proc) -> Value,
) -> Result<Value> {
    match found {
        None => Ok(Value::EMPTY),
        Some(Implementation::Proc(proc)) => Ok(formatter(proc)),
        Some(_) => Err(build_oo_error("METHOD_TYPE", format_unavailable_message("definition"))),
    }
}

fn run_constructor(interp: &mut Interp, owner: Owner, _: &[Value]) -> Result<Value> {
    describe_lifecycle_method(
        interp.objects.get_class(owner.id).and_then(|class| class.constructor.as_ref()),
        format_definition,
    )
}

fn run_destructor(interp: &mut Interp, owner: Owner, _: &[Value]) -> Result<Value> {
    let found = interp.objects.get_class(owner.id).and_then(|class| class.destructor.as_ref());
    describe_lifecycle_method(found, |proc| proc.body.clone())
}

fn run_instances(interp: &mut Interp, owner: Owner, pattern: &[Value]) -> Result<Value> {
    let ids =
        interp.objects.get_class(owner.id).into_iter().flat_map(|class| class.instances.values());
    Ok(filter_by_pattern(interp.get_object_names(ids.copied().collect()), pattern))
}

fn run_subclasses(interp: &mut Interp, owner: Owner, pattern: &[Value]) -> Result<Value> {
    let list_derived =
        |class: &Class| class.subclasses.values().chain(class.mixers.values()).copied().collect();
    let ids = interp.objects.get_class(owner.id).map(list_derived).unwrap_or_default();
    Ok(filter_by_pattern(interp.get_object_names(ids), pattern))
}

fn run_class(interp: &mut Interp, owner: Owner, args: &[Value]) -> Result<Value> {
    let [name] = args else {
        return Ok(interp.get_object_name(interp.objects.all[owner.id].class));
    };
    let class = interp.find_class(name)?;
    Ok(interp.objects.inherits_from(owner, class).into())
}

fn run_namespace(interp: &mut Interp, owner: Owner, _: &[Value]) -> Result<Value> {
    Ok(interp.namespaces[interp.objects.all[owner.id].namespace].name.clone())
}

fn run_vars(interp: &mut Interp, owner: Owner, pattern: &[Value]) -> Result<Value> {
    let variables = &interp.namespaces[interp.objects.all[owner.id].namespace].variables;
    let set = variables.list_in_tclsh_order().into_iter().filter(|(_, slot)| slot.is_set());
    Ok(filter_by_pattern(set.map(|(name, _)| name.clone()).collect(), pattern))
}

fn run_isa(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let category =
        args[0].match_keyword("category", &["class", "metaclass", "mixin", "object", "typeof"])?;
    let takes_class = matches!(category, "mixin" | "typeof");
    if args.len() != 2 + usize::from(takes_class) {
        let rest = if takes_class { " className" } else { "" };
        return Err(Exception::usage(&format!("{category} objName{rest}")));
    }
    let Ok(id) = interp.find_object(&args[1]) else { return Ok(false.into()) };
    let class = args.get(2).and_then(|name| interp.find_class(name).ok());
    let (foundation, objects) = (interp.get_oo_foundation()?, &mut interp.objects);
    let result = match category {
        "class" => objects.get_class(id).is_some(),
        "metaclass" => objects.is_metaclass(id, foundation),
        "mixin" => class.is_some_and(|class| {
            let mixins = objects.get_mixins(Side::Object.to_owner(id));
            mixins.iter().any(|&mixin| objects.inherits_from(Side::Class.to_owner(mixin), class))
        }),
        "typeof" => class.is_some_and(|class| {
            objects.inherits_from(Side::Class.to_owner(objects.all[id].class), class)
        }),
        _ => true,
    };
    Ok(result.into())
}
