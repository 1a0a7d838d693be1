//! `if`.

use serde::{Deserialize, Serialize};

use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;
use crate::vm::{Action, Body, Inlining, Resume};

pub(super) const COMMANDS: &[Builtin] = &[Builtin::control("if", "?arg ...?", run_if)];

/// The positions of a condition, if there is one, and of the script that it guards.
pub(crate) struct Clause {
    pub condition: Option<usize>,
    pub body: usize,
}

/// Finds the clauses of an `if`.
pub(crate) fn parse_clauses(args: &[Value]) -> Result<Vec<Clause>> {
    let malformed = |reason: String| Exception::wrong_args(format!("wrong # args: {reason}"));
    let script_at = |index: usize| match args.get(index) {
        Some(_) => Ok(index),
        None => Err(malformed(format!("no script following \"{}\" argument", args[index - 1]))),
    };
    let skip = |index: usize, keyword: &str| {
        index + usize::from(args.get(index).is_some_and(|word| word == keyword))
    };
    let (mut clauses, mut index, mut keyword) = (Vec::new(), 0, "if");
    loop {
        if index == args.len() {
            return Err(malformed(format!("no expression after \"{keyword}\" argument")));
        }
        let body = script_at(skip(index + 1, "then"))?;
        clauses.push(Clause { condition: Some(index), body });
        match args.get(body + 1) {
            None => return Ok(clauses),
            Some(word) if word == "elseif" => (index, keyword) = (body + 2, "elseif"),
            Some(_) => {
                let body = script_at(skip(body + 1, "else"))?;
                if body + 1 < args.len() {
                    return Err(malformed(
                        "extra words after \"else\" clause in \"if\" command".into(),
                    ));
                }
                clauses.push(Clause { condition: None, body });
                return Ok(clauses);
            }
        }
    }
}

/// An `if` that is waiting for the condition of one clause.
#[derive(Serialize, Deserialize)]
pub(crate) struct If {
    pub args: Vec<Value>,
    pub clause: usize,
}

fn run_if(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    parse_clauses(args)?;
    interp.run_then_resume(If { args: args.to_vec(), clause: 0 }, Body::from_expression(args, 0))
}

impl Resume for If {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let is_true = outcome?.as_bool()?;
        self.clause += usize::from(!is_true);
        match parse_clauses(&self.args)?.get(self.clause) {
            None => Ok(Action::EMPTY),
            Some(&Clause { condition: Some(condition), .. }) if !is_true => {
                let condition = Body::from_expression(&self.args, condition);
                interp.run_then_resume(self, condition)
            }
            Some(clause) => {
                Ok(Body::from_argument(&self.args, clause.body, Inlining::Always).into())
            }
        }
    }
}
