//! Cases for `expr`.

use super::{TestRng, quote_word};

#[rustfmt::skip]
const OPERATORS: &[&str] = &[
    "+", "-", "*", "/", "+", "-", "*", "/", "%", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=",
    "&&", "||",
];

/// Operands come from variables, as they do in programs, and not only from literals.
pub fn generate_valid_case(rng: &mut TestRng) -> String {
    let (a, b, c) = (rng.generate_integer(), rng.generate_integer(), rng.generate_double());
    let unusual_operand = rng.pick_alternative("abc||true|off| 7 |08|0b11|1e|NaN|1 2");
    let expression = generate_tree(rng, 3);
    format!(
        "set a {a}; set b {b}; set c {c}; set d {{{unusual_operand}}}; exactly [expr {{{expression}}}]"
    )
}

fn generate_tree(rng: &mut TestRng, depth: u32) -> String {
    if depth == 0 {
        return match rng.0.u8(..30) {
            0 => "$d".into(),
            1..4 => rng.generate_double(),
            4..14 => rng.generate_integer(),
            _ => rng.pick_alternative("$a|$a|$b|$b|$c").into(),
        };
    }
    let [left, right, third] = [(); 3].map(|()| {
        let depth = rng.0.u32(..depth);
        generate_tree(rng, depth)
    });
    match rng.0.u8(..16) {
        0 => format!("{}({left})", rng.pick_alternative("-|+|~|!")),
        1 => format!("({left} ? {right} : {third})"),
        2 => {
            format!(
                "(({left}) {} {})",
                rng.pick_alternative("**|<<|>>"),
                rng.pick_alternative("-1|0|1|2|3|31|63|64|70")
            )
        }
        3 | 4 => {
            let names = "abs|bool|ceil|double|entier|floor|int|isqrt|round|sqrt|wide|log|exp|sin";
            format!("{}({left})", rng.pick_alternative(names))
        }
        5 => format!("{}({left}, {right})", rng.pick_alternative("max|min|fmod|hypot|pow|atan2")),
        6..10 => format!("({left} {} {right})", rng.choose_item(OPERATORS)),
        _ => format!("{left} {} {right}", rng.choose_item(OPERATORS)),
    }
}

/// Generates a mostly malformed expression, to test the parser's error messages.
pub fn generate_random_tokens(rng: &mut TestRng) -> String {
    let tokens = rng.join_repeated(7, "", |rng| match rng.0.u8(..8) {
        0 => rng.choose_item(OPERATORS),
        1..4 => rng.pick_alternative("1|2 |0|3.5|$v |{a}|\"b\"|[set v]|true |max(|abs(|(|)|)"),
        4 | 5 => rng.pick_alternative(" | |+|-|?|:|,|(|)| eq | in |!|~|**"),
        _ => rng.pick_alternative(
            "1|2|x|e|0x|08|.|=|$ |@|_|\"|{|[|ne|Inf|1 + 2 + 3 + 4 + 5 + 6 + 7 + ",
        ),
    });
    format!("set v 1; set e {}; expr $e", quote_word(&tokens))
}

pub fn generate_double_case(rng: &mut TestRng) -> String {
    let any = f64::from_bits(rng.0.u64(..f64::INFINITY.to_bits()));
    let double = if rng.0.bool() { rng.generate_double() } else { format!("{any:e}") };
    let precision = rng.pick_alternative("0|0|0|6|12|17");
    format!("set ::tcl_precision {precision}; set x {double}; string cat [expr {{$x * 1}}] .")
}
