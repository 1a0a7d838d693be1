//! Parsers for human-readable durations and sizes in policies and scripts.

use std::time::Duration;

/// Parses a duration. It must be positive and at most 100 years, so that adding it to a clock
/// cannot overflow.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let century = Duration::from_hours(100 * 366 * 24);
    let time =
        humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= century);
    time.ok_or_else(|| format!("{text:?} is not a time: write it like \"90s\", \"1h\" or \"30d\""))
}

/// Parses a size such as `256MiB` into bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "mb" => 1000_u64.pow(2),
        "gb" => 1000_u64.pow(3),
        "tb" => 1000_u64.pow(4),
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        _ => return Err(format!("{text:?} has an unknown unit: use B, KiB, MiB, GiB or TiB")),
    };
    match number.trim().parse::<f64>() {
        Ok(number) if number >= 0.0 => Ok((number * unit as f64) as u64),
        _ => Err(format!("{text:?} is not a size: write it like \"256MiB\"")),
    }
}
