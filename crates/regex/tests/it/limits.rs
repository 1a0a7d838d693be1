//! Oversized patterns are rejected, matching is linear where possible, and all other work is
//! interruptible.

use wayfare_engine::meter::{Interrupt, Stop, take_fuel_owed, watch};
use wayfare_regex::{Error, MAX_NESTING, MAX_PATTERN_BYTES, Options, Regex};

fn compile_pattern(pattern: &str) -> Result<Regex, Error> {
    Regex::new(pattern, Options::default())
}

#[test]
fn nesting_is_bounded() {
    for (open, close) in [("(", ")"), ("(b|c", ")*"), ("(?=", ")"), ("(?:", "){1,1}")] {
        let nested = |depth| format!("{}a{}", open.repeat(depth), close.repeat(depth));
        let text = "c".repeat(MAX_NESTING) + "a";
        assert!(compile_pattern(&nested(MAX_NESTING)).unwrap().captures_at(
            &text,
            0,
            &mut Vec::new()
        ));
        assert_eq!(compile_pattern(&nested(MAX_NESTING + 1)).err(), Some(Error::TooComplex));
    }
}

#[test]
fn size_is_bounded() {
    assert!(compile_pattern("(x{200}){200}").is_ok());
    let chain: String = (1..2000).map(|group| format!(r"(\{group})")).collect();
    for pattern in
        ["((x{255}){255}){255}", &"x".repeat(MAX_PATTERN_BYTES + 1), &format!("(a){chain}")]
    {
        assert_eq!(compile_pattern(pattern).err(), Some(Error::TooComplex));
    }
}

#[test]
fn many_groups_need_no_deep_stack() {
    let regex = compile_pattern(&("(a)".repeat(20_000) + r"\1")).unwrap();
    assert_eq!(regex.group_count(), 20_000);
    let regex = compile_pattern(&format!(r"^{}\1", "(a)".repeat(20_000))).unwrap();
    assert_eq!(regex.find_at(&"a".repeat(20_001), 0), Some(0..20_001));
}

/// The fuel that finding all matches and their groups costs.
fn measure_fuel(pattern: &str, text: &str) -> u32 {
    let (regex, mut groups, mut start) = (compile_pattern(pattern).unwrap(), Vec::new(), 0);
    take_fuel_owed();
    while start < text.len() && regex.captures_at(text, start, &mut groups) {
        start = groups[0].clone().unwrap().end;
    }
    take_fuel_owed()
}

#[test]
fn ten_times_the_text_costs_ten_times_the_work() {
    for (pattern, unit) in [
        (r#""(?:[^"\\]|\\.)*"|-?\d+|[{}:,]|\s+"#, r#"{"ké\"y": 12, "#),
        (r"(\w+)=(.*?);", "key=value;"),
        (r"(a|b|ab)*c", "ab"),
        (r"^(.*?,)*$", "field,"),
        (r"^(a+)+$|(.*)(.*)x", "a"),
        (r"\m(\w+) \1\M", "the the end "),
        (r"\d(?=(?:\d{3})\M)", "12345 "),
    ] {
        let [small, large] = [1000, 10_000].map(|count| measure_fuel(pattern, &unit.repeat(count)));
        assert!(large > small && large <= 11 * small, "{pattern}: {small} then {large}");
    }
}

#[test]
fn an_interrupt_stops_every_kind_of_long_work() {
    let interrupt = Interrupt::default();
    interrupt.raise();
    let long = "a".repeat(1 << 20);
    let odd = "a".repeat(201) + "b";
    for (pattern, text) in
        [(r"^(a*)(a*)(a*)(a*)\1\2\3\4b$", &odd), ("ab", &long), ("[bc]", &long), ("(?=a*b)", &long)]
    {
        let regex = compile_pattern(pattern).unwrap();
        let watched = watch(1 << 30, &interrupt, || regex.is_match(text));
        assert_eq!(watched.result, Err(Stop::Interrupted), "{pattern}");
    }
    for pattern in ["(x{200}){200}", r"(?i)[\0-\U10FFFF]"] {
        let watched = watch(1 << 30, &interrupt, || compile_pattern(pattern).is_ok());
        assert_eq!(watched.result, Err(Stop::Interrupted), "{pattern}");
    }
}
