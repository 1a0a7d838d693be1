//! An agent's interpreter, which is absent while the agent is hibernated.

use std::ops::{Deref, DerefMut};

use wayfare_engine::Agent;

const HIBERNATED_MESSAGE: &str = "a hibernated agent is restored before it is used";

pub(super) struct InterpreterSlot(pub Option<Box<dyn Agent>>);

impl Deref for InterpreterSlot {
    type Target = dyn Agent;

    fn deref(&self) -> &Self::Target {
        self.0.as_deref().expect(HIBERNATED_MESSAGE)
    }
}

impl DerefMut for InterpreterSlot {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.as_deref_mut().expect(HIBERNATED_MESSAGE)
    }
}
