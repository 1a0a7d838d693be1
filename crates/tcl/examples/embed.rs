//! Embeds the interpreter, adds a command, and captures and restores it while that command runs.
//!
//! `memo KEY SCRIPT` evaluates the script on the first call with a key, and returns the cached
//! result on later calls. The image contains the cache and any call that is still running its
//! script.

use wayfare_engine::Fuel;
use wayfare_tcl::{Action, Body, Context, Exception, Extension, Interp, Progress, Result, Value};

struct Memo;

impl Extension for Memo {
    fn name(&self) -> &'static str {
        "memo"
    }

    fn call(&self, context: &mut Context<'_>, args: &[Value]) -> Result<Action> {
        let [key, script] = args else { return Err(Exception::usage("key script")) };
        match context.state.as_dict()?.get(&key.text()) {
            Some(cached) => Ok(Action::done(cached)),
            None => context.then(key.clone(), Body::script(script.clone())),
        }
    }

    fn resume(
        &self,
        context: &mut Context<'_>,
        key: Value,
        outcome: Result<Value>,
    ) -> Result<Action> {
        let result = outcome?;
        context.state.dict_mut()?.insert(key, result.clone());
        Ok(Action::Done(result))
    }
}

const SCRIPT: &str = "
    proc fib n {
        memo $n {incr ::computed; expr {$n < 2 ? $n : [fib [expr {$n - 1}]] + [fib [expr {$n - 2}]]}}
    }
    list [fib 90] $computed
";

/// Runs `script`, capturing and restoring the interpreter every ten commands. Returns the result
/// and the number of restores.
fn run_with_recapture(script: &str) -> Result<(Value, u32), Box<dyn std::error::Error>> {
    let mut interp = Interp::new();
    interp.add_command("memo", &Memo, Value::EMPTY);
    interp.start(Body::script(script.into()));
    let mut restore_count = 0;
    loop {
        match interp.run(&mut Fuel::new(10)) {
            Progress::Finished(outcome) => return Ok((outcome?, restore_count)),
            Progress::Exited(status) => {
                return Err(format!("the script exited with {status}").into());
            }
            // To give scripts files and programs, answer with `wayfare_os::Session` and `reply`.
            Progress::Waiting(request) => {
                return Err(format!("the script asked for {request:?}").into());
            }
            Progress::Paused => {}
        }
        let image = interp.capture();
        interp = Interp::restore(&image)?;
        interp.register(&Memo);
        restore_count += 1;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (result, restore_count) = run_with_recapture(SCRIPT)?;
    println!("{result}, after {restore_count} moves");
    Ok(())
}

#[test]
fn the_cache_and_calls_in_progress_survive_a_restore() {
    let (result, restore_count) = run_with_recapture(SCRIPT).unwrap();
    assert_eq!(result, "2880067194370816120 91");
    assert!(restore_count > 50);
}

#[test]
fn a_usage_error_names_the_command() {
    let error = run_with_recapture("memo x").unwrap_err();
    assert_eq!(error.to_string(), "wrong # args: should be \"memo key script\"");
}
