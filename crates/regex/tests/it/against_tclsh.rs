//! Generated patterns and texts must produce the same results as a real `tclsh`.
//!
//! `WAYFARE_REGEX_CASES` sets the number of cases, and `WAYFARE_REGEX_SEED` the seed.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use wayfare_regex::{Options, Regex};

#[derive(Debug)]
struct Case {
    pattern: String,
    /// Each text, with the index of the character where the search starts.
    texts: Vec<(String, usize)>,
}

/// Prints one line for a case.
const ORACLE: &str = r#"
proc decode {hex} {encoding convertfrom utf-8 [binary decode hex $hex]}
proc case {about pattern args} {
    set pattern [decode $pattern]
    if {[catch {regexp -about -- $pattern} traits]} {puts [lrange $::errorCode 1 end]; return}
    if {$about} {puts -nonewline "[lindex $traits 0] [lindex $traits 1]"}
    foreach {text start} $args {
        puts -nonewline ";[join [regexp -inline -indices -start $start -- $pattern [decode $text]]]"
    }
    puts ""
}
"#;

fn run_tclsh(cases: &[Case], about: bool) -> String {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut script = ORACLE.to_owned();
    for case in cases {
        write!(script, "case {about} {{{}}}", hex(&case.pattern)).unwrap();
        for (text, start) in &case.texts {
            write!(script, " {{{}}} {start}", hex(text)).unwrap();
        }
        script.push('\n');
    }
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(script.as_bytes()).unwrap();
    let output = Command::new("tclsh").arg(file.path()).output().expect("install tclsh 8.6");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn run_case(case: &Case, about: bool) -> String {
    let regex = match Regex::new(&case.pattern, Options::default()) {
        Ok(regex) => regex,
        Err(error) => return format!("{} {{{error}}}", error.code()),
    };
    let mut line = String::new();
    if about {
        let names: Vec<_> = regex.list_flags().iter().map(|each| each.name()).collect();
        line = format!("{} {}", regex.group_count(), names.join(" "));
    }
    for (text, start) in &case.texts {
        line.push(';');
        let start = text.chars().take(*start).map(char::len_utf8).sum();
        let mut groups = Vec::new();
        let found = regex.captures_at(text, start, &mut groups);
        assert_eq!(regex.find_at(text, start), groups[0], "{case:?}");
        assert!(start > 0 || regex.is_match(text) == found, "{case:?}");
        let index = |at: usize| text[..at].chars().count() as isize;
        let pairs = groups.iter().filter(|_| found).map(|group| match group {
            Some(range) => format!("{} {}", index(range.start), index(range.end) - 1),
            None => "-1 -1".to_owned(),
        });
        line += &pairs.collect::<Vec<_>>().join(" ");
    }
    line
}

fn assert_agreement(cases: &[Case], about: bool) {
    let expected = run_tclsh(cases, about);
    assert_eq!(expected.lines().count(), cases.len());
    let mut differences: Vec<_> = (cases.iter().zip(expected.lines()))
        .map(|(case, expected)| (case, expected, run_case(case, about)))
        .filter(|(_, expected, actual)| expected != actual)
        .collect();
    differences.sort_by_key(|(case, ..)| case.pattern.len());
    for (case, expected, actual) in differences.iter().take(8) {
        println!("{case:?}\n  tclsh {expected}\n  ours  {actual}");
    }
    assert_eq!(differences.len(), 0, "of {} cases", cases.len());
}

fn generate_cases(patterns: impl Strategy<Value = String>, letters: &'static str) -> Vec<Case> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let rng_seed = RngSeed::Fixed(setting("WAYFARE_REGEX_SEED", 1));
    let mut runner = TestRunner::new(ProptestConfig { rng_seed, ..ProptestConfig::default() });
    let text = prop::collection::vec(select(letters.chars().collect::<Vec<_>>()), 0..9);
    let start = prop_oneof![4 => Just(0), 1 => 0..4usize];
    let texts =
        (text, start).prop_map(|(text, start)| (text.iter().collect(), start.min(text.len())));
    let cases = (patterns, prop::collection::vec(texts, 4))
        .prop_map(|(pattern, texts)| Case { pattern, texts });
    let count = setting("WAYFARE_REGEX_CASES", 600);
    (0..count).map(|_| cases.new_tree(&mut runner).unwrap().current()).collect()
}

fn select_word(list: &'static str) -> impl Strategy<Value = String> + Clone {
    select(list.split(' ').collect::<Vec<_>>()).prop_map(str::to_owned)
}

/// Well-formed patterns over `atoms`, which take quantifiers, and `constraints`, which don't.
fn generate_patterns(
    atoms: &'static str,
    constraints: &'static str,
) -> impl Strategy<Value = String> {
    let quantifier =
        select_word("        * * + + ? *? +? ?? {2} {0,2} {1,2}? {2,} {1,1} {1,1}? {0}");
    let branches = move |atom: BoxedStrategy<String>| {
        let quantified = (atom, quantifier.clone()).prop_map(|(atom, suffix)| atom + &suffix);
        let item = prop_oneof![6 => quantified, 1 => select_word(constraints)];
        let branch = prop::collection::vec(item, 1..4).prop_map(|items| items.concat());
        prop_oneof![3 => branch.clone(), 1 => (branch.clone(), branch).prop_map(|(a, b)| a + "|" + &b)]
    };
    let mut atom = select_word(atoms).boxed();
    for _ in 0..2 {
        let group = (select_word("( ( ( (?:"), branches(atom))
            .prop_map(|(open, inner)| open + &inner + ")");
        atom = prop_oneof![select_word(atoms), group].boxed();
    }
    branches(atom)
}

#[test]
fn preferences_choose_the_same_match_and_groups() {
    assert_agreement(&generate_cases(generate_patterns("a a b c . [ab] [^a]", ""), "aaabbc"), true);
}

#[test]
fn constraints_and_options_agree() {
    let body = generate_patterns(
        r"a A é . \w \W \s \S \n [^a] [à-ÿ] [[:upper:]]",
        r"^ $ \A \Z \m \M \y \Y (?=a) (?!a) (?=\w*$) (?!.\s|é)",
    );
    let pattern =
        (select_word("  (?i) (?n) (?p) (?w)"), body).prop_map(|(options, body)| options + &body);
    assert_agreement(&generate_cases(pattern, "aaAéÉ \n-"), false);
}

#[test]
fn back_references_agree() {
    // No pattern here matches an empty text: tclsh can loop for ever when such a match then fails.
    let item =
        select_word(r"a b .* .*? (b*) \1 \1 \1* \1+? \1{2} \1? (\1) (a|\1) (b\1)* (.\1){1,2} $");
    let rest = prop::collection::vec(item, 1..4).prop_map(|items| items.concat());
    let parts = (
        select_word(r". a (?i). ^. .+ .+?"),
        generate_patterns("a b .", ""),
        select_word("  ? * +"),
        rest,
    );
    let pattern =
        parts.prop_map(|(start, group, suffix, rest)| format!("{start}({group}){suffix}{rest}"));
    assert_agreement(&generate_cases(pattern, "aaabbA"), false);
}

#[test]
fn any_syntax_gives_the_same_traits_or_error() {
    let token = select_word(concat!(
        r"a a a b 1 ( ( ) ) (?: (?= (?#x) [ [ ] ] [^ - - a-c { } {1} {1,2} , * + ? | ^ $ . \ \( \) ",
        r"\{1\} \1 \d \W \b \x61 \u62 \141 \0 \cA \q \< [:alpha:] [:x:] [.a.] [.comma.] [=a=] # ",
        "\t \n",
    ));
    let prefix = select_word("    (?b) (?e) (?x) (?bx) (?q) ***= ***:");
    let pattern = (prefix, prop::collection::vec(token, 0..6))
        .prop_map(|(prefix, tokens)| prefix + &tokens.concat());
    assert_agreement(&generate_cases(pattern, "aab1,-*("), true);
}

#[test]
fn classes_hold_the_same_characters() {
    let classes = "alpha upper lower digit xdigit alnum print blank space punct graph cntrl ascii";
    let others = "ĀāǅʰΩж٣᠎\u{200B}\u{2028}\u{2060}\u{3000}\u{FEFF}\u{E000}\u{301}\u{378}Ⅷ‿—«€中";
    let texts: Vec<_> = ('\0'..='ÿ').chain(others.chars()).map(|c| (c.to_string(), 0)).collect();
    let patterns = classes.split(' ').map(|name| format!("[[:{name}:]]"));
    let patterns = patterns.chain([r"\w", r"\m", "(?i)[à-ž]", "(?i)ǆ"].map(str::to_owned));
    let cases: Vec<_> = patterns.map(|pattern| Case { pattern, texts: texts.clone() }).collect();
    assert_agreement(&cases, true);
}
