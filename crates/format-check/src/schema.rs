//! The names in a format, as a graph of types.
//!
//! A snapshot has a line for each struct or enum: its label, then `PATH=TARGET` for each member.
//!
//! ```text
//! Pipeline .stages[]=Stage .input=Input
//! Input :File=str :Pipe=unit
//! ```
//!
//! A path is made of `.field`, `:Variant`, `[]` for a sequence, `[1]` for a tuple element, `{key}`
//! and `{value}`. A target is a scalar or another line's label. A root's label starts with `$`.
//! Two schemas are compared by walking both from their roots, so Rust types can be renamed freely.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::Deserialize;

use crate::placeholder::Placeholder;
use crate::probe::{NamedType, Probe, Shape, Step};

/// The target of a path that follows a tuple element or map key for which no placeholder is valid.
const UNREACHABLE: &str = "unreachable";

/// Finds the shape at a path from one root type.
type ProbeFn = fn(&[Step]) -> Option<Shape>;

/// Every field and variant name that can occur under some root types.
#[derive(Default)]
pub struct Schema {
    /// Each label's paths and targets, in declaration order.
    types: BTreeMap<String, Vec<(String, String)>>,
    labels_by_type_id: HashMap<&'static str, String>,
    /// Labels of the types that have a `#[serde(alias)]`.
    aliased: Vec<String>,
}

fn probe_type<T: Deserialize<'static>>(path: &[Step]) -> Option<Shape> {
    Placeholder::CANDIDATES.into_iter().find_map(|placeholder| {
        let found = Cell::new(None);
        T::deserialize(Probe { path, placeholder, found: &found }).err();
        found.get()
    })
}

impl Schema {
    /// Adds `T`, and all that it contains, under the name `root`.
    #[must_use]
    pub fn with_root<T: Deserialize<'static>>(mut self, root: &str) -> Self {
        self.trace_path(probe_type::<T>, &[], &format!("${root}"), "");
        self
    }

    /// Panics unless every name in the snapshot at `path` is still read and written.
    #[track_caller]
    pub fn assert_compatible_with(&self, path: &str) {
        let errors = self.find_incompatibilities(&crate::read_snapshot(path, &self.to_string()));
        assert!(
            errors.is_empty(),
            "the format no longer matches {path}. Keep a stored name with \
             #[serde(rename = \"...\")]:\n{}",
            errors.join("\n")
        );
    }

    pub(crate) fn find_incompatibilities(&self, snapshot: &str) -> Vec<String> {
        let released: BTreeMap<_, _> =
            snapshot.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        let roots = released.keys().filter(|label| label.starts_with('$'));
        let mut pending: Vec<(&str, &str)> = roots.map(|&root| (root, root)).collect();
        assert!(!pending.is_empty(), "the snapshot has no root");
        let (mut visited, mut errors) = (BTreeSet::new(), Vec::new());
        while let Some((old_label, new_label)) = pending.pop() {
            if !visited.insert((old_label, new_label)) {
                continue;
            }
            if self.aliased.iter().any(|label| label == new_label) {
                errors.push(format!("{new_label} has an alias, so it writes a different name"));
            }
            let members = self.types.get(new_label).map_or(&[][..], Vec::as_slice);
            for member in released[old_label].split_whitespace() {
                let (path, expected) = member.rsplit_once('=').expect("a member is PATH=TARGET");
                match members.iter().find(|(it, _)| it == path).map(|(_, target)| target.as_str()) {
                    None => errors.push(format!("{new_label}{path} is missing")),
                    Some(UNREACHABLE) => errors.push(format!("{new_label}{path} can't be traced")),
                    Some(actual) if released.contains_key(expected) => {
                        pending.push((expected, actual));
                    }
                    Some(actual) if actual == expected => {}
                    Some(actual) => {
                        errors.push(format!("{new_label}{path} is {actual}, not {expected}"));
                    }
                }
            }
        }
        errors
    }

    /// Records what is at `steps` from the root, which is at `path` within the type `label`.
    fn trace_path(&mut self, probe: ProbeFn, steps: &[Step], label: &str, path: &str) {
        let mut trace_part = |step, suffix: &str| {
            self.trace_path(probe, &[steps, &[step]].concat(), label, &format!("{path}{suffix}"));
        };
        let target = match probe(steps) {
            None | Some(Shape::Ignored) => UNREACHABLE.to_owned(),
            Some(Shape::Scalar(kind)) => kind.to_owned(),
            Some(Shape::Tuple(0) | Shape::StructVariant([])) => "empty".to_owned(),
            Some(Shape::Sequence) => return trace_part(Step::Index(0), "[]"),
            Some(Shape::Tuple(length)) => {
                return (0..length).for_each(|it| trace_part(Step::Index(it), &format!("[{it}]")));
            }
            Some(Shape::Map) => {
                trace_part(Step::MapKey, "{key}");
                return trace_part(Step::MapValue, "{value}");
            }
            Some(Shape::StructVariant(fields)) => {
                fields.iter().for_each(|&it| trace_part(Step::Name(it), &format!(".{it}")));
                if has_alias(probe, steps, fields, false) {
                    self.aliased.push(label.to_owned());
                }
                return;
            }
            Some(Shape::Named(named)) => self.trace_named_type(probe, steps, named),
        };
        self.types.entry(label.to_owned()).or_default().push((path.to_owned(), target));
    }

    /// Traces the members of `named` on its first occurrence, and returns its label.
    fn trace_named_type(&mut self, probe: ProbeFn, steps: &[Step], named: NamedType) -> String {
        if let Some(label) = self.labels_by_type_id.get(named.id) {
            return label.clone();
        }
        let label = std::iter::once(named.name.to_owned())
            .chain((2..).map(|number| format!("{}{number}", named.name)))
            .find(|label| !self.types.contains_key(label))
            .expect("the candidates are unbounded");
        self.labels_by_type_id.insert(named.id, label.clone());
        self.types.insert(label.clone(), Vec::new());
        let separator = if named.is_enum { ':' } else { '.' };
        for &member in named.members {
            let steps = [steps, &[Step::Name(member)]].concat();
            self.trace_path(probe, &steps, &label, &format!("{separator}{member}"));
        }
        if has_alias(probe, steps, named.members, named.is_enum) {
            self.aliased.push(label.clone());
        }
        label
    }
}

/// serde lists aliases among `members` but gives them no index, so the last index is then unknown.
fn has_alias(probe: ProbeFn, steps: &[Step], members: &[&str], is_enum: bool) -> bool {
    let Some(last_index) = members.len().checked_sub(1) else { return false };
    match probe(&[steps, &[Step::Index(last_index)]].concat()) {
        Some(shape) => matches!(shape, Shape::Ignored),
        // Hand-written impls for structs, such as `Duration`'s, accept no index at all.
        None => is_enum,
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (label, members) in &self.types {
            f.write_str(label)?;
            members.iter().try_for_each(|(path, target)| write!(f, " {path}={target}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
