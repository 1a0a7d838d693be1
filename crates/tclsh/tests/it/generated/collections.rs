//! Cases for lists, dictionaries and arrays.
//!
//! Each applies several operations to the same variables, so that values occur as strings, lists
//! and dictionaries, both shared and unshared.

use super::TestRng;

/// In these templates, `%` and a letter are replaced by an item from [`get_choices`].
#[rustfmt::skip]
const LISTS: &[&str] = &[
    "set l %L", "set copy $l", "lappend l %e %e", "llength $l", "lindex $l %i", "lindex $l %i %i",
    "lset l %i %e", "lset l %i 0 %e", "lset l {%i end+1} %e", "if {$l ne {}} {lset l 0 %i %e}",
    "set l [lrange $l %i %i]",
    "set l [linsert $l %i %e]", "set l [lreplace $l %i %i %e]", "lreplace $l %i %i",
    "set l [concat $l %L %e]", "set l [lreverse $l]", "lassign $l copy", "lrepeat 2 %e $l",
    "set l [lsort %s %s $l]", "lsort %s %s %L", "lsort %s %n %N",
    "lsearch %f %f $l %e", "lsearch %f %f %L %p", "lsearch -exact %n %f %N 3",
    "lsearch -bisect %n [lsort -integer %N] 3", "lsearch -sorted %f [lsort %L] %e",
    "lsort -command {apply {{a b} {upvar log log; lappend log $a $b; expr {($a - $b) / 2}}}} %s %N",
    "lsort %s {%w%d %d%w %w%d%w %w%d%w %w%w%w%d %w%w%w%d}",
];

#[rustfmt::skip]
const DICTIONARIES: &[&str] = &[
    "set l %D", "set copy $l", "dict set l %k %e", "dict set l %k %k %e",
    "dict set l %k %D", "dict unset l %k", "dict unset l %k %k", "dict get $l %k",
    "dict get $l %k %k", "dict exists $l %k %k", "dict incr l %k", "dict lappend l %k %e",
    "dict append l %k %e", "dict keys $l %p", "dict values $l %p", "dict size $l",
    "set l [dict remove $l %k %k]", "set l [dict replace $l %k %e]", "dict merge $copy $l",
    "dict filter $l value %p %p", "dict map {k v} $l {list $v $k}", "lappend l %k %e",
    "dict for {k v} $l {dict set l $k$k $v}", "dict update l %k k %k v {set k %e; unset -nocomplain v}",
];

#[rustfmt::skip]
const ARRAYS: &[&str] = &[
    "array set a %A", "set a(%k) %e", "unset -nocomplain a(%k)", "array names a",
    "array get a %p", "array unset a %p", "array unset a {*[1-7]}", "array statistics a",
];

#[rustfmt::skip]
fn get_choices(kind: char) -> &'static [&'static str] {
    match kind {
        'e' => &[
            "a", "B", "b", "{}", "{a b}", "{ 1  2 }", "{{x y} z}", "3", "03", "-1", "2.5", "a10", "A9",
            "a09", "é", "É", r"\{", r"\\", r#"\""#, "#", r"\n", "{$x}",
        ],
        'i' => &["0", "1", "2", "5", "-1", "end", "end-1", "end+1", "1+1", "end-9"],
        'k' => &["a", "b", "c", "1", "01", "é"],
        'p' => &["a*", "*1*", "?", "a", "{[a-c]*}", "*9"],
        's' => &[
            "-decreasing", "-increasing", "-unique", "-nocase", "-dictionary", "-indices",
            "-index 0", "-index end", "-stride 2",
        ],
        'f' => &["-all", "-inline", "-not", "-nocase", "-exact", "-start 1", "-index 0"],
        'w' => &["a", "A", "_", "é", "00", "abcdefg", "ABCDEFG", "1234567"],
        'n' => &["-integer", "-real", "-dictionary"],
        _ => &["0", "1", "2", "3", "03", "7", "-4", "12", "100"],
    }
}

fn expand_template(template: &str, rng: &mut TestRng) -> String {
    let mut parts = template.split('%');
    let mut script = parts.next().unwrap().to_owned();
    for part in parts {
        let mut list = |max_count, item| {
            format!("{{{}}}", rng.join_repeated(max_count, "  ", |rng| expand_template(item, rng)))
        };
        script += &match part.chars().next().unwrap() {
            'L' => list(8, "%e"),
            'N' => list(8, "%d %d"),
            'D' => list(4, "%k %e"),
            'A' => list(32, "%k%d 1"),
            kind => rng.choose_item(get_choices(kind)).to_owned(),
        };
        script += &part[1..];
    }
    script
}

fn generate_case(start: &str, operations: &[&str], rng: &mut TestRng) -> String {
    let steps = rng.join_repeated(3, "; ", |rng| {
        let operation = expand_template(rng.choose_item(operations), rng);
        format!("lappend log [catch {{{operation}}} result] $result")
    });
    format!(
        "set log {{}}; set copy {{}}; {}; {steps}; list $log $l $copy",
        expand_template(start, rng)
    )
}

pub fn generate_list_case(rng: &mut TestRng) -> String {
    generate_case("set l %L", LISTS, rng)
}

pub fn generate_dictionary_case(rng: &mut TestRng) -> String {
    generate_case("set l %D", DICTIONARIES, rng)
}

pub fn generate_array_case(rng: &mut TestRng) -> String {
    generate_case("array set a %A; set l {}", ARRAYS, rng) + " [array names a]"
}
