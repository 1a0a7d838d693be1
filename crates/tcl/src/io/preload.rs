//! Package preloading for a program that starts on other hosts.
//!
//! An ordinary agent loads its packages at home and bundles them. One that starts remotely cannot,
//! so the commands of its script that locate and load packages are run in advance. When the script
//! reaches them, the packages are already loaded. Those that it only may require are bundled.

use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{AgentFault, Fault, Fuel, Program, Reply, Request};

use super::bundled_files::{bundle_package, list_required_packages};
use crate::commands::library;
use crate::interp::Interp;
use crate::syntax::{Command, Grammar, Script};
use crate::value::Value;
use crate::vm::{Action, Body, Progress};

/// The maximum number of preloaded packages. Any further ones are bundled.
const MAX_PRELOADED: usize = 32;

/// Answers requests with the rights of the user who launches the program.
type OsHandler<'a> = &'a mut dyn FnMut(&OsRequest) -> Result<OsReply, Fault>;

/// A command that runs during preloading.
enum PreloadStep {
    /// Sets the package search path, or a variable that such a command uses.
    Path(String),
    Require(String),
}

impl crate::Tcl {
    /// Returns the initial image of `program`, including those of its packages that this machine
    /// has. `os_handler` receives only read requests.
    pub fn preload_packages(program: &Program, os_handler: OsHandler) -> Result<Vec<u8>, String> {
        crate::engine::check_encoding(program).map_err(|error| error.to_string())?;
        let text = crate::program::decode_script(&program.code, crate::encoding::Encoding::UTF8);
        let mut names = list_required_packages(&text);
        names.retain(|name| library::find_bundled_package(name).is_none());
        let steps = if names.is_empty() { Vec::new() } else { extract_steps(&text.into()) };
        let names: Vec<_> = names.into_iter().collect();
        let requires = steps.iter().filter(|step| matches!(step, PreloadStep::Require(_))).count();
        let mut attempt = |loaded| -> Result<Vec<u8>, String> {
            let mut interp = Interp::new();
            let body = interp.load(program);
            if !names.is_empty() {
                interp.get_interp_io().script = program.file.as_deref().map(Value::from);
                interp.run_preload_action(
                    Body::script(build_preload_script(&steps, loaded, &names)).into(),
                    os_handler,
                )?;
                interp.get_interp_io().script = None;
                names.iter().for_each(|name| bundle_package(&mut interp, name));
                let bundling =
                    interp.prepare_migration().map_err(|error| error.value.to_string())?;
                interp.run_preload_action(bundling, os_handler)?;
            }
            interp.start_prepared_agent(body);
            Ok(interp.capture_for_migration())
        };
        // A failed load leaves the interpreter inconsistent, so retry from the start with one
        // package fewer.
        let image = (1..=requires.min(MAX_PRELOADED)).rev().find_map(|loaded| attempt(loaded).ok());
        image.map_or_else(|| attempt(0), Ok)
    }
}

impl Interp {
    /// Runs `action` to completion. Only read requests are allowed, since the program is meant for
    /// another machine.
    fn run_preload_action(&mut self, action: Action, os_handler: OsHandler) -> Result<(), String> {
        self.start(action);
        loop {
            let answer = match self.run(&mut { Fuel::UNLIMITED }) {
                Progress::Paused => continue,
                Progress::Finished(outcome) => {
                    return outcome.map(drop).map_err(|error| error.value.to_string());
                }
                Progress::Exited(_) => return Err("it called exit".to_owned()),
                Progress::Waiting(Request::Os(request)) if is_read_only(request) => {
                    Some(os_handler(request).map(Reply::Os))
                }
                Progress::Waiting(_) => None,
            };
            let denial_message = "only reading is allowed ahead of the script";
            // A package might catch the denial, and so load differently than it would on its host.
            if answer.is_none()
                && self.get_interp_io().packages.as_ref().is_some_and(|it| it.loading > 0)
            {
                return Err(denial_message.to_owned());
            }
            self.reply(
                &answer.unwrap_or_else(|| Err(Fault::agent(AgentFault::Refused, denial_message))),
            );
        }
    }
}

fn is_read_only(request: &OsRequest) -> bool {
    use OsRequest::{ChangeDirectory, Connect, Listen, SetVariable, Write, WriteSome};
    let has_side_effect = matches!(
        request,
        ChangeDirectory { .. }
            | Connect { .. }
            | Listen { .. }
            | SetVariable { .. }
            | Write { .. }
            | WriteSome { .. }
    );
    !has_side_effect && !request.is_effect()
}

/// Returns the top-level commands of `source` that affect package loading, in order.
fn extract_steps(source: &Value) -> Vec<PreloadStep> {
    let Ok(script) = Script::parse_cached(source, Grammar::Script) else { return Vec::new() };
    let (mut steps, mut paths) = (Vec::new(), String::new());
    // From the end, so that it is known which variables the later steps use.
    for command in script.commands.iter().rev().filter(|command| command.parent.is_none()) {
        let words = get_literal_words(&script, command);
        let words: Vec<_> = words.iter().map(|word| word.as_deref()).collect();
        let text = || script.quote_command(command, usize::MAX);
        let is_used =
            |name| paths.contains(&format!("${name}")) || paths.contains(&format!("${{{name}}}"));
        let is_path = match words[..] {
            [Some("package"), Some("require"), Some("-exact"), Some(name), ..]
            | [Some("package"), Some("require"), Some(name), ..] => {
                if words.iter().all(Option::is_some)
                    && library::find_bundled_package(name).is_none()
                {
                    steps.push(PreloadStep::Require(text()));
                }
                false
            }
            [Some("lappend" | "set"), Some("auto_path"), ..]
            | [Some("tcl::tm::path" | "tcl::tm::roots"), ..] => true,
            [Some("set" | "variable"), Some(name), _] => is_used(name),
            _ => false,
        };
        if is_path {
            paths += &text();
            steps.push(PreloadStep::Path(text()));
        }
    }
    steps.reverse();
    steps
}

/// Returns the words of `command` without any leading `::`. A word with a substitution is `None`.
fn get_literal_words(script: &Script, command: &Command) -> Vec<Option<String>> {
    let plain = |word: &Value| word.text().trim_start_matches("::").to_owned();
    command.words.iter().map(|word| script.get_literal(word).map(plain)).collect()
}

/// Returns a script that runs `steps`, loading only the first `loaded` packages, and then locates
/// all of `names`.
fn build_preload_script(steps: &[PreloadStep], mut loaded: usize, names: &[String]) -> Value {
    let attempt = |script: &str| Value::list(["catch", script]).to_string();
    let mut lines = vec!["global argc argv argv0 auto_path env".to_owned()];
    for step in steps {
        match step {
            PreloadStep::Path(text) => lines.push(attempt(text)),
            PreloadStep::Require(_) if loaded == 0 => {}
            PreloadStep::Require(text) => {
                loaded -= 1;
                lines.push(text.clone());
            }
        }
    }
    for name in names {
        let name = Value::list([name.as_str()]);
        lines.push(attempt(&format!(
            "if {{[package versions {name}][package provide {name}] eq {{}}}} {{{{*}}[package unknown] {name} 0-}}"
        )));
    }
    Value::list([Value::from("apply"), Value::list(["", &*lines.join("\n")])])
}
