//! Multiplexes the output of several hosts as complete lines, each prefixed with its host name.

use std::collections::{BTreeMap, HashMap};
use std::io;

use serde_json::json;
use wayfare_control::text::Utf8Decoder;
use wayfare_control::{OutputChunk, TargetStatus};

use crate::output;

/// A line longer than this is printed without waiting for its newline.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct LabelledOutput {
    json: bool,
    output: output::AgentOutput,
    /// Labels by agent id. A descendant of a copy is labelled with its own id.
    labels: HashMap<String, String>,
    width: usize,
    /// Partial lines, keyed by agent id and `is_error`.
    lines: BTreeMap<(String, bool), PartialLine>,
}

/// A line whose newline has not been received.
#[derive(Default)]
struct PartialLine {
    decoder: Utf8Decoder,
    text: String,
}

impl LabelledOutput {
    pub fn new(json: bool) -> Self {
        let output = output::AgentOutput::new(false);
        Self { json, output, labels: HashMap::new(), width: 0, lines: BTreeMap::new() }
    }

    pub fn has_label(&self, agent: &str) -> bool {
        self.labels.contains_key(agent)
    }

    pub fn add_labels(&mut self, rows: &[TargetStatus]) {
        self.width = rows.iter().map(|row| row.host.as_str().len()).max().unwrap_or_default();
        for row in rows {
            let agents = row.copy.iter().chain(&row.check);
            self.labels.extend(agents.map(|id| (id.to_string(), row.host.to_string())));
        }
    }

    pub fn write_chunk(&mut self, chunk: OutputChunk) -> io::Result<()> {
        let source = (chunk.agent, chunk.is_error);
        let line = self.lines.entry(source.clone()).or_default();
        line.text.push_str(&line.decoder.decode(&chunk.bytes));
        let complete_length = line.text.rfind('\n').map_or(0, |end| end + 1);
        let complete_length = if line.text.len() - complete_length > MAX_LINE_BYTES {
            line.text.len()
        } else {
            complete_length
        };
        let text: String = line.text.drain(..complete_length).collect();
        self.print_lines(source, &text)
    }

    /// Prints the remaining unterminated lines.
    pub fn finish(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.lines);
        lines.into_iter().try_for_each(|(source, line)| self.print_lines(source, &line.text))
    }

    fn print_lines(&mut self, (agent, is_error): (String, bool), text: &str) -> io::Result<()> {
        let label = self.labels.entry(agent.clone()).or_insert_with(|| agent.clone());
        if self.json {
            let stream = if is_error { "stderr" } else { "stdout" };
            let event = |text| json!({"id": agent, "host": label, "stream": stream, "text": text});
            return text.split_inclusive('\n').map(event).try_for_each(output::write_line);
        }
        let width = self.width;
        let bytes = text.lines().flat_map(|line| format!("{label:width$} | {line}\n").into_bytes());
        let bytes = bytes.collect();
        self.output.write_chunk(&OutputChunk {
            position: 0,
            agent,
            is_error,
            is_foreign: true,
            bytes,
        })
    }
}
