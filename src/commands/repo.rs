//! `wayfare repo`: converts arguments into a repository command or query, and prints the response.

mod args;
mod listing;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;
use wayfare_client::repo::{
    Change, GroupAction, Listing, RepoError, RepositoryClient, RepositoryCommand, ResponseRow,
    Settings, Turtle, get_file_url,
};
use wayfare_co4::content::SyntaxError;
use wayfare_co4::{Kind, Name};

pub use self::args::RepoArgs;
use self::args::{AcceptMode, ChangeFiles, ProposalArgs, RepoCommand};
use crate::commands::ans;
use crate::error::{Error, Result, UsageError};
use crate::{Context, output};

pub async fn run_subcommand(
    context: &Context,
    RepoArgs { wait: response_timeout, command }: RepoArgs,
) -> Result<()> {
    let (home, json) = (context.locate_home()?, context.json);
    let client = RepositoryClient { home: home.directory(), response_timeout };
    let list = async |name, topic| {
        let Listing { rows, unresponsive_group } = client.list_topic(&name, topic).await?;
        if let Some(group) = unresponsive_group {
            output::write_diagnostic(format_args!("{group} did not say who has yet to answer"));
        }
        Ok(listing::print_rows(&rows, json)?)
    };
    let send_command = async |name: &Name, command, comment| {
        let Some(initiatives) = client.send_command(name, command, comment).await? else {
            output::write_diagnostic(format_args!(
                "{name} is shut down, and gets this command when it wakes"
            ));
            return Ok(());
        };
        for note in
            initiatives.iter().map(|row| row.get_escaped_line("note")).filter(|it| !it.is_empty())
        {
            output::write_diagnostic(format_args!("{note}"));
        }
        Ok(initiatives.iter().try_for_each(|row| {
            output::write_json_or_text(json, &row.to_json(), row.get_escaped_line("id"))
        })?)
    };
    let propose = async |name, action, ProposalArgs { up, comment_args }| {
        send_command(&name, RepositoryCommand::Move { action, up }, comment_args.comment).await
    };
    let print_validation = |row: ResponseRow| {
        Ok(output::write_json_or_text(json, &row.to_json(), row.format_result())?)
    };
    match command {
        RepoCommand::Create { name, group, settings } => {
            let kind = if group { Kind::Group } else { Kind::Person };
            let id = client.create_repository(&name, kind, settings.into()).await?.to_string();
            Ok(output::write_json_or_text(json, &json!({"name": name.as_str(), "id": id}), &id)?)
        }
        RepoCommand::Shutdown { name } => ans::suspend_agent(context, name).await,
        RepoCommand::Wakeup { name } => ans::wake_agent(context, name).await,
        RepoCommand::Delete { name } => ans::delete_agent(context, name).await,

        RepoCommand::Show { name, turtle } => {
            Ok(listing::print_content(&client.fetch_content(&name).await?, turtle, json)?)
        }
        RepoCommand::Status { name } => list(name, "status").await,
        RepoCommand::Proposals { name } => list(name, "proposals").await,
        RepoCommand::Initiatives { name } => list(name, "initiatives").await,
        RepoCommand::Log { name } => list(name, "log").await,
        RepoCommand::History { name } => list(name, "history").await,
        RepoCommand::Members { name } => list(name, "members").await,
        RepoCommand::Test { name, files } => {
            print_validation(client.test_change(&name, files.read_change()?).await?)
        }
        RepoCommand::Evaluate { name, files } => {
            print_validation(client.evaluate_change(&name, files.read_change()?).await?)
        }

        RepoCommand::Accept { name, mut ids } => {
            if ids.len() > 1 {
                let mut seen_ids = BTreeSet::new();
                ids.retain(|id| seen_ids.insert(id.to_ascii_lowercase()));
                // An id that will be refused goes first, so that the command fails before any vote.
                let unanswered_ids = client.list_unanswered_ids(&name).await?;
                ids.sort_by_key(|id| unanswered_ids.contains(&id.to_ascii_lowercase()));
            }
            for id in ids {
                send_command(&name, RepositoryCommand::Accept { id }, None).await?;
            }
            Ok(())
        }
        RepoCommand::Reject { name, id, reason, comment_args } => {
            let reason =
                reason.into_iter().chain(comment_args.comment).collect::<Vec<_>>().join(" ");
            send_command(&name, RepositoryCommand::Reject { id }, Some(reason)).await
        }
        RepoCommand::Challenge { name, id, files, comment_args } => {
            send_command(
                &name,
                RepositoryCommand::Challenge { id, change: files.read_change()? },
                comment_args.comment,
            )
            .await
        }
        RepoCommand::Register { name, group, proposal } => {
            propose(name, GroupAction::Register(group), proposal).await
        }
        RepoCommand::Expel { name, member, proposal } => {
            propose(name, GroupAction::Expel(member), proposal).await
        }
        RepoCommand::Leave { name, proposal } => propose(name, GroupAction::Leave, proposal).await,
        RepoCommand::Submit { name, files, proposal } => {
            propose(name, GroupAction::Submit(files.read_change()?), proposal).await
        }
        RepoCommand::Add { name, files, comment_args } => {
            send_command(&name, RepositoryCommand::Add(files.read_change()?), comment_args.comment)
                .await
        }
        RepoCommand::Set { name, settings } => {
            send_command(&name, RepositoryCommand::Set(settings.into()), None).await
        }
        RepoCommand::Deny { name, id } => {
            send_command(&name, RepositoryCommand::Deny { id }, None).await
        }
        RepoCommand::Skip { name, id } => {
            send_command(&name, RepositoryCommand::Skip { id }, None).await
        }
        RepoCommand::Take { name, id } => {
            send_command(&name, RepositoryCommand::Take { id }, None).await
        }
    }
}

impl ChangeFiles {
    fn read_change(self) -> Result<Change> {
        if [&self.file, &self.retract].iter().all(|file| file.as_deref() == Some(Path::new("-"))) {
            return Err(UsageError::StdinUsedTwice.into());
        }
        let read = |file| read_turtle(file, self.base.clone());
        let retract = self.retract.map(read).transpose()?;
        Change::parse(retract, self.file.map(read).transpose()?).map_err(|error| match error {
            RepoError::Syntax { cause: SyntaxError::NoBase { .. }, .. } => {
                Error::MissingBase(error)
            }
            RepoError::Syntax { cause: cause @ SyntaxError::InvalidBase { .. }, .. } => {
                UsageError::InvalidBase(cause).into()
            }
            other => other.into(),
        })
    }
}

fn read_turtle(file: PathBuf, base: Option<String>) -> Result<Turtle> {
    let (origin, text, file_url) = match file.to_str() {
        Some("-") => ("standard input".to_owned(), io::read_to_string(io::stdin()), None),
        _ => (file.display().to_string(), std::fs::read_to_string(&file), get_file_url(&file)),
    };
    let text = text.map_err(|cause| Error::Read { path: origin.clone(), cause })?;
    Ok(Turtle { origin, text, base: base.or(file_url) })
}

impl From<args::Settings> for Settings {
    fn from(args::Settings { accept, take, trace, deadline }: args::Settings) -> Self {
        let is_auto = |mode| mode == AcceptMode::Auto;
        Self { accepts_all: accept.map(is_auto), takes_all: take.map(is_auto), trace, deadline }
    }
}
