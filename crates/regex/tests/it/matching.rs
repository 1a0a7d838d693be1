//! Behavior that the comparison with tclsh on short texts does not cover.

use wayfare_regex::{Options, Regex};

fn capture_groups<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let mut groups = Vec::new();
    Regex::new(pattern, Options::default()).unwrap().captures_at(text, 0, &mut groups);
    groups.into_iter().flatten().map(|range| &text[range]).collect()
}

#[test]
fn a_character_is_a_whole_code_point() {
    assert_eq!(capture_groups("^(.)(.)$", "😀é"), ["😀é", "😀", "é"]);
    assert_eq!(capture_groups(r"[\U1F600-\U1F64F]+", "a😀😁b"), ["😀😁"]);
    assert_eq!(capture_groups(r"\ud83d\ude00", "a😀"), ["😀"]);
    assert_eq!(capture_groups(r"(?i)\w𐐀", "𝐀𐐨"), ["𝐀𐐨"]);
}

#[test]
fn options_act_like_their_embedded_forms() {
    let find = |pattern, options| Regex::new(pattern, options).unwrap().find_at("a\nB", 0);
    let none = Options::default();
    assert_eq!(find("b", Options { nocase: true, ..none }), Some(2..3));
    assert_eq!(find("(?c)b", Options { nocase: true, ..none }), None);
    assert_eq!(find(" B # last", Options { expanded: true, ..none }), Some(2..3));
    assert_eq!(find(".+", Options { line_stop: true, ..none }), Some(0..1));
    assert_eq!(find("^B", Options { line_anchor: true, ..none }), Some(2..3));
}

#[test]
fn past_the_end_there_is_only_an_empty_text_in_mid_line() {
    let find = |pattern| Regex::new(pattern, Options::default()).unwrap().find_at("a\n", 5);
    assert_eq!([find("$"), find("^"), find("a")], [Some(5..5), None, None]);
}

#[test]
fn text_is_found_across_the_meter_s_windows() {
    for padding in (1 << 18) - 4..(1 << 18) + 2 {
        let text = "x".repeat(padding) + "needle7";
        assert_eq!(capture_groups("needle", &text), ["needle"]);
        assert_eq!(capture_groups(r"needle(\d)", &text), ["needle7", "7"]);
    }
}

#[test]
fn a_match_survives_a_dfa_cache_reset() {
    // Each run of 16 letters leads to a different state.
    let noise: String = (0..2500).map(|n| format!("{:016b}", n * 40503 % 65536)).collect();
    let text = format!("{noise}1000000000000000x");
    assert_eq!(capture_groups("[01]*(1[01]{15})(?=x)", &text)[1], "1000000000000000");
}
