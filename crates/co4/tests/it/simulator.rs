//! Simulates repositories and the mail between them, which is reliable and ordered per pair, as on
//! real hosts.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wayfare_co4::content::{Graph, KnowledgeBase};
use wayfare_co4::{Kind, LookupResult, NameHolder, Origin, Query, Recipient, Repository};
use wayfare_kqml::{Message, Value};

use crate::content::PREFIXES;

/// Each repository's owner has the same name as it.
pub struct Simulator<K: KnowledgeBase = Graph> {
    pub repositories: BTreeMap<String, Repository<K>>,
    /// By sender and recipient.
    pub mail: BTreeMap<(String, String), VecDeque<Message>>,
    /// All that has been sent to a name, in order.
    pub sent: Vec<Message>,
    /// What was sent to the agents that gave commands, since the latest command.
    pub answers: Vec<Message>,
    /// How many times each name has been given to a new agent.
    generations: BTreeMap<String, usize>,
    pub are_hosts_reachable: bool,
}

impl<K: KnowledgeBase> Simulator<K> {
    pub fn new(people: &[&str], groups: &[&str]) -> Self {
        let people = people.iter().map(|name| (name, Kind::Person));
        let all = people.chain(groups.iter().map(|name| (name, Kind::Group)));
        let repository = |(&name, kind): (&&str, _)| {
            (name.to_owned(), Repository::new(name.parse().unwrap(), name.to_owned(), kind))
        };
        let repositories = all.map(repository).collect();
        Self {
            repositories,
            mail: BTreeMap::new(),
            sent: Vec::new(),
            answers: Vec::new(),
            generations: BTreeMap::new(),
            are_hosts_reachable: false,
        }
    }

    /// Deletes a repository with its unread mail.
    pub fn delete_repository(&mut self, name: &str) {
        self.repositories.remove(name);
        self.mail.retain(|(_, recipient), _| recipient != name);
    }

    pub fn recreate_repository(&mut self, name: &str, kind: Kind) {
        self.delete_repository(name);
        *self.generations.entry(name.to_owned()).or_default() += 1;
        let repository = Repository::new(name.parse().unwrap(), name.to_owned(), kind);
        self.repositories.insert(name.to_owned(), repository);
    }

    fn get_agent_id(&self, name: &str) -> String {
        format!("{name}/{}", self.generations.get(name).unwrap_or(&0))
    }

    fn look_up_name(&self, name: &str) -> LookupResult {
        if !self.repositories.contains_key(name) {
            return LookupResult::Free(format!("nobody is called {name}"));
        }
        let (agent_id, owner, host) = (self.get_agent_id(name), name.to_owned(), name.to_owned());
        LookupResult::Held(NameHolder { agent_id, owner, host, is_active: true })
    }

    fn answer_queries(&mut self, requester: &str) {
        while let Some(query) = self.repositories[requester].get_next_query() {
            match query {
                Query::LookUp(name) => {
                    let result = self.look_up_name(name.as_str());
                    self.repositories.get_mut(requester).unwrap().handle_lookup(result);
                }
                Query::ProbeHost(_) => {
                    let repository = self.repositories.get_mut(requester).unwrap();
                    repository.handle_host_probe(self.are_hosts_reachable);
                }
            }
        }
    }

    /// Runs `command` on the repository `name`. `T{...}` in it denotes a Turtle string.
    pub fn run_command(&mut self, name: &str, command: &str) -> Result<Vec<Message>, String> {
        let command = command.replace("T{", &format!("\"{PREFIXES}")).replace('}', "\"");
        let request = format!("(request :content ({command}))");
        let Some(answer) = self.send_as_owner(name, Some(name), &request) else {
            return Ok(Vec::new());
        };
        let rows = answer.get("content").and_then(Value::as_list);
        let rows = rows.ok_or_else(|| get_field(&answer, "content").to_owned())?;
        Ok(rows.iter().map(|row| row.clone().try_into().unwrap()).collect())
    }

    /// Sends `text` from an agent of `owner`, and returns any reply to that agent.
    pub fn send_as_owner(&mut self, to: &str, owner: Option<&str>, text: &str) -> Option<Message> {
        self.answers.clear();
        self.dispatch_message(to, owner, &text.parse().unwrap());
        self.answers.pop()
    }

    fn dispatch_message(&mut self, to: &str, owner: Option<&str>, message: &Message) {
        if self.repositories.get_mut(to).unwrap().queue_checks_before(message) {
            self.answer_queries(to);
        }
        let agent_id = self.get_agent_id(owner.unwrap_or("guest"));
        let repository = self.repositories.get_mut(to).unwrap();
        let unknown_sender = repository.find_unknown_sender(message);
        let origin = Origin {
            agent: agent_id.clone(),
            owner: owner.map(str::to_owned),
            name_owner: unknown_sender.as_ref().map(ToString::to_string),
        };
        repository.receive_message(message, &origin);
        if let Some(name) = unknown_sender {
            repository.record_agent_id(&name, agent_id);
        }
        self.collect_outgoing(to);
    }

    fn collect_outgoing(&mut self, from: &str) {
        self.answer_queries(from);
        while let Some(outgoing) = self.repositories[from].peek_outgoing() {
            let (message, mut result): (Message, _) = (outgoing.text.parse().unwrap(), Ok(()));
            match outgoing.to {
                Recipient::Agent(_) => self.answers.push(message),
                Recipient::Name(to) if self.repositories.contains_key(to.as_str()) => {
                    self.sent.push(message.clone());
                    self.mail.entry((from.into(), to.to_string())).or_default().push_back(message);
                }
                Recipient::Name(to) => result = Err(format!("nobody is called {to}")),
            }
            self.repositories.get_mut(from).unwrap().complete_send(result);
            self.answer_queries(from);
        }
    }

    /// Delivers the oldest message between two repositories.
    pub fn deliver_next(&mut self, from: &str, to: &str) -> Message {
        let message = self.mail.get_mut(&(from.into(), to.into())).unwrap().pop_front().unwrap();
        self.mail.retain(|_, queue| !queue.is_empty());
        self.dispatch_message(to, Some(from), &message);
        message
    }

    pub fn deliver_all(&mut self) {
        while let Some((from, to)) = self.mail.keys().next().cloned() {
            self.deliver_next(&from, &to);
        }
    }

    pub fn set_time(&mut self, name: &str, now: u64) {
        self.repositories.get_mut(name).unwrap().set_time(now);
        while self.repositories[name].get_next_timeout() == Some(Duration::ZERO) {
            self.repositories.get_mut(name).unwrap().run_timers();
            self.collect_outgoing(name);
        }
    }

    /// Serializes and restores the repository `name`.
    pub fn reload_repository(&mut self, name: &str)
    where
        Repository<K>: Serialize + DeserializeOwned,
    {
        let stored = rmp_serde::to_vec_named(&self.repositories[name]).unwrap();
        self.repositories.insert(name.to_owned(), rmp_serde::from_slice(&stored).unwrap());
    }

    /// Replaces a repository by one that follows the rules of release 0.1.0.
    pub fn downgrade_repository(&mut self, name: &str)
    where
        Repository<K>: Serialize + DeserializeOwned,
    {
        let mut stored = rmp_serde::to_vec_named(&self.repositories[name]).unwrap();
        let key = b"\xa8revision";
        let index = stored.windows(key.len()).position(|bytes| bytes == key).unwrap();
        stored[index + key.len()] = 0;
        self.repositories.insert(name.to_owned(), rmp_serde::from_slice(&stored).unwrap());
    }

    pub fn upgrade_repository(&mut self, name: &str) {
        assert!(self.repositories.get_mut(name).unwrap().upgrade());
        self.collect_outgoing(name);
    }

    pub fn query_rows(&mut self, name: &str, command: &str) -> Vec<Message> {
        self.run_command(name, command).unwrap()
    }

    /// One field of each row of a listing.
    pub fn query_column(&mut self, name: &str, command: &str, key: &str) -> Vec<String> {
        self.query_rows(name, command).iter().map(|row| get_field(row, key).to_owned()).collect()
    }

    pub fn query_ids(&mut self, name: &str, command: &str, status: &str) -> Vec<String> {
        let rows = self.query_rows(name, command);
        let rows = rows.iter().filter(|row| get_field(row, "status") == status);
        rows.map(|row| get_field(row, "id").to_owned()).collect()
    }

    pub fn get_content(&mut self, name: &str) -> String {
        self.query_column(name, "show", "triples").concat()
    }

    pub fn get_group(&mut self, name: &str) -> String {
        self.query_column(name, "status", "group").concat()
    }
}

/// Returns the word or string under `key`, or an empty string.
pub fn get_field<'a>(message: &'a Message, key: &str) -> &'a str {
    message.get_str(key).unwrap_or_default()
}
