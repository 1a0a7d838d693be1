//! Messages that exceed the size limit of mail, such as a million triples.
//!
//! They are sent as `(part :index I :count N :content "...")`. Mail preserves their order.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::MESSAGE_LIMITS;
use crate::RepositoryError;
use crate::motion::{Fields, build_number};

const MAX_PART_BYTES: usize = 1 << 20;

/// Splits `text` at character boundaries into chunks of at most 1 MiB.
pub(super) fn split_into_chunks(mut text: &str) -> VecDeque<String> {
    let mut chunks = VecDeque::new();
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.floor_char_boundary(MAX_PART_BYTES));
        chunks.push_back(chunk.to_owned());
        text = rest;
    }
    chunks
}

/// Returns the mail texts that carry `text`. `template` is a `part` with the fields common to all
/// parts.
pub(super) fn split_message(text: &str, template: &Message) -> VecDeque<String> {
    let chunks = split_into_chunks(text);
    let count = chunks.len();
    if count <= 1 {
        return chunks;
    }
    let wrap = |(index, chunk)| {
        let part =
            template.clone().with("index", build_number(index)).with("count", build_number(count));
        part.with("content", Value::Text(chunk)).to_string()
    };
    chunks.into_iter().enumerate().map(wrap).collect()
}

/// Partially received messages, by owner and then by sender.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reassembler(BTreeMap<String, BTreeMap<String, String>>);

impl Reassembler {
    /// Appends `part`. Returns the complete text if it was the last part.
    pub fn add_part(
        &mut self,
        part: &Message,
        owner: &str,
        agent: &str,
    ) -> Result<Option<String>, RepositoryError> {
        let (index, count) = (part.get_count("index")?, part.get_count("count")?);
        let chunk = part.get_str("content").unwrap_or_default();
        // The key is the name, which is stable if its agent resumes on another host between two
        // parts.
        let sender = part.get_word("sender").unwrap_or(agent);
        let mut partial_texts = self.0.remove(owner).unwrap_or_default();
        if index == 0 {
            partial_texts.insert(sender.to_owned(), String::new());
        }
        if let Some(text) = partial_texts.get_mut(sender) {
            text.push_str(chunk);
        }
        if partial_texts.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>()
            > MESSAGE_LIMITS.bytes
        {
            return Err(RepositoryError::TooLong(MESSAGE_LIMITS.bytes >> 20));
        }
        let full_text =
            if index.saturating_add(1) >= count { partial_texts.remove(sender) } else { None };
        if !partial_texts.is_empty() {
            self.0.insert(owner.to_owned(), partial_texts);
        }
        Ok(full_text)
    }
}
