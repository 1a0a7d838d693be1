//! Stands in for confinement on systems that have no Landlock.

use std::process::Command;

use crate::error::{AccessError, Result};
use crate::{AccessLists, ProgramGrant};

/// Whether this machine can confine a program.
pub fn can_confine() -> bool {
    false
}

pub(super) fn apply_sandbox(_: &mut Command, grant: &ProgramGrant, _: &AccessLists) -> Result<()> {
    let reason = "programs can be confined only on Linux. To run this one with all the rights of the \
                  host's user, give its grant `confine = false` in policy.toml";
    if grant.confine { Err(AccessError::Forbidden(reason.into())) } else { Ok(()) }
}
