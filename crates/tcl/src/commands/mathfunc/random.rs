//! `rand` and `srand`: the "minimal standard" generator of Park and Miller, as in tclsh.
//!
//! Its state is stored in the interpreter, so a sequence continues after a jump.

use serde::{Deserialize, Serialize};
use wayfare_engine::Reply;
use wayfare_engine::os::{OsReply, OsRequest};

use super::expect_arguments;
use crate::exception::Result;
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::{Action, Resume, build_unexpected_reply_error};

const MODULUS: u64 = (1 << 31) - 1;
const MULTIPLIER: u64 = 16807;
/// XORed into the two seeds that are fixed points of the generator.
const SEED_MASK: u64 = 123_459_876;

/// The first `rand`, waiting for the host's entropy.
#[derive(Serialize, Deserialize)]
pub(crate) struct SeedRandom;

pub(super) fn run_rand(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let [] = expect_arguments("rand", args)?;
    match interp.current_interp().random {
        Some(state) => Ok(Action::Done(generate_next(interp, state.into()))),
        None => interp.run_then_resume(SeedRandom, OsRequest::Entropy),
    }
}

pub(super) fn run_srand(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let [seed] = expect_arguments("srand", args)?;
    Ok(seed_generator(interp, seed.as_low_bits()?.cast_unsigned()))
}

impl Resume for SeedRandom {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        match interp.take_answer()? {
            Reply::Os(OsReply::Number(entropy)) => {
                Ok(Action::Done(seed_generator(interp, entropy)))
            }
            _ => Err(build_unexpected_reply_error()),
        }
    }
}

fn seed_generator(interp: &mut Interp, seed: u64) -> Value {
    let state = seed & MODULUS;
    generate_next(interp, if state.is_multiple_of(MODULUS) { state ^ SEED_MASK } else { state })
}

fn generate_next(interp: &mut Interp, state: u64) -> Value {
    let next = state * MULTIPLIER % MODULUS;
    interp.current_interp_mut().random = Some(next as u32);
    (next as f64 * (1.0 / MODULUS as f64)).into()
}
