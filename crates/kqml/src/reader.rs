//! Parses messages from a byte stream that arrives in chunks of any size.

use std::collections::VecDeque;

use crate::parser::Parser;
use crate::{Error, ErrorKind, Limits, Message};

/// A streaming parser. Call [`Reader::feed`] with each chunk, then iterate over the results.
///
/// A list that is not a message yields an error, and parsing continues after it. After any other
/// error the start of the next message is unknown, so the reader [is broken](Reader::is_broken) and
/// ignores further input.
#[derive(Debug)]
pub struct Reader {
    parser: Parser,
    /// The first bytes of a character whose rest has not come yet.
    partial: Vec<u8>,
    ready: VecDeque<Result<Message, Error>>,
    broken: bool,
}

impl Reader {
    /// Creates a reader that applies `limits` to each message.
    pub fn new(limits: Limits) -> Self {
        Self {
            parser: Parser::new(limits),
            partial: Vec::new(),
            ready: VecDeque::new(),
            broken: false,
        }
    }

    /// Parses the next chunk of the stream.
    pub fn feed(&mut self, bytes: &[u8]) {
        if !self.broken
            && let Err(error) = self.parse_bytes(bytes)
        {
            self.record_fatal_error(error);
        }
    }

    /// Signals the end of the stream. An incomplete message then yields an error.
    pub fn finish(&mut self) {
        if self.broken {
            return;
        }
        match self.parser.finish() {
            Err(error) => self.record_fatal_error(error),
            Ok(Some((start, _))) => self.record_fatal_error(start.to_error(ErrorKind::NoVerb)),
            Ok(None) if self.partial.is_empty() => {}
            Ok(None) => self.record_fatal_error(self.parser.position.to_error(ErrorKind::NotUtf8)),
        }
    }

    /// Returns whether a fatal error has occurred.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    fn parse_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let bytes = [&self.partial, bytes].concat();
        let mut text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let rest = &bytes[text.len()..];
        while let Some((start, value)) = self.parser.parse_next(&mut text)? {
            self.ready.push_back(Message::try_from(value).map_err(|kind| start.to_error(kind)));
        }
        if str::from_utf8(rest).is_err_and(|error| error.error_len().is_some()) {
            return Err(self.parser.position.to_error(ErrorKind::NotUtf8));
        }
        self.partial = rest.to_vec();
        Ok(())
    }

    fn record_fatal_error(&mut self, error: Error) {
        self.broken = true;
        self.ready.push_back(Err(error));
    }
}

impl Iterator for Reader {
    type Item = Result<Message, Error>;

    /// `None` means that no whole message is waiting. More may come with the next feed.
    fn next(&mut self) -> Option<Self::Item> {
        self.ready.pop_front()
    }
}
