//! Tests that the crate's top-level modules form layers.

use std::fs;
use std::path::{Path, PathBuf};

/// The layers, lowest first. A module may refer only to its own layer and to lower ones.
const LAYERS: [&str; 11] = [
    "util", "store", "access", "home", "runtime", "network", "services", "agent", "control",
    "dispatch", "startup",
];

/// The types whose methods must stay in the layer that defines them. A method in a higher layer
/// could be called from a lower one without an import.
const SHARED_TYPES: [(&str, &str); 8] = [
    ("Store", "store"),
    ("Changes", "store"),
    ("Home", "home"),
    ("Host", "runtime"),
    ("HostState", "runtime"),
    ("Signals", "runtime"),
    ("Job", "runtime"),
    ("AgentTask", "agent"),
];

struct SourceFile {
    /// The path relative to `src`.
    path: PathBuf,
    layer: String,
    /// The text without comment lines.
    code: String,
}

fn read_source_files() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut files) = (vec![root.clone()], Vec::new());
    while let Some(full_path) = pending.pop() {
        if full_path.is_dir() {
            pending.extend(fs::read_dir(&full_path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let path = full_path.strip_prefix(&root).unwrap().to_owned();
        let layer = path.iter().next().unwrap().to_str().unwrap().replace(".rs", "");
        if path.extension().is_some_and(|it| it == "rs") && layer != "lib" && layer != "layer_tests"
        {
            let text = fs::read_to_string(&full_path).unwrap();
            let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            files.push(SourceFile { path, layer, code: lines.collect::<Vec<_>>().join("\n") });
        }
    }
    files
}

fn find_layer_index(name: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| *layer == name)
}

#[test]
fn modules_import_only_lower_layers() {
    for SourceFile { path, layer, code } in read_source_files() {
        let own_index = find_layer_index(&layer).expect("every top-level module is in LAYERS");
        for rest in code.split("crate::").skip(1) {
            let target = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            assert!(
                find_layer_index(target).is_some_and(|index| index <= own_index),
                "{path:?} refers to `crate::{target}`, which is not `{layer}` or a lower layer"
            );
        }
    }
}

#[test]
fn relative_paths_stay_in_their_layer() {
    for SourceFile { path, code, .. } in read_source_files() {
        // In an inline test module, `super` is the file's own module.
        let code = code.split("tests {").next().unwrap();
        let crate_root = "super::".repeat(path.iter().count());
        assert!(!code.contains(&crate_root), "{path:?} reaches the crate root as `{crate_root}`");
    }
}

#[test]
fn shared_types_have_methods_only_in_their_own_layer() {
    for SourceFile { path, layer, code } in read_source_files() {
        for (name, own_layer) in SHARED_TYPES {
            assert!(
                layer == own_layer || !code.contains(&format!("impl {name} {{")),
                "{path:?} adds methods to `{name}`, which belongs to `{own_layer}`"
            );
        }
    }
}
