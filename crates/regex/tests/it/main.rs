//! Tests of the regular expression engine.

mod against_tclsh;
mod limits;
mod matching;
