//! Repositories as agents.
//!
//! There are two kinds of `co4` agent. A `RepositoryAgent` holds one repository for its whole
//! lifetime. A `RequestAgent` sends one command to a repository and prints the reply, because only
//! agents can exchange mail. Both are plain data with one pending request, so an image is just that
//! data.

mod parts;
mod repository_agent;
mod request_agent;
mod sender;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::os::{Handle, OsRequest};
use wayfare_engine::{
    Agent, Answer, Call, Ending, Engine, Envelope, Failure, Fuel, Inspection, LoadError, Program,
    Request, Step, meter,
};
use wayfare_kqml::{Limits, Message, Value};

use self::repository_agent::RepositoryAgent;
use self::request_agent::RequestAgent;
use crate::motion::Fields;
use crate::{Kind, Name, RepositoryError};

/// The language name under which the engine is registered.
pub const LANGUAGE: &str = "co4";

/// `tests/samples` has an image that every later version must read.
const ENVELOPE: Envelope = Envelope { magic: *b"WCO4", version: 1, description: "a repository's" };

/// The parser limits for a complete message, which may have arrived in parts.
pub const MESSAGE_LIMITS: Limits = Limits { bytes: 512 << 20, depth: 64 };

/// The engine for repositories.
#[derive(Clone, Copy, Debug)]
pub struct Co4;

/// What a request agent does if its repository is shut down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfSuspended {
    /// Fail with an error.
    Fail,
    /// Leave the command in the mailbox, and end without printing anything.
    Queue,
}

/// Builds the program of a new repository. It prints a line once it has registered `name`.
pub fn build_creation_program(name: &Name, kind: Kind, settings: Message) -> Program {
    build_program(if kind == Kind::Group { "group" } else { "person" }, name, settings)
}

/// Builds the program that sends `command` to the repository `name` and prints the reply.
pub fn build_request_program(name: &Name, command: Message, if_suspended: IfSuspended) -> Program {
    build_program(
        if if_suspended == IfSuspended::Queue { "command" } else { "question" },
        name,
        command,
    )
}

fn build_program(verb: &str, name: &Name, content: Message) -> Program {
    let code = Message::new(verb).with("name", name).with("content", content).to_string();
    Program { file: None, code: code.into_bytes(), args: Vec::new() }
}

#[derive(Serialize, Deserialize)]
enum Role {
    #[serde(rename = "Keeper")]
    Server(Box<RepositoryAgent>),
    #[serde(rename = "Errand")]
    Client(RequestAgent),
}

#[derive(Serialize, Deserialize)]
enum NextStep {
    Ask(Request),
    End(Ending),
}

#[derive(Serialize, Deserialize)]
struct Co4Agent {
    role: Role,
    next: NextStep,
    /// The answer to the pending request, held until the next call to `run`.
    answer: Option<Answer>,
}

impl Co4Agent {
    fn launch(code: &str) -> Result<Self, RepositoryError> {
        let order = Message::parse_with_limits(code, MESSAGE_LIMITS)?;
        let (name, content) = (order.get_name("name")?, order.get_inner_message()?);
        let (role, next) = match order.verb() {
            "person" => RepositoryAgent::launch(name, Kind::Person, &content),
            "group" => RepositoryAgent::launch(name, Kind::Group, &content),
            "question" => RequestAgent::launch(name, content, IfSuspended::Fail),
            "command" => RequestAgent::launch(name, content, IfSuspended::Queue),
            other => return Err(RepositoryError::UnknownVerb(other.to_owned())),
        };
        Ok(Self { role, next, answer: None })
    }
}

impl Engine for Co4 {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn launch(&self, program: &Program) -> Result<Box<dyn Agent>, LoadError> {
        let actor = Co4Agent::launch(&String::from_utf8_lossy(&program.code));
        Ok(Box::new(actor.map_err(|error| LoadError::BadProgram(error.to_string()))?))
    }

    fn restore(&self, image: &[u8]) -> Result<Box<dyn Agent>, LoadError> {
        let actor: Co4Agent = ENVELOPE.decode_image(image)?;
        if matches!(&actor.role, Role::Server(server) if !server.is_consistent()) {
            return Err(LoadError::Damaged("its history and its terms disagree".to_owned()));
        }
        Ok(Box::new(actor))
    }
}

impl Agent for Co4Agent {
    fn run(&mut self, fuel: &mut Fuel) -> Step<'_> {
        if let (NextStep::Ask(pending_request), Some(answer)) = (&self.next, self.answer.take()) {
            self.next = match &mut self.role {
                Role::Server(server) => server.handle_answer(pending_request, answer),
                Role::Client(client) => client.handle_answer(answer),
            };
            fuel.consume(meter::take_fuel_owed().saturating_add(1));
        }
        match &self.next {
            NextStep::Ask(request) => Step::Request(request),
            NextStep::End(ending) => Step::Finished(ending),
        }
    }

    fn reply(&mut self, answer: &Answer) {
        self.answer = Some(answer.clone());
    }

    fn capture(&mut self) -> Vec<u8> {
        ENVELOPE.encode_image(self, 0)
    }

    fn upgrade(&mut self) -> bool {
        let Role::Server(server) = &mut self.role else { return false };
        let has_changed = server.upgrade();
        // The upgrade may have queued messages and set timers, so a pending receive is interrupted.
        if let NextStep::Ask(Request::Agent(AgentRequest::Receive { .. })) = &self.next
            && has_changed
            && self.answer.is_none()
        {
            self.next = NextStep::Ask(Request::Os(OsRequest::Now));
        }
        has_changed
    }

    fn inspect(&mut self) -> Inspection {
        let description = match &self.role {
            Role::Server(server) => server.describe(),
            Role::Client(client) => Message::new("errand").with("to", client.name()),
        };
        let variable = |(key, value): (&str, &Value)| (key.to_owned(), value.to_string());
        let variables = description.fields().map(variable).collect();
        Inspection { calls: vec![Call { command: description.verb().to_owned(), variables }] }
    }
}

impl From<AgentRequest> for NextStep {
    fn from(request: AgentRequest) -> Self {
        Self::Ask(Request::Agent(request))
    }
}

impl NextStep {
    fn print(text: impl Into<Vec<u8>>) -> Self {
        Self::Ask(Request::Os(OsRequest::Write { handle: Handle::STDOUT, bytes: text.into() }))
    }

    fn fail(reason: impl ToString) -> Self {
        Self::End(Ending::Failed(Failure { message: reason.to_string(), ..Failure::default() }))
    }
}

#[cfg(test)]
mod tests {
    use wayfare_format_check::Schema;

    #[test]
    fn released_names_are_kept() {
        Schema::default()
            .with_root::<super::Co4Agent>("image")
            .assert_compatible_with("tests/samples/image-0.1.0.schema");
    }
}
