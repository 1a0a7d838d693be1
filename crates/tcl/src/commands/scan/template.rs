//! The template of `scan`, which is fully validated before any input is read.

use std::ops::RangeInclusive;

use wayfare_engine::meter;

use crate::commands::format::{Template, build_position_error, check_specifier_style};
use crate::exception::{Exception, Result, bail};
use crate::unicode::is_space;
use crate::value::Value;

/// The maximum `%n$` without variables, because the result is a list of that length.
const MAX_POSITION: usize = 1 << 24;

pub(super) enum Directive {
    Space,
    Literal(char),
    Field(Field),
}

pub(super) struct Field {
    /// The result index, or `None` for a suppressed field.
    pub target: Option<usize>,
    pub width: Option<usize>,
    pub conversion: Conversion,
}

pub(super) enum Conversion {
    Offset,
    Character,
    Word,
    Set { ranges: Vec<RangeInclusive<char>>, is_negated: bool },
    Double,
    Integer { kind: char, is_unlimited: bool },
}

/// Returns the directives in `text` and the number of results.
pub(super) fn parse_template(text: &str, variables: usize) -> Result<(Vec<Directive>, usize)> {
    let mut template = Template(text);
    let mut targets = Targets { variables, uses: vec![0; variables], next: 0, positional: None };
    let mut directives = Vec::new();
    while let Some(character) = template.next_char() {
        meter::reserve(size_of::<Directive>());
        directives.push(if is_space(character) {
            Directive::Space
        } else if character != '%' || template.consume_byte(b'%') {
            Directive::Literal(character)
        } else {
            let is_suppressed = template.consume_byte(b'*');
            let target = (!is_suppressed)
                .then(|| targets.assign_target(template.parse_position()))
                .transpose()?;
            let width = template.parse_number();
            let conversion = parse_conversion(&mut template, width.is_some())?;
            Directive::Field(Field { target, width: width.filter(|&width| width > 0), conversion })
        });
    }
    Ok((directives, targets.count_results()?))
}

/// The mapping from fields to result indices.
struct Targets {
    variables: usize,
    uses: Vec<u8>,
    next: usize,
    positional: Option<bool>,
}

impl Targets {
    fn assign_target(&mut self, position: Option<usize>) -> Result<usize> {
        check_specifier_style(&mut self.positional, position.is_some())?;
        let limit = if self.variables == 0 { MAX_POSITION } else { self.variables };
        let target = match position {
            Some(position) if (1..=limit).contains(&position) => position - 1,
            Some(_) => return Err(build_position_error()),
            None if self.next < limit => self.next,
            None => bail!(
                ["TCL", "FORMAT", "FIELDVARMISMATCH"],
                "different numbers of variable names and field specifiers"
            ),
        };
        self.next += 1;
        self.uses.resize(self.uses.len().max(target + 1), 0);
        self.uses[target] = self.uses[target].saturating_add(1);
        Ok(target)
    }

    fn count_results(&self) -> Result<usize> {
        meter::reserve(self.uses.len() * size_of::<Value>());
        match self.uses.iter().find(|&&uses| uses > 1 || uses == 0 && self.variables > 0) {
            None => Ok(self.uses.len()),
            Some(0) => bail!(
                ["TCL", "FORMAT", "UNASSIGNED"],
                "variable is not assigned by any conversion specifiers"
            ),
            Some(_) => bail!(
                ["TCL", "FORMAT", "POLYASSIGNED"],
                "variable is assigned by multiple \"%n$\" conversion specifiers"
            ),
        }
    }
}

fn parse_conversion(template: &mut Template<'_>, has_width: bool) -> Result<Conversion> {
    let is_long = template.consume_byte(b'l');
    let is_unlimited = is_long && template.consume_byte(b'l');
    let has_size = is_long || template.consume_byte(b'L');
    if !has_size {
        template.consume_byte(b'h');
    }
    Ok(match template.next_char().unwrap_or('\0') {
        'c' if has_width => {
            bail!(
                ["TCL", "FORMAT", "BADWIDTH"],
                "field width may not be specified in %c conversion"
            )
        }
        kind @ ('c' | 'n' | 's' | '[') if has_size => bail!(
            ["TCL", "FORMAT", "BADSIZE"],
            "field size modifier may not be specified in %{kind} conversion"
        ),
        'u' if is_unlimited => {
            bail!(["TCL", "FORMAT", "BADUNSIGNED"], "unsigned bignum scans are invalid")
        }
        'c' => Conversion::Character,
        'n' => Conversion::Offset,
        's' => Conversion::Word,
        '[' => parse_set(template).ok_or_else(|| {
            Exception::error("unmatched [ in format string").with_code(["TCL", "FORMAT", "BRACKET"])
        })?,
        'e' | 'E' | 'f' | 'g' | 'G' => Conversion::Double,
        kind @ ('d' | 'i' | 'u' | 'o' | 'x' | 'X' | 'b') => {
            Conversion::Integer { kind, is_unlimited }
        }
        other => bail!(["TCL", "FORMAT", "BADTYPE"], "bad scan conversion character \"{other}\""),
    })
}

/// Parses a character set after its `[`. A leading `]`, or a `-` at either end, is literal.
fn parse_set(template: &mut Template<'_>) -> Option<Conversion> {
    let is_negated = template.consume_byte(b'^');
    let mut ranges = Vec::new();
    while ranges.is_empty() || !template.consume_byte(b']') {
        meter::work(1);
        let first = template.next_char()?;
        let is_range = !template.0.starts_with("-]") && template.consume_byte(b'-');
        let last = if is_range { template.next_char()? } else { first };
        ranges.push(first.min(last)..=first.max(last));
    }
    Some(Conversion::Set { ranges, is_negated })
}
