//! The floating-point conversions of `format`, which are C's.

use compact_str::{CompactString, format_compact};

use super::{Field, ZEROS, reserve_output, write_filler};
use crate::exception::Result;
use crate::value::Writer;

/// No double has a digit other than zero beyond this many places.
const EXACT_PLACES: usize = 1100;

pub(super) fn write_float(
    mut field: Field,
    conversion: char,
    double: f64,
    out: &mut Writer,
) -> Result<()> {
    let (magnitude, precision) = (double.abs(), field.precision.unwrap_or(6));
    let mut digits = match conversion {
        _ if double.is_infinite() => "inf".into(),
        'f' => Notation::new_fixed(magnitude, precision).render(field.alternate)?,
        'e' | 'E' => Notation::new_scientific(magnitude, precision).render(field.alternate)?,
        _ => Notation::new_general(magnitude, precision.max(1), field.alternate)
            .render(field.alternate)?,
    };
    if conversion.is_ascii_uppercase() {
        digits.make_ascii_uppercase();
    }
    field.zero_padded &= !field.left_justified && double.is_finite();
    field.write_number(
        [if double.is_sign_negative() { "-" } else { field.plus }, ""],
        0,
        &digits,
        out,
    )
}

struct Notation {
    mantissa: CompactString,
    /// How many more zeros follow the mantissa.
    zeros: usize,
    exponent: Option<i32>,
}

impl Notation {
    fn new_fixed(magnitude: f64, places: usize) -> Self {
        let exact = places.min(EXACT_PLACES);
        let mantissa = format_compact!("{magnitude:.exact$}");
        Self { mantissa, zeros: places - exact, exponent: None }
    }

    fn new_scientific(magnitude: f64, places: usize) -> Self {
        let exact = places.min(EXACT_PLACES);
        let text = format_compact!("{magnitude:.exact$e}");
        let (mantissa, exponent) = text.split_once('e').expect("Rust prints an exponent");
        Self { mantissa: mantissa.into(), zeros: places - exact, exponent: exponent.parse().ok() }
    }

    fn new_general(magnitude: f64, significant: usize, keeps_zeros: bool) -> Self {
        let mut notation = Self::new_scientific(magnitude, significant - 1);
        let exponent = i64::from(notation.exponent.unwrap_or(0));
        if (-4..significant as i64).contains(&exponent) {
            notation = Self::new_fixed(magnitude, (significant as i64 - 1 - exponent) as usize);
        }
        if !keeps_zeros && notation.mantissa.contains('.') {
            let length = notation.mantissa.trim_end_matches('0').trim_end_matches('.').len();
            notation.mantissa.truncate(length);
            notation.zeros = 0;
        }
        notation
    }

    fn render(self, needs_point: bool) -> Result<CompactString> {
        let mut text = Writer::default();
        text.push_str(&self.mantissa);
        if needs_point && !text.contains('.') {
            text.push('.');
        }
        reserve_output(&mut text, self.zeros)?;
        write_filler(&mut text, ZEROS, self.zeros);
        if let Some(exponent) = self.exponent {
            text.push_str(&format_compact!("e{exponent:+03}"));
        }
        Ok(text.finish_text())
    }
}
