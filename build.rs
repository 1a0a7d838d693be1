//! Makes the linker place the functions that a short command runs contiguously.
//!
//! Scattered over the binary, they make the kernel map and unmap three times as many pages.
//! `scripts/order-start` writes the list.

use std::path::Path;
use std::{env, fs, io};

const ORDER: &str = "packaging/start-order.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={ORDER}");
    let setting = |name| env::var(name).unwrap_or_default();
    // LLD and GNU ld take such a script. A linker that the user has chosen may not.
    let has_usual_linker = setting("CARGO_CFG_TARGET_OS") == "linux"
        && setting("RUSTC_LINKER").is_empty()
        && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("PROFILE") != "release" || !has_usual_linker {
        return Ok(());
    }
    let sections = |function| format!("*(.text.{function} .text.unlikely.{function})\n");
    let sections: String = fs::read_to_string(ORDER)?.lines().map(sections).collect();
    let script = Path::new(&setting("OUT_DIR")).join("start.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.start : {{\n{sections}}} }} INSERT BEFORE .text;\n"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
