//! Seeded random commands must produce the same result or message, and error code, as tclsh.
//!
//! Each kind is one batch, which is run in plain, compiled and recaptured modes. `WAYFARE_SEED`
//! selects different cases.

mod collections;
mod expression;
mod text;

use std::fmt::Write;

use libtest_mimic::Trial;

use crate::scripts::RunMode;

const CASE_COUNT: usize = 1500;

/// Runs each case as the body of a procedure, and prints one line for it.
const PRELUDE: &str = r#"
# tclsh misprints some powers of two, and now and then passes an operand's spelling on.
proc exactly {value} {
    if {[string is entier -strict $value]} {return [format %lld $value]}
    if {[string is double -strict $value]} {return [format %#.17g $value]}
    return $value
}
proc show {script} {
    set failed [catch {apply [list {} $script]} result options]
    if {$failed} {append result " | " [lrange [dict get $options -errorcode] 0 1]}
    puts "$failed [string map {\n \\n \r \\r} $result]"
}
"#;

type Generator = fn(&mut TestRng) -> String;

pub fn list_trials() -> Vec<Trial> {
    let kinds: [(&str, Generator); _] = [
        ("lists", collections::generate_list_case),
        ("dictionaries", collections::generate_dictionary_case),
        ("arrays", collections::generate_array_case),
        ("expressions", expression::generate_valid_case),
        ("expression_syntax", expression::generate_random_tokens),
        ("doubles", expression::generate_double_case),
        ("format", text::generate_format_case),
        ("scan", text::generate_scan_case),
        ("binary", text::generate_binary_case),
        ("string", text::generate_string_case),
        ("patterns", text::generate_pattern_case),
        ("list_quoting", text::generate_list_quoting_case),
    ];
    let trial = |(name, generate)| {
        Trial::test(format!("generated/{name}"), move || {
            compare_with_tclsh(generate);
            Ok(())
        })
    };
    kinds.into_iter().map(trial).collect()
}

fn compare_with_tclsh(generate: Generator) {
    let seed = std::env::var("WAYFARE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = TestRng(fastrand::Rng::with_seed(seed));
    let cases: Vec<_> = (0..CASE_COUNT).map(|_| generate(&mut rng)).collect();
    let calls: String = cases.iter().map(|case| format!("show {}\n", quote_word(case))).collect();
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, format!("{PRELUDE}{calls}")).unwrap();
    let expected = RunMode::Tclsh.run_script(script.path());
    assert_eq!(expected.lines().count(), CASE_COUNT);
    for mode in [RunMode::Plain, RunMode::Compiled, RunMode::CompiledAndRecaptured(997)] {
        let printed = mode.run_script(script.path());
        let outcomes = cases.iter().zip(expected.lines().zip(printed.lines()));
        let differences: Vec<_> = outcomes
            .filter(|(_, (expected, actual))| expected != actual)
            .map(|(case, (expected, actual))| {
                format!("{case}\n  tclsh: {expected}\n  here:  {actual}")
            })
            .collect();
        let shown = differences[..differences.len().min(12)].join("\n");
        assert!(shown.is_empty(), "{mode:?}, seed {seed}: {} differ\n{shown}", differences.len());
        assert_eq!(printed.lines().count(), CASE_COUNT);
    }
}

/// Returns a quoted Tcl word whose value is exactly `text`.
fn quote_word(text: &str) -> String {
    let mut word = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '$' | '[' | ']' | '\\' | '{' | '}' => write!(word, "\\{character}"),
            ' '..='~' => write!(word, "{character}"),
            _ => write!(word, "\\u{:04x}", u32::from(character)),
        }
        .unwrap();
    }
    word + "\""
}

struct TestRng(fastrand::Rng);

impl TestRng {
    /// One of the `choices`, which are separated by `|`.
    fn pick_alternative(&mut self, choices: &'static str) -> &'static str {
        self.choose_item(&choices.split('|').collect::<Vec<_>>())
    }

    fn choose_item<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// Returns up to `max_count` results of `generate_item`, joined by `separator`.
    fn join_repeated<T: AsRef<str>>(
        &mut self,
        max_count: usize,
        separator: &str,
        generate_item: impl Fn(&mut Self) -> T,
    ) -> String {
        let items: Vec<_> = (0..self.0.usize(..=max_count)).map(|_| generate_item(self)).collect();
        items.iter().map(T::as_ref).collect::<Vec<_>>().join(separator)
    }

    /// Returns up to `max_count` characters of `alphabet`, as a quoted word.
    fn generate_word(&mut self, max_count: usize, alphabet: &str) -> String {
        let alphabet: Vec<_> = alphabet.chars().collect();
        quote_word(&self.join_repeated(max_count, "", |rng| rng.choose_item(&alphabet).to_string()))
    }

    /// Returns an integer literal, often at the boundary of an integer type.
    fn generate_integer(&mut self) -> String {
        let boundary = 1i128 << self.choose_item(&[7, 15, 31, 32, 53, 62, 63, 64, 100]);
        let magnitude = match self.0.u8(..5) {
            0 | 1 => self.0.i128(0..10),
            2 => self.0.i128(0..boundary),
            _ => boundary + self.0.i128(-1..=1),
        };
        let sign = self.pick_alternative("||-");
        match self.0.u8(..10) {
            0 => format!("{sign}{magnitude:#x}"),
            1 => format!("{sign}0{magnitude:o}"),
            _ => format!("{sign}{magnitude}"),
        }
    }

    fn generate_double(&mut self) -> String {
        match self.0.u8(..4) {
            0 => self
                .pick_alternative("0.0|-0.0|0.5|1.5|2.5|-2.5|1e17|1e-5|1e308|5e-324|Inf|-Inf|.1|3.")
                .into(),
            1 => format!("{:e}", (self.0.f64() - 0.5) * 10f64.powi(self.0.i32(-25..25))),
            _ => format!("{:.*}", self.0.usize(1..5), (self.0.f64() - 0.3) * 200.0),
        }
    }
}
