//! Resolves a path from the host's policy, and records each path traversed.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// The most links that one path may pass through, as in Linux.
pub(crate) const MAX_LINKS: usize = 40;

/// The remaining components of a path being resolved: names and `..`, with the next one last.
#[derive(Default)]
pub(crate) struct PathComponents(Vec<OsString>);

impl PathComponents {
    /// Inserts `path` before the remaining components, as when following a link.
    pub fn prepend(&mut self, path: &Path) {
        let steps =
            path.components().filter(|c| matches!(c, Component::Normal(_) | Component::ParentDir));
        self.0.extend(steps.rev().map(|step| step.as_os_str().to_owned()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Iterator for PathComponents {
    type Item = OsString;

    fn next(&mut self) -> Option<OsString> {
        self.0.pop()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct PathResolution {
    pub real: PathBuf,
    traversed: Vec<PathBuf>,
}

impl PathResolution {
    /// Follows `path`, which need not exist, through every link that is not inside `distrusted`.
    pub fn resolve(path: &Path, distrusted: &[PathBuf]) -> Self {
        let mut route = Self { real: "/".into(), traversed: vec!["/".into()] };
        let mut steps = PathComponents::default();
        steps.prepend(path);
        let mut links = 0;
        while let Some(step) = steps.next() {
            if step == ".." {
                route.real.pop();
                continue;
            }
            let current = route.real.join(step);
            let trusted = !distrusted.iter().any(|directory| route.real.starts_with(directory));
            match current.read_link() {
                Ok(target) if trusted && links < MAX_LINKS => {
                    links += 1;
                    if target.is_absolute() {
                        route.real = "/".into();
                    }
                    steps.prepend(&target);
                }
                _ => route.real.clone_from(&current),
            }
            route.traversed.push(current);
        }
        route
    }

    /// Resolves a program's directory, so that `/bin/who` is `/usr/bin/who`, but not its file name:
    /// multi-call binaries such as BusyBox dispatch on the name.
    pub fn resolve_program(path: &Path) -> Self {
        let mut route = Self::resolve(path.parent().unwrap_or(path), &[]);
        route.real.extend(path.file_name());
        route
    }

    pub fn traverses(&self, path: &Path) -> bool {
        self.traversed.iter().any(|traversed| traversed == path)
    }
}
