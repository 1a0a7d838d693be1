//! The built-in commands, a module for each family.

// Control flow
pub(crate) mod branch;
pub(crate) mod errors;
pub(crate) mod eval;
pub(crate) mod foreach;
pub(crate) mod handlers;
pub(crate) mod loops;
pub(crate) mod procs;
pub(crate) mod switch;
pub(crate) mod time;
pub(crate) mod variables;

// Lists, dictionaries, arrays and numbers
pub(crate) mod array;
pub(crate) mod dict;
pub(crate) mod lists;
mod matching;

// Arithmetic
pub(crate) mod mathfunc;
mod mathop;
mod precision;

// Text
mod binary;
pub(crate) mod clock;
pub(crate) mod encoding;
mod format;
mod json;
mod prefix;
pub(crate) mod regexp;
mod scan;
mod split;
pub(crate) mod string;
pub(crate) mod zlib;

// Namespaces and interpreters
mod info;
pub(crate) mod interp;
pub(crate) mod namespace;
mod trace;

// Channels, files and events
pub(crate) mod channel;
mod events;
pub(crate) mod exec;
pub(crate) mod file;
pub(crate) mod glob;
pub(crate) mod library;
pub(crate) mod package;
pub(crate) mod source;

// Agents
pub(crate) mod agent;
pub(crate) mod restrict;

use crate::interp::builtin::Builtin;
use crate::{coroutine, objects};

#[rustfmt::skip]
pub(crate) const TABLES: &[&[Builtin]] = &[
    // Control flow
    branch::COMMANDS,
    errors::COMMANDS,
    eval::COMMANDS,
    foreach::COMMANDS,
    handlers::COMMANDS,
    loops::COMMANDS,
    procs::COMMANDS,
    switch::COMMANDS,
    time::COMMANDS,
    variables::COMMANDS,

    // Lists, dictionaries, arrays and numbers
    array::COMMANDS,
    dict::COMMANDS,
    lists::COMMANDS,

    // Arithmetic
    mathfunc::COMMANDS,
    mathop::COMMANDS,
    precision::COMMANDS,

    // Text
    binary::COMMANDS,
    format::COMMANDS,
    prefix::COMMANDS,
    scan::COMMANDS,
    split::COMMANDS,
    string::COMMANDS,
    clock::COMMANDS,
    encoding::COMMANDS,
    json::COMMANDS,
    regexp::COMMANDS,
    zlib::COMMANDS,

    // Namespaces and interpreters
    info::COMMANDS,
    interp::COMMANDS,
    namespace::COMMANDS,
    trace::COMMANDS,

    // Objects and coroutines
    coroutine::COMMANDS,
    objects::context::COMMANDS,
    objects::copy::COMMANDS,
    objects::define::CLASS_COMMANDS,
    objects::define::COMMANDS,
    objects::define::OBJECT_COMMANDS,
    objects::info::CLASS_COMMANDS,
    objects::info::COMMANDS,
    objects::info::OBJECT_COMMANDS,

    // Channels, files and events
    channel::COMMANDS,
    events::COMMANDS,
    exec::COMMANDS,
    file::COMMANDS,
    glob::COMMANDS,
    library::COMMANDS,
    package::COMMANDS,
    source::COMMANDS,

    // Agents
    agent::COMMANDS,
    agent::kqml::COMMANDS,
    restrict::COMMANDS,
];
