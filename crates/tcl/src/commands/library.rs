//! Built-in versions of the commands and packages that tclsh loads from its script library.

use crate::interp::builtin::Builtin;
use crate::io::variables::fetch_library_directories;
use crate::value::Value;

const AUTOLOAD: &str = include_str!("library/autoload.tcl");
const WORDS: &str = include_str!("library/words.tcl");
const PACKAGES: &str = include_str!("library/packages.tcl");
/// At load time each file depends only on the preceding files.
const TK: &str = concat!(
    include_str!("library/tk/screen.tcl"),
    include_str!("library/tk/colors.tcl"),
    include_str!("library/tk/values.tcl"),
    include_str!("library/tk/bind.tcl"),
    include_str!("library/tk/layout.tcl"),
    include_str!("library/tk/pack.tcl"),
    include_str!("library/tk/grid.tcl"),
    include_str!("library/tk/windows.tcl"),
    include_str!("library/tk/widget.tcl"),
    include_str!("library/tk/frames.tcl"),
    include_str!("library/tk/buttons.tcl"),
    include_str!("library/tk/entry.tcl"),
    include_str!("library/tk/listbox.tcl"),
    include_str!("library/tk/scale.tcl"),
    include_str!("library/tk/text.tcl"),
    include_str!("library/tk/canvas.tcl"),
    include_str!("library/tk/dialog.tcl"),
    include_str!("library/tk/package.tcl"),
);

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::library("auto_execok", AUTOLOAD),
    Builtin::library("auto_import", AUTOLOAD),
    Builtin::library("auto_load", AUTOLOAD),
    Builtin::library("auto_load_index", AUTOLOAD),
    Builtin::library("auto_qualify", AUTOLOAD),
    Builtin::library("auto_reset", AUTOLOAD),
    Builtin::library("tclLog", AUTOLOAD),
    Builtin::library("tclPkgSetup", PACKAGES),
    Builtin::library("tclPkgUnknown", PACKAGES),
    Builtin::library("tcl_endOfWord", WORDS),
    Builtin::library("tcl_startOfNextWord", WORDS),
    Builtin::library("tcl_startOfPreviousWord", WORDS),
    Builtin::library("tcl_wordBreakAfter", WORDS),
    Builtin::library("tcl_wordBreakBefore", WORDS),
    Builtin::library("unknown", AUTOLOAD),
    Builtin::library("tcl::FindWord", WORDS),
    Builtin::library("tcl::ReadPackageIndex", PACKAGES),
    Builtin::library("tcl::tm::Paths", PACKAGES),
    Builtin::replaying("tcl::tm::SystemRoots", "", |context, _| {
        fetch_library_directories(context, "tcl-modules").map(Value::list)
    }),
    Builtin::library("tcl::tm::UnknownHandler", PACKAGES),
    Builtin::library("tcl::tm::path", PACKAGES),
    Builtin::library("tcl::tm::roots", PACKAGES),
];

/// Returns the version and script of the built-in package `name`.
pub(crate) fn find_bundled_package(name: &str) -> Option<(&'static str, &'static str)> {
    match name {
        "Tk" => Some(("8.6.13", TK)),
        "msgcat" => Some(("1.6.1", include_str!("library/msgcat.tcl"))),
        _ => None,
    }
}
