//! Formats a grant for a manager's script, for display, and as a policy rule.

use toml_edit::{Array, InlineTable, Value};
use wayfare_os::{Grant, ProgramGrant};

use super::kind::format_subject_words;
use super::{GrantKind, Rule};

/// Returns the kind of `grant` followed by its subject, with a program's arguments unquoted.
pub fn format_plain_words(grant: &Grant) -> Vec<String> {
    let what = match grant {
        Grant::Exec(ProgramGrant { program: Some(program), arguments, .. }) => {
            let program = program.to_string_lossy().into_owned();
            std::iter::once(program).chain(arguments.iter().flatten().cloned()).collect()
        }
        _ => format_subject_words(grant),
    };
    std::iter::once(GrantKind::from_grant(grant).to_string()).chain(what).collect()
}

/// Joins `words` into one line, quoting any that could be misread, so that different lists give
/// different lines.
pub fn quote_words(words: &[String]) -> String {
    let is_plain = |c: char| c.is_ascii_graphic() && !"\"'\\".contains(c);
    let quote_word = |word: &String| match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.clone(),
        _ => format!("{word:?}"),
    };
    words.iter().map(quote_word).collect::<Vec<_>>().join(" ")
}

/// Returns the kind and subject with which `allow` adds exactly `grant`. Returns `None` if it
/// contains `*`, which would become a pattern in the file.
pub fn build_exact_rule(grant: &Grant) -> Option<(String, Vec<String>)> {
    let mut what = format_plain_words(grant);
    let kind = what.remove(0);
    if what.iter().any(|word| word.contains('*')) {
        return None;
    }
    if let Grant::Exec(program) = grant {
        what = vec![build_command_value(Array::from_iter(what), program).to_string()];
    }
    Some((kind, what))
}

/// Returns `command` in its long form, unless `grant` has the default options.
fn build_command_value(command: Array, grant: &ProgramGrant) -> Value {
    let options = collect_options(grant);
    if options.is_empty() {
        return command.into();
    }
    InlineTable::from_iter([("program", Value::from(command))].into_iter().chain(options)).into()
}

/// Returns the long form of `rule`, with its options and its own `via`.
pub(super) fn format_long_form(rule: &Rule) -> String {
    let subject_key = GrantKind::from_grant(&rule.grant).get_subject_key();
    let mut fields: Vec<(&str, Value)> = Vec::new();
    if let Grant::Exec(grant) = &rule.grant {
        let program = grant.program.as_ref().map_or("*".into(), |path| path.display().to_string());
        let command: Value = match &grant.arguments {
            Some(arguments) => Array::from_iter([&program].into_iter().chain(arguments)).into(),
            None => program.into(),
        };
        fields.extend(subject_key.zip(Some(command)).into_iter().chain(collect_options(grant)));
    } else {
        fields.extend(subject_key.zip(format_subject_words(&rule.grant).pop().map(Value::from)));
    }
    if !rule.via.is_empty() {
        fields.push(("via", Array::from_iter(rule.via.iter().map(ToString::to_string)).into()));
    }
    InlineTable::from_iter(fields).to_string()
}

/// Returns the options of `grant` that differ from the defaults, each as `key = value`.
pub(super) fn format_options(grant: &ProgramGrant) -> Vec<String> {
    collect_options(grant).into_iter().map(|(key, value)| format!("{key} = {value}")).collect()
}

fn collect_options(grant: &ProgramGrant) -> Vec<(&'static str, Value)> {
    let defaults = ProgramGrant::new(grant.program.clone(), grant.arguments.clone());
    let sockets = grant.sockets.iter().map(|kind| format!("{kind:?}").to_lowercase());
    let environment = grant.environment.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let options: [(&str, bool, Value); 5] = [
        ("confine", grant.confine != defaults.confine, grant.confine.into()),
        ("sockets", grant.sockets != defaults.sockets, Array::from_iter(sockets).into()),
        (
            "timeout",
            grant.timeout != defaults.timeout,
            humantime::format_duration(grant.timeout).to_string().into(),
        ),
        ("output", grant.output != defaults.output, format!("{}B", grant.output).into()),
        (
            "env",
            grant.environment != defaults.environment,
            InlineTable::from_iter(environment).into(),
        ),
    ];
    options
        .into_iter()
        .filter_map(|(key, differs, value)| differs.then_some((key, value)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_rule_reads_back_as_the_grant_that_it_was_made_from() {
        let read = |what: &[String]| {
            GrantKind::Exec
                .parse_grant(&GrantKind::Exec.build_value(what, Path::new("/")).unwrap())
                .unwrap()
        };
        for text in [
            r#"["/bin/a b"]"#,
            r#"{ program = ["/bin/x", "-\n'\""], confine = false, timeout = "90min", output = "1MiB", sockets = ["ip"], env = { A = "b" } }"#,
        ] {
            let grant = read(&[text.into()]);
            assert_eq!(read(&build_exact_rule(&grant).unwrap().1), grant);
        }
        assert_eq!(build_exact_rule(&read(&[r#"["/bin/rm", "*"]"#.into()])), None);
    }
}
