//! The grammar of `wayfare repo`. The comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use humantime::parse_duration;
use wayfare_co4::Name;

#[derive(Args)]
pub struct RepoArgs {
    /// How long to wait for a repository to answer
    #[arg(long, global = true, default_value = "5m", value_parser = parse_duration, value_name = "TIME", display_order = 99)]
    pub wait: Duration,
    #[command(subcommand)]
    pub command: RepoCommand,
}

#[derive(Subcommand)]
pub enum RepoCommand {
    /// Start a repository on this host
    Create {
        name: Name,
        /// Make a group, which others join, and not a person's repository
        #[arg(long)]
        group: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a repository's settings
    Set {
        name: Name,
        #[command(flatten)]
        settings: Settings,
    },
    /// Show a repository's group and settings
    Status { name: Name },
    /// Store a repository at the name server, where its mail then collects
    Shutdown { name: wayfare_host::Name },
    /// Wake a repository on this host
    Wakeup { name: wayfare_host::Name },
    /// Remove a repository that is shut down
    Delete { name: wayfare_host::Name },
    /// Ask to join a group
    Register {
        name: Name,
        group: Name,
        #[command(flatten)]
        proposal: ProposalArgs,
    },
    /// Leave the group
    Leave {
        name: Name,
        #[command(flatten)]
        proposal: ProposalArgs,
    },
    /// Propose that a member be expelled, which all the others must accept
    Expel {
        name: Name,
        member: Name,
        #[command(flatten)]
        proposal: ProposalArgs,
    },
    /// Propose a change to the group
    Submit {
        name: Name,
        #[command(flatten)]
        files: ChangeFiles,
        #[command(flatten)]
        proposal: ProposalArgs,
    },
    /// Check a change against the group's content
    Evaluate {
        name: Name,
        #[command(flatten)]
        files: ChangeFiles,
    },
    /// Check a change against the repository's own content
    Test {
        name: Name,
        #[command(flatten)]
        files: ChangeFiles,
    },
    /// Change the repository's own content
    Add {
        name: Name,
        #[command(flatten)]
        files: ChangeFiles,
        #[command(flatten)]
        comment_args: CommentArgs,
    },
    /// List what the group has asked, each with its diff and who has yet to answer
    Proposals { name: Name },
    /// List this repository's requests to its group, with the decisions
    Initiatives { name: Name },
    /// List the changes that the group has stored, and which have been taken in
    Log { name: Name },
    /// Accept proposals
    Accept {
        name: Name,
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Reject a proposal
    Reject {
        name: Name,
        id: String,
        /// The reason, which the other members can read
        #[arg(required_unless_present = "comment")]
        reason: Vec<String>,
        #[command(flatten)]
        comment_args: CommentArgs,
    },
    /// Answer a proposal with a change to make after it. The two become a new proposal
    Challenge {
        name: Name,
        id: String,
        #[command(flatten)]
        files: ChangeFiles,
        #[command(flatten)]
        comment_args: CommentArgs,
    },
    /// Withdraw an initiative
    Deny { name: Name, id: String },
    /// Take in the log up to an entry, or all of it
    Take { name: Name, id: Option<String> },
    /// Skip an entry of the log permanently
    Skip { name: Name, id: String },
    /// Print the content as sorted N-Triples
    Show {
        name: Name,
        /// Print Turtle instead
        #[arg(long)]
        turtle: bool,
    },
    /// List every change that was stored, with who proposed and who accepted it
    History { name: Name },
    /// List a group's members
    Members { name: Name },
}

#[derive(Args)]
pub struct Settings {
    /// Whether proposals are accepted without asking [initially: ask]
    #[arg(long)]
    pub accept: Option<AcceptMode>,
    /// Whether the log is taken in without asking [initially: ask]
    #[arg(long)]
    pub take: Option<AcceptMode>,
    /// Print every message of the protocol, for `wayfare logs` to show
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub trace: Option<bool>,
    /// How long a group waits for answers before it rejects [initially: 30d]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub deadline: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AcceptMode {
    Ask,
    Auto,
}

#[derive(Args)]
pub struct ChangeFiles {
    /// Triples to assert, in Turtle or N-Triples. "-" is standard input
    #[arg(required_unless_present = "retract")]
    pub file: Option<PathBuf>,
    /// Triples to retract first
    #[arg(long, value_name = "FILE")]
    pub retract: Option<PathBuf>,
    /// What relative IRIs resolve against [default: the URL of each file]
    #[arg(long, value_name = "IRI")]
    pub base: Option<String>,
}

#[derive(Args)]
pub struct CommentArgs {
    /// A reason, for the others to read
    #[arg(short = 'm', long, alias = "reason", value_name = "TEXT")]
    pub comment: Option<String>,
}

#[derive(Args)]
pub struct ProposalArgs {
    /// Ask the group to do this in its own name, or with 2 the group above it, and so on
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u8).range(..=32))]
    pub up: u8,
    #[command(flatten)]
    pub comment_args: CommentArgs,
}
