//! Reads and writes Turtle, of which N-Triples is a part.

use std::collections::BTreeMap;
use std::fmt::Write;

use oxrdf::{NamedNode, Term};
use oxttl::{NTriplesParser, TurtleParser, TurtleSerializer, TurtleSyntaxError};
use wayfare_engine::meter;

use super::Triples;

/// The namespace prefixes used in Turtle output.
pub const PREFIXES: [(&str, &str); 4] = [
    ("owl", "http://www.w3.org/2002/07/owl#"),
    ("rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"),
    ("rdfs", "http://www.w3.org/2000/01/rdf-schema#"),
    ("xsd", "http://www.w3.org/2001/XMLSchema#"),
];

/// The limit on the expanded N-Triples, because prefixes can make a short input expand greatly.
const MAX_BYTES: usize = 200 << 20;

/// The parser reports a relative IRI that has no base only by this text.
const NO_SCHEME: &str = "No scheme found";

/// How to treat blank nodes, whose labels are local to one document.
#[derive(Clone, Copy, Debug)]
pub enum BlankNodePolicy<'a> {
    /// Assign each an IRI that contains this string, which must not have been used before.
    Name(&'a str),
    /// Reject them. Used for retractions, where a blank node could match nothing.
    Refuse,
}

/// An error in a Turtle document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    /// Invalid syntax.
    #[error("line {line}, column {column}: {message}")]
    At {
        /// The line, counted from 1.
        line: u64,
        /// The column, counted from 1.
        column: u64,
        /// The text of the error.
        message: String,
    },
    /// A relative IRI with no base to resolve it against.
    #[error(
        "line {line}, column {column}: this IRI is relative, and the text has no URL to resolve it against: write the IRI in full, or put `@base <IRI> .` above it"
    )]
    NoBase {
        /// The line, counted from 1.
        line: u64,
        /// The column, counted from 1.
        column: u64,
    },
    /// The base is not an absolute IRI.
    #[error("the base {base:?} is not an absolute IRI such as http://example.org/lab: {reason}")]
    InvalidBase {
        /// The base IRI as it was given.
        base: String,
        /// The cause, as text.
        reason: String,
    },
    /// A blank node among triples to retract.
    #[error("a blank node can't be retracted: use the IRI that `wayfare repo show` gives it")]
    BlankNode,
    /// The expanded triples exceed the size limit.
    #[error("this is more than {} MiB of N-Triples: split it", MAX_BYTES >> 20)]
    TooLarge,
}

impl From<TurtleSyntaxError> for SyntaxError {
    fn from(error: TurtleSyntaxError) -> Self {
        let start = error.location().start;
        let message = error.message().to_owned();
        Self::At { line: start.line + 1, column: start.column + 1, message }
    }
}

impl Triples {
    /// Parses `turtle`, treating blank nodes as `blanks` specifies.
    pub fn parse(turtle: &str, blanks: BlankNodePolicy) -> Result<Self, SyntaxError> {
        Self::parse_with(TurtleParser::new(), turtle, blanks)
    }

    /// Parses a user's document. Its relative IRIs resolve against `base`, unless it has an `@base`.
    pub fn parse_document(
        turtle: &str,
        base: Option<&str>,
        blanks: BlankNodePolicy,
    ) -> Result<Self, SyntaxError> {
        let Some(base) = base else {
            return Self::parse(turtle, blanks).map_err(|error| match error {
                SyntaxError::At { line, column, message } if message.contains(NO_SCHEME) => {
                    SyntaxError::NoBase { line, column }
                }
                other => other,
            });
        };
        let parser = TurtleParser::new().with_base_iri(base).map_err(|error| {
            SyntaxError::InvalidBase { base: base.to_owned(), reason: error.to_string() }
        })?;
        Self::parse_with(parser, turtle, blanks)
    }

    fn parse_with(
        parser: TurtleParser,
        turtle: &str,
        blanks: BlankNodePolicy,
    ) -> Result<Self, SyntaxError> {
        let turtle = turtle.trim_start_matches('\u{feff}');
        // Line ends inside a long string are part of it, and must not depend on the editor.
        let unix = turtle.contains('\r').then(|| turtle.replace("\r\n", "\n"));
        let mut numbers = BTreeMap::new();
        let mut named = |term| match (term, blanks) {
            (Term::BlankNode(_), BlankNodePolicy::Refuse) => Err(SyntaxError::BlankNode),
            (Term::BlankNode(node), BlankNodePolicy::Name(unique)) => {
                // The parser's own labels are random, so nodes are numbered as they appear.
                let next = numbers.len() + 1;
                let number = numbers.entry(node.into_string()).or_insert(next);
                Ok(NamedNode::new_unchecked(format!("urn:wayfare:node:{unique}:{number}")).into())
            }
            (term, _) => Ok::<Term, _>(term),
        };
        let mut lines = String::new();
        for triple in parser.for_slice(unix.as_deref().unwrap_or(turtle)) {
            let (triple, before) = (triple?, lines.len());
            let (subject, object) = (named(triple.subject.into())?, named(triple.object)?);
            writeln!(lines, "{subject} {} {object} .", triple.predicate)
                .expect("writing to a String cannot fail");
            meter::work(lines.len() - before);
            if lines.len() > MAX_BYTES {
                return Err(SyntaxError::TooLarge);
            }
        }
        Ok(Self::from_lines(lines.lines()))
    }

    /// Writes the triples to `output` as Turtle, grouped by subject.
    pub fn write_turtle(&self, output: impl std::io::Write) -> std::io::Result<()> {
        let serializer = PREFIXES.into_iter().fold(TurtleSerializer::new(), |it, (name, iri)| {
            it.with_prefix(name, iri).expect("PREFIXES contains valid IRIs")
        });
        let mut writer = serializer.for_writer(output);
        for triple in NTriplesParser::new().for_slice(self.as_str()) {
            writer.serialize_triple(&triple?)?;
        }
        writer.finish()?.flush()
    }
}
