//! Preloads the packages that a job needs, since its copies start on other hosts.

use std::io;
use std::path::Path;

use wayfare_control::{Image, Launch, ProcessEnvironment};
use wayfare_engine::{Engine, Program};
use wayfare_os::{Session, Streams};
use wayfare_tcl::Tcl;

/// Adds the job's packages to `launch`, and the health `check` if there is one. Reads files.
pub fn preload_job(launch: &mut Launch, check: Option<String>) -> io::Result<()> {
    if launch.language == Tcl.language() {
        launch.image = Some(build_image(&launch.program)?);
    }
    if let Some(script) = check {
        // The check first runs after a batch has been changed, which is too late to find a syntax
        // error.
        if Path::new(&script).is_file() {
            let advice = "the health check is a script, and not the name of a file";
            return Err(io::Error::other(format!("{advice}: give --check \"$(cat {script})\"")));
        } else if !wayfare_tcl::is_complete(&script) {
            return Err(io::Error::other(
                "the health check lacks a closing brace, bracket or quote",
            ));
        }
        let args = launch.program.args.clone();
        launch.check = Some(build_image(&Program { file: None, code: script.into_bytes(), args })?);
    }
    Ok(())
}

fn build_image(program: &Program) -> io::Result<Image> {
    let mut session = Session::new(ProcessEnvironment::from_current_process(), Streams::default());
    let bytes = Tcl::preload_packages(program, &mut |request| session.answer(request));
    Ok(Image { language: Tcl.language().to_owned(), bytes: bytes.map_err(io::Error::other)? })
}
