//! Cases for the commands that format and parse text.

use super::{TestRng, quote_word};

const LETTERS: &str = "aabbAB éÉ_1-\u{3c3}\u{20ac}";

pub fn generate_format_case(rng: &mut TestRng) -> String {
    let flags = rng.join_repeated(3, "", |rng| rng.pick_alternative("-|0|#|+| "));
    let (width, precision) =
        (rng.pick_alternative("||1|7|24|*"), rng.pick_alternative("||.|.0|.1|.3|.20|.*"));
    let (conversion, value) = match rng.0.u8(..8) {
        0 => ("s", rng.generate_word(6, LETTERS)),
        1 => {
            (rng.pick_alternative("c|c|c|d|f|y|"), rng.pick_alternative("65|233|8364|x|1.5").into())
        }
        2..5 => (rng.pick_alternative("e|E|f|g|G"), rng.generate_double()),
        _ => (rng.pick_alternative("d|i|u|o|x|X|b|f"), rng.generate_integer()),
    };
    let template =
        format!("<%{flags}{width}{precision}{}{conversion}>", rng.pick_alternative("|||h|l|ll"));
    let amounts: Vec<_> =
        template.matches('*').map(|_| rng.pick_alternative("-9|0|2|12")).collect();
    format!("format {{{template}}} {} {value}", amounts.join(" "))
}

pub fn generate_scan_case(rng: &mut TestRng) -> String {
    let input = rng.join_repeated(4, "", |rng| match rng.0.u8(..6) {
        0 => rng.generate_integer(),
        1 => rng.generate_double(),
        _ => rng.pick_alternative(" | |a|bc|-|+|.|0x|0b1|e|9|é|]|%").into(),
    });
    let template = rng.join_repeated(3, "", |rng| match rng.0.u8(..6) {
        0 => rng.pick_alternative(" |a|-|%%|%c|%n").into(),
        _ => {
            let conversions = "d|d|i|u|o|x|b|ld|lld|llx|f|g|s|s|[a-c]|[^ ]|[]0-9-]|[^]a]";
            format!(
                "%{}{}{}",
                rng.pick_alternative("||||*"),
                rng.pick_alternative("|||1|2|5"),
                rng.pick_alternative(conversions)
            )
        }
    });
    format!("scan {} {}", quote_word(&input), quote_word(&template))
}

pub fn generate_binary_case(rng: &mut TestRng) -> String {
    let data = rng.generate_word(20, "\0\u{1} a\u{7f}\u{80}\u{ff}");
    let count = rng.pick_alternative("||*|0|1|2|3|9");
    let movement = rng.pick_alternative("|||x|x2|X|X*|@1|@7|@*");
    let number = rng.pick_alternative("c|s|S|t|i|I|n|w|W|m");
    let command = match rng.0.u8(..7) {
        0 | 1 => {
            let kind = rng.choose_item(&["a", "A", "b", "B", "h", "H", "R", "q", number, number]);
            let template = format!("c{movement}{kind}{}{count}", rng.pick_alternative("|u"));
            return format!("set v -; list [binary scan {data} {template} first v] $v");
        }
        2 => {
            let (kind, digits) =
                (rng.pick_alternative("a|A|b|B|h|H"), rng.generate_word(10, "0101010101f"));
            format!("format a3{movement}{kind}{count} abc {digits}")
        }
        3 => {
            format!(
                "format {number}{count}{movement} {{{}}}",
                rng.join_repeated(3, " ", TestRng::generate_integer)
            )
        }
        4 => format!("format {} {}", rng.pick_alternative("f|r|R|d|q|Q"), rng.generate_double()),
        5 => {
            let codecs = "hex|base64|uuencode|base64 -maxlen 5|uuencode -maxlen 10";
            let codec = rng.pick_alternative(codecs);
            let name = codec.split(' ').next().unwrap();
            let round_trip = format!("[binary encode hex [binary decode {name} $text]]");
            return format!("set text [binary encode {codec} {data}]; list $text {round_trip}");
        }
        _ => {
            let (codec, strict) =
                (rng.pick_alternative("hex|base64"), rng.pick_alternative("|-strict"));
            let (digits, end) =
                (rng.generate_word(9, "0123abcdefABCDEF "), rng.pick_alternative("||=|==|= "));
            format!("decode {codec} {strict} [string cat {digits} {{{end}}}]")
        }
    };
    format!("binary encode hex [binary {command}]")
}

pub fn generate_string_case(rng: &mut TestRng) -> String {
    let (text, other, part) = (
        rng.generate_word(9, LETTERS),
        rng.generate_word(4, LETTERS),
        rng.generate_word(2, LETTERS),
    );
    let [first, last] =
        [(); 2].map(|()| rng.pick_alternative("-2|-1|0|1|2|4|20|end|end-1|end-3|end+1|1+1"));
    let nocase = rng.pick_alternative("|-nocase");
    let command = match rng.0.u8(..12) {
        0 => format!(
            "{} {part} $s {}",
            rng.pick_alternative("first|last"),
            rng.choose_item(&["", first])
        ),
        1 => format!(
            "{} $s {first}",
            rng.pick_alternative("index|wordstart|wordend|toupper|totitle")
        ),
        2 => format!("{} $s {first} {last}", rng.pick_alternative("range|tolower|toupper|totitle")),
        // tclsh's compiler goes wrong on some constant indices that cross.
        3 => format!("replace $s [set i {first}] {last} {}", rng.choose_item(&["", &part])),
        4 => format!("{} $s {part}", rng.pick_alternative("trim|trimleft|trimright|cat")),
        5 => {
            format!("{} $s", rng.pick_alternative("trim|reverse|length|bytelength|totitle|tolower"))
        }
        6 => format!("map {nocase} [list {part} 1 {} {other}] $s", rng.generate_word(1, LETTERS)),
        7 => {
            let length = rng.pick_alternative("|-length -1|-length 0|-length 2");
            format!("{} {nocase} {length} {part} {other}", rng.pick_alternative("compare|equal"))
        }
        8 => return format!("join [split {text} {part}] {other}"),
        _ => return generate_string_is_case(rng),
    };
    format!("set s {text}; string {command}")
}

fn generate_string_is_case(rng: &mut TestRng) -> String {
    let (class, subject) = match rng.0.u8(..4) {
        0 => {
            let classes =
                "alnum|alpha|ascii|control|digit|graph|lower|print|punct|space|upper|word";
            (
                rng.pick_alternative(classes),
                rng.generate_word(3, "aZ5_ $,\t\u{a0}\u{ad}é\u{660}\u{2028}\u{200b}\u{e000}"),
            )
        }
        1 => (rng.pick_alternative("integer|wide|entier|double|boolean"), rng.generate_integer()),
        2 => (rng.pick_alternative("list|true|false|boolean"), rng.generate_word(5, "{}\" aon")),
        _ => (
            rng.pick_alternative("integer|entier|double|xdigit"),
            rng.generate_word(5, "0018.ex- "),
        ),
    };
    format!(
        "set i -; list [string is {class} {} -failindex i {subject}] $i",
        rng.pick_alternative("|-strict")
    )
}

pub fn generate_pattern_case(rng: &mut TestRng) -> String {
    let pieces = "a|b|B|é|*|*|*|?|?|[ab]|[b-a]|[A-é]|[|]|-|\\|\\*";
    let pattern = quote_word(&rng.join_repeated(4, "", |rng| rng.pick_alternative(pieces)));
    format!(
        "string match {} {pattern} {}",
        rng.pick_alternative("|-nocase"),
        rng.generate_word(4, "aaabbBÉé*]")
    )
}

pub fn generate_list_quoting_case(rng: &mut TestRng) -> String {
    const SPECIAL_CHARACTERS: &str = "ab  {{}}\\\\\"[]$;#\n\té";
    let words = rng.join_repeated(3, " ", |rng| rng.generate_word(5, SPECIAL_CHARACTERS));
    match rng.0.u8(..4) {
        0 => format!("join {} |", rng.generate_word(10, SPECIAL_CHARACTERS)),
        1 => format!("concat {words}"),
        _ => format!("set l [list {words}]; list $l [join [string range \" $l\" 1 end] |]"),
    }
}
