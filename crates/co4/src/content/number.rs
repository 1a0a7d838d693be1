//! Numbers compare by value: `2`, `02`, `2.0` and `2e0` are one thing.

const XSD: &str = "\"^^<http://www.w3.org/2001/XMLSchema#";

const INTEGER_TYPES: [&str; 13] = [
    "integer",
    "long",
    "int",
    "short",
    "byte",
    "nonNegativeInteger",
    "positiveInteger",
    "nonPositiveInteger",
    "negativeInteger",
    "unsignedLong",
    "unsignedInt",
    "unsignedShort",
    "unsignedByte",
];

/// Returns the canonical form of the numeric literal `term`, which all equal literals share.
///
/// It is exact for any number of digits. A floating-point number is treated as the shortest decimal
/// that denotes it. A plain integer is its own canonical form.
pub(super) fn canonicalize_literal(term: &str) -> Option<String> {
    let (text, datatype) = term.strip_prefix('"')?.strip_suffix('>')?.rsplit_once(XSD)?;
    match datatype {
        "double" => canonicalize_decimal(&text.parse::<f64>().ok()?.to_string()),
        "float" => canonicalize_decimal(&text.parse::<f32>().ok()?.to_string()),
        "decimal" => canonicalize_decimal(text),
        _ if INTEGER_TYPES.contains(&datatype) && !text.contains('.') => canonicalize_decimal(text),
        _ => None,
    }
}

fn canonicalize_decimal(text: &str) -> Option<String> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(match (whole.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => format!("\"0{XSD}integer>"),
        (whole, "") => format!("\"{sign}{whole}{XSD}integer>"),
        ("", fraction) => format!("\"{sign}0.{fraction}{XSD}decimal>"),
        (whole, fraction) => format!("\"{sign}{whole}.{fraction}{XSD}decimal>"),
    })
}
