//! Tests of parsing, printing and matching KQML.

use wayfare_kqml::{ErrorKind, Limits, Message, Reader, Value};

const SAMPLE: &str =
    "(tell :content (() ((a) b) ONT::|Odd (one)| 'x `(f ,y) \"é \\\"q\\\"\") :raw #4\"é\\)\" :n 1)";

fn parse_message(text: &str) -> Message {
    text.parse().unwrap()
}

#[test]
fn what_is_read_prints_the_same() {
    assert_eq!(parse_message(SAMPLE).to_string(), SAMPLE);
    assert_eq!(parse_message(SAMPLE).get_str("RAW"), Some("é\\)\""));
    assert_eq!(
        parse_message("\u{feff}\r\n(TELL\r\n :A \"\\x\")\r\n\u{4}"),
        parse_message("(tell :a \"x\")")
    );
}

#[test]
fn any_text_is_escaped_as_one_value() {
    let fragments = ["", "a", " ", "(", ")", "\"", "\\", "|", "#", "2", "'", ",", "\n", "é", ":k"];
    for first in fragments {
        for (second, third) in fragments.iter().flat_map(|a| fragments.map(|b| (a, b))) {
            let text = format!("{first}{second}{third}");
            let sent = Message::new("tell").with("w", Value::word(&text));
            let sent = sent.with("t", Value::text(&text)).with("last", Value::word("end"));
            assert_eq!(parse_message(&sent.to_string()), sent, "{text:?}");
        }
    }
    assert_eq!(Value::text("a\u{4}").to_string(), "\"a␄\"");
}

#[test]
fn a_stream_may_be_split_anywhere() {
    let stream = format!("{SAMPLE}\n\u{4}(oops 1) {SAMPLE}");
    for size in 1..stream.len() {
        let mut reader = Reader::new(Limits::default());
        stream.as_bytes().chunks(size).for_each(|chunk| reader.feed(chunk));
        reader.finish();
        assert!(!reader.is_broken());
        let read: Vec<_> = reader.map(|read| read.map_err(|error| error.kind)).collect();
        assert_eq!(
            read,
            [Ok(parse_message(SAMPLE)), Err(ErrorKind::NotAKey(2)), Ok(parse_message(SAMPLE))]
        );
    }
}

#[test]
fn errors_have_a_line_and_a_column() {
    for (text, line, column, kind) in [
        ("(tell\n  :é \"abc)", 2, 6, ErrorKind::Unclosed("string")),
        ("(tell :a (b", 1, 10, ErrorKind::Unclosed("list")),
        ("(tell :a #9\"ab)", 1, 10, ErrorKind::Unclosed("string")),
        ("(tell :a 1))", 1, 12, ErrorKind::StrayClose),
        ("(tell :a ')", 1, 10, ErrorKind::EmptyQuotation),
        ("(tell :a ,b)", 1, 10, ErrorKind::StrayComma),
        ("(a)\n(b)", 2, 1, ErrorKind::Trailing),
        (" hello", 1, 2, ErrorKind::NoVerb),
        ("(tell :a)", 1, 1, ErrorKind::NoValue("a".into())),
        ("(tell :a 1 :A 2)", 1, 1, ErrorKind::RepeatedKey("a".into())),
        ("", 1, 1, ErrorKind::Empty),
    ] {
        let error = text.parse::<Message>().unwrap_err();
        assert_eq!((error.position.line, error.position.column, error.kind), (line, column, kind));
    }
}

#[test]
fn limits_are_met_before_the_message_ends() {
    let first = |bytes: &[u8]| {
        let mut reader = Reader::new(Limits { bytes: 20, depth: 3 });
        reader.feed(bytes);
        reader.next().map(|read| read.map(drop).map_err(|error| error.kind))
    };
    assert_eq!(first(b"   (tell :a ((123456)))"), Some(Ok(())));
    assert_eq!(first(b"(tell :a ((1234567890"), Some(Err(ErrorKind::TooLong(20))));
    assert_eq!(first(b"(tell :a #21\""), Some(Err(ErrorKind::TooLong(20))));
    assert_eq!(first(b"(tell :a ((("), Some(Err(ErrorKind::TooDeep(3))));
    assert_eq!(first(b"''''"), Some(Err(ErrorKind::TooDeep(3))));
    assert_eq!(first(b"(tell :a \xff"), Some(Err(ErrorKind::NotUtf8)));
}

#[test]
fn patterns_select_messages() {
    let request = parse_message("(request :reply-with r1 :content (PING :to \"db\" :times 2))");
    for (pattern, expected) in [
        ("(request &key :content (ping . *))", true),
        ("(request :content (ping :to * :times ?n) :reply-with *)", true),
        ("(* &key :content (ping &key :times 2))", true),
        ("(request . *)", true),
        ("*", true),
        ("(tell &key :content (ping . *))", false),
        ("(request &key :content (ping))", false),
        ("(request &key :content (ping &key :to \"DB\"))", false),
        ("(request &key :sender *)", false),
        ("(request &key :reply-with |*|)", false),
    ] {
        assert_eq!(request.matches(&pattern.parse().unwrap()), expected, "{pattern}");
    }
}

#[test]
fn an_answer_goes_back_to_the_sender() {
    let answer = parse_message("(ask :sender a :receiver b :reply-with q)").create_reply("sorry");
    assert_eq!(answer.to_string(), "(sorry :sender b :receiver a :in-reply-to q)");
    assert!(answer.is_error_reply());
}
