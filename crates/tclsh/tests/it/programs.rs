//! Random programs must print the same output as tclsh, in every compilation and capture mode.
//!
//! They mix the fast paths of compiled code with its fallbacks: errors, traces, links, integer
//! overflow, and `break` from a callee.

use std::fs;

use fastrand::Rng;
use libtest_mimic::Trial;

use crate::scripts::RunMode;

const PRELUDE: &str = r#"
proc id x {return $x}
proc fail {} {error failed}
proc stop {} {return -code break}
proc skip {} {return -code continue}
proc bump name {upvar 1 $name v; incr v}
proc twice body {uplevel 1 $body; uplevel 1 $body}
proc note {name index op} {append ::log " $op"}
proc budget {} {expr {[incr ::steps] < 12}}
set setup {set a 1; set b 2.5; set c x; set l {1 2 3}; set d {k 1}; set arr(1) 4; set ::g 7; set ::steps 0}
set show {foreach name {a b c l d arr(1) arr(2) ::g} {if {[info exists $name]} {append ::log " [set $name]"}}}
proc check body {
    proc subject {} "$::setup\nset code \[catch {$body} result\]\n$::show\nlist \$code \$result"
    proc bare {} "$::setup\n$body"
    foreach round {1 2} {
        set ::log {}
        puts "[subject] [catch bare result] $result $::log"
    }
    set ::log {}
    uplevel #0 {unset -nocomplain a b c l d arr u g}
    uplevel #0 $::setup
    puts "[catch {uplevel #0 $body} result] $result"
    uplevel #0 $::show
    puts $::log
}
"#;

struct Generator(Rng);

impl Generator {
    fn choose_template(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    /// Fills in a template: `%V` is a variable, `%W` a word, `%E` an expression, `%C` a command
    /// and `%S` a script.
    fn expand_template(&mut self, template: &str, depth: u32) -> String {
        let mut pieces = template.split('%');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            text += &match &piece[..1] {
                "V" => self
                    .choose_template(&[
                        "a", "a", "a", "b", "c", "::g", "::g", "arr(1)", "arr($a)", "u",
                    ])
                    .to_owned(),
                "W" => self.generate_tree(depth, &["1", "2", "0", "$a", "$a", "x"], WORDS),
                "E" => self.generate_tree(
                    depth,
                    &["1", "0", "3", "$a", "$a", "$::g", "$b"],
                    EXPRESSIONS,
                ),
                "C" => {
                    self.generate_tree(depth, &["incr a", "set a", "id 2", "set c $a"], COMMANDS)
                }
                "S" => (0..self.0.u32(1..4))
                    .map(|_| self.expand_template("%C", depth))
                    .collect::<Vec<_>>()
                    .join("\n"),
                other => format!("%{other}"),
            };
            text += &piece[1..];
        }
        text
    }

    fn generate_tree(
        &mut self,
        depth: u32,
        leaves: &[&'static str],
        branches: &[&'static str],
    ) -> String {
        let template = if depth == 0 || self.0.u32(..5) == 0 {
            self.choose_template(leaves)
        } else {
            self.choose_template(branches)
        };
        self.expand_template(template, depth.saturating_sub(1))
    }
}

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "$%V", "[%C]", "[expr {%E}]", "[expr {%E}]", "$a[%C]", "[list %W %W]", "$l", "[lindex $l %W]",
    "[lindex $l end]", "[string index $c %W]", "[string length %W]", "[dict get $d %W]", "[concat %W %W]",
];

#[rustfmt::skip]
const EXPRESSIONS: &[&str] = &[
    "%E + %E", "%E - %E", "(%E) * (%E)", "%E / 2", "%E < %E", "%E == %E", "%E >= %E", "%E && %E", "%E || %E",
    "(%E && %E) + 0", "(%E ? %E + 0 : %E + 0)", "!(%E)", "-(%E)", "$%V + 1", "[%C] eq {}", "$a in $l",
    "[llength $l]", "[info exists %V]", "4611686018427387904 * $a",
    "[dict exists $d %W]", "[string equal %W %W]", "[string is digit %W]",
];

#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "set %V %W", "set %V %W", "set %V [expr {%E}]", "set %V", "incr %V", "incr a %W", "append c %W", "lappend l %W",
    "lset l 0 %W", "dict set d %W %W", "dict incr d k", "list %W {*}$l %W", "id %W", "bump a", "expr {%E}",
    "if {%E} {%S}", "if {%E} {%S} else {%S}", "if {%E} {%S} elseif {%E} {%S}",
    "while {[budget] && (%E)} {%S}", "for {set a 0} {$a < 3 && [budget]} {incr a} {%S}",
    "foreach %V {1 2} {%S}", "foreach {a c} {1 2 3} b [list %W] {%S}", "lmap a {1 2 3} {%S}",
    "switch -- %W {1 - 2 {%S} x {%S} default {%S}}", "switch -- $a {0 {%S} 1 {%S}}",
    "catch {%S}", "twice {%C}", "eval {%C}", "try {%S} finally {incr ::g}",
    "if {%E} break", "if {%E} continue", "if {%E} stop", "if {%E} skip", "if {%E} fail", "if {%E} {return %W}",
    "trace add variable ::g {read write} note", "trace add variable c write note", "unset -nocomplain b",
    "catch {%S} %V", "try {%S} on error c {%S}", "lassign [list %W %W] %V c", "dict for {c b} $d {%S}",
    "set l [lreplace $l 0 0 %W]", "lappend %V %W", "dict unset d %W", "eval [list set a %W]",
];

pub fn list_trials() -> Vec<Trial> {
    let seeds = std::env::var("WAYFARE_SEEDS").map_or(4, |count| count.parse().unwrap());
    let trial = |seed: u64| {
        Trial::test(format!("programs/seed-{seed}"), move || {
            compare_with_tclsh(seed);
            Ok(())
        })
    };
    (0..seeds).map(trial).collect()
}

fn compare_with_tclsh(seed: u64) {
    let mut generator = Generator(Rng::with_seed(seed));
    let checks: String = (0..25).map(|_| generator.expand_template("check {%S}\n", 4)).collect();
    let script =
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("program-{seed}.tcl"));
    fs::write(&script, format!("{PRELUDE}{checks}")).unwrap();
    let expected = RunMode::Tclsh.run_script(&script);
    for mode in [
        RunMode::Interpreted,
        RunMode::Plain,
        RunMode::Compiled,
        RunMode::CompiledAndRecaptured(23),
    ] {
        mode.assert_output(&script, &expected);
    }
}
