//! Switches to the user account and the binary of the home before a command runs.
//!
//! Root switches to the account that owns the home, since it would otherwise create files that the
//! host cannot read. Only after the switch is it safe to execute a binary that an upgrade installed
//! in the home.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use wayfare_host::Home;

use crate::commands::upgrade::Binaries;
use crate::commands::{Args, CliCommand};
use crate::error::Result;

/// Parses the arguments and switches to the home's owner. Call it before any other thread starts:
/// it changes the user id of the calling thread only.
pub fn parse_as_owner() -> Result<Args> {
    use CliCommand::{Completions, Demo, Man, Pack, Service};
    match Args::try_parse() {
        // These subcommands do not use a home.
        Ok(
            args @ Args {
                command: Completions(_) | Demo(_) | Man(_) | Pack(_) | Service(_), ..
            },
        ) => Ok(args),
        Ok(args) => Ok(Args { home: switch_to_home(args.home)?, ..args }),
        // A newer binary has its own help and version, and may accept arguments that this one
        // rejects.
        Err(error) => {
            let lenient_parser = Args::command().disable_help_flag(true).disable_version_flag(true);
            if let Ok(matches) = lenient_parser.ignore_errors(true).try_get_matches() {
                switch_to_home(matches.get_one("home").cloned())?;
            }
            error.exit()
        }
    }
}

/// Returns the home's directory, since the default would differ for the new account.
fn switch_to_home(home_option: Option<PathBuf>) -> Result<Option<PathBuf>> {
    let Ok(home) = Home::locate(home_option.clone()) else { return Ok(home_option) };
    let Ok(metadata) = home.directory().metadata() else { return Ok(home_option) };
    if geteuid().is_root() && metadata.uid() != 0 {
        let (user, group) = (Uid::from_raw(metadata.uid()), Gid::from_raw(metadata.gid()));
        let switch_user = || {
            set_thread_groups(&[])?;
            set_thread_res_gid(group, group, group)?;
            set_thread_res_uid(user, user, user)
        };
        switch_user().map_err(std::io::Error::from)?;
    }
    if geteuid().as_raw() == metadata.uid() {
        Binaries::from_home(&home).exec_kept_binary()?;
    }
    Ok(Some(home.directory().to_owned()))
}
