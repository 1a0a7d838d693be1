//! Every reason for which a repository answers `error`.

use crate::Name;
use crate::content::{Conflict, SyntaxError};

/// The reason why a repository rejects a message or a command.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RepositoryError {
    /// The text is not a valid repository name.
    #[error("{0:?} is not a name: use up to 63 letters, digits, \"-\", \"_\" and \".\"")]
    BadName(String),
    /// The message is not valid KQML.
    #[error("this is not KQML: {0}")]
    Kqml(#[from] wayfare_kqml::Error),
    /// A field contains invalid Turtle.
    #[error("the Turtle in :{key} is broken: {cause}")]
    Turtle {
        /// The key of the field in the command.
        key: &'static str,
        /// The underlying error.
        cause: SyntaxError,
    },
    /// A field is missing or has the wrong type.
    #[error("the message needs {what} in :{key}")]
    MissingField {
        /// The key of the field in the command.
        key: &'static str,
        /// The kind of item that was expected.
        what: &'static str,
    },
    /// The performative is not supported in this context.
    #[error("a repository does not understand {0:?} here")]
    UnknownVerb(String),
    /// The sender's owner is not authenticated.
    #[error("a repository hears only from authenticated owners: use a token, or an own host")]
    Unauthenticated,
    /// The `:sender` name belongs to another owner.
    #[error("the name {0} does not belong to the sender's owner")]
    SenderMismatch(Name),
    /// The repository belongs to another owner.
    #[error("{0} belongs to another owner")]
    WrongOwner(Name),
    /// The repository is not a group.
    #[error("{0} is not a group: make one with `wayfare repo create NAME --group`")]
    NotAGroup(Name),
    /// The command is not allowed on a group.
    #[error("{0} is a group, and does what its members agree on: ask from a member")]
    MembersDecide(Name),
    /// The repository is not a member of any group.
    #[error("{0} has no group: join one with `wayfare repo register`")]
    NoGroup(Name),
    /// The repository's group no longer exists.
    #[error(
        "{member} has no group, since {group} was deleted or has ended: join one with `wayfare repo register`"
    )]
    GroupGone {
        /// The name of the member.
        member: Name,
        /// The name of the group.
        group: Name,
    },
    /// The name's holder did not respond in time.
    #[error(
        "{name} is not a repository, or is too busy: it is running, but did not answer within {seconds} seconds. `wayfare ans list` shows which agent has that name"
    )]
    NotARepository {
        /// The name of the agent.
        name: Name,
        /// The timeout that expired, in seconds.
        seconds: u64,
    },
    /// The message could not be sent to the group.
    #[error("the message was not sent to {group}: {reason}")]
    NotSent {
        /// The name of the group.
        group: Name,
        /// The cause, as text.
        reason: String,
    },
    /// The repository is not a member of the group.
    #[error("{member} is not a member of {group}")]
    NotAMember {
        /// The name of the member.
        member: Name,
        /// The name of the group.
        group: Name,
    },
    /// A group tried to join itself.
    #[error("{0} can't join itself")]
    JoinsItself(Name),
    /// The repository already has a group.
    #[error("{member} is already a member of {group}, and can have only one group")]
    HasGroup {
        /// The name of the member.
        member: Name,
        /// The name of the group.
        group: Name,
    },
    /// A registration is already pending.
    #[error("{member} has already asked to join {group}: wait for the answer")]
    IsJoining {
        /// The name of the member.
        member: Name,
        /// The name of the group.
        group: Name,
    },
    /// The registration would create a membership cycle.
    #[error("{0} would become a member of itself, through other groups")]
    Cycle(Name),
    /// The nesting depth limit would be exceeded.
    #[error("groups can be nested {0} deep at most")]
    TooDeep(usize),
    /// A member tried to expel itself.
    #[error("{0} can't expel itself: use `wayfare repo leave`")]
    ExpelsItself(Name),
    /// No item has this id.
    #[error("there is no {what} {id}: `wayfare repo {list}` lists them")]
    UnknownId {
        /// The kind of item that was expected.
        what: &'static str,
        /// The id of the item.
        id: String,
        /// The subcommand that lists the valid ids.
        list: &'static str,
    },
    /// The proposal has already been answered.
    #[error("{0} has already been answered")]
    Answered(String),
    /// The item is no longer open.
    #[error("{id} is already {status}")]
    Closed {
        /// The id of the item.
        id: String,
        /// The current status of the item.
        status: &'static str,
    },
    /// The proposal cannot be challenged.
    #[error("only a change that a member submitted to this very group can be challenged")]
    NotChallengeable,
    /// The initiative cannot be withdrawn.
    #[error("only a change or a registration sent to one's own group can be withdrawn")]
    NotWithdrawable,
    /// The change contains no triples.
    #[error("the change is empty: give triples to assert or to retract")]
    EmptyChange,
    /// The change violates a constraint.
    #[error("the change is CONTRADICTORY: {0}")]
    Contradictory(Conflict),
    /// The challenge conflicts with the challenged change.
    #[error(
        "the challenge is refused, and {id} stays open. Together with {id} it is CONTRADICTORY: {clash}"
    )]
    ContradictoryChallenge {
        /// The id of the item.
        id: String,
        /// The conflict that was found.
        clash: Conflict,
    },
    /// A log entry conflicts with the local content.
    #[error(
        "{id} can't be taken in: retract what is in its way, or skip it. It is CONTRADICTORY: {clash}"
    )]
    Blocked {
        /// The id of the item.
        id: String,
        /// The conflict that was found.
        clash: Conflict,
    },
    /// The owner has reached the limit on open calls.
    #[error("this owner already has {0} calls open in the group: wait for some to close")]
    TooManyCalls(usize),
    /// The comment exceeds the length limit.
    #[error("a comment may have {0} bytes at most")]
    LongComment(usize),
    /// A multi-part message is too large, or its sender is unknown.
    #[error("a message in parts may have {0} MiB at most, and only from a member or the owner")]
    TooLong(usize),
}
