//! Parses `policy.toml`. Unknown keys are errors, since an ignored misspelt limit would appear to
//! be enforced.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use toml_edit::{Document, Item, TableLike};
use wayfare_os::{AddressPattern, Grant, ProgramGrant, SocketKind};

use super::entry::ENTER;
use super::{
    Entry, GrantKind, Manager, Policy, PolicyError, Rule, ValueError, Via, join_with_commas,
    limits, parse_name, parse_owner_name,
};

pub(super) struct ParseError {
    /// The offset in the text.
    offset: usize,
    pub message: String,
}

type Result<T> = std::result::Result<T, ParseError>;

impl Policy {
    /// Parses `text` as a policy. `file` is used only in error messages.
    pub fn parse(text: &str, file: &Path) -> std::result::Result<Self, PolicyError> {
        let line_breaks: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line = |offset| line_breaks.partition_point(|&end| end < offset) + 1;
        let document =
            Document::parse(text).map_err(|error| build_error(error.span(), error.message()));
        document.and_then(|document| parse_policy(document.as_item(), &line)).map_err(
            |ParseError { offset, message }| PolicyError::Parse {
                file: file.to_owned(),
                line: line(offset),
                message,
            },
        )
    }
}

/// One `key = value` of a table.
struct Field<'a> {
    key: &'a str,
    span: Option<Range<usize>>,
    item: &'a Item,
}

impl Field<'_> {
    fn build_error(&self, message: impl ToString) -> ParseError {
        build_error(self.span.clone(), message)
    }

    fn build_unknown_key_error(&self, known: impl IntoIterator<Item = &'static str>) -> ParseError {
        self.build_error(format!(
            "unknown key {:?}: the keys here are {}",
            self.key,
            join_with_commas(known)
        ))
    }
}

fn parse_policy(root: &Item, line: &dyn Fn(usize) -> usize) -> Result<Policy> {
    let mut policy = Policy::default();
    for section in parse_fields(root)? {
        match section.key {
            "owner" => {
                for field in parse_fields(section.item)? {
                    let owner = parse_owner_name(field.key)
                        .map_err(|message| field.build_error(message))?;
                    if policy
                        .entries
                        .insert(owner.clone(), parse_entry(&owner, field.item, line)?)
                        .is_some()
                    {
                        return Err(
                            field.build_error(format!("{owner} has two entries: join them"))
                        );
                    }
                }
            }
            "trust" => {
                for field in parse_fields(section.item)? {
                    let host =
                        parse_name(field.key).map_err(|message| field.build_error(message))?;
                    let level = field
                        .item
                        .as_integer()
                        .and_then(|n| u8::try_from(n).ok())
                        .filter(|&n| n <= 100);
                    let level = level
                        .ok_or_else(|| field.build_error("trust is a number from 0 to 100"))?;
                    if policy.trust.insert(host.clone(), level).is_some() {
                        return Err(field.build_error(format!("{host} is listed twice")));
                    }
                }
            }
            "managers" => {
                for field in parse_fields(section.item)? {
                    let unknown = || field.build_unknown_key_error(Manager::ALL.map(Manager::name));
                    let manager = Manager::from_name(field.key).ok_or_else(unknown)?;
                    policy.scripts.insert(manager, parse_string(field.item, parse_script_path)?);
                }
            }
            _ => {
                return Err(section.build_unknown_key_error([
                    "[owner.NAME]",
                    "[trust]",
                    "[managers]",
                ]));
            }
        }
    }
    Ok(policy)
}

fn parse_entry(owner: &str, table: &Item, line: &dyn Fn(usize) -> usize) -> Result<Entry> {
    let mut entry = Entry { owner: owner.to_owned(), ..Entry::default() };
    let rules = |field: &Field, ask, other_keys: &[&'static str]| {
        let kind = GrantKind::ALL.into_iter().find(|kind| kind.as_key() == field.key);
        let known =
            GrantKind::ALL.map(GrantKind::as_key).into_iter().chain(other_keys.iter().copied());
        let kind = kind.ok_or_else(|| field.build_unknown_key_error(known))?;
        let read = |item: &Item| {
            let line = line(item.span().or(field.span.clone()).map_or(0, |span| span.start));
            Ok(Rule { ask, line, ..parse_rule(kind, item)? })
        };
        list_grant_items(kind, field.item)?.iter().map(read).collect::<Result<Vec<_>>>()
    };
    let other_keys = [&["via", "ask", ENTER][..], &limits::KEYS.map(|(key, _)| key)].concat();
    for field in parse_fields(table)? {
        match (field.key, limits::KEYS.iter().find(|(key, _)| *key == field.key)) {
            (_, Some((_, read))) => entry.limits.push(parse_quantity(field.item, read)?),
            ("via", _) => entry.via = parse_string_list(field.item, Via::parse)?,
            (ENTER, _) => entry.enter = Some(parse_bool(field.item)?),
            ("ask", _) => {
                for asked in parse_fields(field.item)? {
                    entry.rules.extend(rules(&asked, true, &[])?);
                }
            }
            _ => entry.rules.extend(rules(&field, false, &other_keys)?),
        }
    }
    Ok(entry)
}

/// Returns the grants in `item`. `screen` holds at most one, and the other keys hold a list.
pub(super) fn list_grant_items(kind: GrantKind, item: &Item) -> Result<Vec<Item>> {
    match kind {
        GrantKind::Screen if item.as_bool() == Some(false) => Ok(Vec::new()),
        GrantKind::Screen => Ok(vec![item.clone()]),
        _ => list_elements(item),
    }
}

/// Parses one grant in its short or long form.
pub(super) fn parse_rule(kind: GrantKind, item: &Item) -> Result<Rule> {
    let long = item.as_table_like();
    let subject = match (long, kind.get_subject_key()) {
        (Some(table), Some(key)) => table
            .get(key)
            .ok_or_else(|| build_error(item.span(), format!("this grant has no `{key}`")))?,
        _ => item,
    };
    let mut grant = match kind {
        GrantKind::Read => Grant::Read(parse_string(subject, parse_path)?),
        GrantKind::Write => Grant::Write(parse_string(subject, parse_path)?),
        GrantKind::Exec => Grant::Exec(parse_command(subject)?),
        GrantKind::Connect => Grant::Connect(parse_string(subject, parse_address)?),
        GrantKind::Listen => Grant::Listen(parse_string(subject, parse_address)?),
        GrantKind::Email => Grant::Email(parse_string(subject, parse_recipient_pattern)?),
        GrantKind::Screen if long.is_some() || parse_bool(item)? => Grant::Screen,
        GrantKind::Screen => return Err(build_error(item.span(), "`false` grants nothing")),
    };
    let mut via = Vec::new();
    for field in long.map(list_fields).unwrap_or_default() {
        match (field.key, &mut grant) {
            ("via", _) => via = parse_string_list(field.item, Via::parse)?,
            (key, _) if Some(key) == kind.get_subject_key() => {}
            (_, Grant::Exec(program)) => parse_program_option(program, &field)?,
            _ => {
                return Err(field
                    .build_unknown_key_error(kind.get_subject_key().into_iter().chain(["via"])));
            }
        }
    }
    Ok(Rule { grant, ask: false, via, line: 0 })
}

/// Parses a program alone, which permits any arguments, or a list of a program and its arguments.
fn parse_command(item: &Item) -> Result<ProgramGrant> {
    let program = |word: &str| if word == "*" { Ok(None) } else { parse_path(word).map(Some) };
    if !item.is_array() {
        return Ok(ProgramGrant::new(parse_string(item, program)?, None));
    }
    let words = parse_string_list(item, |word| Ok(word.to_owned()))?;
    let (first, arguments) = words
        .split_first()
        .ok_or_else(|| build_error(item.span(), "this list names no program"))?;
    if arguments.iter().rev().skip(1).any(|word| word == "**") {
        return Err(build_error(
            item.span(),
            "`**` stands for all further arguments, so it must come last",
        ));
    }
    let program = program(first).map_err(|message| build_error(item.span(), message))?;
    Ok(ProgramGrant::new(program, (arguments != ["**"]).then(|| arguments.to_vec())))
}

fn parse_program_option(grant: &mut ProgramGrant, field: &Field) -> Result<()> {
    match field.key {
        "confine" => grant.confine = parse_bool(field.item)?,
        "timeout" => grant.timeout = parse_quantity(field.item, limits::parse_duration)?,
        "output" => grant.output = parse_quantity(field.item, limits::parse_size)?,
        "sockets" => grant.sockets = parse_string_list(field.item, parse_socket_kind)?,
        "env" => {
            for variable in parse_fields(field.item)? {
                let value = parse_string(variable.item, |value| Ok(value.to_owned()))?;
                if variable.key.is_empty() || variable.key.contains(['=', '\0']) {
                    return Err(
                        variable.build_error(format!("{:?} can't name a variable", variable.key))
                    );
                }
                grant.environment.insert(variable.key.to_owned(), value);
            }
        }
        _ => {
            return Err(field.build_unknown_key_error([
                "program", "confine", "timeout", "output", "sockets", "env", "via",
            ]));
        }
    }
    Ok(())
}

fn parse_socket_kind(word: &str) -> std::result::Result<SocketKind, ValueError> {
    match word.to_ascii_lowercase().as_str() {
        "unix" => Ok(SocketKind::Unix),
        "ip" => Ok(SocketKind::Ip),
        "netlink" => Ok(SocketKind::Netlink),
        _ => Err(ValueError::SocketKind(word.to_owned())),
    }
}

fn parse_path(word: &str) -> std::result::Result<PathBuf, ValueError> {
    let path = PathBuf::from(wayfare_engine::os_text::encode_os_string(word));
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return Err(ValueError::RelativePath(word.to_owned()));
    }
    if word.contains('*') {
        return Err(ValueError::PathPattern(word.to_owned()));
    }
    Ok(path.components().collect())
}

/// Parses the path of a manager's script. It runs with the user's permissions, so it must be in the
/// home, which no grant covers.
fn parse_script_path(word: &str) -> std::result::Result<PathBuf, ValueError> {
    let path = Path::new(word);
    let is_inside =
        path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !is_inside || path.extension().is_none() {
        return Err(ValueError::ScriptPath(word.to_owned()));
    }
    Ok(path.to_owned())
}

fn parse_address(word: &str) -> std::result::Result<AddressPattern, ValueError> {
    AddressPattern::parse(word).ok_or_else(|| ValueError::Address(word.to_owned()))
}

fn parse_recipient_pattern(word: &str) -> std::result::Result<String, ValueError> {
    let sample = word.strip_prefix("*@").map(|domain| format!("anybody@{domain}"));
    match crate::parse_recipient(sample.as_deref().unwrap_or(word)) {
        Ok(None) => Ok(crate::OWNER_RECIPIENT.to_owned()),
        Err(_) if word != "*" => Err(ValueError::Recipient(word.to_owned())),
        _ => Ok(word.to_ascii_lowercase()),
    }
}

fn parse_fields(item: &Item) -> Result<Vec<Field<'_>>> {
    item.as_table_like().map(list_fields).ok_or_else(|| build_type_error(item, "a table"))
}

fn list_fields(table: &dyn TableLike) -> Vec<Field<'_>> {
    let field = |(key, item)| Field { key, item, span: table.key(key).and_then(|key| key.span()) };
    table.iter().map(field).collect()
}

fn list_elements(item: &Item) -> Result<Vec<Item>> {
    if !item.is_array() && !item.is_array_of_tables() {
        return Err(build_type_error(item, "a list in [brackets]"));
    }
    Ok((0..).map_while(|index| item.get(index).cloned()).collect())
}

fn parse_string_list<T>(
    item: &Item,
    read: impl Fn(&str) -> std::result::Result<T, ValueError>,
) -> Result<Vec<T>> {
    list_elements(item)?.iter().map(|element| parse_string(element, &read)).collect()
}

fn parse_string<T>(
    item: &Item,
    read: impl Fn(&str) -> std::result::Result<T, ValueError>,
) -> Result<T> {
    let text = item.as_str().filter(|text| !text.contains('\0'));
    read(text.ok_or_else(|| build_type_error(item, "text in quotes"))?)
        .map_err(|message| build_error(item.span(), message))
}

/// Parses an integer, or a string with a unit.
fn parse_quantity<T>(
    item: &Item,
    read: impl Fn(&str) -> std::result::Result<T, ValueError>,
) -> Result<T> {
    match item.as_integer() {
        Some(number) => {
            read(&number.to_string()).map_err(|message| build_error(item.span(), message))
        }
        None => parse_string(item, read),
    }
}

fn parse_bool(item: &Item) -> Result<bool> {
    item.as_bool().ok_or_else(|| build_type_error(item, "true or false"))
}

fn build_type_error(item: &Item, what: &str) -> ParseError {
    build_error(item.span(), format!("expected {what}, but found this {}", item.type_name()))
}

fn build_error(span: Option<Range<usize>>, message: impl ToString) -> ParseError {
    ParseError { offset: span.map_or(0, |span| span.start), message: message.to_string() }
}
