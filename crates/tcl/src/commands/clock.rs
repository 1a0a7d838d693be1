//! The `clock` command.
//!
//! A call may need the current time and a zone's rules from the host. A [`Call`] runs until one of
//! them is missing, requests it, and then restarts.

mod zones;

use serde::{Deserialize, Serialize};
use wayfare_engine::Reply;
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_regex::Options as RegexOptions;

pub(crate) use zones::Zones;

use crate::clock::free_form::Phrases;
use crate::clock::locale::Locale;
use crate::clock::scan::ScanFormat;
use crate::clock::zone::Zone;
use crate::clock::{Int, TimeContext, format};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::value::convert::build_overflow_error;
use crate::value::{Number, Value};
use crate::vm::{Action, Resume, build_unexpected_reply_error};
use zones::ZoneSelector;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("clock", "tcl::clock"),
    Builtin::control("tcl::clock::add", "clockval ?arg ...?", |interp, args| ClockSubcommand::Add.start(interp, args)),
    Builtin::control("tcl::clock::clicks", "?-switch?", run_clock_clicks),
    Builtin::control("tcl::clock::format", "", |interp, args| ClockSubcommand::Format.start(interp, args)).with_arity(0, UNBOUNDED),
    Builtin::control("tcl::clock::microseconds", "", |interp, _| read_clock(interp, 1)),
    Builtin::control("tcl::clock::milliseconds", "", |interp, _| read_clock(interp, 1000)),
    Builtin::control("tcl::clock::scan", "", |interp, args| ClockSubcommand::Scan.start(interp, args)).with_arity(0, UNBOUNDED),
    Builtin::control("tcl::clock::seconds", "", |interp, _| read_clock(interp, SECOND)),
];

const SECOND: u32 = 1_000_000;

/// Waits for the current time, and returns it in units of `unit` microseconds.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReadClock {
    unit: u32,
}

fn read_clock(interp: &mut Interp, unit: u32) -> Result<Action> {
    interp.run_then_resume(ReadClock { unit }, OsRequest::Now)
}

/// Clicks are the time of day too, so that readings from before and after a jump can be compared.
fn run_clock_clicks(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let unit =
        args.first().map(|unit| unit.match_keyword("option", &["-milliseconds", "-microseconds"]));
    read_clock(interp, if unit.transpose()? == Some("-milliseconds") { 1000 } else { 1 })
}

fn take_time(interp: &mut Interp, unit: u32) -> Result<i64> {
    let Reply::Os(OsReply::Time(time)) = interp.take_answer()? else {
        return Err(build_unexpected_reply_error());
    };
    Ok(time.div_euclid(unit.max(1).into()))
}

impl Resume for ReadClock {
    fn resume(self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        take_time(interp, self.unit).map(Action::done)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum ClockSubcommand {
    Add,
    Format,
    Scan,
}

#[derive(Default)]
struct Options<'a> {
    base: Option<i64>,
    format: Option<&'a Value>,
    gmt: Option<bool>,
    locale: Option<Locale>,
    zone: Option<&'a Value>,
    /// For `clock add`: each count and its unit.
    steps: Vec<(i64, &'a Value)>,
}

impl ClockSubcommand {
    fn start(self, interp: &mut Interp, args: &[Value]) -> Result<Action> {
        let options = self.parse_options(args)?.1;
        let zone = match (options.gmt, options.zone) {
            (Some(true), _) => ZoneSelector::from_name(":GMT"),
            (_, Some(name)) if !name.is_empty() && name != ":localtime" => {
                ZoneSelector::from_name(&name.text())
            }
            _ => ZoneSelector::from_environment(interp)?,
        };
        Box::new(Call { verb: self, args: args.to_vec(), zone, now: None, asked: None }).run(interp)
    }

    /// The first argument, and the options after it.
    fn parse_options(self, args: &[Value]) -> Result<(&Value, Options<'_>)> {
        let Some((first, (pairs, []))) =
            args.split_first().map(|(first, rest)| (first, rest.as_chunks()))
        else {
            return Err(self.build_usage_error());
        };
        let mut options = Options::default();
        for [name, value] in pairs {
            wayfare_engine::meter::work(16);
            match name.to_number() {
                Some(Number::Int(count)) if self == Self::Add => options.steps.push((count, value)),
                _ => match self.parse_option_name(name)? {
                    "-base" => options.base = Some(value.as_int()?),
                    "-format" => options.format = Some(value),
                    "-gmt" => options.gmt = Some(value.as_bool()?),
                    "-locale" => options.locale = Some(Locale::from_name(&value.text())),
                    _ => options.zone = Some(value),
                },
            }
        }
        if options.gmt.is_some() && options.zone.is_some() {
            bail!(["CLOCK", "gmtWithTimezone"], "cannot use -gmt and -timezone in same call");
        }
        Ok((first, options))
    }

    fn parse_option_name(self, name: &Value) -> Result<&'static str> {
        const NAMES: [&str; 5] = ["-base", "-format", "-gmt", "-locale", "-timezone"];
        let (known, message_suffix) = match self {
            Self::Add => (&NAMES[2..], ", must be -gmt, -locale or -timezone"),
            Self::Format => (&NAMES[1..], ": must be -format, -gmt, -locale, or -timezone"),
            Self::Scan => (&NAMES[..], ", must be -base, -format, -gmt, -locale or -timezone"),
        };
        name.match_keyword("option", known).or_else(|_| {
            bail!(["CLOCK", "badOption", name], "bad option \"{name}\"{message_suffix}")
        })
    }

    fn build_usage_error(self) -> Exception {
        let start = match self {
            Self::Add => "add clockval ?number units?...",
            Self::Format => "format clockval ?-format string?",
            Self::Scan => "scan string ?-base seconds? ?-format string?",
        };
        let usage = format!("clock {start} ?-gmt boolean? ?-locale LOCALE? ?-timezone ZONE?");
        Exception::error(format!("wrong # args: should be \"{usage}\""))
            .with_code(["CLOCK", "wrongNumArgs"])
    }
}

/// A `clock add`, `format` or `scan`, with the host's replies so far.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    verb: ClockSubcommand,
    args: Vec<Value>,
    zone: ZoneSelector,
    now: Option<i64>,
    /// The name of the zone being requested. `None` while the time is being requested.
    asked: Option<String>,
}

impl Call {
    fn run(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        let zone = match interp.zones.find(&self.zone)? {
            Ok(zone) => zone,
            Err(name) => {
                let request = Zones::build_request(&name);
                self.asked = Some(name);
                return interp.run_then_resume(self, request);
            }
        };
        match self.compute_result(interp, &zone)? {
            Some(result) => Ok(Action::Done(result)),
            None => interp.run_then_resume(self, OsRequest::Now),
        }
    }

    /// Returns the result, or `None` if the current time is needed.
    fn compute_result(&self, interp: &mut Interp, zone: &Zone) -> Result<Option<Value>> {
        let (first, options) = self.verb.parse_options(&self.args)?;
        let locale = options.locale.unwrap_or_default();
        let context = TimeContext { zone, calendar: locale.get_calendar() };
        let base = options.base.or(self.now).map(Int::from);
        let instant = match (self.verb, options.format) {
            (ClockSubcommand::Format, given) => {
                let given = given.map(Value::text);
                let layout = given.as_deref().unwrap_or(format::DEFAULT);
                return Ok(Some(
                    format::format_instant(parse_instant(first)?, layout, zone, locale).into(),
                ));
            }
            (ClockSubcommand::Add, _) => {
                Some(add_intervals(context, parse_instant(first)?, &options.steps)?)
            }
            (ClockSubcommand::Scan, Some(format)) => {
                scan_with_format(interp, first, format, locale, context, base)?
            }
            (ClockSubcommand::Scan, None) if options.locale.is_some() => {
                bail!(
                    ["CLOCK", "flagWithLegacyFormat"],
                    "legacy [clock scan] does not support -locale"
                )
            }
            (ClockSubcommand::Scan, None) => {
                let phrases = Phrases::parse(&first.text())?;
                base.or((!phrases.needs_base()).then_some(0))
                    .map(|base| phrases.compute_instant(context, base))
            }
        };
        Ok(instant.map(convert_to_i64).transpose()?.map(Value::from))
    }
}

impl Resume for Call {
    fn resume(mut self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        match self.asked.take() {
            Some(name) => {
                let answer = interp.take_answer();
                interp.zones.record_reply(name, answer)?;
            }
            None => self.now = Some(take_time(interp, SECOND)?),
        }
        self.run(interp)
    }
}

fn parse_instant(value: &Value) -> Result<Int> {
    match value.to_number() {
        Some(Number::Big(_)) => Err(build_overflow_error()),
        _ => value.as_int().map(Int::from),
    }
}

fn convert_to_i64(instant: Int) -> Result<i64> {
    instant.try_into().map_err(|_| build_overflow_error())
}

fn add_intervals(
    context: TimeContext<'_>,
    mut instant: Int,
    steps: &[(i64, &Value)],
) -> Result<Int> {
    const UNITS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "minutes", "seconds"];
    for &(count, unit) in steps {
        wayfare_engine::meter::work(256);
        let count = Int::from(count);
        let later = match unit.match_keyword("unit", &UNITS) {
            Ok("years") => context.add_months(instant, 12 * count),
            Ok("months") => context.add_months(instant, count),
            Ok("weeks") => context.add_days(instant, 7 * count),
            Ok("days") => context.add_days(instant, count),
            Ok("hours") => instant + 3600 * count,
            Ok("minutes") => instant + 60 * count,
            Ok(_) => instant + count,
            Err(_) => bail!(
                ["CLOCK", "badUnit", unit],
                "unknown unit \"{unit}\", must be  {} or seconds",
                UNITS[..6].join(", ")
            ),
        };
        instant = convert_to_i64(later)?.into();
    }
    Ok(instant)
}

/// Parses `text` according to `format`. Returns `None` if a base time is needed and `base` is
/// `None`.
fn scan_with_format(
    interp: &mut Interp,
    text: &Value,
    format: &Value,
    locale: Locale,
    context: TimeContext<'_>,
    base: Option<Int>,
) -> Result<Option<Int>> {
    let build = || Ok((locale, ScanFormat::new(&format.text(), locale)).into());
    let layout = &format.get_or_cache(|cached: &(Locale, ScanFormat)| cached.0 == locale, build)?.1;
    let pattern = interp.patterns.get_or_compile(&layout.pattern, RegexOptions::default())?;
    let fields = layout.parse_fields(&pattern, &text.text())?;
    let own_zone = fields.get_zone();
    let context = TimeContext { zone: own_zone.as_ref().unwrap_or(context.zone), ..context };
    let base = base.or((!fields.needs_base()).then_some(0));
    base.map(|base| fields.compute_instant(context, base)).transpose()
}
