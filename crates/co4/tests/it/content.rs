//! Tests of change evaluation and of Turtle parsing.

use wayfare_co4::content::{
    BlankNodePolicy, Change, Evaluation, Graph, KnowledgeBase, SyntaxError, Triples,
};

pub const PREFIXES: &str = "@prefix : <x:> . @prefix owl: <http://www.w3.org/2002/07/owl#> . \
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . ";

fn parse_triples(turtle: &str) -> Triples {
    Triples::parse(&format!("{PREFIXES}{turtle}"), BlankNodePolicy::Name("u")).unwrap()
}

fn build_change(retract: &str, assert: &str) -> Change {
    Change { retract: parse_triples(retract), assert: parse_triples(assert) }
}

fn evaluate_change(known: &str, retract: &str, assert: &str) -> Evaluation {
    let mut graph = Graph::default();
    graph.apply_change(&build_change("", known)).unwrap();
    let evaluation = graph.evaluate_change(&build_change(retract, assert));
    assert_eq!(graph.export_triples(), parse_triples(known), "a test alters nothing");
    evaluation
}

#[test]
fn a_change_is_contained_if_it_alters_nothing() {
    let known = ":p a owl:FunctionalProperty . :a :p 2 .";
    for same in ["2", "02", "+2.0", "0.2e1", "\"2\"^^xsd:byte", "\"2\"^^xsd:float"] {
        assert_eq!(
            evaluate_change(known, "", &format!(":a :p {same} .")),
            Evaluation::Contained,
            "{same}"
        );
    }
    assert_eq!(evaluate_change(known, ":a :p 3 .", ""), Evaluation::Contained);
    assert_eq!(evaluate_change(known, ":a :p 2 .", ":a :p 2.0 ."), Evaluation::Contained);
    assert_eq!(evaluate_change(known, ":a :p 2.0 .", ":a :p 3 ."), Evaluation::Admissible);
    for other in ["\"2\"", "-2", "20", "2.00000000000000000000001"] {
        assert!(
            evaluate_change(known, "", &format!(":a :p {other} .")).into_conflict().is_some(),
            "{other}"
        );
    }
}

/// The full conflict is reported whichever of its triples, data or constraint, is added last.
#[test]
fn a_conflict_names_its_triples_and_its_constraint() {
    let cases: [&[&str]; 4] = [
        &[":p a owl:FunctionalProperty .", ":a :p 1.50 .", ":a :p :b ."],
        &[":p a owl:InverseFunctionalProperty .", ":a :p 7 .", ":b :p 7.0 ."],
        &[":A owl:disjointWith :B .", ":a a :A .", ":a a :B ."],
        &[
            ":A owl:disjointWith :B .",
            ":a a :D .",
            ":D rdfs:subClassOf :C .",
            ":C rdfs:subClassOf :A .",
            ":D rdfs:subClassOf :B .",
        ],
    ];
    for case in cases {
        for last in case {
            let known: String = case.iter().copied().filter(|it| it != last).collect();
            let conflict = evaluate_change(&known, "", last).into_conflict().expect(last);
            assert_eq!(conflict.constraint, parse_triples(case[0]).as_str().trim_end());
            assert_eq!(
                conflict.triples,
                Vec::from_iter(parse_triples(&case[1..].concat()).lines())
            );
            let other = case.iter().find(|it| *it != last).unwrap();
            assert_eq!(evaluate_change(&known, other, last), Evaluation::Admissible);
        }
    }
}

#[test]
fn classes_may_form_a_cycle() {
    let cycle = ":A rdfs:subClassOf :B . :B rdfs:subClassOf :A . :B owl:disjointWith :C .";
    assert_eq!(evaluate_change(cycle, "", ":a a :A ."), Evaluation::Admissible);
    assert!(evaluate_change(cycle, "", ":a a :A, :C .").into_conflict().is_some());
}

#[test]
fn two_changes_in_order_make_one() {
    let both = build_change(":a :p 0 .", ":a :p 1, 2 .")
        .compose_with(&build_change(":a :p 1.0 .", ":a :p 3 ."));
    assert_eq!(both, build_change(":a :p 0, 1.0 .", ":a :p 2, 3 ."));
}

#[test]
fn a_file_reads_the_same_from_any_editor() {
    let clean = "@prefix : <x:> .\n\n:a :p \"\"\"two\nlines\"\"\" ; # why\n :q [ :r _:b ] .\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let read = |text| Triples::parse(text, BlankNodePolicy::Name("u")).unwrap();
    assert_eq!(read(&saved), read(clean));
    assert!(!read(clean).as_str().contains("_:"));

    let mut turtle = Vec::new();
    read(clean).write_turtle(&mut turtle).unwrap();
    assert_eq!(read(str::from_utf8(&turtle).unwrap()), read(clean));
    assert_eq!(Triples::parse(clean, BlankNodePolicy::Refuse), Err(SyntaxError::BlankNode));
}

#[test]
fn broken_turtle_has_a_line_and_a_column() {
    let error =
        Triples::parse("<x:a> <x:p> 1 .\r\n<x:a> no:p 2 .", BlankNodePolicy::Refuse).unwrap_err();
    assert!(error.to_string().starts_with("line 2, column 7: "), "{error}");
}

#[test]
fn relative_iris_resolve_against_the_base() {
    let parse = |text, base| Triples::parse_document(text, base, BlankNodePolicy::Refuse);
    let base = Some("http://h/d/f.ttl");
    let resolved = parse("@prefix : <#> . <> :p <../o>, \"1\"^^<t> .", base).unwrap();
    let prefix = "<http://h/d/f.ttl> <http://h/d/f.ttl#p>";
    let expected = format!("{prefix} \"1\"^^<http://h/d/t> .\n{prefix} <http://h/o> .\n");
    assert_eq!(resolved.as_str(), expected);
    let own_base = parse("@base <e/> . <a> <x:p> <x:o> .", base).unwrap();
    assert_eq!(own_base.as_str(), "<http://h/d/e/a> <x:p> <x:o> .\n");
    for text in ["\n<#a> <x:p> 1 .", "\n@prefix : <a/> .", "\n@base <a> .", "\n<x:a> <x:p> <> ."] {
        assert!(matches!(parse(text, None), Err(SyntaxError::NoBase { line: 2, .. })), "{text}");
    }
    assert!(matches!(parse("", Some("lab")), Err(SyntaxError::InvalidBase { .. })));
}
