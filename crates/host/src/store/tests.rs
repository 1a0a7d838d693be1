use super::*;

fn parse_id(text: &str) -> AgentId {
    text.parse().unwrap()
}

fn commit_changes(store: &mut Store, change: impl FnOnce(&mut Changes)) {
    let mut changes = Changes::default();
    change(&mut changes);
    store.commit(&[], &changes).unwrap();
}

fn print_output(store: &mut Store, agent: &str, text: &str) -> i64 {
    let position = store.get_last_log_position().unwrap();
    let source = OutputChunk {
        position,
        agent: agent.into(),
        is_error: false,
        is_foreign: false,
        bytes: Vec::new(),
    };
    commit_changes(store, |changes| {
        changes.append_output(&parse_id("alpha/1"), source, text.as_bytes());
    });
    store.get_last_log_position().unwrap()
}

fn read_log(store: &Store, agent: &str) -> Vec<String> {
    let chunks = store.read_log(&parse_id("alpha/1"), &parse_id(agent), 0).unwrap();
    chunks.into_iter().map(|chunk| String::from_utf8(chunk.bytes).unwrap()).collect()
}

#[test]
fn an_image_replaces_the_journal_before_it() {
    let (mut store, agent) = (Store::in_memory().unwrap(), parse_id("alpha/1"));
    commit_changes(&mut store, |changes| {
        changes.record_state_change(&agent, StateChange::Image(b"old".into()));
        changes.record_state_change(&agent, StateChange::Journal(b"a".into()));
    });
    assert_eq!(store.read_state(&agent).unwrap(), [&b"old"[..], b"a"]);
    commit_changes(&mut store, |changes| {
        changes.record_state_change(&agent, StateChange::Image(b"new".into()));
        changes.record_state_change(&agent, StateChange::Journal(b"b".into()));
        changes.record_state_change(&agent, StateChange::Journal(b"c".into()));
    });
    assert_eq!(store.read_state(&agent).unwrap(), [&b"new"[..], b"bc"]);
}

#[test]
fn batched_changes_equal_separate_commits() {
    let kinds: [fn(u8) -> StateChange; 4] = [
        |mark| StateChange::Image(vec![mark]),
        |mark| StateChange::Journal(vec![mark]),
        |_| StateChange::Remove,
        |_| StateChange::Quarantine { reason: String::new() },
    ];
    let agent = parse_id("alpha/1");
    for choice in 0..64 {
        let steps = || (0..3).map(|step| kinds[choice >> (2 * step) & 3](step));
        let [mut together, mut apart] = [(); 2].map(|()| Store::in_memory().unwrap());
        commit_changes(&mut together, |changes| {
            for step in steps() {
                changes.record_state_change(&agent, step);
                changes.record_state_change(
                    &parse_id("alpha/2"),
                    StateChange::Image(b"another's".into()),
                );
            }
        });
        steps().for_each(|step| {
            commit_changes(&mut apart, |changes| changes.record_state_change(&agent, step))
        });
        let contents = |store: &Store| {
            let mut query = store.db.prepare("SELECT bytes FROM set_aside").unwrap();
            let rows = query.query_map([], |row| row.get(0)).unwrap();
            let quarantined: Vec<Vec<u8>> = rows.map(|row| row.unwrap()).collect();
            (store.read_state(&agent).unwrap().concat(), quarantined.concat())
        };
        assert_eq!(contents(&together), contents(&apart), "choice {choice}");
    }
}

#[test]
fn a_failed_commit_writes_nothing() {
    let mut store = Store::in_memory().unwrap();
    store.db.pragma_update(None, "max_page_count", 50).unwrap();
    let record = Write { key: b"key".into(), value: Some(b"value".into()), blob: false };
    let mut changes = Changes::default();
    changes.record_state_change(&parse_id("alpha/1"), StateChange::Image(vec![0; 1 << 20]));
    let error = store.commit(&[record], &changes).unwrap_err();
    assert!(error.to_string().contains("full"), "{error}");
    assert_eq!(store.read_records().unwrap(), []);
}

#[test]
fn a_roots_log_has_its_descendants_output() {
    let mut store = Store::in_memory().unwrap();
    print_output(&mut store, "alpha/1", "root");
    print_output(&mut store, "beta/7", "child");
    assert_eq!(read_log(&store, "alpha/1"), ["root", "child"]);
    assert_eq!(read_log(&store, "beta/7"), ["child"]);
}

#[test]
fn trimming_drops_the_oldest_output_but_none_that_is_undisplayed() {
    let mut store = Store::in_memory().unwrap();
    let [first, .., last] =
        ["aaaa", "bbbb", "cccc", "dddd"].map(|text| print_output(&mut store, "alpha/1", text));
    let mut trim_to = |shown| {
        let transaction = store.db.transaction().unwrap();
        log::trim_log(&transaction, "alpha/1", shown, 8)
            .and_then(|()| transaction.commit())
            .unwrap();
        let log = read_log(&store, "alpha/1");
        assert!(log[0].contains("earlier output was dropped"), "{log:?}");
        log[1..].concat()
    };
    assert_eq!(trim_to(first), "bbbbccccdddd");
    assert_eq!(trim_to(last), "ccccdddd");
}
