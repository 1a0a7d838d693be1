//! Validates the consistency of a decoded image. Images come from other machines.

use super::frames::count_stack_values;
use crate::interp::Interp;
use crate::interp::storage::{Content, Slot, Var};
use crate::vm::{Action, Fiber, Frame, Inlining, Origin};

type CheckResult = Result<(), &'static str>;

fn require_invariant(condition: bool, message: &'static str) -> CheckResult {
    if condition { Ok(()) } else { Err(message) }
}

/// An array inside an array could form a cycle, or a chain too long to drop.
pub(super) fn check_variables(variables: &[Var]) -> CheckResult {
    let is_array = |var: &Var| matches!(var.get().content, Content::Array(_));
    let nests = |var: &Var| match &var.get().content {
        Content::Array(elements) => elements.values().filter_map(Slot::as_var).any(is_array),
        _ => false,
    };
    let result =
        require_invariant(!variables.iter().any(nests), "an array is an element of an array");
    if result.is_err() {
        variables.iter().for_each(|var| var.get_mut().content = Content::Unset);
    }
    result
}

pub(super) fn check_interp(interp: &mut Interp) -> CheckResult {
    let Interp { namespaces, commands, interps, root, .. } = &*interp;
    require_invariant(
        interps.contains_key(root) && namespaces.contains_key(*root),
        "it has no global namespace",
    )?;
    let is_global = |&id| namespaces.get(id).is_some_and(|namespace| namespace.global == id);
    require_invariant(interps.keys().all(is_global), "an interpreter has no global namespace")?;
    for (id, namespace) in namespaces {
        require_invariant(
            interps.contains_key(&namespace.global),
            "a namespace belongs to no interpreter",
        )?;
        let is_child = |&child| namespaces.get(child).is_some_and(|child| child.parent == Some(id));
        require_invariant(
            namespace.children.values().all(is_child),
            "the namespaces do not form a tree",
        )?;
        for (name, &command) in namespace.commands.iter() {
            let command = commands.get(command).ok_or("a name has no command")?;
            let is_former = command.former.as_ref().is_some_and(|it| (it.0, &it.1) == (id, name));
            let is_current = (command.namespace, &command.name) == (id, name);
            require_invariant(
                is_current || is_former,
                "a command table entry does not match its command's name",
            )?;
        }
    }
    require_invariant(
        commands.values().all(|command| namespaces.contains_key(command.namespace)),
        "a command has no namespace",
    )?;
    require_invariant(interp.objects.has_valid_constructors(), "a constructor is not a procedure")?;
    require_invariant(interp.coroutines.is_consistent(), "a running coroutine has no stack")?;
    require_invariant(
        interp.deleted_namespaces.iter().all(|&id| namespaces.contains_key(id)),
        "a namespace is missing",
    )?;
    let is_on_a_script = matches!(interp.fiber.frames.last(), Some(Frame::Script(_)));
    let is_about_to_run = matches!(interp.machine.next, Some(Ok(Action::Run)));
    require_invariant(is_on_a_script || !is_about_to_run, "it has no script to run")?;
    let mut used = Vec::new();
    for fiber in interp.fibers_mut() {
        check_fiber(fiber)?;
        used.extend(fiber.scopes.iter().map(|scope| scope.namespace).enumerate());
    }
    for (index, namespace) in used {
        let namespace = interp.namespaces.get_mut(namespace).ok_or("a call has no namespace")?;
        // The first scope of a stack is never opened or closed.
        namespace.open_scopes += usize::from(index > 0);
    }
    Ok(())
}

fn check_fiber(fiber: &Fiber) -> CheckResult {
    require_invariant(
        fiber.scopes.first().is_some_and(|global| global.level == 0),
        "a stack has no global level",
    )?;
    let is_ordered =
        fiber.scopes.iter().enumerate().skip(1).all(|(index, scope)| scope.caller < index);
    require_invariant(is_ordered && fiber.scope < fiber.scopes.len(), "a call has no caller")?;
    let (mut values, mut scopes, mut depth) = (0, 1, 0);
    for frame in &fiber.frames {
        match frame {
            Frame::Script(frame) => {
                require_invariant(
                    frame.base as usize == values,
                    "a script has the wrong number of values",
                )?;
                values += count_stack_values(frame);
                depth += u32::from(frame.inlining == Inlining::Never);
                if let Origin::Proc(scope) = frame.origin {
                    require_invariant(
                        scope == scopes,
                        "a procedure frame refers to the wrong scope",
                    )?;
                    scopes += 1;
                }
            }
            Frame::CloseScope => scopes += 1,
            Frame::RestoreScope(scope) => {
                require_invariant(*scope < scopes, "a call has no caller")?
            }
            Frame::Task(_) => {}
        }
    }
    require_invariant(
        (values, scopes, depth) == (fiber.stack.len(), fiber.scopes.len(), fiber.depth),
        "its value, scope or depth count does not match its frames",
    )
}
