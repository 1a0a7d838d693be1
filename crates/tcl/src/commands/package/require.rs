//! `package require` and `package present`.

use super::version::{Requirement, Version};
use super::{LoadScript, Packages, build_usage_error};
use crate::commands::library;
use crate::exception::{Exception, Result, bail};
use crate::io::bundled_files;
use crate::io::replay::ReplayContext;
use crate::value::Value;

struct PackageRequest<'a> {
    name: &'a Value,
    words: Vec<Value>,
    requirements: Vec<Requirement>,
}

impl<'a> PackageRequest<'a> {
    fn parse(option: &str, args: &'a [Value]) -> Result<Self> {
        let (name, words) = match args {
            [flag, name, version] if flag == "-exact" => {
                Version::from_value(version)?;
                (name, vec![format!("{version}-{version}").into()])
            }
            [name, words @ ..] if name != "-exact" => (name, words.to_vec()),
            _ => return Err(build_usage_error(option)),
        };
        Ok(Self { name, requirements: Requirement::parse_all(&words)?, words })
    }

    /// Formats the requirements for an error message, each preceded by a space.
    fn format_requirements(&self) -> String {
        let describe = |word: &Value| match word.text().split_once('-') {
            Some((minimum, limit)) if minimum == limit => format!(" exactly {minimum}"),
            _ => format!(" {word}"),
        };
        self.words.iter().map(describe).collect()
    }

    /// Returns the best registered version and its load script.
    fn select_best_version(&self, packages: &Packages) -> Option<[Value; 2]> {
        let parsed = packages
            .get_load_scripts(self.name)
            .iter()
            .filter_map(|offer| Some((Version::from_value(&offer.version).ok()?, offer)));
        let is_preferred = |version: &Version| packages.prefers_latest || version.is_stable();
        let (_, LoadScript { version, script, .. }) = parsed
            .filter(|(version, _)| version.satisfies(&self.requirements))
            .max_by(|(left, _), (right, _)| {
                is_preferred(left).cmp(&is_preferred(right)).then(left.compare(right))
            })?;
        Some([version.clone(), script.clone()])
    }

    /// Returns the version and script of the built-in package, if it satisfies the request.
    fn find_bundled(&self) -> Option<[Value; 2]> {
        let (version, script) = library::find_bundled_package(&self.name.text())?;
        Version::parse(version)
            .ok()?
            .satisfies(&self.requirements)
            .then(|| [version.into(), script.into()])
    }
}

pub(super) fn run_require(
    context: &mut ReplayContext,
    option: &str,
    args: &[Value],
) -> Result<Value> {
    let request = PackageRequest::parse(option, args)?;
    if option == "require" {
        if !context.run_once(|context| load_package(context, &request))? {
            context.run_once(|context| call_unknown_handler(context, &request))?;
            context.run_once(|context| load_package(context, &request))?;
        }
        context.run_once(bundled_files::bundle_after_load)?;
    }
    let (name, requirements_text) = (request.name, request.format_requirements());
    match context.interp.get_packages().get_provided_version(name) {
        Some(version) if Version::from_value(&version)?.satisfies(&request.requirements) => {
            Ok(version)
        }
        Some(version) => bail!(
            ["TCL", "PACKAGE", "VERSIONCONFLICT"],
            "version conflict for package \"{name}\": have {version}, need{requirements_text}"
        ),
        None if option == "require" => {
            bail!(["TCL", "PACKAGE", "UNFOUND"], "can't find package {name}{requirements_text}")
        }
        None => {
            let version =
                args.last().filter(|_| args.len() > 1).map(|version| format!(" {version}"));
            bail!(
                ["TCL", "LOOKUP", "PACKAGE", name],
                "package {name}{} is not present",
                version.unwrap_or_default()
            )
        }
    }
}

/// Runs the load script of the best version, unless the package is already provided. Returns
/// whether it is provided afterwards.
fn load_package(context: &mut ReplayContext, request: &PackageRequest) -> Result<bool> {
    let name = request.name;
    let chosen =
        context.run_once(|context| begin_loading(context.interp.get_packages(), request))?;
    let [version, script] = chosen.as_list()? else {
        return Ok(context.interp.get_packages().get_provided_version(name).is_some());
    };
    let outcome = context.evaluate_callback(&context.interp.create_callback(script.clone()))?;
    let packages = context.interp.get_packages();
    packages.loading = packages.loading.saturating_sub(1);
    let package = packages.get_or_create_package(name);
    package.loading = None;
    let failure = |code, reason: String| {
        Exception::error(format!("attempt to provide package {name} {version} failed: {reason}"))
            .with_code(["TCL", "PACKAGE", code])
    };
    let error = match (outcome, &package.provided) {
        (Ok(_), Some(provided))
            if Version::from_value(provided)?.compare(&Version::from_value(version)?).is_eq() =>
        {
            return Ok(true);
        }
        (Ok(_), Some(provided)) => {
            failure("WRONGPROVIDE", format!("package {name} {provided} provided instead"))
        }
        (Ok(_), None) => failure("UNPROVIDED", format!("no version of package {name} provided")),
        (Err(error), _) if error.is_error() => error,
        (Err(other), _) => failure("BADRESULT", format!("bad return code: {}", other.code().0)),
    };
    package.provided = None;
    Err(error.with_context(format_args!("\"package ifneeded {name} {version}\" script")))
}

/// Marks the package as loading. Returns the version and script to run, or an empty list.
fn begin_loading(packages: &mut Packages, request: &PackageRequest) -> Result<Value> {
    let name = request.name;
    if packages.get_provided_version(name).is_some() {
        return Ok(Value::EMPTY);
    }
    if let Some(version) =
        packages.known.get(&name.text()).and_then(|package| package.loading.as_ref())
    {
        let requirements_text = request.format_requirements();
        bail!(
            ["TCL", "PACKAGE", "CIRCULARITY"],
            "circular package dependency: attempt to provide {name} {version} requires {name}{requirements_text}"
        );
    }
    let Some(chosen) = request.find_bundled().or_else(|| request.select_best_version(packages))
    else {
        return Ok(Value::EMPTY);
    };
    packages.get_or_create_package(name).loading = Some(chosen[0].clone());
    packages.loading = packages.loading.saturating_add(1);
    Ok(Value::list(chosen))
}

/// Calls the `package unknown` handler.
fn call_unknown_handler(context: &mut ReplayContext, request: &PackageRequest) -> Result<()> {
    let handler = context.run_once(|context| {
        let packages = context.interp.get_packages();
        packages.searching = packages.searching.saturating_add(1);
        Ok(packages.unknown.clone())
    })?;
    let mut outcome = Ok(Value::EMPTY);
    if !handler.is_empty() {
        let any = request.words.is_empty().then(|| Value::from("0-"));
        let words = Value::list([request.name].into_iter().chain(&request.words).chain(&any));
        outcome = context.evaluate_callback(
            &context.interp.create_callback(format!("{handler} {words}").into()),
        )?;
    }
    let packages = context.interp.get_packages();
    packages.searching = packages.searching.saturating_sub(1);
    outcome.map(drop).map_err(|exception| {
        let code = exception.code().0;
        let bad_code_error = || {
            Exception::error(format!("bad return code: {code}")).with_code([
                "TCL",
                "PACKAGE",
                "BADRESULT",
            ])
        };
        if exception.is_error() { exception } else { bad_code_error() }
            .with_context("\"package unknown\" script")
    })
}
