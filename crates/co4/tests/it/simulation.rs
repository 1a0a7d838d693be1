//! Random group trees, votes, withdrawals, suspensions and crashes, under an invariant checker that
//! reads only the messages and the listings. `WAYFARE_SEEDS=17..18` selects the seeds.
//!
//! A suspended repository receives no mail and no commands. One that crashes or resumes is restored
//! from its serialized form.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wayfare_co4::content::{Change, Conflict, Evaluation, Graph, KnowledgeBase, Triples};
use wayfare_co4::{Kind, Repository};
use wayfare_kqml::Message;

use crate::simulator::{Simulator, get_field};

const PEOPLE: [&str; 5] = ["ann", "bob", "cat", "dan", "eve"];
const GROUPS: [&str; 4] = ["lab", "ops", "dev", "top"];
const STEPS: usize = 700;

type Check = Result<(), String>;

fn ensure(condition: bool, violation: impl FnOnce() -> String) -> Check {
    if condition { Ok(()) } else { Err(violation()) }
}

/// SplitMix64.
struct TestRng(u64);

impl TestRng {
    fn next_below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn choose<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.next_below(items.len())].clone())
    }

    fn generate_change(&mut self) -> String {
        let mut triple = || format!("T{{:s{} :p :v{} .}}", self.next_below(3), self.next_below(3));
        format!(":content {} :retract {}", triple(), triple())
    }
}

/// Tracks the messages to determine what each group is allowed to do.
#[derive(Default)]
struct InvariantChecker {
    read: usize,
    /// The number of results received for each initiative, by sender and id.
    result_counts: BTreeMap<(String, String), usize>,
    /// Each accept vote delivered to a group: group, call and member.
    accepts: BTreeSet<[String; 3]>,
    /// What happened, to show that the runs reach every part of the protocol.
    seen: BTreeSet<String>,
}

struct Run<K: KnowledgeBase> {
    simulator: Simulator<K>,
    rng: TestRng,
    /// Crashes use a separate generator, so that a run can be repeated without them.
    crashes: Option<TestRng>,
    suspended: BTreeSet<&'static str>,
    now: u64,
    checker: InvariantChecker,
}

impl<K: KnowledgeBase> Run<K>
where
    Repository<K>: Serialize + DeserializeOwned,
{
    fn run_steps(seed: u64, with_crashes: bool) -> Result<Self, String> {
        let mut run = Self {
            simulator: Simulator::new(&PEOPLE, &GROUPS),
            rng: TestRng(seed),
            crashes: with_crashes.then_some(TestRng(!seed)),
            suspended: BTreeSet::new(),
            now: 0,
            checker: InvariantChecker::default(),
        };
        for group in GROUPS {
            run.simulator.query_rows(group, "add :content T{:p a owl:FunctionalProperty .}");
            run.simulator.query_rows(group, "set :deadline 20000");
        }
        (0..STEPS).try_for_each(|_| run.run_step())?;
        run.suspended.clear();
        Ok(run)
    }

    fn run_seed(seed: u64, with_crashes: bool) -> Result<Self, String> {
        let mut run = Self::run_steps(seed, with_crashes)?;
        for name in PEOPLE {
            run.simulator.query_rows(name, "set :accepts-all true");
        }
        while !run.simulator.mail.is_empty() {
            run.deliver_random_message()?;
        }
        run.check_final_state().map(|()| run)
    }

    /// Deletes three repositories in the middle of a run, and gives some of their names to new ones.
    fn run_with_deletions(seed: u64) -> Check {
        let mut run = Self::run_steps(seed, true)?;
        for _ in 0..3 {
            let name = run.rng.choose(&[&PEOPLE[..], &GROUPS].concat()).unwrap();
            // Its remaining mail is delivered first, since the simulator identifies a sender only
            // by name.
            while let Some((from, to)) = run.simulator.mail.keys().find(|it| it.0 == name).cloned()
            {
                run.simulator.deliver_next(&from, &to);
            }
            let kind = if GROUPS.contains(&name) { Kind::Group } else { Kind::Person };
            match run.rng.next_below(2) {
                0 => run.simulator.delete_repository(name),
                _ => run.simulator.recreate_repository(name, kind),
            }
        }
        let names: Vec<_> = run.simulator.repositories.keys().cloned().collect();
        // Each level of groups may need three rounds to notice a missing peer.
        for _ in 0..3 * GROUPS.len() {
            run.now += 2000;
            for name in &names {
                run.simulator.set_time(name, run.now);
                let command =
                    if GROUPS.contains(&&**name) { "members" } else { "set :accepts-all true" };
                run.simulator.query_rows(name, command);
                run.simulator.deliver_all();
            }
        }
        run.check_all_is_settled()
    }

    fn run_step(&mut self) -> Check {
        let target = self.rng.choose(&[&PEOPLE[..], &GROUPS].concat()).unwrap();
        if self.crashes.as_mut().is_some_and(|rng| rng.next_below(20) == 0) {
            self.simulator.reload_repository(target);
        }
        match self.rng.next_below(100) {
            0 => drop(self.suspended.insert(target)),
            1..6 => drop(self.suspended.remove(target)),
            6..10 if !self.suspended.contains(target) => {
                self.now += 1500;
                self.simulator.set_time(target, self.now);
            }
            10..45 if !self.suspended.contains(target) => self.run_random_command(target),
            _ => return self.deliver_random_message(),
        }
        self.read_messages(None)
    }

    /// Runs a random command on `name`. The command may be rejected.
    fn run_random_command(&mut self, name: &str) {
        let (simulator, rng) = (&mut self.simulator, &mut self.rng);
        let group = rng.choose(&GROUPS).unwrap();
        let proposal = rng.choose(&simulator.query_ids(name, "proposals", "new"));
        let initiative = rng.choose(&simulator.query_ids(name, "initiatives", "open"));
        let forward = |inner: &str| format!("forward :content ({inner})");
        let command = match (rng.next_below(40), proposal, initiative) {
            (0, _, Some(id)) => format!("deny :id {id}"),
            (1, Some(id), _) => format!("reject :id {id} :comment \"no\""),
            (2..5, Some(id), _) => format!("challenge :id {id} {}", rng.generate_change()),
            (5..36, Some(id), _) => format!("accept :id {id}"),
            _ if simulator.get_group(name).is_empty() => format!("register :content {group}"),
            _ => match rng.next_below(30) {
                0 => "leave".to_owned(),
                1 => forward("leave"),
                2 => format!(
                    "expel :content {}",
                    rng.choose(&[&PEOPLE[..], &GROUPS].concat()).unwrap()
                ),
                3 => forward(&forward(&format!("register :content {group}"))),
                4..9 => forward(&format!("register :content {group}")),
                9..13 => forward(&format!("achieve {}", rng.generate_change())),
                13 => format!("evaluate {}", rng.generate_change()),
                14..18 => "take".to_owned(),
                18..21 => "set :accepts-all true".to_owned(),
                _ => format!("achieve {}", rng.generate_change()),
            },
        };
        simulator.run_command(name, &command).ok();
    }

    fn deliver_random_message(&mut self) -> Check {
        let pairs =
            self.simulator.mail.keys().filter(|(_, to)| !self.suspended.contains(to.as_str()));
        let Some((from, to)) = self.rng.choose(&pairs.cloned().collect::<Vec<_>>()) else {
            return Ok(());
        };
        let before = self.list_members(&to);
        let message = self.simulator.deliver_next(&from, &to);
        if message.verb() == "reply" && get_field(&message, "content") == "accept" {
            self.checker.accepts.insert([
                to.clone(),
                get_field(&message, "in-reply-to").into(),
                from,
            ]);
        }
        let stayed = &before & &self.list_members(&to);
        self.read_messages(Some(&stayed))?;
        self.check_content(&to)?;
        if message.verb() == "notify" { self.check_forest() } else { Ok(()) }
    }

    fn list_members(&mut self, name: &str) -> BTreeSet<String> {
        let rows = self.simulator.run_command(name, "members").unwrap_or_default();
        rows.iter().map(|row| get_field(row, "name").to_owned()).collect()
    }

    /// `members` were in the group both before and after the step that sent these messages.
    fn read_messages(&mut self, members: Option<&BTreeSet<String>>) -> Check {
        let checker = &mut self.checker;
        for message in &self.simulator.sent[checker.read..] {
            let [from, to, id, about] = ["sender", "receiver", "reply-with", "in-reply-to"]
                .map(|key| get_field(message, key));
            checker.seen.insert(summarize_message(message));
            if id.starts_with('i') {
                checker.result_counts.insert((from.to_owned(), id.to_owned()), 0);
            }
            if matches!(message.verb(), "notify" | "error") && about.starts_with('i') {
                *checker.result_counts.entry((to.to_owned(), about.to_owned())).or_default() += 1;
            }
            for member in members.into_iter().flatten().filter(|_| message.verb() == "pool-notify")
            {
                let accept = [from, about, member].map(str::to_owned);
                ensure(checker.accepts.contains(&accept), || {
                    format!("{from} passed {about} without {member}")
                })?;
            }
        }
        checker.read = self.simulator.sent.len();
        Ok(())
    }

    /// The only constraint is that `:p` is functional, so this needs none of the code under test.
    fn check_content(&mut self, name: &str) -> Check {
        let content = self.simulator.get_content(name);
        let mut subjects = BTreeSet::new();
        let mut values = content.lines().filter_map(|line| line.split_once(" <x:p> "));
        let is_consistent = values.all(|(subject, _)| subjects.insert(subject));
        ensure(is_consistent || !content.contains("Functional"), || {
            format!("{name} has stored contradictory changes:\n{content}")
        })
    }

    fn check_forest(&mut self) -> Check {
        let parents = BTreeMap::from(GROUPS.map(|group| (group, self.simulator.get_group(group))));
        let height =
            |group| std::iter::successors(Some(group), |it| parents.get(it).map(|it| &**it));
        let is_forest = GROUPS.iter().all(|group| height(*group).nth(GROUPS.len() + 1).is_none());
        ensure(is_forest, || format!("the groups form a cycle: {parents:?}"))
    }

    fn describe_open_work(&mut self) -> String {
        let mut description = String::new();
        for name in self.simulator.repositories.keys().cloned().collect::<Vec<_>>() {
            let rows =
                ["proposals", "initiatives"].map(|topic| self.simulator.query_rows(&name, topic));
            for row in rows.iter().flatten().filter(|row| get_field(row, "status") == "open") {
                description += &format!("\n{name}: {row}");
            }
        }
        description
    }

    fn check_all_is_settled(&mut self) -> Check {
        let names: Vec<_> = self.simulator.repositories.keys().cloned().collect();
        for name in &names {
            let members = self.list_members(name);
            ensure(members.iter().all(|it| names.contains(it)), || {
                format!("{name} has {members:?}")
            })?;
            let groups =
                names.iter().filter(|group| self.list_members(group).contains(name)).cloned();
            let (groups, group) = (groups.collect::<String>(), self.simulator.get_group(name));
            ensure(groups == group, || format!("{name} is in {groups:?}, and thinks {group:?}"))?;
            let listings = ["proposals", "initiatives"]
                .map(|it| self.simulator.query_column(name, it, "status"));
            let open = [
                &["open", "new", "accepted", "rejected", "challenged"][..],
                &["open", "withdrawing"],
            ];
            for (statuses, open) in listings.iter().zip(open) {
                let is_settled = !statuses.iter().any(|status| open.contains(&status.as_str()));
                ensure(is_settled, || format!("{name} still has something open: {statuses:?}"))
                    .map_err(|violation| violation + &self.describe_open_work())?;
            }
        }
        Ok(())
    }

    fn check_final_state(&mut self) -> Check {
        self.check_all_is_settled()?;
        let odd = self.checker.result_counts.iter().find(|(_, count)| **count != 1);
        ensure(odd.is_none(), || format!("an initiative has not exactly one outcome: {odd:?}"))
    }
}

fn summarize_message(message: &Message) -> String {
    let content = message.get("content").unwrap().to_string();
    let known = ["accept", "reject", "challenge", "withdrawn", "expelled", "member of itself"];
    let known = known.into_iter().chain(["CONTRADICTORY", "(tell", "(forward", "(expel"]);
    let mut words = known.filter(|word| content.contains(word));
    format!("{} {}", message.verb(), words.next().unwrap_or_default())
}

fn get_seeds() -> Range<u64> {
    let Ok(range) = std::env::var("WAYFARE_SEEDS") else { return 0..30 };
    let (start, end) = range.split_once("..").expect("WAYFARE_SEEDS is like 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_seed_holds_every_invariant() {
    let mut seen = BTreeSet::new();
    for seed in get_seeds() {
        let run =
            Run::<Graph>::run_seed(seed, true).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
        seen.extend(run.checker.seen);
    }
    let expected = "notify accept,notify reject,notify challenge,notify withdrawn,notify expelled,\
        error member of itself,error CONTRADICTORY,ask-all (tell,ask-all (forward,ask-all (expel";
    let missed: Vec<_> = expected.split(',').filter(|it| !seen.contains(*it)).collect();
    assert!(missed.is_empty() || get_seeds().count() < 30, "the runs never met {missed:?}");
}

#[test]
fn deletions_leave_nothing_open() {
    for seed in get_seeds() {
        Run::<Graph>::run_with_deletions(seed).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
    }
}

#[test]
fn crashes_change_no_message() {
    for seed in get_seeds().take(5) {
        let sent = |crashes| Run::<Graph>::run_seed(seed, crashes).unwrap().simulator.sent;
        assert!(sent(true) == sent(false), "seed {seed}");
    }
}

/// A knowledge base that evaluates changes on request, but applies them without checking.
#[derive(Default, Serialize, Deserialize)]
struct UncheckedStore(Change);

impl KnowledgeBase for UncheckedStore {
    type Receipt = Change;

    fn evaluate_change(&mut self, change: &Change) -> Evaluation {
        Graph::default().evaluate_change(&self.0.compose_with(change))
    }

    fn apply_change(&mut self, change: &Change) -> Result<Change, Conflict> {
        self.0 = self.0.compose_with(change);
        Ok(change.clone())
    }

    fn expand_delta(&self, receipt: &Change) -> Change {
        receipt.clone()
    }

    fn export_triples(&self) -> Triples {
        self.0.assert.clone()
    }
}

#[test]
fn without_the_test_at_commit_a_group_stores_contradictory_changes() {
    let mut violations =
        (0..200).filter_map(|seed| Run::<UncheckedStore>::run_seed(seed, true).err());
    let is_expected = |violation: String| {
        let is_about = |group| violation.starts_with(&format!("{group} has stored contradictory"));
        GROUPS.into_iter().any(is_about)
    };
    assert!(violations.any(is_expected));
}
