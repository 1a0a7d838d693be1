//! `package`: the registry of loaded packages and of load scripts.
//!
//! The `package unknown` handler in `library/packages.tcl` searches directories.

mod require;
mod version;

use serde::{Deserialize, Serialize};

use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::Builtin;
use crate::interp::{Interp, is_default};
use crate::io::replay::ReplayContext;
use crate::value::{Table, Value};
use version::{Requirement, Version};

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::replaying("package", "option ?arg ...?", run_package)];

const OPTIONS: [&str; 11] = [
    "forget",
    "ifneeded",
    "names",
    "prefer",
    "present",
    "provide",
    "require",
    "unknown",
    "vcompare",
    "versions",
    "vsatisfies",
];
const BUILT_IN: [(&str, &str); 4] = [
    ("Tcl", "8.6.13"),
    ("TclOO", crate::objects::foundation::VERSION),
    ("tcl::tommath", "1.1"),
    ("zlib", "2.0.1"),
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Packages {
    pub known: Table<Package>,
    unknown: Value,
    #[serde(skip_serializing_if = "is_default")]
    prefers_latest: bool,
    /// The number of running calls of the `unknown` handler.
    #[serde(skip_serializing_if = "is_default")]
    pub searching: usize,
    /// The number of packages being loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub loading: usize,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Package {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provided: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<LoadScript>,
    /// The version whose script is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    loading: Option<Value>,
}

/// A version and script registered with `package ifneeded`.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoadScript {
    version: Value,
    pub script: Value,
    /// Whether it was found by searching this host's directories, and so is invalid on other hosts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_local: bool,
}

impl Packages {
    fn new(is_safe: bool) -> Self {
        let mut packages = Self::default();
        for (name, version) in BUILT_IN {
            packages.get_or_create_package(&name.into()).provided = Some(version.into());
        }
        // As in tclsh, `package versions` lists this one, though there is nothing to load.
        let version = crate::objects::foundation::VERSION.into();
        let offer = LoadScript { version, script: "# built in".into(), is_local: false };
        packages.get_or_create_package(&"TclOO".into()).offers.push(offer);
        if !is_safe {
            packages.unknown = "::tcl::tm::UnknownHandler ::tclPkgUnknown".into();
        }
        packages
    }

    pub fn remove_local_load_scripts(&mut self) {
        self.known
            .iter_mut()
            .for_each(|(_, package)| package.offers.retain(|offer| !offer.is_local));
        let is_used = |package: &Package| {
            package.provided.is_some() || package.loading.is_some() || !package.offers.is_empty()
        };
        self.known = std::mem::take(&mut self.known)
            .into_iter()
            .filter(|(_, package)| is_used(package))
            .collect();
    }

    fn get_or_create_package(&mut self, name: &Value) -> &mut Package {
        self.known.get_or_insert_with(&name.text(), || (name.clone(), Package::default()))
    }

    fn get_provided_version(&self, name: &Value) -> Option<Value> {
        self.known.get(&name.text())?.provided.clone()
    }

    fn get_load_scripts(&self, name: &Value) -> &[LoadScript] {
        self.known.get(&name.text()).map_or(&[], |package| &package.offers)
    }

    fn find_load_script_index(&self, name: &Value, version: &Value) -> Result<Option<usize>> {
        let requested = Version::from_value(version)?;
        let is_requested = |offer: &LoadScript| {
            Version::from_value(&offer.version)
                .is_ok_and(|offered| offered.compare(&requested).is_eq())
        };
        Ok(self.get_load_scripts(name).iter().position(is_requested))
    }

    fn add_load_script(&mut self, name: &Value, version: &Value, script: &Value) -> Result<()> {
        let offer = LoadScript {
            version: version.clone(),
            script: script.clone(),
            is_local: self.searching > 0,
        };
        match self.find_load_script_index(name, version)? {
            Some(position) => {
                let old = &mut self.get_or_create_package(name).offers[position];
                old.is_local = offer.is_local && (old.is_local || old.script != offer.script);
                old.script = offer.script;
            }
            None => self.get_or_create_package(name).offers.push(offer),
        }
        Ok(())
    }

    fn mark_provided(&mut self, name: &Value, version: &Value) -> Result<()> {
        let new = Version::from_value(version)?;
        let old = self.get_or_create_package(name).provided.get_or_insert_with(|| version.clone());
        if Version::from_value(old)?.compare(&new).is_ne() {
            bail!(
                ["TCL", "PACKAGE", "VERSIONCONFLICT"],
                "conflicting versions provided for package \"{name}\": {old}, then {version}"
            );
        }
        Ok(())
    }
}

impl Interp {
    pub(crate) fn get_packages(&mut self) -> &mut Packages {
        let is_safe = self.is_safe_interp(self.global());
        self.get_interp_io().packages.get_or_insert_with(|| Packages::new(is_safe))
    }
}

fn run_package(context: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let option = args[0].match_keyword("option", &OPTIONS)?;
    let packages = context.interp.get_packages();
    match (option, &args[1..]) {
        ("forget", names) => {
            names.iter().for_each(|name| drop(packages.known.remove(&name.text())))
        }
        ("ifneeded", [name, version]) => {
            let position = packages.find_load_script_index(name, version)?;
            return Ok(position
                .map(|at| packages.get_load_scripts(name)[at].script.clone())
                .unwrap_or_default());
        }
        ("ifneeded", [name, version, script]) => packages.add_load_script(name, version, script)?,
        ("names", []) => {
            let real = packages.known.filter_in_tclsh_order(|_, package| {
                package.provided.is_some() || !package.offers.is_empty()
            });
            return Ok(Value::list(real.into_iter().map(|(name, _)| name)));
        }
        ("prefer", choice @ ([] | [_])) => {
            if let [choice] = choice {
                packages.prefers_latest |=
                    choice.match_keyword("preference", &["latest", "stable"])? == "latest";
            }
            return Ok(if packages.prefers_latest { "latest" } else { "stable" }.into());
        }
        ("present" | "require", words) => return require::run_require(context, option, words),
        ("provide", [name]) => return Ok(packages.get_provided_version(name).unwrap_or_default()),
        ("provide", [name, version]) => packages.mark_provided(name, version)?,
        ("unknown", []) => return Ok(packages.unknown.clone()),
        ("unknown", [handler]) => packages.unknown = handler.clone(),
        ("vcompare", [left, right]) => {
            return Ok(
                (Version::from_value(left)?.compare(&Version::from_value(right)?) as i32).into()
            );
        }
        ("versions", [name]) => {
            return Ok(Value::list(
                packages.get_load_scripts(name).iter().map(|offer| &offer.version),
            ));
        }
        ("vsatisfies", [version, requirements @ ..]) if !requirements.is_empty() => {
            return Ok(Version::from_value(version)?
                .satisfies(&Requirement::parse_all(requirements)?)
                .into());
        }
        _ => return Err(build_usage_error(option)),
    }
    Ok(Value::EMPTY)
}

fn build_usage_error(option: &str) -> Exception {
    let arguments = match option {
        "ifneeded" => " package version ?script?",
        "prefer" => " ?latest|stable?",
        "present" | "require" => " ?-exact? package ?requirement ...?",
        "provide" => " package ?version?",
        "unknown" => " ?command?",
        "vcompare" => " version1 version2",
        "versions" => " package",
        "vsatisfies" => " version ?requirement ...?",
        _ => "",
    };
    Exception::usage(&format!("{option}{arguments}"))
}
