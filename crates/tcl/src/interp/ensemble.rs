//! Ensembles: commands whose first argument selects another command.
//!
//! The target of a subcommand depends on the configuration, the namespace's exports and which
//! commands exist. An ensemble caches each target until any command changes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::builtin::{BuiltinNamespace, Handler};
use super::command::{CommandId, CommandKind};
use super::namespace::NamespaceId;
use super::{Interp, is_default};
use crate::exception::{Code, Exception, Result, bail};
use crate::value::{Dict, Table, Value};
use crate::vm::dispatch::{build_invalid_command_error, build_unknown_subcommand_error};
use crate::vm::{Action, Invocation, Resume, Rewrite};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ensemble {
    pub namespace: NamespaceId,
    /// A dictionary of command prefixes, whose commands are fully qualified.
    #[serde(skip_serializing_if = "is_default")]
    pub map: Value,
    /// The names of the arguments that come before the subcommand.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub subcommands: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: Value,
    /// Whether abbreviated subcommands are rejected.
    #[serde(skip_serializing_if = "is_default")]
    pub is_exact: bool,
    /// The command set epoch, and the targets resolved during it.
    #[serde(skip)]
    target_cache: (u64, Table<Target>),
}

#[derive(Clone)]
struct Target {
    /// The unabbreviated subcommand.
    name: Value,
    /// The command prefix, as a list.
    prefix: Value,
    command: Option<CommandId>,
}

/// An ensemble that is waiting for its handler of unknown subcommands.
#[derive(Serialize, Deserialize)]
pub(crate) struct EnsembleUnknown {
    call: Invocation,
    handler: Value,
}

impl Ensemble {
    pub fn new(namespace: NamespaceId) -> Self {
        Self { namespace, ..Self::default() }
    }

    /// Returns the command and prefix cached for `word` during `command_set_epoch`.
    #[inline]
    pub fn get_cached_target(
        &self,
        command_set_epoch: u64,
        word: &Value,
    ) -> Option<(CommandId, &[Value])> {
        (self.target_cache.0 == command_set_epoch && self.parameters.is_empty()).then_some(())?;
        let target = self.target_cache.1.find(word)?;
        target.command.zip(target.prefix.try_as_list())
    }

    /// Returns the index of the subcommand among the words of a call.
    fn get_subcommand_index(&self) -> usize {
        1 + self.parameters.as_list().map_or(0, <[Value]>::len)
    }
}

impl Interp {
    fn get_ensemble_mut(&mut self, id: CommandId) -> Option<&mut Ensemble> {
        match &mut self.commands.get_mut(id)?.kind {
            CommandKind::Ensemble(ensemble) => Some(ensemble),
            _ => None,
        }
    }

    /// Returns the configuration of command `id` if it is an ensemble, built-in or not.
    pub(crate) fn get_ensemble_settings(&mut self, id: CommandId) -> Option<Ensemble> {
        let command = self.commands.get(id)?;
        let path = match &command.kind {
            CommandKind::Ensemble(ensemble) => {
                let Ensemble { map, parameters, subcommands, unknown, .. } = &**ensemble;
                return Some(Ensemble {
                    map: map.clone(),
                    parameters: parameters.clone(),
                    subcommands: subcommands.clone(),
                    unknown: unknown.clone(),
                    is_exact: ensemble.is_exact,
                    ..Ensemble::new(ensemble.namespace)
                });
            }
            CommandKind::Builtin(builtin) => match builtin.handler {
                Handler::Ensemble(path) => path,
                _ => return None,
            },
            _ => return None,
        };
        let global = self.namespaces[command.namespace].global;
        let builtin_table = BuiltinNamespace::from_name(path)?;
        let (rows, is_exact) = (builtin_table.commands.iter(), builtin_table.needs_full_names());
        let map = rows
            .map(|row| (row.get_tail().into(), format!("::{}", row.resolve_target().name).into()));
        let namespace = self.find_namespace(global, path).unwrap_or(global);
        Some(Ensemble { map: map.collect::<Dict>().into(), is_exact, ..Ensemble::new(namespace) })
    }

    /// Calls ensemble `id`. Its unknown-subcommand handler runs only if `may_call_handler` is set.
    pub(crate) fn call_ensemble(
        &mut self,
        id: CommandId,
        mut words: Vec<Value>,
        may_call_handler: bool,
    ) -> Result<Action> {
        let epoch = self.epochs.command_set;
        let Some(ensemble) = self.get_ensemble_mut(id) else {
            return Err(build_invalid_command_error(&words[0]));
        };
        let (position, namespace) = (ensemble.get_subcommand_index(), ensemble.namespace);
        let Some(word) = words.get(position) else {
            let name = [&words[..1], ensemble.parameters.as_list()?].concat();
            return Err(self.build_wrong_args_error(&name, &["subcommand ?arg ...?".to_owned()]));
        };
        if ensemble.target_cache.0 != epoch {
            ensemble.target_cache = (epoch, Table::new());
        }
        let cached = ensemble.target_cache.1.find(word).cloned();
        let Some(target) = cached.or_else(|| self.resolve_ensemble_subcommand(id, word)) else {
            return self.handle_unknown_subcommand(id, words, may_call_handler);
        };
        self.expand_subcommand_word(&mut words, position, target.name);
        let prefix = build_call_prefix(target.prefix.as_list()?, &words, position);
        self.call_with_prefix(namespace, target.command, words, position + 1, &prefix)
    }

    /// Replaces the subcommand at `position` with its full `name`, also in the words that an alias
    /// or another ensemble has removed.
    fn expand_subcommand_word(&mut self, words: &mut [Value], position: usize, name: Value) {
        let typed = std::mem::replace(&mut words[position], name);
        if let Some(Rewrite { removed, inserted, .. }) = &mut self.machine.rewrite
            && position < *inserted
            && let Some(word) = removed.iter_mut().skip(1).find(|word| **word == typed)
        {
            *word = words[position].clone();
        }
    }

    fn resolve_ensemble_subcommand(&mut self, id: CommandId, word: &Value) -> Option<Target> {
        let ensemble = self.get_ensemble_settings(id)?;
        let text = word.text();
        let name = if self.has_subcommand(&ensemble, &text) {
            word.clone()
        } else {
            let names = self.list_ensemble_subcommands(&ensemble).into_iter();
            let mut candidates = names.filter(|name| name.text().starts_with(&*text));
            candidates.next().filter(|_| !ensemble.is_exact && candidates.next().is_none())?
        };
        let prefix = match ensemble.map.as_dict().ok()?.get(&name.text()) {
            Some(prefix) => prefix.clone(),
            None if !ensemble.subcommands.is_empty() => Value::list([&name]),
            None => {
                Value::list([self.namespaces.get(ensemble.namespace)?.qualify_name(&name.text())])
            }
        };
        let command = prefix.as_list().ok()?.first()?.text();
        let command = self.find_command_from(ensemble.namespace, &command);
        let target = Target { name, prefix, command };
        self.get_ensemble_mut(id)?.target_cache.1.insert(word.clone(), target.clone());
        Some(target)
    }

    fn has_subcommand(&mut self, ensemble: &Ensemble, name: &str) -> bool {
        match (ensemble.subcommands.as_list(), ensemble.map.as_dict()) {
            (Ok(listed @ [_, ..]), _) => {
                meter::work(listed.len());
                listed.iter().any(|listed| listed == name)
            }
            (_, Ok(map)) if !map.is_empty() => map.contains_key(name),
            _ => {
                self.find_command_in(ensemble.namespace, name).is_some()
                    && self.namespaces[ensemble.namespace].is_exported(name)
            }
        }
    }

    /// Returns the sorted subcommand names of `ensemble`.
    fn list_ensemble_subcommands(&self, ensemble: &Ensemble) -> Vec<Value> {
        let namespace = self.namespaces.get(ensemble.namespace);
        let mut names = match (ensemble.subcommands.as_list(), ensemble.map.as_dict(), namespace) {
            (Ok(listed @ [_, ..]), ..) => listed.to_vec(),
            (_, Ok(map), _) if !map.is_empty() => map.keys().cloned().collect(),
            (.., Some(namespace)) => {
                let names = self.list_command_names(ensemble.namespace).into_iter();
                names.filter(|name| namespace.is_exported(&name.text())).collect()
            }
            _ => Vec::new(),
        };
        super::name::sort_names(&mut names);
        names.dedup();
        names
    }

    #[cold]
    fn handle_unknown_subcommand(
        &mut self,
        id: CommandId,
        words: Vec<Value>,
        may_call_handler: bool,
    ) -> Result<Action> {
        let ensemble = self.get_ensemble_settings(id).unwrap_or_default();
        if let prefix @ [_, ..] = ensemble.unknown.as_list()?
            && may_call_handler
        {
            let handler = [prefix, &[self.get_full_command_name(id)], &words[1..]].concat();
            let call = self.create_invocation(id, words);
            let task = EnsembleUnknown { call, handler: handler.clone().into() };
            return self.run_then_resume(task, Action::invoke(handler));
        }
        let (word, names) =
            (&words[ensemble.get_subcommand_index()], self.list_ensemble_subcommands(&ensemble));
        if names.is_empty() {
            let home = self.namespaces.get(ensemble.namespace).map(|home| home.name.clone());
            bail!(
                ["TCL", "LOOKUP", "SUBCOMMAND", word],
                "unknown subcommand \"{word}\": namespace {} does not export any commands",
                home.unwrap_or_default()
            );
        }
        let texts: Vec<_> = names.iter().map(Value::text).collect();
        let problem = if ensemble.is_exact { "unknown" } else { "unknown or ambiguous" };
        Err(build_unknown_subcommand_error(
            problem,
            word,
            &texts.iter().map(|text| &**text).collect::<Vec<_>>(),
        ))
    }
}

/// Returns the words that replace an ensemble's name, its parameters and its subcommand at
/// `position`.
fn build_call_prefix<'a>(
    prefix: &'a [Value],
    words: &[Value],
    position: usize,
) -> Cow<'a, [Value]> {
    if position == 1 { prefix.into() } else { [prefix, &words[1..position]].concat().into() }
}

impl EnsembleUnknown {
    fn annotate_exception(&self, exception: Exception) -> Exception {
        let code = match exception.code() {
            Code::ERROR => {
                return exception
                    .with_command_trace(&self.handler)
                    .with_context("ensemble unknown subcommand handler");
            }
            Code::RETURN => "return".to_owned(),
            Code::BREAK => "break".to_owned(),
            Code::CONTINUE => "continue".to_owned(),
            Code(other) => other.to_string(),
        };
        let mut error =
            Exception::error(format!("unknown subcommand handler returned bad code: {code}"));
        error.add_to_trace(format_args!(
            "\n    result of ensemble unknown subcommand handler: {}",
            self.handler
        ));
        error.with_code(["TCL", "ENSEMBLE", "UNKNOWN_RESULT"])
    }
}

impl Resume for EnsembleUnknown {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let result = outcome.map_err(|exception| self.annotate_exception(exception))?;
        let Invocation { words, command, rewrite, .. } = self.call;
        let id = command.filter(|_| !words.is_empty()).unwrap_or_default();
        let Some(ensemble) = interp.get_ensemble_mut(id) else {
            let error = Exception::error("unknown subcommand handler deleted its ensemble");
            return Err(error
                .with_code(["TCL", "ENSEMBLE", "UNKNOWN_DELETED"])
                .with_context("ensemble unknown subcommand handler"));
        };
        let (position, namespace) = (ensemble.get_subcommand_index(), ensemble.namespace);
        let prefix = result.as_list().map_err(|mut error| {
            let note = "while parsing result of ensemble unknown subcommand handler";
            error.add_to_trace(format_args!("\n    {note}"));
            error
        })?;
        interp.machine.rewrite = rewrite;
        let action = if prefix.is_empty() || position >= words.len() {
            interp.call_ensemble(id, words, false)
        } else {
            let prefix = build_call_prefix(prefix, &words, position);
            interp.call_with_prefix(namespace, None, words, position + 1, &prefix)
        };
        interp.machine.rewrite = None;
        action
    }
}
