use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Schema;
use crate::samples::check_sample;

const SNAPSHOT: &str = "\
$job =Job
Job .timeout=int .states{key}=str .states{value}[0]=int .states{value}[1]=State
State :Idle=unit :Busy.since=int
";
const SAMPLE: &str = r#"{"timeout":5,"states":{"a":[1,"Idle"],"b":[2,{"Busy":{"since":-3}}]}}"#;

#[derive(Serialize, Deserialize)]
struct Job<S> {
    timeout: Option<u32>,
    states: BTreeMap<String, (u8, S)>,
}

#[derive(Serialize, Deserialize)]
enum State {
    Idle,
    Busy { since: Option<i64> },
}

/// The schema's errors, and whether the sample survives.
fn check_compatibility<T: Serialize + DeserializeOwned>() -> (Vec<String>, bool) {
    let errors = Schema::default().with_root::<T>("job").find_incompatibilities(SNAPSHOT);
    (errors, check_sample::<T>(SAMPLE).is_ok())
}

#[test]
fn a_schema_lists_every_name() {
    assert_eq!(Schema::default().with_root::<Job<State>>("job").to_string(), SNAPSHOT);
}

#[test]
fn additions_and_renames_that_keep_the_stored_name_pass() {
    #[derive(Serialize, Deserialize)]
    enum Phase {
        Added,
        #[serde(rename = "Idle")]
        Waiting,
        Busy {
            added: Option<bool>,
            #[serde(rename = "since")]
            start_time: Option<i64>,
        },
    }
    assert_eq!(check_compatibility::<Job<Phase>>(), (Vec::new(), true));
}

#[test]
fn a_renamed_optional_field_fails() {
    #[derive(Serialize, Deserialize)]
    enum Phase {
        Idle,
        Busy { start_time: Option<i64> },
    }
    assert_eq!(
        check_compatibility::<Job<Phase>>(),
        (vec!["Phase:Busy.since is missing".to_owned()], false)
    );
}

#[test]
fn an_alias_in_place_of_a_rename_fails() {
    #[derive(Serialize, Deserialize)]
    enum Variant {
        #[serde(alias = "Idle")]
        Waiting,
        Busy {
            since: Option<i64>,
        },
    }
    #[derive(Serialize, Deserialize)]
    enum Field {
        Idle,
        Busy {
            #[serde(alias = "since")]
            start_time: Option<i64>,
        },
    }
    let expected =
        |label| (vec![format!("{label} has an alias, so it writes a different name")], false);
    assert_eq!(check_compatibility::<Job<Variant>>(), expected("Variant"));
    assert_eq!(check_compatibility::<Job<Field>>(), expected("Field"));
}
