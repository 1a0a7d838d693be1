//! Ordinary C programs.

use std::fs;

use wayfare_engine::Ending;
use wayfare_test_support::toolchain::compile_c;
use wayfare_wasm::pack;

use crate::host::{
    CaptureMode, Host, assemble_module, assert_failure, build_packed_module, launch_agent,
    run_native_build,
};

#[test]
fn files_clocks_and_arguments_behave_as_they_do_natively() {
    let args = ["plain", "", "two words", "żółć"];
    let (module, expected) =
        (build_packed_module("ordinary.c", &["-O1"]), run_native_build("ordinary.c", &args));
    for capture_mode in [CaptureMode::None, CaptureMode::Restore] {
        let mut host = Host::new();
        assert_eq!(
            host.run_agent(launch_agent(&module, &args), capture_mode),
            Ending::Returned(String::new())
        );
        assert_eq!(host.read_output(), expected);
    }
}

#[test]
fn relative_and_absolute_paths_are_never_confused() {
    let run = |module: &[u8], has_relative_file: bool| {
        let mut host = Host::new();
        let absolute = host.directory.path().join("data");
        let relative_path = absolute.strip_prefix("/").unwrap();
        fs::write(&absolute, "absolute").unwrap();
        if has_relative_file {
            fs::create_dir_all(host.directory.path().join(relative_path.parent().unwrap()))
                .unwrap();
            fs::write(host.directory.path().join(relative_path), "twin").unwrap();
        }
        let args =
            ["data", "./data", "", absolute.to_str().unwrap(), relative_path.to_str().unwrap()];
        let ending = host.run_agent(
            launch_agent(module, &args[..4 + usize::from(has_relative_file)]),
            CaptureMode::None,
        );
        (host.read_output(), ending)
    };
    let (plain, agent) =
        (build_packed_module("show.c", &[]), build_packed_module("show.c", &["-DAGENT"]));
    assert_eq!(run(&agent, true).0, "absolute absolute none absolute twin ");
    assert_eq!(run(&plain, false).0, "absolute absolute none absolute ");
    assert_failure(run(&plain, true).1, "Include wayfare.h");
}

/// The signatures come from the two headers, and are checked against the engine's by packing.
#[test]
fn every_import_of_the_headers_links_and_survives_any_arguments() {
    let temp_directory = tempfile::tempdir().unwrap();
    let (source, mut calls) = (temp_directory.path().join("all.c"), Vec::new());
    let wasi = fs::read_to_string("/usr/include/wasm32-wasi/wasi/api.h").unwrap();
    for declaration in wasi.split("\n__wasi_errno_t ").skip(1) {
        let (name, rest) = declaration.split_once('(').unwrap();
        let lines = rest.lines().take_while(|line| !line.starts_with(')'));
        let params = lines.filter(|line| {
            line.trim().starts_with(char::is_alphabetic) || line.trim().starts_with('_')
        });
        calls.push((name, params.filter(|line| line.trim() != "void").count()));
    }
    let agent = include_str!("../../../../sdk/c/wayfare.h").split("\nWAYFARE_IMPORT(").skip(1);
    let agent: Vec<_> =
        agent.map(|it| it.split_once(';').unwrap().0.split_once(")(").unwrap()).collect();
    let names: Vec<_> = agent.iter().map(|(name, _)| format!("wayfare_{name}")).collect();
    let count = |params: &str| if params == "void)" { 0 } else { params.split(',').count() };
    calls.extend(names.iter().zip(&agent).map(|(name, (_, params))| (&**name, count(params))));
    assert!(calls.len() > 60, "{calls:?}");

    let mut text = "#include <wasi/api.h>\n#include <wayfare.h>\n".to_owned();
    text += "int main(int n, char **a) { int x = atoi(a[2]); switch (atoi(a[1])) {\n";
    for (number, (name, count)) in calls.iter().enumerate() {
        text += &format!("case {number}: {name}({}); break;\n", vec!["x"; *count].join(", "));
    }
    fs::write(&source, text + "} return 0; }").unwrap();
    let module = pack(&compile_c(&source, &["-w", "-Wno-int-conversion"])).unwrap();
    for (number, (name, _)) in calls.iter().enumerate() {
        for value in ["0", "1", "3", "-1"] {
            if (*name, value) == ("wayfare_sleep", "-1") {
                continue;
            }
            let ending = Host::new()
                .run_agent(launch_agent(&module, &[&number.to_string(), value]), CaptureMode::None);
            assert!(!matches!(ending, Ending::Exited(_)), "{name}({value}): {ending:?}");
        }
    }
}

#[test]
fn an_address_outside_the_memory_is_a_trap_that_names_the_call() {
    let fill = |address: u32| {
        let module = assemble_module(&format!(
            r#"(import "wasi_snapshot_preview1" "random_get" (func $get (param i32 i32) (result i32)))
            (memory 16) (func $start (drop (call $get (i32.const {address}) (i32.const 16))))"#
        ));
        Host::new().run_agent(launch_agent(&pack(&module).unwrap(), &[]), CaptureMode::None)
    };
    assert_eq!(fill((1 << 20) - 16), Ending::Returned(String::new()));
    assert_failure(fill((1 << 20) - 15), "random_get: it passed an address outside its memory");
}
